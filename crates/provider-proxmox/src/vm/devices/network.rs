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
    /// The bridge or VNet to which the interface is attached. An empty string selects QEMU's
    /// user-mode NAT. A change from one bridge to another needs no restart. A change to or from NAT
    /// re-plugs the interface, as a change of `model` does.
    #[tf(default = "vmbr0")]
    pub bridge: Option<Word>,
    /// The emulated network interface model. A change unplugs the interface and plugs it in again,
    /// or restarts the VM if that fails or `hotplug` does not include `network`.
    #[tf(default = "virtio", one_of = MODELS)]
    pub model: Option<Word>,
    /// The MAC address of the interface. Without it, Proxmox generates an address, which then stays
    /// the same. A change unplugs the interface and plugs it in again, or restarts the VM if that
    /// fails or `hotplug` does not include `network`.
    #[tf(optional, computed)]
    pub mac_address: Option<Parsed<Mac>>,
    /// The VLAN tag of the interface. 0 means untagged. A change needs no restart.
    #[tf(default = 0, range = 0..=4094)]
    pub vlan_id: Option<u32>,
    /// The VLAN IDs that pass through the interface, such as `10;20;30`. Unset by default. A change
    /// needs no restart.
    #[tf(default = "")]
    pub trunks: Option<Word>,
    /// Whether the Proxmox firewall applies to the interface. A change needs no restart.
    #[tf(default = false)]
    pub firewall: Option<bool>,
    /// Whether the link is down, as if the cable were unplugged. A change needs no restart.
    #[tf(default = false)]
    pub disconnected: Option<bool>,
    /// The MTU of a VirtIO interface, in bytes. 1 uses the bridge's MTU, and 0 uses Proxmox's
    /// default. A change unplugs the interface and plugs it in again, or restarts the VM if that
    /// fails or `hotplug` does not include `network`.
    #[tf(default = 0, range = 0..=65_520)]
    pub mtu: Option<u32>,
    /// The number of packet queues. 0 uses Proxmox's default. A change unplugs the interface and
    /// plugs it in again, or restarts the VM if that fails or `hotplug` does not include `network`.
    #[tf(default = 0, range = 0..=64)]
    pub queues: Option<u32>,
    /// The bandwidth limit, in MB per second. 0 means no limit. A change needs no restart.
    #[tf(default = 0, range = 0..=i64::MAX)]
    pub rate_limit: Option<f64>,
    /// Whether the interface exists. `false` leaves this position empty, so that later interfaces
    /// keep their numbers. A change adds or removes the interface, and restarts the VM in the same
    /// cases as adding or removing the block.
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
