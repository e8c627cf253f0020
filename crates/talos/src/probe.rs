//! One look at a node.

use std::sync::Arc;

use futures_util::FutureExt;
use slipway_api::{Error, Kind, Result};
use slipway_kubernetes::CORDON_MARK;
use slipway_membership::{MachineStatus, NodeRole, Presence};
use tokio::sync::OnceCell;

use crate::proto::machine::{EtcdMemberStatus, ServiceInfo};
use crate::proto::resources::{MachineStage, MachineStatusSpec, NodeStatusSpec};
use crate::static_pods::NAMESPACE;
use crate::{Reached, TalosConnection, TalosRoute};

/// The problem of a node that is well in all else.
pub(crate) const UNREGISTERED: &str = "its Node is not registered";

/// What the controller log says of a node's config, once it has been read.
pub(crate) type LogVerdict = Arc<OnceCell<Result<()>>>;

pub(crate) struct Probe {
    pub machine: MachineStatus,
    pub(crate) route: TalosRoute,
    /// To a node that has proved itself.
    pub connection: Option<TalosConnection>,
    pub(crate) node: Option<NodeStatusSpec>,
    pub(crate) services: Vec<ServiceInfo>,
    /// Of an etcd that passes its health check, which needs a quorum.
    pub(crate) etcd: Option<EtcdMemberStatus>,
    pub(crate) log_verdict: LogVerdict,
}

impl Probe {
    pub async fn of(route: &TalosRoute, role: NodeRole) -> Self {
        Self::through(route, &route.reach().await, role).await
    }

    pub(crate) async fn through(
        route: &TalosRoute,
        reached: &Result<Reached>,
        role: NodeRole,
    ) -> Self {
        let unseen = |presence| Self {
            machine: MachineStatus {
                address: route.node.to_string(),
                name: None,
                presence,
                kubernetes: None,
            },
            route: route.clone(),
            connection: None,
            node: None,
            services: Vec::new(),
            etcd: None,
            log_verdict: LogVerdict::default(),
        };
        match reached {
            Ok(Reached::Maintenance(_)) => unseen(Presence::Blank),
            Ok(Reached::Configured(connection)) => {
                let mut probe = unseen(Presence::Blank);
                match probe.examine(connection, role).boxed().await {
                    Ok(()) => Self { connection: Some(connection.clone()), ..probe },
                    Err(error) => unseen(Presence::Silent(error.to_string())),
                }
            }
            Err(error) if error.kind == Kind::Untrusted => {
                unseen(Presence::Foreign(error.to_string()))
            }
            Err(error) => unseen(Presence::Silent(error.to_string())),
        }
    }

    async fn examine(&mut self, connection: &TalosConnection, role: NodeRole) -> Result<()> {
        let (mut status, name);
        (status, name, self.node, self.services) = tokio::try_join!(
            connection.status(),
            connection.node_name(),
            connection.node_status(),
            connection.services()
        )?;
        let registers = name.as_ref().is_none_or(|name| !name.skip_node_registration);
        self.machine.name = name.map(|name| name.nodename);

        // Only now: the services must have been listed before the files are.
        let holds_data = role == NodeRole::Worker || connection.has_etcd_files().await?;
        let etcd = self.service("etcd").cloned();
        if etcd.as_ref().is_some_and(ServiceInfo::is_up) {
            self.etcd = connection.etcd_status().await.ok();
        }
        if self.etcd.is_some() {
            self.excuse_held_back_pods(&mut status, connection).await?;
        }
        let install = match status.stage() {
            MachineStage::Booting => connection.unfinished_install().await?,
            _ => None,
        };
        let is_stable = install.is_none()
            && matches!(status.stage(), MachineStage::Booting | MachineStage::Running);
        // The service gets this far only once /var is mounted.
        let has_looked = etcd.as_ref().is_some_and(|it| it.state == "Preparing" || it.has_ended());
        self.machine.presence = if is_stable && holds_data {
            Presence::Installed { problem: self.problem(&status, role, registers) }
        } else if is_stable && has_looked {
            Presence::Waiting
        } else {
            let causes =
                [stage(&status)].into_iter().chain(install).chain(unmet_conditions(&status));
            Presence::Starting(Vec::from_iter(causes.chain(etcd.map(|it| it.summary()))).join("; "))
        };
        Ok(())
    }

    async fn excuse_held_back_pods(
        &self,
        status: &mut MachineStatusSpec,
        connection: &TalosConnection,
    ) -> Result<()> {
        let mut unmet = status.status.iter_mut().flat_map(|it| &mut it.unmet_conditions);
        let (Some(condition), Some(name)) =
            (unmet.find(|it| it.name == "staticPods"), &self.machine.name)
        else {
            return Ok(());
        };
        let mut reasons: Vec<_> = condition.reason.split(", ").collect();
        for pod in connection.static_pods(name).await? {
            if connection.is_held_back(&pod).await {
                reasons.retain(|it| *it != format!("{NAMESPACE}/{} not ready", pod.name));
            }
        }
        condition.reason = reasons.join(", ");
        Ok(())
    }

    fn problem(
        &self,
        status: &MachineStatusSpec,
        role: NodeRole,
        registers: bool,
    ) -> Option<String> {
        let unmet = unmet_conditions(status);
        // To Talos, a service that has yet to be checked meets its condition.
        let kubelet = self.service_problem("kubelet");
        if unmet.is_some() || kubelet.is_some() {
            let others = self.services.iter().filter(|it| it.id != "kubelet");
            let failed = others.filter(|it| it.has_failed()).map(ServiceInfo::summary);
            Some(Vec::from_iter(unmet.into_iter().chain(kubelet).chain(failed)).join("; "))
        } else if role == NodeRole::ControlPlane && self.etcd.is_none() {
            Some("etcd does not answer".into())
        } else if status.stage() != MachineStage::Running {
            Some(stage(status))
        } else {
            (registers && self.node.is_none()).then(|| UNREGISTERED.into())
        }
    }

    pub(crate) fn service(&self, id: &str) -> Option<&ServiceInfo> {
        self.services.iter().find(|service| service.id == id)
    }

    /// Why a service has not passed a health check since it started, if it has not.
    pub(crate) fn service_problem(&self, id: &str) -> Option<String> {
        match self.service(id) {
            Some(service) => (!service.is_up()).then(|| service.summary()),
            None => Some(format!("{id} has not started")),
        }
    }

    /// The connection, and the name of the node's Node.
    pub(crate) fn named_connection(&self) -> Result<(&TalosConnection, &str)> {
        let known = self.connection.as_ref().zip(self.machine.name.as_deref());
        known.ok_or_else(|| Error::new(Kind::Unavailable, self.machine.describe()))
    }

    pub fn etcd_member_id(&self) -> Option<u64> {
        self.etcd.as_ref().map(|etcd| etcd.member_id)
    }

    /// `None` while its Node is not registered.
    pub fn is_node_ready(&self) -> Option<bool> {
        self.node.as_ref().map(|node| node.node_ready)
    }

    pub fn is_cordoned_by_us(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.annotations.contains_key(CORDON_MARK))
    }
}

fn unmet_conditions(status: &MachineStatusSpec) -> Option<String> {
    let unmet = status.status.iter().flat_map(|status| &status.unmet_conditions);
    // A Node is not Ready until it has a CNI, which may be installed only later.
    let reasons = unmet
        .filter(|it| it.name != "nodeReady" && !it.reason.is_empty())
        .map(|it| it.reason.as_str());
    Some(Vec::from_iter(reasons).join(", ")).filter(|it| !it.is_empty())
}

fn stage(status: &MachineStatusSpec) -> String {
    format!("Talos is in the stage {:?}", status.stage())
}
