//! Says a `proxmox_vm` in Telmate's words.

use secrecy::ExposeSecret;
use slipway_plugin::{Parsed, Set};
use slipway_proxmox::VolumeId;
use slipway_proxmox_vm::config::{GIBIBYTE, split_slot};

use super::blocks::{Display, Network, Pci, QemuDisk, Serial, UnusedDisk, Usb};
use super::model::VmQemu;
use super::values::{CardAddress, DiskSize};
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

/// Updates optional arguments. One that the user did not set stays unset, except in an import.
pub(crate) struct Optional {
    pub is_import: bool,
}

impl Optional {
    pub const UNLESS_UNSET: Self = Self { is_import: false };
    pub const ALL: Self = Self { is_import: true };

    pub fn update<T: ToString>(&self, field: &mut Option<T>, found: T) {
        self.update_unless(field, found, |_| false);
    }

    /// Keeps the user's spelling if it `means_the_same`.
    pub fn update_unless<T: ToString>(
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

    /// For an argument that is unset when it is 0.
    pub fn update_number(&self, field: &mut u32, found: Option<u32>) {
        if *field > 0 || self.is_import {
            *field = found.unwrap_or_default();
        }
    }

    /// For a mode that may be spelled out, or be empty, when it is the server's `default`.
    fn update_mode(&self, field: &mut Option<Word>, found: &Option<Word>, default: &str) {
        let found = found.clone().filter(|mode| &**mode != default).unwrap_or_default();
        let is_default = found.is_empty();
        self.update_unless(field, found, |own| is_default && &**own == default);
    }
}

impl VmQemu {
    pub fn absorb(&mut self, vm: &Vm, optional: &Optional) {
        self.absorb_identity(vm);
        let inherits_name = self.name.is_empty() && self.is_clone();
        take(&mut self.name, vm.name.clone().filter(|_| !inherits_name));
        take(&mut self.desc, vm.description.clone());
        take(&mut self.onboot, vm.on_boot);
        take(&mut self.bios, vm.bios.clone());
        take(&mut self.kvm, vm.kvm);
        take(&mut self.tablet, vm.tablet_device);
        take(&mut self.hotplug, vm.hotplug.clone().map(|Parsed(features)| features.into()));
        take(&mut self.agent, vm.agent.as_ref().and_then(|agent| agent.enabled).map(u32::from));
        let system = vm.operating_system.clone().and_then(|system| system.r#type);
        self.qemu_os = system.or(Some("other".into()));
        self.machine = vm.machine.clone();
        self.scsihw = vm.scsi_hardware.clone();
        let tags = vm.tags.clone().unwrap_or_default();
        optional.update_unless(&mut self.tags, tags.print(), |own| {
            Tags::parse(own).as_ref() == Some(&tags)
        });
        optional.update(&mut self.pool, vm.pool_id.clone().unwrap_or_default());
        optional.update(&mut self.args, vm.kvm_arguments.clone().unwrap_or_default());
        if optional.is_import {
            self.iso =
                vm.cdrom.clone().and_then(|cdrom| cdrom.file_id).filter(|file| file.contains(':'));
        }
        self.absorb_compute(vm);
        self.absorb_devices(vm, optional);
        self.absorb_passthrough(vm, optional);
        self.absorb_cloud_init(&vm.initialization.clone().unwrap_or_default(), optional);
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
    }

    fn absorb_devices(&mut self, vm: &Vm, optional: &Optional) {
        let disks = vm.disk.iter();
        self.disk =
            disks.map(|disk| QemuDisk::of(disk, self.disk_on(&disk.interface), optional)).collect();
        let cards =
            vm.network_device.iter().take_while(|card| card.enabled != Some(false)).enumerate();
        self.network = cards
            .map(|(index, card)| Network::of(card, self.network.get(index), optional))
            .collect();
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

    /// A block stands for its position, and cannot name a resource mapping.
    fn absorb_passthrough(&mut self, vm: &Vm, optional: &Optional) {
        let fits = |host: &Option<Word>| !optional.is_import || given(host).is_some();
        let ports = vm.usb.iter().take_while(|port| fits(&port.host)).map(|port| Usb {
            host: port.host.clone().unwrap_or_default(),
            usb3: port.usb3 == Some(true),
        });
        self.usb = ports.collect();
        let cards = (vm.hostpci.iter().zip(0..)).take_while(|(card, index)| {
            split_slot(&card.device).1 == Some(*index) && fits(&card.id)
        });
        let cards = cards.map(|(card, _)| Pci {
            host: card.id.clone().unwrap_or_default(),
            rombar: u32::from(card.rombar == Some(true)),
            pcie: u32::from(card.pcie == Some(true)),
        });
        self.hostpci = cards.collect();
    }

    fn absorb_cloud_init(&mut self, found: &Initialization, optional: &Optional) {
        let (account, dns) =
            (found.user_account.clone().unwrap_or_default(), found.dns.clone().unwrap_or_default());
        optional.update(&mut self.ciuser, account.username.unwrap_or_default());
        let keys = account.keys.unwrap_or_default();
        optional.update(&mut self.sshkeys, KeyLines(keys).into());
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
    }
}

impl QemuDisk {
    fn of(disk: &Disk, own: Option<&Self>, optional: &Optional) -> Self {
        let (bus, slot) = split_slot(&disk.interface);
        let (storage, file) = (
            disk.datastore_id.clone().unwrap_or_default(),
            disk.path_in_datastore.clone().unwrap_or_default(),
        );
        let size = DiskSize((disk.size.unwrap_or_default() * GIBIBYTE as f64) as u64).into();
        let mut own = own.cloned().unwrap_or_default();
        optional.update_mode(&mut own.discard, &disk.discard, "ignore");
        optional.update_mode(&mut own.aio, &disk.aio, "io_uring");
        let speed = disk.speed.clone().unwrap_or_default();
        Self {
            r#type: bus.into(),
            slot,
            size,
            format: disk.file_format.clone(),
            cache: disk.cache.clone().unwrap_or_default(),
            iothread: u32::from(disk.iothread == Some(true)),
            ssd: u32::from(disk.ssd == Some(true)),
            mbps: speed.total.unwrap_or_default(),
            mbps_rd: speed.read.unwrap_or_default(),
            mbps_rd_max: speed.read_burstable.unwrap_or_default(),
            mbps_wr: speed.write.unwrap_or_default(),
            mbps_wr_max: speed.write_burstable.unwrap_or_default(),
            volume: Some(format!("{storage}:{file}").as_str().into()),
            media: own.media.take().or(Some("disk".into())),
            storage_type: own.storage_type.take().filter(|_| own.storage == storage),
            file: Some(file),
            storage,
            ..own
        }
    }
}

impl Network {
    fn of(card: &NetworkDevice, own: Option<&Self>, optional: &Optional) -> Self {
        let (untagged, mut mtu) = own.map_or((-1, 0), |own| (own.tag.min(0), own.mtu));
        optional.update_number(&mut mtu, card.mtu);
        Self {
            model: card.model.clone().unwrap_or_default(),
            macaddr: card.mac_address.map(|mac| CardAddress(Some(*mac)).into()),
            bridge: given(&card.bridge).unwrap_or("nat").into(),
            tag: card.vlan_id.filter(|tag| *tag > 0).map_or(untagged, i64::from),
            firewall: card.firewall == Some(true),
            rate: card.rate_limit,
            mtu,
            queues: card.queues,
            link_down: card.disconnected == Some(true),
        }
    }
}
