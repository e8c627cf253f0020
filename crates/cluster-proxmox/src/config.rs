//! Between a machine and the keys of a VM's config. Pure.

use std::collections::BTreeSet;

use slipway_cluster::{Hardware, Mark};
use slipway_proxmox::Config;
use slipway_proxmox_vm::VmConfig;
use slipway_proxmox_vm::config::{Drive, GIBIBYTE, split_list};
use slipway_proxmox_vm::edit::{Capacity, CloudInitData, CloudInitDrive, DiskSpec};

use crate::disks::{SYSTEM_DISK, extra_disks, free_slot, slot_of, system_slot};
use crate::marks::{description_with, tag_of};
use crate::{BootImage, VmSettings};

/// Both machine types have this slot and the next.
const CDROM: &str = "ide0";
const CLOUD_INIT: &str = "ide2";
const USUAL_MEMORY: u32 = 512;

/// A disk that is detached, or passed through from the host, has the size 0. A plan names its loss.
pub(crate) fn hardware_of(config: &Config, id: u32) -> Hardware {
    let count = |key| config.get(key).and_then(|it| it.parse().ok()).unwrap_or(1u32);
    let size = |slot: &str| {
        let bytes = Drive::at(config, slot).filter(|it| it.is_owned_by(id))?.bytes?;
        u32::try_from(bytes / GIBIBYTE).ok()
    };
    let memory = config.property("memory", "current").and_then(|it| it.parse().ok());
    Hardware {
        cores: count("cores").saturating_mul(count("sockets")),
        memory: memory.unwrap_or(USUAL_MEMORY),
        disk: system_slot(config).and_then(|it| size(&it)).unwrap_or_default(),
        extra_disks: extra_disks(config)
            .map(|(name, slot)| (name, size(&slot).unwrap_or_default()))
            .collect(),
    }
}

pub(crate) fn has_host_devices(config: &Config) -> bool {
    config.keys().any(|key| key.starts_with("hostpci"))
}

fn disk(slot: &str, storage: Option<&String>, capacity: Capacity) -> DiskSpec {
    DiskSpec {
        slot: slot.into(),
        storage: storage.cloned(),
        format: None,
        capacity,
        volume: None,
        image: None,
    }
}

impl VmSettings {
    pub(crate) fn blank_vm(
        &self,
        mark: &Mark,
        hardware: &Hardware,
        image: &BootImage,
    ) -> Result<VmConfig, String> {
        let mut vm = self.new_vm(&Config::default(), 0, mark, hardware)?;
        vm.keys.set(CDROM, format!("{},media=cdrom", self.image_file(&image.label)));
        vm.keys.set("boot", format!("order={SYSTEM_DISK};{CDROM}"));
        let data = CloudInitData::Generated {
            storage: self.datastore.clone(),
            must_be_on_storage: false,
            format: None,
        };
        vm.cloud_init = Some(CloudInitDrive { slot: Some(CLOUD_INIT.into()), data });
        Ok(vm)
    }

    /// What VM `id`, which is blank or has just been cloned, needs to be a machine of the pool.
    pub(crate) fn new_vm(
        &self,
        current: &Config,
        id: u32,
        mark: &Mark,
        hardware: &Hardware,
    ) -> Result<VmConfig, String> {
        let mut vm = self.resized(current, id, hardware)?;
        let keys = &mut vm.keys;
        keys.set("description", description_with(mark, ""));
        keys.set("tags", self.tags_of(mark, ""));
        keys.set("cpu", &self.cpu_type);
        // A kubelet counts on the memory that it started with.
        keys.set("balloon", "0");
        keys.set("agent", "enabled=1");
        keys.set("onboot", "1");
        keys.set("ostype", "l26");
        for (index, card) in self.cards.iter().enumerate() {
            keys.edit(&format!("net{index}"), |it| {
                it.set("model", "virtio");
                it.set("bridge", &card.bridge);
                card.vlan.into_iter().for_each(|tag| it.set("tag", tag.to_string()));
                card.mtu.into_iter().for_each(|mtu| it.set("mtu", mtu.to_string()));
            });
        }
        keys.set(
            "ipconfig0",
            match mark.static_address().zip(self.gateway) {
                Some((address, gateway)) => {
                    format!("ip={address}/{},gw={}", gateway.prefix_len(), gateway.addr())
                }
                None => "ip=dhcp".into(),
            },
        );
        if let Some(uses_uefi) = self.uses_uefi.filter(|it| *it || current.has("bios")) {
            keys.set("bios", if uses_uefi { "ovmf" } else { "seabios" });
        }
        if self.uses_uefi == Some(true) && !current.has("efidisk0") {
            // The usual keys would refuse an image that Microsoft has not signed.
            keys.set("efidisk0", format!("{}:1,efitype=4m,pre-enrolled-keys=0", self.datastore));
        }
        for (index, mapping) in self.pci_mappings.iter().enumerate() {
            keys.set("machine", "q35");
            keys.set(&format!("hostpci{index}"), format!("mapping={mapping},pcie=1"));
        }
        Ok(vm)
    }

    /// What VM `id` needs to have this hardware. A disk that it has stays on its storage.
    pub(crate) fn resized(
        &self,
        current: &Config,
        id: u32,
        wanted: &Hardware,
    ) -> Result<VmConfig, String> {
        let (mut vm, held, mut slots) =
            (VmConfig::default(), hardware_of(current, id), current.clone());
        vm.keys.set("cores", wanted.cores.to_string());
        vm.keys.set("sockets", "1");
        vm.keys.set("memory", wanted.memory.to_string());
        let exactly = |size: u32| Capacity::Exactly(size.into());
        match system_slot(current) {
            None => {
                vm.keys.set(SYSTEM_DISK, "discard=on");
                vm.disks.push(disk(SYSTEM_DISK, Some(&self.datastore), exactly(wanted.disk)));
            }
            Some(slot) if held.disk < wanted.disk => {
                vm.disks.push(disk(&slot, None, exactly(wanted.disk)))
            }
            Some(_) => {}
        }
        for (name, size) in &wanted.extra_disks {
            match slot_of(current, name) {
                Some(_) if held.extra_disks.get(name) >= Some(size) => {}
                Some(slot) => vm.disks.push(disk(&slot, None, exactly(*size))),
                None => {
                    let slot = free_slot(&slots, "virtio")
                        .ok_or(format!("no VirtIO slot is free for the disk {name}"))?;
                    slots.set(&slot, "taken");
                    vm.keys.set(&slot, format!("discard=on,serial={name}"));
                    let storage = self.disk_datastores.get(name).unwrap_or(&self.datastore);
                    vm.disks.push(disk(&slot, Some(storage), exactly(*size)));
                }
            }
        }
        Ok(vm)
    }

    /// What a VM needs to have the [`live_settings`](Self::live_settings), but for its resource pool.
    pub(crate) fn configured(&self, current: &Config, mark: &Mark) -> VmConfig {
        let mut vm = VmConfig::default();
        vm.keys.set("tags", self.tags_of(mark, current.get("tags").unwrap_or_default()));
        for (name, storage) in &self.disk_datastores {
            let moved = slot_of(current, name)
                .map(|slot| disk(&slot, Some(storage), Capacity::Initially(1.0)));
            vm.disks.extend(moved);
        }
        vm
    }

    /// For [`Mark::own_settings`].
    pub(crate) fn own_settings(&self) -> BTreeSet<String> {
        let tags = self.tags.iter().map(|it| format!("tag {it}"));
        tags.chain(self.resource_pool.iter().map(|it| format!("pool {it}"))).collect()
    }

    /// A pool that the VM was put in by hand is left alone, unless another is wanted.
    pub(crate) fn resource_pool_of(&self, mark: &Mark, current: Option<String>) -> Option<String> {
        let by_hand = current.filter(|it| !mark.own_settings.contains(&format!("pool {it}")));
        self.resource_pool.clone().or(by_hand)
    }

    fn tags_of(&self, mark: &Mark, current: &str) -> String {
        let by_hand =
            split_list(current).filter(|it| !mark.own_settings.contains(&format!("tag {it}")));
        let tags = by_hand.map(String::from).chain(self.tags.iter().cloned()).chain([tag_of(mark)]);
        Vec::from_iter(BTreeSet::from_iter(tags)).join(";")
    }
}
