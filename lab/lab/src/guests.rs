//! Gives each VM that boots Talos a simulated node. Any other that enables its agent has an idle guest.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use ipnet::Ipv4Net;
use tokio::sync::Mutex;

use crate::guest_network::{GuestNetwork, with_ipv6, with_talos_devices};
use crate::hosts::{CardSettings, Seed};
use crate::proxmox::{self, BootSource, GuestOs, GuestSpec, Guests, IdleGuests, Interface};
use crate::seeds;
use crate::talos::{Disk, Fleet, Hardware, Mode, Node, Platform, Release, SchematicId};

/// The buses in the order in which Linux names their disks, with the start of those names.
const BUSES: [(&str, &str); 4] = [("virtio", "vd"), ("scsi", "sd"), ("sata", "sd"), ("ide", "sd")];

pub(crate) struct TalosGuests {
    fleet: Arc<Fleet>,
    tools: PathBuf,
    network: GuestNetwork,
    nodes: Mutex<HashMap<u32, Node>>,
}

impl TalosGuests {
    pub fn new(fleet: Arc<Fleet>, tools: PathBuf, subnet: Ipv4Net) -> Self {
        Self { fleet, tools, network: GuestNetwork::new(subnet), nodes: Mutex::default() }
    }

    async fn node(&self, vmid: u32) -> Option<Node> {
        self.nodes.lock().await.get(&vmid).cloned()
    }

    async fn boot(&self, vm: &GuestSpec) -> Result<GuestOs> {
        let known = self.node(vm.vmid).await;
        let seed = seeds::read(vm, &self.tools).await?;
        let Some(hardware) = hardware(vm, seed, &self.network, known.as_ref())? else {
            return Ok(if is_idle(vm) { GuestOs::Running } else { GuestOs::Absent });
        };
        if let Some(node) = &known {
            node.refit(hardware.clone()).await?;
        }
        let installed = known.as_ref().map_or(hardware.disk_image, Node::installed_release);
        if installed.is_some() && starts_with_a_halting_iso(vm)? {
            let id = vm.vmid;
            tracing::warn!(
                "VM {id} halts: Talos is on its disk, but its ISO is first in the boot order"
            );
            return Ok(GuestOs::Absent);
        }
        if let Some(node) = known {
            node.power_on().await;
        } else {
            let node = self.fleet.add(hardware).await?;
            self.nodes.lock().await.insert(vm.vmid, node);
        }
        Ok(GuestOs::Running)
    }
}

#[async_trait]
impl Guests for TalosGuests {
    async fn start(&self, vm: GuestSpec) -> io::Result<GuestOs> {
        self.boot(&vm).await.map_err(|error| io::Error::other(format!("{error:#}")))
    }

    async fn stop(&self, vmid: u32) {
        if let Some(node) = self.node(vmid).await {
            node.power_off().await;
        }
    }

    async fn destroy(&self, vmid: u32) {
        self.network.forget(vmid);
        let Some(node) = self.nodes.lock().await.remove(&vmid) else { return };
        if let Err(error) = self.fleet.remove(&node).await {
            tracing::warn!("VM {vmid}: {error:#}");
        }
    }

    async fn is_running(&self, vmid: u32) -> bool {
        self.node(vmid).await.is_none_or(|node| node.mode() != Mode::Off)
    }

    async fn agent(&self, vm: &GuestSpec) -> Option<Vec<Interface>> {
        let Some(node) = self.node(vm.vmid).await else {
            return IdleGuests.agent(vm).await.map(with_ipv6);
        };
        let hardware = node.hardware();
        let cards = self.network.interfaces(vm, node.addresses(), |card| hardware.card_name(card));
        let interfaces = with_talos_devices(vm.vmid, cards);
        let is_up = matches!(node.mode(), Mode::Maintenance | Mode::Configured);
        (is_up && node.has_extension("qemu-guest-agent")).then_some(interfaces)
    }
}

/// From 1.8 on, an ISO has `talos.halt_if_installed`. Talos's own reboots skip the firmware.
fn starts_with_a_halting_iso(vm: &GuestSpec) -> Result<bool> {
    let Some(BootSource::Iso(name)) = vm.boot.first() else { return Ok(false) };
    let is_old = |tag: String| tag.starts_with("v1.6.") || tag.starts_with("v1.7.");
    Ok(is_talos(name) && !is_old(release(name)?.to_string()))
}

/// A Talos VM is never idle, since its provider would dial the address that the agent reports.
fn is_idle(vm: &GuestSpec) -> bool {
    let boots_talos = vm.boot.iter().any(|source| match source {
        BootSource::Iso(name) | BootSource::Image(name) | BootSource::Template { name, .. } => {
            is_talos(name)
        }
        BootSource::Blank => false,
    });
    vm.has_agent && !boots_talos
}

/// `None` unless the VM has an address in the lab, and has or once had a Talos image to boot.
fn hardware(
    vm: &GuestSpec,
    seed: Seed,
    network: &GuestNetwork,
    known: Option<&Node>,
) -> Result<Option<Hardware>> {
    let (mut iso, mut disk_image) = (None, None);
    for source in vm.boot.iter().rev() {
        match source {
            BootSource::Iso(name) if is_talos(name) => iso = Some(name),
            BootSource::Image(name) | BootSource::Template { name, .. } if is_talos(name) => {
                disk_image = Some(name);
            }
            _ => {}
        }
    }
    let platform = match (disk_image.or(iso), known) {
        (Some(name), _) if name.contains("metal") => Platform::Metal,
        (Some(_), _) => Platform::NoCloud,
        (None, Some(node)) => node.hardware().platform,
        (None, None) => return Ok(None),
    };
    let seed = if platform == Platform::NoCloud { seed } else { Seed::default() };
    // Talos asks for a lease on each card that nothing configures.
    let by_default = || CardSettings { uses_dhcp: true, ..CardSettings::default() };
    let settings = |index, mac: &str| seed.card(index, mac).unwrap_or_else(by_default);
    let Some((card, address)) = network.connect(vm, settings) else { return Ok(None) };

    let user_data = &*seed.text("user-data").unwrap_or_default();
    let is_cloud_config =
        user_data.lines().next().is_none_or(|line| line.trim() == "#cloud-config");
    Ok(Some(Hardware {
        address,
        leased: seed.card(card, &vm.nics[card].mac).is_none(),
        floating: None,
        macs: vm.nics.iter().map(|nic| nic.mac.clone()).collect(),
        uuid: vm.uuid.clone(),
        hostname: (seed.value("meta-data", "hostname"))
            .or(seed.value("meta-data", "local-hostname"))
            .or(seed.value("user-data", "hostname").filter(|_| is_cloud_config)),
        config: (!is_cloud_config).then(|| user_data.to_owned()),
        platform,
        disks: disks(&vm.disks),
        iso: iso.map(|name| release(name)).transpose()?,
        disk_image: disk_image.map(|name| release(name)).transpose()?,
        schematic: disk_image.or(iso).and_then(|name| schematic(name)),
    }))
}

/// The ISO that every lab starts with has the guest agent.
fn schematic(name: &str) -> Option<SchematicId> {
    let is_stock = proxmox::TALOS_ISO.ends_with(&format!("/{name}"));
    SchematicId::in_name(name).or_else(|| is_stock.then(SchematicId::with_guest_agent))
}

/// The Image Factory names its files after the platform alone, such as `nocloud-amd64.iso`.
fn is_talos(name: &str) -> bool {
    name.to_lowercase().contains("talos")
        || name.starts_with("nocloud-")
        || name.starts_with("metal-")
}

/// The release that a name such as `talos-v1.12.6-nocloud-amd64.iso` gives, or else the default.
fn release(name: &str) -> Result<Release> {
    let numbers =
        name.split(|c: char| !c.is_ascii_digit() && c != '.').map(|it| it.trim_matches('.'));
    let mut versions = numbers.filter(|number| number.split('.').count() == 3);
    versions.next().map_or(Ok(Release::default()), |version| format!("v{version}").parse())
}

/// Linux counts the disks that it finds, so a lone `virtio3` is `vda`.
fn disks(attached: &[proxmox::GuestDisk]) -> Vec<Disk> {
    let mut disks: Vec<Disk> = Vec::new();
    for (bus, prefix) in BUSES {
        let index = |disk: &proxmox::GuestDisk| disk.slot.strip_prefix(bus)?.parse::<u8>().ok();
        let mut on_bus: Vec<_> = attached.iter().filter(|disk| index(disk).is_some()).collect();
        on_bus.sort_by_key(|disk| index(disk));
        for disk in on_bus {
            let earlier = disks.iter().filter(|disk| disk.name.starts_with(prefix)).count();
            disks.push(Disk::new(&format!("{prefix}{}", letters(earlier)), disk.size));
        }
    }
    disks
}

/// `a` to `z`, then `aa`.
fn letters(index: usize) -> String {
    let last = char::from(b'a' + (index % 26) as u8);
    if index < 26 { last.into() } else { format!("{}{last}", letters(index / 26 - 1)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn disks_are_named_as_linux_finds_them() {
        let attached =
            [("sata0", 1), ("scsi10", 2), ("scsi2", 3), ("virtio3", 4)].map(|(slot, size)| {
                proxmox::GuestDisk { slot: slot.into(), volume: String::new(), size }
            });
        let named: Vec<_> =
            disks(&attached).iter().map(|it| format!("{} {}", it.name, it.bytes)).collect();
        assert_eq!(named, ["vda 4", "sda 3", "sdb 2", "sdc 1"]);
        assert_eq!([25, 26, 27].map(letters), ["z", "aa", "ab"]);
    }

    #[test]
    fn the_release_comes_from_the_name_of_the_image() {
        let tag = |name| release(name).map(|release| release.to_string()).ok();
        assert_eq!(tag("talos-v1.13.2-nocloud-amd64.iso").unwrap(), "v1.13.2");
        assert_eq!(tag("talos_1.11.5.img").unwrap(), "v1.11.5");
        assert_eq!(tag("nocloud-amd64.qcow2").unwrap(), "v1.12.6");
        assert_eq!(tag("talos-v1.15.0.iso"), None);
    }
}
