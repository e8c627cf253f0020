//! Reading VMs that another tool has made. Nothing is written.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use futures_util::future::try_join_all;
use ipnet::Ipv4Net;
use slipway_api::{Error, Result};
use slipway_cluster::{MARK_FORMAT, Machine, Mark, Power, Stage};
use slipway_proxmox::{Config, Guest, Snapshot};
use slipway_proxmox_vm::ProxmoxCluster;
use slipway_proxmox_vm::config::{
    Drive, NIC_SLOTS, is_protected, slots, split_group_tags, split_list, system_uuid,
};

use crate::NetworkCard;
use crate::changes::reported_address;
use crate::config::{hardware_of, has_host_devices};
use crate::disks::system_slot;
use crate::marks::{mark_in, tagged_pool};

/// As the user names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ImportedVm {
    pub id: u32,
    /// For a VM whose address Proxmox does not know.
    pub address: Option<Ipv4Addr>,
}

pub struct FoundVm {
    /// Its mark has no name, and no cluster unless it has been a pool's before.
    pub machine: Machine,
    pub address: Ipv4Addr,
    /// With the length of the subnet's prefix.
    pub gateway: Option<Ipv4Net>,
    pub datastore: Option<String>,
    pub cards: Vec<NetworkCard>,
    pub cpu_type: Option<String>,
    pub uses_uefi: bool,
    pub pci_mappings: Vec<String>,
    pub tags: BTreeSet<String>,
    pub resource_pool: Option<String>,
}

pub async fn find_vms(proxmox: &ProxmoxCluster, named: &[ImportedVm]) -> Result<Vec<FoundVm>> {
    let listing = proxmox.listing(true).await?;
    let find = async |vm: &ImportedVm| {
        let guest = listing.guests.iter().find(|it| it.is_vm() && it.vmid == vm.id);
        let missing = || {
            Error::refused("the VM does not exist, or the Proxmox credentials lack VM.Audit on it")
        };
        let found = async { read(proxmox, guest.ok_or_else(missing)?, vm.address).await };
        found.await.map_err(|error| error.context(format!("VM {}", vm.id)))
    };
    try_join_all(named.iter().map(find)).await
}

async fn read(proxmox: &ProxmoxCluster, guest: &Guest, given: Option<Ipv4Addr>) -> Result<FoundVm> {
    let (qemu, id) = (proxmox.client.qemu(&guest.node, guest.vmid), guest.vmid);
    let Snapshot { config, live, .. } = qemu.snapshot().await?;
    if !qemu.is_running().await? {
        return Err(Error::refused("the VM is not running. Start it, then import again"));
    }
    if is_protected(&config) {
        return Err(Error::refused(format!(
            "the VM is protected, so Slipway could never replace it. Run `qm set {id} \
             --protection 0`, then import again. The cluster's `deletion_protection` guards \
             against a destroy instead"
        )));
    }
    let uuid = system_uuid(&config).ok_or_else(|| {
        Error::refused("the VM has no SMBIOS UUID, which Slipway needs to identify it")
    })?;
    let fixed = live.property("ipconfig0", "ip").and_then(|it| it.parse::<Ipv4Net>().ok());
    let declared = given.or(fixed.map(|it| it.addr()));
    let address = match declared {
        Some(address) => address,
        None => reported_address(&qemu, &live).await.ok().flatten().ok_or_else(|| {
            Error::refused(format!(
                "neither the VM's cloud-init settings nor a guest agent give its IP address. Add \
                 the address to the import ID, as {id}@ADDRESS"
            ))
        })?,
    };
    let router = live.property("ipconfig0", "gw").and_then(|it| it.parse().ok());
    let hardware = hardware_of(&live, id);
    let unmarked = Mark {
        format: MARK_FORMAT,
        id: Some(id.to_string()),
        uuid: uuid.to_string(),
        address: Some(address),
        uses_dhcp: declared.is_none(),
        hardware: hardware.clone(),
        stage: Stage::Joined,
        ..Mark::default()
    };
    let (tags, _) = split_group_tags(config.get("tags").unwrap_or_default());
    let devices = config.keys().filter(|it| it.starts_with("hostpci"));
    Ok(FoundVm {
        machine: Machine {
            id: id.to_string(),
            host: guest.node.clone(),
            power: Power::On,
            mark: mark_in(&config, id)?.unwrap_or(unmarked),
            hardware,
            has_host_devices: has_host_devices(&live),
        },
        address,
        gateway: router
            .zip(fixed)
            .and_then(|(router, own)| Ipv4Net::new(router, own.prefix_len()).ok()),
        datastore: system_slot(&config)
            .and_then(|it| Some(Drive::at(&config, &it)?.volume.storage)),
        cards: slots(NIC_SLOTS).filter_map(|slot| card(&config, &slot)).collect(),
        cpu_type: config.property("cpu", "cputype"),
        uses_uefi: config.get("bios") == Some("ovmf"),
        pci_mappings: devices.filter_map(|it| config.property(it, "mapping")).collect(),
        tags: split_list(&tags).filter(|it| tagged_pool(it).is_none()).map(String::from).collect(),
        resource_pool: guest.pool.clone(),
    })
}

fn card(config: &Config, slot: &str) -> Option<NetworkCard> {
    let number = |name| config.property(slot, name).and_then(|it| it.parse().ok());
    Some(NetworkCard {
        bridge: config.property(slot, "bridge")?,
        vlan: number("tag"),
        mtu: number("mtu"),
    })
}
