//! From the arguments of the control plane or of a pool to the engine's [`Pool`].

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use secrecy::SecretString;
use slipway_cluster::{
    CONTROL_PLANE, Digests, Forced, HealthCheck, Policy, Pool, PoolName, PoolSpec, STORAGE_SYSTEMS,
};
use slipway_cluster_proxmox::{ProxmoxPool, System, VmSettings};
use slipway_plugin::{Context, Path, Result};

use crate::Slipway;
use crate::apply::last_observed;
use crate::arguments::{Check, MachineSize, PoolK3s, PoolNetwork, PoolTalos, Proxmox, Subnet};
use crate::distribution::NodeSettings;
use crate::handle::{Defaults, Handle};
use crate::import::Imported;

/// What the control plane and a pool both say of themselves. What is `None` is the cluster's.
#[derive(Default)]
pub(crate) struct Group {
    pub name: String,
    pub size: u32,
    pub machine: Option<MachineSize>,
    pub generation: Option<String>,
    pub replace: Option<Vec<String>>,
    pub max_surge: u32,
    pub max_unavailable: u32,
    pub labels: Option<BTreeMap<String, String>>,
    pub taints: Option<Vec<String>>,
    pub proxmox: Option<Proxmox>,
    pub network: Option<PoolNetwork>,
    pub kubernetes_version: Option<String>,
    pub talos: Option<PoolTalos>,
    pub k3s: Option<PoolK3s>,
    pub health_checks: Option<BTreeMap<String, Check>>,
    pub storage_checks: Option<Vec<String>>,
    pub drain_timeout: Option<Duration>,
    pub force_removal: bool,
    pub discard_local_volumes: bool,
    pub manifests: BTreeMap<String, String>,
    pub syncs_manifests: bool,
    pub snapshot_folder: Option<PathBuf>,
    pub has_own_secrets: bool,
    pub imported: Option<SecretString>,
    pub keep_imported_settings: Option<bool>,
}

pub(crate) struct Wiring {
    pub pool: Pool,
    pub proxmox: Arc<ProxmoxPool>,
    pub nodes: NodeSettings,
}

pub(crate) fn path(names: &[&str]) -> Path {
    names.iter().fold(Path::default(), |path, name| path.attribute(name))
}

impl Group {
    /// The path of an argument that the cluster has under `control_plane`.
    pub fn path(&self, name: &str) -> Path {
        match self.name.as_str() {
            CONTROL_PLANE => path(&["control_plane", name]),
            _ => path(&[name]),
        }
    }

    pub fn pool_name(&self, handle: &Handle) -> PoolName {
        PoolName { cluster: handle.name.clone(), pool: self.name.clone() }
    }

    pub fn imported(&self) -> Result<Imported> {
        self.imported.as_ref().map_or(Ok(Imported::default()), Imported::read)
    }

    pub fn keeps_imported(&self, defaults: &Defaults) -> bool {
        self.keep_imported_settings.or(defaults.keep_imported_settings).unwrap_or(true)
    }

    pub fn manifests(&self) -> BTreeMap<String, String> {
        self.manifests
            .iter()
            .map(|(name, it)| (name.clone(), slipway_input::text(it).into()))
            .collect()
    }

    pub fn has_more_cards(&self, defaults: &Defaults) -> bool {
        defaults.proxmox.overridden_by(self.proxmox.as_ref()).cards().len() > 1
    }

    pub fn subnet(&self, defaults: &Defaults) -> Result<Option<Subnet>> {
        defaults.network.subnet(self.network.as_ref(), Some(&defaults.endpoint))
    }

    /// The virtual address is announced only once no imported machine has it as its own.
    pub fn node_settings(
        &self,
        handle: &Handle,
        provider: &Slipway,
        cx: &Context,
    ) -> Result<NodeSettings> {
        let vip = handle.defaults()?.network.vip().filter(|_| self.imported.is_some());
        let is_taken =
            vip.is_some_and(|vip| last_observed(cx).is_some_and(|it| it.holder_of(vip).is_some()));
        NodeSettings::of(self, handle, !is_taken, provider)
    }

    /// Nothing is dialled.
    pub fn wire(&self, handle: &Handle, provider: &Slipway, cx: &Context) -> Result<Wiring> {
        self.wire_with(self.node_settings(handle, provider, cx)?, handle, provider, cx)
    }

    pub fn wire_with(
        &self,
        nodes: NodeSettings,
        handle: &Handle,
        provider: &Slipway,
        cx: &Context,
    ) -> Result<Wiring> {
        let (defaults, size) = (handle.defaults()?, MachineSize::or_usual(self.machine.as_ref()));
        let (rendering, subnet) = (nodes.render()?, self.subnet(&defaults)?);
        let vms = self.vm_settings(handle, &defaults, &size, subnet.as_ref(), nodes.system());
        let template = match &vms.system {
            System::Template { source: Some(name), .. } => format!("/{}", short_digest(name)),
            _ => String::new(),
        };
        let spec = PoolSpec {
            name: self.pool_name(handle),
            cluster_id: handle.id.clone().unwrap_or_default(),
            size: self.size as usize,
            max_surge: self.max_surge as usize,
            max_unavailable: self.max_unavailable as usize,
            generation: self.generation.clone().unwrap_or_default(),
            replace: self.replace.iter().flatten().cloned().collect(),
            hardware: size.hardware(),
            kept_disks: size.kept_disks(),
            digests: Digests {
                shape: short_digest(&(vms.shape() + &rendering.shape)) + &template,
                machine: short_digest(&vms.live_settings()),
                node: short_digest(&rendering.digest),
            },
            versions: rendering.versions,
            installs_cni: rendering.installs_cni,
            hosts: vms.hosts.clone(),
            addresses: subnet.map(|it| it.addresses),
            endpoint: defaults.network.vip(),
            has_external_datastore: nodes.has_external_datastore(),
        };
        let proxmox = Arc::new(ProxmoxPool::new(provider.proxmox()?, vms));
        let (policy, distribution) = (self.policy(&defaults, cx), nodes.distribution(provider));
        let pool = Pool { spec, policy, infrastructure: proxmox.clone(), distribution };
        Ok(Wiring { pool, proxmox, nodes })
    }

    fn vm_settings(
        &self,
        handle: &Handle,
        defaults: &Defaults,
        size: &MachineSize,
        subnet: Option<&Subnet>,
        system: System,
    ) -> VmSettings {
        let proxmox = defaults.proxmox.overridden_by(self.proxmox.as_ref());
        // Proxmox ignores the case of a tag.
        let mut tags: Vec<_> = proxmox.tags.iter().flatten().map(|it| it.to_lowercase()).collect();
        tags.sort();
        tags.dedup();
        VmSettings {
            name: self.pool_name(handle),
            cards: proxmox.cards(),
            hosts: proxmox.hosts,
            cores: size.cores,
            memory: size.memory,
            disk: size.disk,
            memory_overcommit: proxmox.memory_overcommit.unwrap_or(1.0),
            datastore: proxmox.datastore_id.unwrap_or("local-lvm".into()),
            iso_datastore: proxmox.iso_datastore_id.unwrap_or("local".into()),
            disk_datastores: size.disk_datastores(),
            kept_disks: size.kept_disks(),
            gateway: subnet.map(|it| it.gateway),
            cpu_type: proxmox.cpu_type.unwrap_or("x86-64-v2-AES".into()),
            uses_uefi: proxmox.uefi,
            pci_mappings: proxmox.pci_mappings.unwrap_or_default(),
            tags,
            resource_pool: proxmox.pool_id,
            system,
        }
    }

    fn policy(&self, defaults: &Defaults, cx: &Context) -> Policy {
        let systems = self.storage_checks.as_ref().or(defaults.storage_checks.as_ref());
        let systems = STORAGE_SYSTEMS
            .iter()
            .filter(|it| systems.is_none_or(|all| all.iter().any(|name| name == *it)));
        let mut own = defaults.health_checks.clone();
        own.extend(self.health_checks.clone().unwrap_or_default());
        let own = own.iter().map(|(name, check)| check.named(name));
        let listed = slipway_node_resource::forced_nodes(cx);
        let is_forced = self.force_removal || listed.iter().any(|it| it == "all");
        Policy {
            drain_timeout: self.drain_timeout.unwrap_or(defaults.drain_timeout),
            checks: systems
                .filter_map(|it| HealthCheck::of_storage_system(it))
                .chain(own)
                .collect(),
            forced: if is_forced { Forced::All } else { Forced::Nodes(listed) },
            discards_local_volumes: self.discard_local_volumes,
        }
    }
}

fn short_digest(text: &str) -> String {
    hex::encode(&digest(&SHA256, text.as_bytes()).as_ref()[..8])
}
