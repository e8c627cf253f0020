use slipway_plugin::{Model, Parsed};
use slipway_proxmox_vm::config::NIC_SLOTS;

use crate::vm::link::{Device, Link};
use crate::vm::values::{Mac, Word};

pub const MODELS: &[&str] = &[
    "virtio",
    "e1000",
    "e1000e",
    "rtl8139",
    "vmxnet3",
    "e1000-82540em",
    "e1000-82544gc",
    "e1000-82545em",
    "i82551",
    "i82557b",
    "i82559er",
    "ne2k_isa",
    "ne2k_pci",
    "pcnet",
];

#[derive(Model, Clone, Default)]
pub(crate) struct NetworkDevice {
    /// The bridge or VNet to attach to; empty for QEMU's own NAT.
    #[tf(default = "vmbr0")]
    pub bridge: Option<Word>,
    /// The emulated card.
    #[tf(default = "virtio", one_of = MODELS)]
    pub model: Option<Word>,
    /// The MAC address. Proxmox picks one if it is unset or empty, and it then stays.
    #[tf(optional, computed)]
    pub mac_address: Option<Parsed<Mac>>,
    /// The VLAN tag; 0 for none.
    #[tf(default = 0, range = 0..=4094)]
    pub vlan_id: Option<u32>,
    /// The VLANs to pass through, such as `10;20;30`.
    #[tf(default = "")]
    pub trunks: Option<Word>,
    /// Whether Proxmox's firewall applies.
    #[tf(default = false)]
    pub firewall: Option<bool>,
    /// Whether the cable is pulled.
    #[tf(default = false)]
    pub disconnected: Option<bool>,
    /// The MTU, on VirtIO; 1 for the bridge's, 0 for the default.
    #[tf(default = 0, range = 0..=65_520)]
    pub mtu: Option<u32>,
    /// The number of packet queues; 0 for the default.
    #[tf(default = 0, range = 0..=64)]
    pub queues: Option<u32>,
    /// The limit in MB a second; 0 for none.
    #[tf(default = 0, range = 0..=i64::MAX)]
    pub rate_limit: Option<f64>,
    /// `false` leaves this position without a card.
    #[tf(default = true)]
    pub enabled: Option<bool>,
}

impl NetworkDevice {
    pub fn link_all(cards: &mut Vec<Self>, link: &mut Link) {
        if link.imports() {
            let is_there = |index: &u32| link.draft.config.has(&format!("net{index}"));
            let count = (0..NIC_SLOTS[0].1).rfind(is_there).map_or(0, |last| last + 1);
            *cards = vec![Self { enabled: Some(false), ..Self::default() }; count as usize];
        }
        link.numbered_exclusively(cards, "net");
    }
}

impl Device for NetworkDevice {
    fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    fn link(&mut self, link: &mut Link, key: &str) {
        link.sync(&mut self.enabled, true, |_, _| {});
        link.properties(key)
            .required(&mut self.model, "model")
            .with(&mut self.bridge, "bridge", "")
            .with(&mut self.vlan_id, "tag", 0u32)
            .with(&mut self.trunks, "trunks", "")
            .explicit(&mut self.firewall, "firewall", false)
            .with(&mut self.disconnected, "link_down", false)
            .with(&mut self.mtu, "mtu", 0u32)
            .with(&mut self.queues, "queues", 0u32)
            .with(&mut self.rate_limit, "rate", 0);

        let current =
            link.draft.config.property(key, "macaddr").and_then(|mac| mac.parse().ok()).map(Parsed);
        if link.reads() {
            self.mac_address = current;
        } else if let Some(mac) = self.mac_address.filter(|mac| Some(*mac) != current) {
            link.draft.config.edit(key, |card| card.set("macaddr", mac.to_string()));
        }
    }
}
