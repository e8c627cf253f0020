//! How each kind of VM resource spells what a history needs.

use super::arguments::Argument;

type Values = &'static [(&'static str, &'static str)];

pub struct Schema {
    pub types: &'static [&'static str],
    /// The text of [`Schema::arguments`].
    table: &'static str,
    /// The first HCL. No guest is waited for, and none needs the host's help.
    pub basics: Values,
    /// What a new block of a kind starts with, given the block's label.
    pub essentials: fn(&str, &str) -> Vec<(&'static str, String)>,
    /// What an edit may change, but not take out.
    pub required: &'static [&'static str],
    pub id: &'static str,
    /// Takes a template's ID, or its name, which is the same number.
    pub clone_source: &'static str,
    pub starts: &'static str,
    /// Whether `starts` also holds after the create.
    pub manages_power: bool,
    pub may_restart: &'static str,
    pub card: &'static str,
    pub disk_storage: &'static str,
    pub largest_size: &'static str,
}

impl Schema {
    pub fn arguments(&self) -> Vec<Argument> {
        let rows = self.table.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        rows.map(Argument::from_row).collect()
    }
}

pub const VM: Schema = Schema {
    types: &["proxmox_vm", "proxmox_virtual_environment_vm"],
    table: include_str!("proxmox_vm.txt"),
    basics: &[
        ("node_name", "\"pve01\""),
        ("kvm", "false"),
        ("timeout_shutdown_vm", "1"),
        ("migrate", "true"),
        ("memory.dedicated", "128"),
        ("disk:scsi0.size", "1"),
        ("network_device:0.bridge", "\"vmbr0\""),
    ],
    essentials: |kind, label| match kind {
        "disk" => vec![("interface", format!("{label:?}")), ("size", "1".into())],
        "numa" => vec![("device", format!("{label:?}")), ("cpus", "\"0\"".into())],
        "rng" => vec![("source", "\"/dev/urandom\"".into())],
        "cdrom" => vec![("file_id", "\"none\"".into())],
        "watchdog" => vec![("enabled", "true".into())],
        "agent" => vec![("wait_for_ip.disabled", "true".into())],
        _ => Vec::new(),
    },
    required: &["node_name", "usb.host", "numa:numa0.memory"],
    id: "vm_id",
    clone_source: "clone.vm_id",
    starts: "started",
    manages_power: true,
    may_restart: "reboot_after_update",
    card: "network_device",
    disk_storage: "datastore_id",
    largest_size: "3",
};

pub const VM_QEMU: Schema = Schema {
    types: &["proxmox_vm_qemu"],
    table: include_str!("proxmox_vm_qemu.txt"),
    basics: &[
        ("target_node", "\"pve01\""),
        ("name", "\"a\""),
        ("kvm", "false"),
        ("cpu", "\"qemu64\""),
        ("define_connection_info", "false"),
        // A real node may keep a VM locked for 30 s after a restart.
        ("timeouts.default", "\"45s\""),
        ("memory", "128"),
        ("disk:scsi0.size", "\"1G\""),
        ("network:0.bridge", "\"vmbr0\""),
    ],
    essentials: |kind, label| match kind {
        "disk" => {
            let (bus, slot) = label.split_at(label.len() - 1);
            let volume = [("storage", "\"local-lvm\"".into()), ("size", "\"1G\"".into())];
            [[("type", format!("{bus:?}")), ("slot", slot.into())], volume].concat()
        }
        "network" => vec![("model", "\"virtio\"".into())],
        "serial" => vec![("id", "0".into())],
        "usb" => vec![("host", "\"spice\"".into())],
        _ => Vec::new(),
    },
    required: &[
        "target_node",
        "DISK.size",
        "DISK.storage",
        "CARD.model",
        "serial.type",
        "usb.host",
    ],
    id: "vmid",
    clone_source: "clone",
    starts: "oncreate",
    manages_power: false,
    may_restart: "automatic_reboot",
    card: "network",
    disk_storage: "storage",
    largest_size: "\"3G\"",
};
