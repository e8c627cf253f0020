//! Steps on one node whose cluster is not declared: its peers are found by asking it.

use futures_util::future::join_all;
use slipway_membership::{Cluster, Datastore, Machine, Presence, Role, restart_blocker};
use slipway_talos_config::{MachineConfig, changed_identity};
use slipway_wait::Deadline;

use crate::probe::survey_from;
use crate::{
    Address, ApplyMode, Connection, Error, Kind, Reached, Result, Route, Sighting, role_of,
};

pub struct Solo<'a> {
    pub route: &'a Route,
    pub cluster: &'a Cluster,
    pub deadline: Deadline,
}

impl Solo<'_> {
    /// Gives the node a config, unless it has that one. Returns the node's warnings.
    pub async fn apply(
        &self,
        config: &MachineConfig,
        mode: ApplyMode,
        may_change_identity: bool,
    ) -> Result<Vec<String>> {
        let what = format!("{} to take its config", self.route.node);
        let try_without_reboot = || async {
            let connection = match self.route.reach().await? {
                Reached::Maintenance(connection) => {
                    return connection.install(config).await.map(Some);
                }
                Reached::Configured(connection) => connection,
            };
            let current = connection.config(mode.may_stage()).await?;
            let lost = changed_identity(&current, config);
            if current.digest() == config.digest() {
                Ok(Some(Vec::new()))
            } else if !lost.is_empty() && !may_change_identity {
                Err(Error::new(Kind::Refused, format!("it would replace {}", lost.join(", "))))
            } else if connection.would_reboot(config, mode).await? {
                Ok(None)
            } else {
                Ok(Some(connection.reconfigure(config, mode).await?.0))
            }
        };
        if let Some(warnings) = Error::retry(&what, &self.deadline, try_without_reboot).await? {
            return Ok(warnings);
        }
        let _turn = self.cluster.turn(role_of(config), &self.deadline).await?;
        let rebooted = self.reboot_into(config, mode).await;
        rebooted.inspect_err(|_| self.cluster.halt(&self.route.node.to_string()))
    }

    async fn reboot_into(&self, config: &MachineConfig, mode: ApplyMode) -> Result<Vec<String>> {
        let (route, role, deadline) = (self.route, role_of(config), self.deadline.renewed());
        let what = format!("a safe moment to reboot {}", route.node);
        let (boot, was_healthy) = Error::retry(&what, &deadline, || async {
            if role == Role::ControlPlane
                && let Some(reason) = restart_blocker(&survey_from(route).await?)
            {
                return Err(Error::new(Kind::NotNow, reason));
            }
            let boot = route.configured().await?.boot_id().await?;
            Ok((boot, Sighting::of(route, role).await.machine.is_healthy()))
        })
        .await?;
        tracing::info!("{}: rebooting into its new config", route.node);
        let (warnings, reboots) = route.configured().await?.reconfigure(config, mode).await?;
        if reboots {
            route.await_reboot(&boot, &deadline).await?;
        }
        Error::retry(&format!("{} to be healthy again", route.node), &deadline, || async {
            let machine = Sighting::of(route, role).await.machine;
            if was_healthy && !machine.is_healthy() { Err(not_yet(&machine)) } else { Ok(()) }
        })
        .await?;
        Ok(warnings)
    }

    /// Founds the cluster, unless this node or another holds its data. `peers` are control planes
    /// that must say so first, as must those that the node has discovered.
    pub async fn bootstrap(&self, peers: &[Address]) -> Result<()> {
        let _turn = self.cluster.turn(Role::ControlPlane, &self.deadline).await?;
        let what = format!("{} to start etcd", self.route.node);
        Error::retry(&what, &self.deadline, || self.try_bootstrap(peers)).await
    }

    async fn try_bootstrap(&self, peers: &[Address]) -> Result<()> {
        let connection = self.route.configured().await?;
        if connection.role().await? == Role::Worker {
            return Err(Error::new(
                Kind::Refused,
                "it is a worker, and only a control plane runs etcd",
            ));
        }
        let own = Sighting::of(self.route, Role::ControlPlane).await.machine;
        let others = self.other_control_planes(&connection, peers).await?;
        if own.is_installed() || others.iter().any(Machine::is_installed) {
            return Ok(());
        }
        let has_no_data =
            |it: &&Machine| matches!(it.presence, Presence::Blank | Presence::Waiting);
        if let Some(unsure) = others.iter().chain([&own]).find(|it| !has_no_data(it)) {
            let reason = format!("{}, so it may hold the cluster's data", unsure.describe());
            return Err(Error::new(Kind::NotNow, reason));
        }
        self.cluster.choose_founder(&own.address)?;
        connection.bootstrap(false).await?;
        // The turn must last until the data shows, or another resource would found a second cluster.
        Err(Error::new(Kind::NotNow, "etcd is starting"))
    }

    async fn other_control_planes(
        &self,
        node: &Connection,
        peers: &[Address],
    ) -> Result<Vec<Machine>> {
        let own_addresses = node.addresses().await?;
        let is_own = |it: &Address| {
            *it == self.route.node || it.ip().is_some_and(|ip| own_addresses.contains(&ip))
        };
        let mut machines = node.discovered_control_planes().await?;
        machines.extend(peers.iter().map(|peer| vec![peer.clone()]));
        machines.retain(|addresses| !addresses.iter().any(is_own));

        let endpoint = self.route.endpoint.clone().or(Some(self.route.node.clone()));
        let through = Route { endpoint, ..self.route.clone() };
        let look = |address: &Address| {
            let route = through.to(address);
            async move { Sighting::of(&route, Role::ControlPlane).await.machine }
        };
        let best_answer = async |addresses: &Vec<Address>| {
            let answers = join_all(addresses.iter().map(&look)).await.into_iter();
            answers
                .min_by_key(|it| matches!(it.presence, Presence::Silent(_) | Presence::Foreign(_)))
        };
        let mut seen: Vec<_> = join_all(machines.iter().map(best_answer)).await;
        // An earlier founder may be long gone, so only its data counts.
        if let Some(founder) = self.cluster.founder().and_then(|it| it.parse().ok()) {
            seen.push(Some(look(&founder).await).filter(Machine::is_installed));
        }
        Ok(seen.into_iter().flatten().collect())
    }

    /// Resets the node, unless it has no config. Control planes go one at a time.
    pub async fn reset(&self, graceful: bool, reboot: bool) -> Result<()> {
        let route = self.route;
        let what = format!("{} to answer", route.node);
        let role = Error::retry(&what, &self.deadline, || async {
            match route.reach().await? {
                Reached::Maintenance(_) => Ok(None),
                Reached::Configured(connection) => connection.role().await.map(Some),
            }
        });
        match role.await? {
            None => Ok(()),
            Some(Role::ControlPlane) if graceful => {
                let _turn = self.cluster.turn(Role::ControlPlane, &self.deadline).await?;
                let deadline = self.deadline.renewed();
                let what = format!("a safe moment to reset {}", route.node);
                let leaves = Error::retry(&what, &deadline, || self.has_others_to_leave()).await?;
                route.reset(leaves, reboot, &deadline).await
            }
            Some(_) => route.reset(graceful, reboot, &self.deadline).await,
        }
    }

    /// Talos fails a graceful reset of etcd's last member, and of a node that is none.
    async fn has_others_to_leave(&self) -> Result<bool> {
        let survey = survey_from(self.route).await?;
        match &survey.datastore {
            _ if survey.target.presence == Presence::Waiting => Ok(false),
            Datastore::Etcd(members) if members.len() == 1 => Ok(false),
            Datastore::Etcd(members) if members.iter().all(|it| it.is_healthy) => Ok(true),
            _ => {
                let ailing = survey.control_planes.iter().find(|it| !it.is_healthy());
                Err(not_yet(ailing.unwrap_or(&survey.target)))
            }
        }
    }
}

fn not_yet(machine: &Machine) -> Error {
    Error::new(Kind::NotNow, machine.describe())
}
