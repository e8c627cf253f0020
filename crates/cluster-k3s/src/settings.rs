//! What a pool's nodes have in common.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::json;
use slipway_api::Result;
use slipway_cluster::{POOL_LABEL, PoolName, PoolNode, Registry, Rendering, Versions};
use slipway_k3s::{
    ClusterHandle, K3sCluster, K3sConfig, K3sDatastore, K3sNodeSpec, K3sRole, K3sVersion, RoleSpec,
    Taint,
};
use slipway_membership::NodeRole;

use crate::{FoundNodes, Inherited, LoginSeed, config, kube_vip, registries};

#[derive(Clone)]
pub struct K3sSettings {
    pub name: PoolName,
    pub cluster_id: String,
    /// With the servers' config, and with no servers.
    pub cluster: K3sCluster,
    pub seed: LoginSeed,
    pub version: K3sVersion,
    pub vip: Option<Ipv4Addr>,
    pub kube_vip_image: Option<String>,
    /// That of the agents.
    pub config: K3sConfig,
    pub airgap: bool,
    /// Without them, those that are inherited.
    pub environment: Option<BTreeMap<String, String>>,
    pub registries: BTreeMap<String, Registry>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub manifests: BTreeMap<String, String>,
    /// If so, a node is told which address is its own.
    pub has_more_cards: bool,
    pub snapshot_folder: Option<PathBuf>,
    pub inherited: Inherited,
    /// The nodes that were imported.
    pub found: FoundNodes,
}

impl K3sSettings {
    pub fn role(&self) -> K3sRole {
        if self.name.role() == NodeRole::ControlPlane { K3sRole::Server } else { K3sRole::Agent }
    }

    pub fn has_external_datastore(&self) -> bool {
        matches!(self.cluster.datastore, K3sDatastore::External(_))
    }

    /// The pool's own, whichever its role.
    pub(crate) fn own_config(&self) -> &K3sConfig {
        if self.role() == K3sRole::Server { &self.cluster.config } else { &self.config }
    }

    pub fn render(&self) -> Result<Rendering> {
        let (name, address) = (&self.name.node(0), Ipv4Addr::UNSPECIFIED);
        let node = PoolNode { name, address, uuid: "", host_key: None, control_planes: &[] };
        Ok(Rendering {
            digest: self.node(node)?.fingerprint(),
            shape: config::bound_to_machine(self.own_config()),
            versions: Versions { kubernetes: self.version.kubernetes(), system: None },
            installs_cni: self.cluster.config.text("flannel-backend").is_none_or(|it| it != "none"),
        })
    }

    pub(crate) fn cluster_with(
        &self,
        servers: impl Iterator<Item = Ipv4Addr>,
    ) -> Result<K3sCluster> {
        let servers = servers.map(|it| it.to_string().parse()).collect::<Result<_>>()?;
        Ok(K3sCluster { servers, ..self.cluster.clone() })
    }

    pub(crate) fn node(&self, node: PoolNode<'_>) -> Result<K3sNodeSpec> {
        let cluster = self.cluster_with(node.control_planes.iter().map(|it| it.address))?;
        let (mut config, found) = (self.found.own_config(node.name), self.found.get(node.name));
        config.extend(&self.inherited.config.only(|key| self.own_config().text(key).is_none()));
        let inherited = found.map_or(&self.inherited.environment, |it| &it.environment);
        let mut environment = self.environment.as_ref().unwrap_or(inherited).clone();
        let role = match self.role() {
            K3sRole::Server => {
                // k3s does not start on a card that has the virtual address too, unless it is told.
                let shared = &self.cluster.config;
                let is_on_first_card = shared.text("flannel-iface").is_some_and(|it| it == "eth0");
                let has_ipv6 = shared.text("cluster-cidr").is_some_and(|it| it.contains(':'));
                if is_on_first_card && !has_ipv6 && config.text("node-ip").is_none() {
                    config.put("node-ip", json!(node.address));
                }
                RoleSpec::Server {
                    address: None,
                    manifests: self.all_manifests(),
                    allow_cluster_rebuild: false,
                    snapshot_folder: self.snapshot_folder.clone(),
                }
            }
            K3sRole::Agent => {
                config.extend(&self.config);
                if self.has_more_cards && found.is_none() && config.text("flannel-iface").is_none()
                {
                    config.put("node-ip", json!(node.address));
                }
                // An agent asks for these only as it starts, and a new environment restarts it.
                let learnt =
                    digest(&SHA256, json!(cluster.read_by_agents()).to_string().as_bytes());
                environment
                    .insert("SLIPWAY_SERVER_SETTINGS".into(), hex::encode(&learnt.as_ref()[..6]));
                // The pool sets this and the time for a drain on each job.
                RoleSpec::Agent { max_unavailable: 1 }
            }
        };
        let registries = match self.registries.is_empty() {
            true => found.map_or(&self.inherited.registries, |it| &it.registries).clone(),
            false => Some(registries::text(&self.registries)),
        };
        let mut labels = self.labels.clone();
        labels.insert(POOL_LABEL.into(), self.name.pool.clone());
        Ok(K3sNodeSpec {
            handle: ClusterHandle { id: self.cluster_id.clone(), cluster },
            name: node.name.into(),
            role,
            ssh: self.seed.login(node.address, node.uuid, node.host_key)?,
            machine_id: Some(node.uuid.into()),
            version: Some(self.version),
            channel: None,
            airgap: self.airgap,
            config,
            registries: registries.map(Into::into),
            environment,
            proxy: None,
            labels,
            taints: self.taints.clone(),
            drain_on_upgrade: true,
            drain_timeout: Duration::ZERO,
        })
    }

    fn all_manifests(&self) -> BTreeMap<String, String> {
        let (port, image) = (self.cluster.port(), self.kube_vip_image.as_deref());
        let own = self.vip.map(|vip| (kube_vip::NAME.into(), kube_vip::manifest(vip, port, image)));
        self.manifests.clone().into_iter().chain(own).collect()
    }

    /// By their paths. None is ever changed.
    pub(crate) fn files(&self, node: PoolNode<'_>) -> BTreeMap<String, String> {
        let authorities = self.registries.values().filter_map(|it| it.ca_certificate.clone());
        let authorities = authorities.map(|pem| (registries::authority_file(&pem), pem));
        // The datastore may know this name from a create that was killed.
        let password = self.has_external_datastore().then(|| {
            ("/etc/rancher/node/password".into(), self.seed.node_password(node.name) + "\n")
        });
        authorities.chain(password).collect()
    }
}
