//! Says a `proxmox_vm` in Telmate's words.

use secrecy::ExposeSecret;
use slipway_plugin::{Parsed, Set};
use slipway_proxmox::{Properties, VolumeId};
use slipway_proxmox_vm::config::{GIBIBYTE, split_slot};

use super::model::{DiskSize, Display, Network, Pairs, QemuDisk, Serial, UnusedDisk, VmQemu};
use crate::vm::Vm;
use crate::vm::devices::cloud_init::Initialization;
use crate::vm::devices::disk::Disk;
use crate::vm::devices::network::NetworkDevice;
use crate::vm::values::{KeyLines, Setting, Tags, Word, given};

/// Sets a field to what was found, if anything was.
fn take<T>(field: &mut T, found: Option<T>) {
    if let Some(found) = found {
        *field = found;
    }
}

fn pairs(entries: &[(&str, Option<&Word>)]) -> Parsed<Pairs> {
    let mut pairs = Properties::parse("", "");
    for (name, value) in entries {
        value
            .filter(|value| !value.is_empty())
            .into_iter()
            .for_each(|value| pairs.set(name, &**value));
    }
    Parsed(Pairs(pairs))
}

/// Updates optional arguments. One that the user did not set stays unset, except in an import.
struct Optional {
    is_import: bool,
}

impl Optional {
    fn update<T: ToString>(&self, field: &mut Option<T>, found: T) {
        self.update_unless(field, found, |_| false);
    }

    /// Keeps the user's spelling if it `means_the_same`.
    fn update_unless<T: ToString>(
        &self,
        field: &mut Option<T>,
        found: T,
        means_the_same: impl Fn(&T) -> bool,
    ) {
        let is_wanted = field.is_some() || (self.is_import && !found.to_string().is_empty());
        if is_wanted && !field.as_ref().is_some_and(means_the_same) {
            *field = Some(found);
        }
    }
}

impl VmQemu {
    pub fn absorb(&mut self, vm: &Vm, is_import: bool) {
        let optional = Optional { is_import };
        self.absorb_identity(vm);
        let inherits_name = self.name.is_empty() && self.clone.is_some();
        take(&mut self.name, vm.name.clone().filter(|_| !inherits_name));
        take(&mut self.desc, vm.description.clone());
        take(&mut self.onboot, vm.on_boot);
        take(&mut self.bios, vm.bios.clone());
        take(&mut self.kvm, vm.kvm);
        take(&mut self.tablet, vm.tablet_device);
        take(&mut self.hotplug, vm.hotplug.clone());
        take(&mut self.agent, vm.agent.as_ref().and_then(|agent| agent.enabled).map(u32::from));
        self.qemu_os =
            vm.operating_system.clone().and_then(|system| system.r#type).unwrap_or("other".into());
        self.scsihw = vm.scsi_hardware.clone();
        let tags = vm.tags.clone().unwrap_or_default();
        optional.update_unless(&mut self.tags, tags.print(), |own| {
            Tags::parse(own).as_ref() == Some(&tags)
        });
        optional.update(&mut self.pool, vm.pool_id.clone().unwrap_or_default());
        optional.update(&mut self.args, vm.kvm_arguments.clone().unwrap_or_default());
        if is_import {
            self.iso =
                vm.cdrom.clone().and_then(|cdrom| cdrom.file_id).filter(|file| file.contains(':'));
        }
        self.absorb_compute(vm);
        self.absorb_devices(vm, &optional);
        self.absorb_cloud_init(&vm.initialization.clone().unwrap_or_default(), &optional);

        let order = vm.boot_order.clone().unwrap_or_default();
        let first_disk = order
            .iter()
            .find(|slot| vm.disk.iter().any(|disk| disk.interface == ***slot))
            .filter(|_| self.clone.is_none());
        self.bootdisk.get_or_insert_with(|| first_disk.cloned().unwrap_or_default());
        // An empty order is the old form on the server, which Telmate's provider wrote.
        if !order.is_empty() && self.boot_order().is_some_and(|own| own != order) {
            self.boot = format!("order={}", order.print()).as_str().into();
        }
    }

    /// What a checkpoint needs.
    pub fn absorb_identity(&mut self, vm: &Vm) {
        self.vmid = self.vmid.filter(|id| *id == 0).or(vm.vm_id);
        (self.uuid, self.running) = (vm.uuid, vm.started);
        let id = format!("{}/qemu/{}", vm.node_name, vm.vm_id.unwrap_or_default());
        self.id.take_if(|old| old.rsplit('/').next() != id.rsplit('/').next());
        self.id.get_or_insert(id);
    }

    pub fn absorb_outputs(&mut self, vm: &Vm) {
        let address =
            vm.ipv4_address.clone().filter(|_| self.define_connection_info).unwrap_or_default();
        let reached = given(&self.ssh_forward_ip).unwrap_or(&address);
        let (host, port) = reached.split_once(':').unwrap_or((reached, "22"));
        (self.ssh_host, self.ssh_port) = (Some(host.into()), Some(port.into()));
        self.default_ipv4_address = Some(address);
        self.reboot_required = vm.pending_changes.as_ref().map(|keys| !keys.is_empty());
        let unused = vm.unused_disks.iter().flatten().filter_map(|(key, volume)| {
            let VolumeId { storage, name } = volume.parse().ok()?;
            Some(UnusedDisk { storage, slot: split_slot(key).1?, file: name })
        });
        self.unused_disk = Some(unused.collect());
    }

    fn absorb_compute(&mut self, vm: &Vm) {
        let (cpu, memory) =
            (vm.cpu.clone().unwrap_or_default(), vm.memory.clone().unwrap_or_default());
        take(&mut self.memory, memory.dedicated);
        take(&mut self.balloon, memory.floating);
        take(&mut self.cores, cpu.cores);
        take(&mut self.sockets, cpu.sockets);
        take(&mut self.vcpus, cpu.hotplugged);
        take(&mut self.numa, cpu.numa);
        let mut found = Properties::parse("cpu", cpu.r#type.as_deref().unwrap_or("kvm64"));
        cpu.flags
            .filter(|flags| !flags.is_empty())
            .into_iter()
            .for_each(|flags| found.set("flags", flags.print()));
        if found != Properties::parse("cpu", &self.cpu) {
            self.cpu = found.to_string();
        }
    }

    fn absorb_devices(&mut self, vm: &Vm, optional: &Optional) {
        let before = std::mem::take(&mut self.disk);
        let earlier = |disk: &Disk| {
            before.iter().enumerate().find(|(index, own)| own.interface(*index) == disk.interface)
        };
        self.disk = vm
            .disk
            .iter()
            .map(|disk| QemuDisk::of(disk, earlier(disk).map(|(_, own)| own), optional))
            .collect();
        let untagged = |index: usize| self.network.get(index).map_or(-1, |card| card.tag.min(0));
        let cards =
            vm.network_device.iter().take_while(|card| card.enabled != Some(false)).enumerate();
        self.network = cards.map(|(index, card)| Network::of(card, untagged(index))).collect();
        let ports = vm.serial_device.iter().zip(0..);
        self.serial = Set(ports
            .map(|(port, id)| Serial { id, r#type: port.device.clone().unwrap_or_default() })
            .collect());
        let memory = self.vga.0.first().and_then(|vga| vga.memory);
        self.vga = Set(Vec::from_iter(vm.vga.as_ref().map(|vga| Display {
            r#type: vga.r#type.clone().unwrap_or_default(),
            memory: if memory.is_some_and(|mebibytes| mebibytes > 0) { vga.memory } else { memory },
        })));
    }

    fn absorb_cloud_init(&mut self, found: &Initialization, optional: &Optional) {
        let (account, dns) =
            (found.user_account.clone().unwrap_or_default(), found.dns.clone().unwrap_or_default());
        optional.update(&mut self.ciuser, account.username.unwrap_or_default());
        let keys = account.keys.unwrap_or_default();
        optional.update(&mut self.sshkeys, Parsed(KeyLines(keys)));
        if account.password.is_none_or(|password| password.expose_secret().is_empty())
            && self.cipassword.is_some()
        {
            self.cipassword = Some("".into());
        }
        self.cipassword_wo_version = account.password_wo_version;
        self.searchdomain = Some(dns.domain.unwrap_or_default());
        let servers = dns.servers.unwrap_or_default();
        if self.nameserver.as_deref().and_then(Setting::parse).as_ref() != Some(&servers) {
            self.nameserver = Some(servers.print().replace(';', " "));
        }
        let snippets = pairs(&[
            ("user", found.user_data_file_id.as_ref()),
            ("network", found.network_data_file_id.as_ref()),
            ("meta", found.meta_data_file_id.as_ref()),
            ("vendor", found.vendor_data_file_id.as_ref()),
        ]);
        optional.update(&mut self.cicustom, snippets);

        let Self { ipconfig0, ipconfig1, ipconfig2, ipconfig3, ipconfig4, ipconfig5, .. } = self;
        let fields = [ipconfig0, ipconfig1, ipconfig2, ipconfig3, ipconfig4, ipconfig5];
        for (index, field) in fields.into_iter().enumerate() {
            let found = found.ip_config.get(index).cloned().unwrap_or_default();
            let (v4, v6) = (found.ipv4.unwrap_or_default(), found.ipv6.unwrap_or_default());
            let parts = [
                ("ip", v4.address.as_ref()),
                ("gw", v4.gateway.as_ref()),
                ("ip6", v6.address.as_ref()),
                ("gw6", v6.gateway.as_ref()),
            ];
            optional.update(field, pairs(&parts));
        }
    }
}

impl QemuDisk {
    fn of(disk: &Disk, own: Option<&Self>, optional: &Optional) -> Self {
        let (bus, slot) = split_slot(&disk.interface);
        let (storage, file) = (
            disk.datastore_id.clone().unwrap_or_default(),
            disk.path_in_datastore.clone().unwrap_or_default(),
        );
        let speed = disk.speed.clone().unwrap_or_default();
        // 0 stands for the server's default, which is the same as 1.
        let opted_in = |own: Option<u32>, found| u32::from(own == Some(1) && found == Some(true));
        let mut discard = own.and_then(|own| own.discard.clone());
        let found = disk.discard.clone().filter(|mode| &**mode != "ignore").unwrap_or_default();
        let is_default = found.is_empty();
        optional.update_unless(&mut discard, found, |own| is_default && &**own == "ignore");
        Self {
            r#type: bus.into(),
            slot,
            size: Parsed(DiskSize((disk.size.unwrap_or_default() * GIBIBYTE as f64) as u64)),
            format: disk.file_format.clone(),
            cache: disk.cache.clone().unwrap_or_default(),
            backup: opted_in(own.map(|own| own.backup), disk.backup),
            replicate: opted_in(own.map(|own| own.replicate), disk.replicate),
            iothread: u32::from(disk.iothread == Some(true)),
            ssd: u32::from(disk.ssd == Some(true)),
            discard,
            mbps: speed.total.unwrap_or_default(),
            mbps_rd: speed.read.unwrap_or_default(),
            mbps_rd_max: speed.read_burstable.unwrap_or_default(),
            mbps_wr: speed.write.unwrap_or_default(),
            mbps_wr_max: speed.write_burstable.unwrap_or_default(),
            volume: Some(format!("{storage}:{file}").as_str().into()),
            media: own.and_then(|own| own.media.clone()).or(Some("disk".into())),
            storage_type: own
                .filter(|own| own.storage == storage)
                .and_then(|own| own.storage_type.clone()),
            file: Some(file),
            storage,
        }
    }
}

impl Network {
    fn of(card: &NetworkDevice, untagged: i64) -> Self {
        Self {
            model: card.model.clone().unwrap_or_default(),
            macaddr: card.mac_address,
            bridge: given(&card.bridge).unwrap_or("nat").into(),
            tag: card.vlan_id.filter(|tag| *tag > 0).map_or(untagged, i64::from),
            firewall: card.firewall == Some(true),
            rate: card.rate_limit,
            queues: card.queues,
            link_down: card.disconnected == Some(true),
        }
    }
}
