//! What the membership engine is told of a node and its cluster.

use std::sync::atomic::Ordering::Relaxed;

use slipway_api::{Error, Result};
use slipway_kubernetes::NodeSummary;
use slipway_membership::{
    DatastoreStatus, EtcdMember, Lacks, NodeChange, NodeRole, Presence, Survey,
};
use slipway_talos_config::MachineConfig;
use slipway_version::Version;

use super::{FormerMember, Next, Scope, TalosDistribution, Target};
use crate::address::short_name;
use crate::control_planes::{ControlPlanes, member_addresses};
use crate::probe::Probe;
use crate::serving::Subject;
use crate::{TalosAddress, TalosRoute};

impl TalosDistribution {
    pub(super) async fn survey(&self, others: &[String]) -> Result<Survey> {
        let Target { role, address, scope, .. } = &self.target;
        let others: Vec<_> = others.iter().filter_map(|it| it.parse().ok()).collect();
        let addresses = match scope {
            Scope::Whole => [&self.target.control_planes[..], &others].concat(),
            Scope::Config { .. } => {
                let own = (*role == NodeRole::ControlPlane).then(|| address.clone());
                own.into_iter().chain(self.find_control_planes(&others).await).collect()
            }
        };
        let worker = async {
            let mut probe =
                Probe::of(Some(self.route()).filter(|_| *role == NodeRole::Worker)?, *role).await;
            probe.machine.address = address.to_string();
            Some(probe)
        };
        let (mut seen, worker) = tokio::join!(self.control_planes(&addresses), worker);
        if self.client().is_err()
            && let Some(issuer) = seen.probes.iter().find(|it| it.machine.is_installed())
            && let Ok(client) = issuer.kubernetes(&addresses).await
        {
            self.issued.set(client).ok();
        }
        let own = || seen.probes.iter().find(|it| it.machine.address == address.to_string());
        let Some(probe @ Probe { machine, connection, .. }) = worker.as_ref().or_else(own) else {
            return Err(Error::refused(format!(
                "{address} is not in the cluster's list of control planes."
            )));
        };
        *self.log_verdict() = probe.log_verdict.clone();
        let mut survey = Survey {
            target: machine.clone(),
            change: NodeChange::None,
            lacks: Lacks::default(),
            control_planes: seen.machines(),
            datastore: seen.datastore.clone(),
        };
        let (Some(connection), Some(wanted)) = (connection, &self.target.config) else {
            return Ok(survey);
        };
        if !self.was_changed.load(Relaxed) {
            connection.check_uuid(&self.target.machine_uuids).await?;
        }
        let live = connection.config(false).await?;
        survey.target.kubernetes = live.kubernetes_version().and_then(Version::of);
        let is_whole = *scope == Scope::Whole;
        if let Some(other) =
            live.machine_type().filter(|it| is_whole && Some(*it) != wanted.machine_type())
        {
            survey.target.presence = Presence::Foreign(format!(
                "it is already configured as a {other}, and must be reset to change its role"
            ));
        } else if !is_whole || !matches!(survey.target.presence, Presence::Starting(_)) {
            survey.change = match self.next(connection, &live, &survey).await? {
                Next::Nothing => NodeChange::None,
                Next::Upgrade(_) => NodeChange::Upgrade { drain: true },
                Next::Reconfigure(_, change) => change,
                Next::RestartKubelet => NodeChange::Live,
                Next::Reboot => NodeChange::Restart { drain: false },
            };
            survey.lacks.images = self.lacks_images(probe, &live, &survey);
            survey.lacks.marks = self.lacks_marks(probe, &live, &survey).await?;
        }
        if !is_whole && self.asks_less_of(probe, &live, &survey) {
            survey.target.presence = Presence::Installed { problem: None };
        }
        let is_settled = survey.change == NodeChange::None && survey.target.is_healthy();
        if is_settled && self.is_cordon_stale(probe).await == Some(true) {
            let problem = Some("Talos does not see yet that the Node is uncordoned".into());
            survey.target.presence = Presence::Installed { problem };
        }
        if is_settled
            && self.target.former_name.is_some()
            && machine.name == self.target.former_name
        {
            let problem = Some("the node does not use its new host name yet".into());
            survey.target.presence = Presence::Installed { problem };
        }
        match &worker {
            _ if !survey.target.is_healthy() => {}
            None => self.examine_serving(&mut seen, &mut survey).await?,
            Some(worker) => {
                survey.target.presence = Presence::Installed { problem: worker.rejection().await };
            }
        }
        Ok(survey)
    }

    /// A config's resource answers for the kubelet and etcd, and for the rest only if that was well
    /// before: an extension may wait for ever. A config that is only staged changes nothing.
    fn asks_less_of(&self, probe: &Probe, live: &MachineConfig, survey: &Survey) -> bool {
        let was_healthy = *self
            .was_healthy
            .get_or_init(|| probe.machine.is_healthy() && !self.has_booted.load(Relaxed));
        let is_staged = survey.change == NodeChange::None
            && self.target.config.as_ref().is_some_and(|it| it.digest() != live.digest());
        let serves = self.target.role == NodeRole::Worker || probe.etcd_member_id().is_some();
        let runs = serves && probe.service_problem("kubelet").is_none();
        // Its labels and taints can be set only once it has a Node.
        let awaits_node = || {
            self.target.role == NodeRole::Worker
                && probe.node.is_none()
                && self.marks.awaits_node(live, survey.has_cluster())
        };
        probe.machine.is_installed() && (is_staged || (runs && !was_healthy && !awaits_node()))
    }

    /// Asks whether the target serves and, before it is changed, whether the others do.
    async fn examine_serving(&self, seen: &mut ControlPlanes, survey: &mut Survey) -> Result<()> {
        let own =
            if self.was_changed.load(Relaxed) { Subject::Changed } else { Subject::Untouched };
        let subjects = seen.probes.iter_mut().filter_map(|probe| {
            match probe.machine.address == survey.target.address {
                true => Some((probe, own)),
                false => (survey.change != NodeChange::None).then_some((probe, Subject::Untouched)),
            }
        });
        self.serving.examine(subjects.collect(), self.client()?).await;
        survey.control_planes = seen.machines();
        let own = survey.control_planes.iter().find(|it| it.address == survey.target.address);
        if let Some(own) = own {
            survey.target.presence = own.presence.clone();
        }
        Ok(())
    }

    pub(super) fn route_to(&self, address: &TalosAddress) -> TalosRoute {
        let route = self.route();
        let forwards =
            self.target.scope != Scope::Whole && self.target.role == NodeRole::ControlPlane;
        match self.target.endpoints.get(address) {
            _ if *address == self.target.address => route.clone(),
            Some(endpoint) => route.to(address).via(Some(endpoint.clone())),
            // etcd may be on a network that only the nodes reach.
            None if forwards => route.onward_to(address),
            None => {
                let endpoint = route.endpoint.clone().filter(|it| *it != route.node);
                route.to(address).via(endpoint.or(self.found.lister()).or(route.endpoint.clone()))
            }
        }
    }

    /// These control planes, and any member of etcd that runs without being among them.
    async fn control_planes(&self, addresses: &[TalosAddress]) -> ControlPlanes {
        let mut routes: Vec<_> = addresses.iter().map(|it| self.route_to(it)).collect();
        let mut seen = ControlPlanes::look(&routes).await;
        let declared = routes.len();
        if let DatastoreStatus::Etcd(members) = &seen.datastore
            && members.iter().any(|member| member.address.is_none())
            && let Some(healthy) = seen.probes.iter().find(|it| it.etcd_member_id().is_some())
            && let Some(connection) = &healthy.connection
            && let Ok(listed) = member_addresses(connection).await
        {
            let is_undeclared = |id| members.iter().any(|it| it.id == id && it.address.is_none());
            let undeclared = listed.iter().filter(|(id, _)| is_undeclared(*id));
            // etcd may be on a network that only the nodes reach.
            routes.extend(undeclared.map(|(_, address)| healthy.route.onward_to(address)));
            seen = ControlPlanes::look(&routes).await;
        }
        // The engine knows each by the address that the user gave, and the others by none.
        let rename = |address: &str| {
            let at = routes.iter().position(|route| route.node.to_string() == address)?;
            addresses.get(at).map(TalosAddress::to_string)
        };
        if let DatastoreStatus::Etcd(members) = &mut seen.datastore {
            members.iter_mut().for_each(|it| it.address = it.address.as_deref().and_then(rename));
            self.claim_former_member(members);
        }
        seen.probes.truncate(declared);
        for (probe, address) in seen.probes.iter_mut().zip(addresses) {
            probe.machine.address = address.to_string();
        }
        seen.learn_versions().await;
        seen
    }

    /// etcd knows a member by an IP address, which `node` need not be, and a dead machine cannot
    /// say which member it was.
    fn claim_former_member(&self, members: &mut [EtcdMember]) {
        let own = Some(self.target.address.to_string());
        if members.iter().any(|member| member.address == own) {
            return;
        }
        let mut unclaimed = members.iter_mut().filter(|it| it.address.is_none() && !it.is_healthy);
        let former = unclaimed.find(|member| match &self.target.former_member {
            Some(FormerMember::Id(id)) => member.id == *id,
            Some(FormerMember::Named(name)) => short_name(&member.name) == short_name(name),
            None => false,
        });
        if let Some(former) = former {
            former.address = own;
        }
    }

    /// A refresh takes the node's own word, and would call a finished change unfinished.
    async fn is_cordon_stale(&self, probe: &Probe) -> Option<bool> {
        let name = probe.machine.name.as_ref().filter(|_| probe.is_cordoned_by_us())?;
        let node = self.client().ok()?.find_node(name).await.ok()?.0?;
        Some(!NodeSummary::of(&node).is_cordoned_by_us)
    }
}
