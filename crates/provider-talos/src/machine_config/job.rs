//! Handing a node to the membership engine.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use slipway_kubernetes::{Kubernetes, KubernetesCredentials};
use slipway_membership::{Goal, Job, NodeRole, Wanted};
use slipway_plugin::{Context, Diagnostic, Result};
use slipway_talos::{
    Address, Error, FormerMember, Founding, Kind, Node, Route, Sighting, Spec, short_name,
};
use slipway_talos_config::{MachineConfig, Secrets};
use slipway_version::Version;
use slipway_wait::Deadline;

use super::NodeConfig;
use super::model::{MAINTENANCE, UNFINISHED};
use super::refresh::ETCD_MEMBER;
use crate::access::{address, explain, own_validity, unusable_secrets};
use slipway_node_resource::{Timeouts, has_joined, plan_token};

const USUAL_TIMEOUT: Duration = Duration::from_secs(20 * 60);
const USUAL_API_PORT: u16 = 6443;

pub enum Task<'a> {
    Create,
    Update { prior: &'a NodeConfig },
    Delete,
}

impl NodeConfig {
    pub(super) fn deadline(&self, task: &Task, cx: &Context) -> Deadline {
        let Timeouts { create, update, delete } = self.timeouts.clone().unwrap_or_default();
        let limit = match task {
            Task::Create => create,
            Task::Update { .. } => update,
            Task::Delete => delete,
        };
        cx.deadline(limit.unwrap_or(USUAL_TIMEOUT))
    }

    /// As the engine spells them.
    pub(super) fn addresses(&self) -> Result<(Address, Vec<Address>)> {
        let control_planes = self.control_plane_nodes.iter().map(|it| address(it));
        Ok((address(&self.node)?, control_planes.collect::<Result<_>>()?))
    }

    fn endpoints(&self) -> Result<HashMap<Address, Address>> {
        let pairs = self.control_plane_endpoints.iter().flatten();
        pairs.map(|(node, endpoint)| Ok((address(node)?, address(endpoint)?))).collect()
    }

    pub(super) fn job(
        &self,
        task: &Task,
        route: &Route,
        secrets: &Secrets,
        cx: &Context,
    ) -> Result<Job> {
        let (own, control_planes) = self.addresses()?;
        let (rendered, is_leaving) = (self.render(secrets), matches!(task, Task::Delete));
        // A patch's file may be gone by the time that its node goes.
        let config = if is_leaving { rendered.ok() } else { Some(rendered?) }.map(|(it, _)| it);
        let kubernetes = self.kubernetes(secrets, config.as_ref())?;
        let config = config.filter(|_| !is_leaving);
        let prior = if let Task::Update { prior } = task { Some(*prior) } else { None };

        let by_hostname = config.as_ref().and_then(MachineConfig::hostname).map(short_name);
        let name = match task {
            Task::Create => by_hostname,
            Task::Update { prior } => prior.node_name.clone().or(by_hostname),
            Task::Delete => self.node_name.clone(),
        };
        let has_run = self.role() == NodeRole::ControlPlane && !matches!(task, Task::Create);
        let by_name = || name.clone().map(FormerMember::Named);
        let former_member = cx.recall(ETCD_MEMBER).map(FormerMember::Id).or_else(by_name);
        let wanted = Wanted {
            goal: if is_leaving { Goal::Absent } else { Goal::Present },
            role: self.role(),
            name,
            kubernetes: (config.as_ref().and_then(MachineConfig::kubernetes_version))
                .and_then(Version::of)
                .filter(|_| !self.mode().may_stage()),
            installs_before_bootstrap: true,
        };
        let is_upgrade = |prior: &NodeConfig| {
            prior.kubernetes_version != self.kubernetes_version
                || prior.install_image != self.install_image
        };
        let spec = Spec {
            route: route.clone(),
            role: self.role(),
            address: own.clone(),
            control_planes: control_planes.clone(),
            endpoints: self.endpoints()?,
            former_member: former_member.filter(|_| has_run),
            kubernetes,
            config,
            apply_mode: self.mode(),
            may_install: prior
                .is_none_or(|prior| prior.is(MAINTENANCE) || prior.machine_uuid.is_none()),
            founding: self.founding(prior.is_some() && has_joined(cx)),
            updates_manifests: self.update_manifests
                && prior.is_some_and(|it| it.is_ours() && is_upgrade(it)),
            snapshot_folder: Some(&self.snapshot_directory)
                .filter(|it| !it.is_empty())
                .map(PathBuf::from),
            reboots_after_reset: self.reboot_after_reset,
        };
        Ok(Job {
            distribution: Arc::new(Node::new(spec)),
            wanted,
            address: own.to_string(),
            control_planes: control_planes.iter().map(Address::to_string).collect(),
            max_unavailable: self.max_unavailable,
            is_resumed: prior.is_some_and(|prior| prior.is(UNFINISHED)),
            drain_limit: self.drain_timeout,
            deadline: self.deadline(task, cx),
            plan_token: plan_token(cx).filter(|_| is_leaving),
        })
    }

    fn founding(&self, has_existed: bool) -> Founding {
        match &self.restore_snapshot {
            Some(path) => Founding::Snapshot(path.into()),
            None if !has_existed || self.allow_cluster_rebuild => Founding::Empty,
            None => Founding::Refused(
                "No control plane holds the cluster's data. Set `restore_snapshot` on the control \
                 planes or, to start again with an empty cluster, `allow_cluster_rebuild = true`."
                    .into(),
            ),
        }
    }

    /// Each control plane's own API server, and the cluster's endpoint for where those are out of reach.
    pub(super) fn kubernetes(
        &self,
        secrets: &Secrets,
        config: Option<&MachineConfig>,
    ) -> Result<Kubernetes> {
        let (start, end) = own_validity();
        let issued = secrets.admin_kubeconfig_between(
            &self.cluster_name,
            &self.cluster_endpoint,
            start,
            end,
        );
        let issued = issued.map_err(unusable_secrets)?.credentials;
        let credentials = KubernetesCredentials {
            ca: issued.ca_pem,
            certificate: issued.certificate_pem,
            key: issued.key_pem,
        };
        let own = config.filter(|_| self.role() == NodeRole::ControlPlane);
        let port = own.map_or(USUAL_API_PORT, MachineConfig::api_server_port);
        let (_, control_planes) = self.addresses()?;
        let endpoints = self.endpoints()?;
        let direct = (control_planes.iter().chain(endpoints.values()))
            .map(|it| (it.to_string(), it.https_url(port)));
        let servers = direct.chain([(String::new(), self.cluster_endpoint.clone())]);
        Kubernetes::new(servers, &credentials).map_err(Diagnostic::invalid)
    }

    /// A node with a new host name registers again, and leaves its old Node behind.
    pub(super) async fn follow_rename(
        &self,
        prior: &Self,
        route: &Route,
        secrets: &Secrets,
        cx: &Context,
    ) -> Result<()> {
        let (config, _) = self.render(secrets)?;
        let (Some(old), Some(new)) = (&prior.node_name, config.hostname().map(short_name)) else {
            return Ok(());
        };
        if short_name(old) == new || self.mode().may_stage() {
            return Ok(());
        }
        let kubernetes = self.kubernetes(secrets, Some(&config))?;
        let deadline = self.deadline(&Task::Update { prior }, cx);
        let what = format!("Node {new} to register");
        let replaced = Error::retry(&what, &deadline, || async {
            let name =
                Sighting::of(route, self.role()).await.machine.name.filter(|name| name != old);
            match name {
                Some(name) if kubernetes.find_node(&name).await?.0.is_some() => {
                    Ok(kubernetes.delete_node(old).await?)
                }
                _ => Err(Error::new(Kind::NotNow, "it has not yet")),
            }
        });
        replaced.await.map_err(|error| explain("rename", &self.node, &error))
    }
}
