//! Where and how VMs are made.

use serde::{Deserialize, Serialize};
use slipway_cluster_proxmox::NetworkCard;
use slipway_plugin::Model;

use super::names::{are_words, is_word};

/// Each setting that a pool or the control plane leaves out is the cluster's.
#[derive(Model, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Proxmox {
    /// The names of the Proxmox hosts that may run the VMs. Defaults to every host that has the
    /// required storages and PCI devices. A pool and the control plane inherit the cluster's value
    /// instead. A change that adds a host moves nothing. A change that removes a host migrates its
    /// VMs, or replaces them if the host is down. A VM with PCI devices restarts to migrate.
    #[tf(check = are_hosts)]
    pub hosts: Option<Vec<String>>,
    /// The Proxmox storage of the system disks. Defaults to `local-lvm`. A pool and the control
    /// plane inherit the cluster's value instead. A change replaces each VM.
    #[tf(check = is_word)]
    pub datastore_id: Option<String>,
    /// The Proxmox storage that holds the Talos boot ISO, or on k3s the cloud-init ISO, while a new
    /// VM installs. Defaults to `local`. A pool and the control plane inherit the cluster's value
    /// instead. A change affects only VMs that are created later.
    #[tf(check = is_word)]
    pub iso_datastore_id: Option<String>,
    /// The bridge or VNet of the first network interface (NIC). Defaults to `vmbr0`. A pool and the
    /// control plane inherit the cluster's value instead. A change replaces each VM.
    #[tf(check = is_word)]
    pub bridge: Option<String>,
    /// The VLAN tag of the first NIC, or 0 for none. The NIC is untagged by default. A pool and the
    /// control plane inherit the cluster's value instead. A change replaces each VM.
    #[tf(range = 0..=4094)]
    pub vlan_id: Option<u32>,
    /// The MTU of the first NIC in bytes, or 1 to use the bridge's MTU. Without it, Proxmox's
    /// default applies. A pool and the control plane inherit the cluster's value instead. A change
    /// replaces each VM.
    #[tf(check = is_mtu)]
    pub mtu: Option<u32>,
    /// Additional network interfaces (NICs). They use DHCP, unless a Talos patch configures them. A
    /// change replaces each VM.
    #[tf(max_items = 7)]
    pub extra_cards: Option<Vec<ExtraCard>>,
    /// The CPU model of the VMs. Defaults to `x86-64-v2-AES`. A pool and the control plane inherit
    /// the cluster's value instead. A change replaces each VM.
    #[tf(check = is_word)]
    pub cpu_type: Option<String>,
    /// Whether the VMs boot with UEFI. Defaults to `false` on Talos, and to the template's setting
    /// on k3s. A pool and the control plane inherit the cluster's value instead. A change replaces
    /// each VM.
    pub uefi: Option<bool>,
    /// The names of Proxmox PCI resource mappings. Each VM gets one device from each mapping. None
    /// by default. A pool and the control plane inherit the cluster's value instead. A change
    /// replaces each VM.
    #[tf(max_items = 16, check = are_words)]
    pub pci_mappings: Option<Vec<String>>,
    /// The Proxmox tags of the VMs, in addition to the tag that Slipway sets. None by default. A
    /// pool and the control plane inherit the cluster's value instead. A change updates the running
    /// VMs, and restarts nothing.
    #[tf(check = are_tags)]
    pub tags: Option<Vec<String>>,
    /// The Proxmox resource pool to put the VMs in. None by default. A pool and the control plane
    /// inherit the cluster's value instead. A change updates the running VMs, and restarts nothing.
    #[tf(check = is_word)]
    pub pool_id: Option<String>,
    /// The factor by which the memory of a host's running VMs may exceed the host's own memory.
    /// With 1.5, Slipway places VMs on a host until they have 150% of it. Defaults to 1. A pool and
    /// the control plane inherit the cluster's value instead. A change moves no VM, and affects
    /// only later placements and resizes.
    #[tf(range = 1..=100)]
    pub memory_overcommit: Option<f64>,
}

#[derive(Model, Clone, Serialize, Deserialize)]
pub(crate) struct ExtraCard {
    /// The bridge or VNet of this NIC.
    #[tf(check = is_word)]
    pub bridge: String,
    /// The VLAN tag of this NIC. The NIC is untagged by default.
    #[tf(range = 1..=4094)]
    pub vlan_id: Option<u32>,
    /// The MTU of this NIC in bytes, which may not exceed the bridge's, or 1 to use the bridge's
    /// MTU. Without it, Proxmox's default applies.
    #[tf(check = is_mtu)]
    pub mtu: Option<u32>,
}

fn is_mtu(mtu: u32) -> Result<(), String> {
    let is_valid = mtu == 1 || (576..=65520).contains(&mtu);
    is_valid.then_some(()).ok_or("Use 576 to 65520 bytes, or 1 for the bridge's MTU.".into())
}

fn are_hosts(hosts: Vec<String>) -> Result<(), String> {
    match hosts.is_empty() {
        true => Err("Name at least one host, or leave `hosts` out to use them all.".into()),
        false => are_words(hosts),
    }
}

fn are_tags(tags: Vec<String>) -> Result<(), String> {
    for tag in tags {
        if tag.starts_with(['-', '.', '+']) || tag.contains('/') || is_word(tag.clone()).is_err() {
            return Err(format!(
                "{tag:?} is not a valid tag. Use letters, digits and `_`. After the first \
                 character, `-`, `.` and `+` are allowed too."
            ));
        }
        if tag.to_lowercase().starts_with("slipway.") {
            return Err(format!(
                "{tag:?} starts with `slipway.`, which is reserved for Slipway's own tags. \
                 Choose another tag."
            ));
        }
    }
    Ok(())
}

impl Proxmox {
    pub fn overridden_by(&self, own: Option<&Self>) -> Self {
        let (own, shared) = (own.cloned().unwrap_or_default(), self.clone());
        Self {
            hosts: own.hosts.or(shared.hosts),
            datastore_id: own.datastore_id.or(shared.datastore_id),
            iso_datastore_id: own.iso_datastore_id.or(shared.iso_datastore_id),
            bridge: own.bridge.or(shared.bridge),
            vlan_id: own.vlan_id.or(shared.vlan_id),
            mtu: own.mtu.or(shared.mtu),
            extra_cards: own.extra_cards.or(shared.extra_cards),
            cpu_type: own.cpu_type.or(shared.cpu_type),
            uefi: own.uefi.or(shared.uefi),
            pci_mappings: own.pci_mappings.or(shared.pci_mappings),
            tags: own.tags.or(shared.tags),
            pool_id: own.pool_id.or(shared.pool_id),
            memory_overcommit: own.memory_overcommit.or(shared.memory_overcommit),
        }
    }

    pub fn cards(&self) -> Vec<NetworkCard> {
        let bridge = self.bridge.clone().unwrap_or("vmbr0".into());
        let first = NetworkCard { bridge, vlan: self.vlan_id.filter(|it| *it > 0), mtu: self.mtu };
        let extra = |it: &ExtraCard| NetworkCard {
            bridge: it.bridge.clone(),
            vlan: it.vlan_id,
            mtu: it.mtu,
        };
        [first].into_iter().chain(self.extra_cards.iter().flatten().map(extra)).collect()
    }
}
