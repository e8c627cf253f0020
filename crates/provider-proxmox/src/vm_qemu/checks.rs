//! What a configuration may say.

use slipway_plugin::{Context, Diagnostic, Parsed, Partial};
use slipway_proxmox::Properties;
use slipway_proxmox_vm::config::{DISK_SLOTS, Hotplug};

use super::blocks::QemuDisk;
use super::flat;
use super::model::VmQemu;
use super::values::{DiskSize, Pairs, Spelled};
use crate::vm::devices::cloud_init::{
    ipv4_address, ipv4_gateway, ipv6_address, ipv6_gateway, validate_password,
};
use crate::vm::devices::disk::lacks;
use crate::vm::values::{
    KeyLines, Setting, Tags, Word, given, known_features, public_keys, slot_on, valid_tags,
};

const CPU_OPTIONS: &[&str] = &[
    "cputype",
    "flags",
    "hidden",
    "hv-vendor-id",
    "phys-bits",
    "guest-phys-bits",
    "reported-model",
];

/// The rules between arguments.
pub fn together(config: &Partial<'_, VmQemu>, cx: &Context) {
    let refuse = |path, detail: &str| cx.report(Diagnostic::invalid(detail).at(path));
    let ports = config.get(VmQemu::SERIAL).map(|ports| ports.0).unwrap_or_default();
    if (0..ports.len()).any(|id| ports.iter().all(|port| port.id as usize != id)) {
        refuse(
            config.path(VmQemu::SERIAL),
            "The `id` values of the `serial` blocks must start at 0 and have no gaps.",
        );
    }
    if given(&config.value(VmQemu::HAGROUP)).is_some() && !config.is_set(VmQemu::HASTATE) {
        refuse(config.path(VmQemu::HAGROUP), "`hagroup` needs `hastate`.");
    }
    let is_given = |key| flat::is_given(config, key);
    if is_given(VmQemu::STORAGE) && config.is_set(VmQemu::DISK) {
        refuse(config.path(VmQemu::STORAGE), "Set either `storage` or `disk` blocks.");
    } else if is_given(VmQemu::STORAGE) && !config.is_set(VmQemu::DISK_GB) {
        refuse(config.path(VmQemu::STORAGE), "`storage` needs `disk_gb`.");
    }
    if is_given(VmQemu::NIC) && config.is_set(VmQemu::NETWORK) {
        refuse(config.path(VmQemu::NIC), "Set either `nic` or `network` blocks.");
    }
    let dependent = [
        (VmQemu::STORAGE, config.path(VmQemu::DISK_GB), config.value(VmQemu::DISK_GB) > Some(0.0)),
        (VmQemu::NIC, config.path(VmQemu::BRIDGE), given(&config.value(VmQemu::BRIDGE)).is_some()),
        (VmQemu::NIC, config.path(VmQemu::VLAN), config.is_set(VmQemu::VLAN)),
        (VmQemu::NIC, config.path(VmQemu::MAC), config.is_set(VmQemu::MAC)),
    ];
    for (main, path, _) in
        dependent.into_iter().filter(|(main, _, is_set)| *is_set && !is_given(*main))
    {
        let detail = format!("The argument applies only when `{}` is set.", main.name());
        cx.report(Diagnostic::warning(format!("`{path}` has no effect"), detail).at(path));
    }
    if config.get(VmQemu::PXE) == Some(true) {
        let boot = config.get(VmQemu::BOOT).map(Option::unwrap_or_default);
        if given(&config.value(VmQemu::CLONE)).is_some() {
            refuse(config.path(VmQemu::PXE), "Set either `pxe` or `clone`.");
        } else if boot.is_some_and(|boot| !boot.is_empty() && !boot.contains('n')) {
            let detail =
                "With `pxe`, `boot` must name a network interface, as in `order=scsi0;net0`.";
            refuse(config.path(VmQemu::BOOT), detail);
        }
    }
    if given(&config.value(VmQemu::OS_TYPE)).is_some_and(|kind| kind != "cloud-init") {
        let detail = "As in Telmate's provider 2.9, guests are set up only by cloud-init. \
             Remove `os_type`.";
        cx.report(Diagnostic::warning("`os_type` has no effect", detail).at(VmQemu::OS_TYPE));
    }
    let passwords = [VmQemu::CIPASSWORD, VmQemu::CIPASSWORD_WO];
    validate_password(config, passwords, VmQemu::CIPASSWORD_WO_VERSION, cx);
    let mut slots = Vec::new();
    for (position, disk) in config.nested(VmQemu::DISK).iter().enumerate() {
        let bus = disk.get(QemuDisk::TYPE).unwrap_or_default();
        for key in [QemuDisk::SSD, QemuDisk::IOTHREAD] {
            if let Some(why) = lacks(&bus, key.name()).filter(|_| disk.get(key) == Some(1)) {
                refuse(disk.path(key), why);
            }
        }
        let Some(slot) = disk.known().map(|disk| disk.interface(position)) else { continue };
        if let Err(why) = slot_on(&slot, DISK_SLOTS) {
            refuse(disk.path(QemuDisk::SLOT), &why);
        } else if slots.contains(&slot) {
            refuse(
                disk.path(QemuDisk::SLOT),
                &format!("Two `disk` blocks use the slot {slot}. Give each its own `slot`."),
            );
        }
        slots.push(slot);
    }
}

fn only(text: &str, pairs: &Properties, names: &[&str]) -> Result<(), String> {
    match pairs.iter().all(|(name, _)| names.contains(&name)) && !text.contains(char::is_control) {
        true => Ok(()),
        false => Err(format!("{text:?} may hold only {}.", slipway_plugin::describe(names))),
    }
}

pub fn addresses(Spelled { text, meaning: Pairs(pairs) }: Spelled<Pairs>) -> Result<(), String> {
    only(&text, &pairs, Pairs::OF_ADDRESSES)?;
    let part = |name| Word::from(pairs.get(name).unwrap_or_default());
    ipv4_address(part("ip"))
        .and(ipv4_gateway(part("gw")))
        .and(ipv6_address(part("ip6")))
        .and(ipv6_gateway(part("gw6")))
}

pub fn snippets(snippets: Spelled<Pairs>) -> Result<(), String> {
    only(&snippets.text, &snippets.meaning.0, Pairs::OF_SNIPPETS)
}

pub fn cpu(text: String) -> Result<(), String> {
    only(&text, &Properties::parse("cpu", &text), CPU_OPTIONS)
}

pub fn startup(text: String) -> Result<(), String> {
    let pairs = Properties::parse("startup", &text);
    only(&text, &pairs, &["order", "up", "down"])?;
    match pairs.iter().find(|(_, value)| value.parse::<u32>().is_err()) {
        Some((name, value)) => Err(format!("`{name}` must be a whole number, not {value:?}.")),
        None => Ok(()),
    }
}

pub fn boot(order: Word) -> Result<(), String> {
    if order.starts_with("order=") || order.chars().all(|letter| "acdn".contains(letter)) {
        return Ok(());
    }
    Err(format!("{:?} is neither `order=...` nor made of `c`, `d` and `n`.", &*order))
}

pub fn disk_size(size: Spelled<DiskSize>) -> Result<(), String> {
    let has_unit = size.text.to_uppercase().contains(['K', 'M', 'G', 'T']);
    if has_unit && size.meaning.0 > 0 {
        return Ok(());
    }
    Err(format!("{:?} is not a size with its unit, such as \"20G\" or \"512M\".", size.text))
}

pub fn vm_id(id: u32) -> Result<(), String> {
    if id == 0 || id >= 100 {
        return Ok(());
    }
    Err("A VM ID must be at least 100. Leave `vmid` out to get a free ID.".into())
}

pub fn tags(tags: String) -> Result<(), String> {
    valid_tags(Tags::parse(&tags).unwrap_or_default())
}

pub fn hotplug(features: Spelled<Hotplug>) -> Result<(), String> {
    known_features(Parsed(features.meaning))
}

pub fn ssh_keys(keys: Spelled<KeyLines>) -> Result<(), String> {
    public_keys(keys.meaning.0)
}
