//! What a pool's VMs have in common.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::Ipv4Net;
use serde_json::{Value, json};
use slipway_cluster::PoolName;

use crate::BootImage;

/// No text may hold a comma, since each goes into a property string.
#[derive(Debug, Clone)]
pub struct VmSettings {
    pub name: PoolName,
    /// Without them, any host that has what the VMs need.
    pub hosts: Option<Vec<String>>,
    pub cores: u32,
    /// In MiB.
    pub memory: u32,
    /// That of the system disk, in GiB.
    pub disk: u32,
    /// How many times its own memory a host may give out.
    pub memory_overcommit: f64,
    pub datastore: String,
    pub iso_datastore: String,
    /// Of the extra disks that name one.
    pub disk_datastores: BTreeMap<String, String>,
    /// The extra disks that move to a replacement.
    pub kept_disks: BTreeSet<String>,
    /// The first has the node's address.
    pub cards: Vec<NetworkCard>,
    /// With the length of the subnet's prefix. Without it, the first card uses DHCP.
    pub gateway: Option<Ipv4Net>,
    pub cpu_type: String,
    /// Without it, a clone boots as its template does.
    pub uses_uefi: Option<bool>,
    pub pci_mappings: Vec<String>,
    pub tags: Vec<String>,
    pub resource_pool: Option<String>,
    pub system: System,
}

/// Where a new VM's operating system comes from.
#[derive(Debug, Clone)]
pub enum System {
    /// It installs itself on a blank disk.
    Image(BootImage),
    /// It is cloned, and runs cloud-init once.
    Template {
        /// A name or an ID. Without it, no VM can be made.
        source: Option<String>,
        /// Without them, those of its host.
        dns_servers: Vec<IpAddr>,
    },
}

impl System {
    pub(crate) fn dns_servers(&self) -> &[IpAddr] {
        match self {
            Self::Image(_) => &[],
            Self::Template { dns_servers, .. } => dns_servers,
        }
    }
}

#[derive(Debug, Clone)]
pub struct NetworkCard {
    pub bridge: String,
    pub vlan: Option<u32>,
    pub mtu: Option<u32>,
}

impl VmSettings {
    /// What only a new VM can get, but for its template, as text to compare.
    pub fn shape(&self) -> String {
        let card = |it: &NetworkCard| json!([it.bridge, it.vlan, it.mtu]);
        canonical([
            ("cards", self.cards.iter().map(card).collect()),
            ("cpu", json!(self.cpu_type)),
            ("datastore", json!(self.datastore)),
            ("gateway", json!(self.gateway.map(|it| it.to_string()))),
            ("pci", json!(self.pci_mappings)),
            ("uefi", json!(self.uses_uefi)),
            ("dns", json!(self.system.dns_servers())),
        ])
    }

    /// What a running VM can get.
    pub fn live_settings(&self) -> String {
        canonical([
            ("disks", json!(Vec::from_iter(&self.disk_datastores))),
            ("pool", json!(self.resource_pool)),
            ("tags", json!(self.tags)),
        ])
    }

    /// Those that a host must have, each with the content that it must allow.
    pub(crate) fn datastores(&self) -> impl Iterator<Item = (&str, &'static str)> {
        let disks = [&self.datastore].into_iter().chain(self.disk_datastores.values());
        disks.map(|it| (it.as_str(), "images")).chain([(self.iso_datastore.as_str(), "iso")])
    }
}

/// What is unset is left out, so that a setting which a later release adds replaces no VM.
fn canonical<const N: usize>(settings: [(&str, Value); N]) -> String {
    let is_set = |value: &Value| ![json!(null), json!(false), json!([])].contains(value);
    let set = settings.into_iter().filter(|(_, value)| is_set(value));
    set.map(|(name, value)| format!("{name}={value};")).collect()
}
