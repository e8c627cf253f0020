//! Steps on one node whose cluster is not declared: the other control planes are found by asking it.

mod apply;

use futures_util::future::join_all;
use slipway_api::{Error, Kind, Result, Retry};
use slipway_membership::{Coordinator, DatastoreStatus, MachineStatus, NodeRole, Presence};
use slipway_wait::Deadline;

use crate::control_planes::ControlPlanes;
use crate::machine::{Ending, NOT_WIPED};
use crate::probe::Probe;
use crate::{Reached, TalosAddress, TalosConnection, TalosRoute};

pub struct StandaloneNode<'a> {
    pub route: &'a TalosRoute,
    pub cluster: &'a Coordinator,
    pub deadline: Deadline,
}

impl StandaloneNode<'_> {
    /// Bootstraps the cluster, unless this node or another holds its data. `declared` are control planes
    /// that must say so first, as must those that the node has discovered.
    pub async fn bootstrap(&self, declared: &[TalosAddress]) -> Result<()> {
        let what = format!("{} to start etcd", self.route.node);
        let mut wait = self.deadline.waiting_for(&what);
        // Without the lock, which the resource that configures the node may need.
        while Retry::new(&self.deadline, &what).race(|| self.needs_bootstrap(declared)).await? {
            // It must last until the data shows, or another resource would start a second cluster.
            let lock = self.cluster.lock(NodeRole::ControlPlane, &self.deadline).await?;
            let outcome = match wait.race(self.needs_bootstrap(declared)).await? {
                Ok(true) => {
                    self.cluster.bootstrap.record(&self.route.node.to_string())?;
                    self.route.bootstrap(None, &self.deadline).await
                }
                other => other.map(drop),
            };
            drop(lock);
            match outcome {
                Err(error) if error.is_transient() => wait.pause(error).await?,
                outcome => return outcome,
            }
        }
        Ok(())
    }

    async fn needs_bootstrap(&self, declared: &[TalosAddress]) -> Result<bool> {
        let connection = self.route.configured().await?;
        if connection.role().await? == NodeRole::Worker {
            return Err(Error::refused("it is a worker, and only a control plane runs etcd"));
        }
        let own = Probe::of(self.route, NodeRole::ControlPlane).await.machine;
        let others = self.other_control_planes(&connection, declared).await?;
        if own.is_installed() || others.iter().any(MachineStatus::is_installed) {
            return Ok(false);
        }
        let has_no_data =
            |it: &&MachineStatus| matches!(it.presence, Presence::Blank | Presence::Waiting);
        if let Some(unsure) = others.iter().chain([&own]).find(|it| !has_no_data(it)) {
            let reason = format!("{}, so it may hold the cluster's data", unsure.describe());
            return Err(Error::new(Kind::Unavailable, reason));
        }
        Ok(true)
    }

    async fn other_control_planes(
        &self,
        node: &TalosConnection,
        declared: &[TalosAddress],
    ) -> Result<Vec<MachineStatus>> {
        let own_addresses = node.addresses().await?;
        let is_own = |it: &TalosAddress| {
            *it == self.route.node || it.ip().is_some_and(|ip| own_addresses.contains(&ip))
        };
        let mut machines = node.discovered_control_planes().await?;
        machines.extend(declared.iter().map(|it| vec![it.clone()]));
        machines.retain(|addresses| !addresses.iter().any(is_own));

        let look = |address: &TalosAddress| {
            let route = self.route.onward_to(address);
            async move { Probe::of(&route, NodeRole::ControlPlane).await.machine }
        };
        let best_answer = async |addresses: &Vec<TalosAddress>| {
            let answers = join_all(addresses.iter().map(&look)).await.into_iter();
            answers
                .min_by_key(|it| matches!(it.presence, Presence::Silent(_) | Presence::Foreign(_)))
        };
        let mut seen: Vec<_> = join_all(machines.iter().map(best_answer)).await;
        // A node that was bootstrapped earlier may be long gone, so only its data counts.
        if let Some(earlier) = self.cluster.bootstrap.node().and_then(|it| it.parse().ok()) {
            seen.push(Some(look(&earlier).await).filter(MachineStatus::is_installed));
        }
        Ok(seen.into_iter().flatten().collect())
    }

    /// Resets the node, unless it has no config. Control planes go one at a time. Returns a warning,
    /// if there is one.
    pub async fn reset(&self, graceful: bool, reboot: bool) -> Result<Option<&'static str>> {
        let route = self.route;
        let what = format!("{} to answer", route.node);
        let role = Retry::new(&self.deadline, &what).race(|| async {
            match route.reach().await? {
                Reached::Maintenance(_) => Ok(None),
                Reached::Configured(connection) => connection.role().await.map(Some),
            }
        });
        let ending = match role.await? {
            None => return Ok(None),
            Some(NodeRole::ControlPlane) if graceful => {
                let _lock = self.cluster.lock(NodeRole::ControlPlane, &self.deadline).await?;
                let deadline = self.deadline.renewed();
                let what = format!("a safe moment to reset {}", route.node);
                let leaves =
                    Retry::new(&deadline, &what).race(|| self.has_others_to_leave()).await?;
                route.reset(leaves, reboot, &deadline).await?
            }
            Some(_) => route.reset(graceful, reboot, &self.deadline).await?,
        };
        Ok((ending == Ending::Stopped).then_some(NOT_WIPED))
    }

    /// Talos fails a graceful reset of etcd's last member, and of a node that is none.
    async fn has_others_to_leave(&self) -> Result<bool> {
        let survey = ControlPlanes::around(self.route).await?.survey();
        match &survey.datastore {
            _ if survey.target.presence == Presence::Waiting => Ok(false),
            DatastoreStatus::Etcd(members) if members.len() == 1 => Ok(false),
            DatastoreStatus::Etcd(members) if members.iter().all(|it| it.is_healthy) => Ok(true),
            _ => {
                let unhealthy = survey.control_planes.iter().find(|it| !it.is_healthy());
                Err(not_yet(unhealthy.unwrap_or(&survey.target)))
            }
        }
    }
}

fn not_yet(machine: &MachineStatus) -> Error {
    Error::new(Kind::Unavailable, machine.describe())
}
