//! From the arguments of the control plane or of a pool to the engine's [`Pool`].

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use slipway_cluster::{
    Digests, Forced, HealthCheck, Policy, Pool, PoolName, PoolSpec, STORAGE_SYSTEMS,
};
use slipway_cluster_proxmox::{BootImage, ProxmoxPool, VmSettings};
use slipway_cluster_talos::{TalosImage, TalosPool, TalosSettings};
use slipway_plugin::{Context, Diagnostic, Result};
use slipway_talos_config::{Contract, Secrets};

use crate::Slipway;
use crate::arguments::{Check, MachineSize, PoolNetwork, PoolTalos, Proxmox, Subnet};
use crate::handle::{Confidential, Defaults, Handle};

/// Lets the first plan check a config whose secrets do not exist yet. This contract's keys are quick to make.
static THROWAWAY: LazyLock<Option<Secrets>> =
    LazyLock::new(|| Secrets::generate(Contract::V1_6).ok());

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
    pub talos: PoolTalos,
    pub health_checks: Option<BTreeMap<String, Check>>,
    pub storage_checks: Option<Vec<String>>,
    pub drain_timeout: Option<Duration>,
    pub force_removal: bool,
    pub discard_local_volumes: bool,
    pub manifests: BTreeMap<String, String>,
    pub syncs_manifests: bool,
    pub snapshot_folder: Option<PathBuf>,
    pub has_own_secrets: bool,
}

pub(crate) struct Wiring {
    pub pool: Pool,
    pub proxmox: Arc<ProxmoxPool>,
    pub talos: TalosSettings,
}

impl Group {
    pub fn talos_settings(
        &self,
        handle: &Handle,
        provider: &Slipway,
    ) -> Result<(TalosSettings, Secrets)> {
        let (defaults, Confidential { mut patches, registries, .. }) =
            (handle.defaults()?, handle.confidential()?);
        let secrets = match handle.id {
            Some(_) => handle.secrets()?,
            None => THROWAWAY
                .clone()
                .ok_or_else(|| Diagnostic::error("Cannot make keys", "Try again."))?,
        };
        patches.extend(self.talos.config_patches.iter().flatten().cloned());
        let release = self.talos.version.as_ref().unwrap_or(&handle.talos_version);
        let extensions = defaults.extensions.iter().chain(self.talos.extensions.iter().flatten());
        let kubernetes = self.kubernetes_version.as_ref().unwrap_or(&handle.kubernetes_version);
        let has_more_cards =
            defaults.proxmox.overridden_by(self.proxmox.as_ref()).cards().len() > 1;
        let taints = self.taints.iter().flatten().map(|it| it.parse().map_err(Diagnostic::invalid));
        let manifests =
            self.manifests.iter().map(|(name, it)| (name.clone(), slipway_input::text(it).into()));
        let settings = TalosSettings {
            name: PoolName { cluster: handle.name.clone(), pool: self.name.clone() },
            endpoint: defaults.endpoint.clone(),
            vip: defaults.network.vip(),
            contract: defaults.contract.parse().map_err(Diagnostic::invalid)?,
            image: TalosImage::new(release, extensions.cloned(), &provider.factory)
                .map_err(Diagnostic::invalid)?,
            kubernetes: kubernetes.parse().map_err(Diagnostic::invalid)?,
            dns_servers: defaults.network.dns_servers(),
            node_subnet: self
                .subnet(&defaults)?
                .filter(|_| has_more_cards)
                .map(|it| it.gateway.trunc().to_string()),
            labels: self.labels.clone().unwrap_or_default(),
            taints: taints.collect::<Result<_>>()?,
            registries: registries.iter().map(|(host, it)| (host.clone(), it.into())).collect(),
            manifests: manifests.collect(),
            syncs_manifests: self.syncs_manifests,
            patches,
            snapshot_folder: self.snapshot_folder.clone(),
            has_secrets_in_state: !self.has_own_secrets,
        };
        Ok((settings, secrets))
    }

    /// Nothing is dialled.
    pub fn wire(&self, handle: &Handle, provider: &Slipway, cx: &Context) -> Result<Wiring> {
        let (talos, secrets) = self.talos_settings(handle, provider)?;
        let rendering =
            talos.render(&secrets).map_err(|it| Diagnostic::error(it.summary, it.detail))?;
        let (defaults, size) = (handle.defaults()?, MachineSize::or_usual(self.machine.as_ref()));
        let subnet = self.subnet(&defaults)?;
        let vms = self.vm_settings(&defaults, &size, subnet.as_ref(), &talos);
        let spec = PoolSpec {
            name: talos.name.clone(),
            cluster_id: handle.id.clone().unwrap_or_default(),
            size: self.size as usize,
            max_surge: self.max_surge as usize,
            max_unavailable: self.max_unavailable as usize,
            generation: self.generation.clone().unwrap_or_default(),
            replace: self.replace.iter().flatten().cloned().collect(),
            hardware: size.hardware(),
            kept_disks: size.kept_disks(),
            digests: Digests {
                shape: short_digest(&vms.shape()),
                machine: short_digest(&vms.live_settings()),
                node: short_digest(&rendering.digest),
            },
            versions: rendering.versions,
            installs_cni: rendering.installs_cni,
            hosts: vms.hosts.clone(),
            addresses: subnet.map(|it| it.addresses),
        };
        let proxmox = Arc::new(ProxmoxPool::new(provider.proxmox()?, vms));
        let distribution =
            Arc::new(TalosPool::new(talos.clone(), secrets, provider.factory.clone()));
        let pool = Pool {
            spec,
            policy: self.policy(&defaults, cx),
            infrastructure: proxmox.clone(),
            distribution,
        };
        Ok(Wiring { pool, proxmox, talos })
    }

    fn subnet(&self, defaults: &Defaults) -> Result<Option<Subnet>> {
        defaults.network.subnet(self.network.as_ref(), Some(&defaults.endpoint))
    }

    fn vm_settings(
        &self,
        defaults: &Defaults,
        size: &MachineSize,
        subnet: Option<&Subnet>,
        talos: &TalosSettings,
    ) -> VmSettings {
        let proxmox = defaults.proxmox.overridden_by(self.proxmox.as_ref());
        // Proxmox ignores the case of a tag.
        let mut tags: Vec<_> = proxmox.tags.iter().flatten().map(|it| it.to_lowercase()).collect();
        tags.sort();
        tags.dedup();
        VmSettings {
            name: talos.name.clone(),
            cards: proxmox.cards(),
            hosts: proxmox.hosts,
            cores: size.cores,
            memory: size.memory,
            memory_overcommit: proxmox.memory_overcommit.unwrap_or(1.0),
            datastore: proxmox.datastore_id.unwrap_or("local-lvm".into()),
            iso_datastore: proxmox.iso_datastore_id.unwrap_or("local".into()),
            disk_datastores: size.disk_datastores(),
            gateway: subnet.map(|it| it.gateway),
            cpu_type: proxmox.cpu_type.unwrap_or("x86-64-v2-AES".into()),
            uses_uefi: proxmox.uefi.unwrap_or_default(),
            pci_mappings: proxmox.pci_mappings.unwrap_or_default(),
            tags,
            resource_pool: proxmox.pool_id,
            image: BootImage { url: talos.image.iso_url.clone(), label: talos.image.label() },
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
