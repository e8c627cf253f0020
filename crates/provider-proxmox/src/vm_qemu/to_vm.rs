//! Says a `proxmox_vm_qemu` in the words of `proxmox_vm`.

use std::time::Duration;

use slipway_plugin::Parsed;
use slipway_proxmox::Properties;
use slipway_proxmox_vm::config::GIBIBYTE;

use super::model::{Network, Pairs, QemuDisk, VmQemu};
use crate::vm::devices::agent::{Agent, WaitForIp};
use crate::vm::devices::cdrom::Cdrom;
use crate::vm::devices::cloud_init::{Dns, Initialization, IpConfig, Ipv4, Ipv6, UserAccount};
use crate::vm::devices::compute::{Cpu, Memory};
use crate::vm::devices::disk::{Disk, Speed};
use crate::vm::devices::network::NetworkDevice;
use crate::vm::devices::peripherals::{SerialDevice, Vga};
use crate::vm::devices::system::OperatingSystem;
use crate::vm::values::{Setting, SshKeys, Tags, Word, given};
use crate::vm::{CloneSource, Vm};

/// An optional argument that was set before and no longer is must be cleared, not left alone.
fn or_cleared<T: Clone + Default>(now: &Option<T>, before: Option<&Option<T>>) -> Option<T> {
    now.clone().or_else(|| before?.as_ref().map(|_| T::default()))
}

impl VmQemu {
    pub fn ipconfigs(&self) -> [Option<&Properties>; 6] {
        [
            &self.ipconfig0,
            &self.ipconfig1,
            &self.ipconfig2,
            &self.ipconfig3,
            &self.ipconfig4,
            &self.ipconfig5,
        ]
        .map(|addresses| addresses.as_ref().map(|Parsed(Pairs(pairs))| pairs))
    }

    /// A `vmid` of 0 stays in the state, as it is written.
    pub fn real_id(&self) -> Option<u32> {
        let in_id = || self.id.as_ref()?.rsplit('/').next()?.parse().ok();
        self.vmid.filter(|id| *id > 0).or_else(in_id)
    }

    pub fn to_vm(&self, prior: Option<&Self>, timeout: Option<u64>) -> Vm {
        let base = Vm::unconfigured(self.target_node.clone());
        let timeout = timeout.unwrap_or(base.timeout_create);
        let cpu = Properties::parse("cpu", &self.cpu);
        let mut ports = self.serial.0.clone();
        ports.sort_by_key(|port| port.id);
        Vm {
            vm_id: self.real_id(),
            uuid: self.uuid,
            name: (!self.name.is_empty() || prior.is_some()).then(|| self.name.clone()),
            description: Some(self.desc.clone()),
            tags: or_cleared(&self.tags, prior.map(|p| &p.tags))
                .and_then(|tags| Tags::parse(&tags)),
            pool_id: or_cleared(&self.pool, prior.map(|p| &p.pool)),
            kvm_arguments: or_cleared(&self.args, prior.map(|p| &p.args)),
            started: Some(self.running.or(prior.and_then(|p| p.running)).unwrap_or(self.oncreate)),
            on_boot: Some(self.onboot),
            clone: given(&self.clone).map(|name| CloneSource {
                name: Some(name.into()),
                full: self.full_clone,
                datastore_id: (self.disk.first().filter(|_| self.full_clone))
                    .map(|disk| disk.storage.to_string())
                    .unwrap_or_default(),
                retries: 1,
                ..CloneSource::default()
            }),
            bios: Some(self.bios.clone()),
            // Telmate's provider wrote the old form, and respelling that would restart the VM.
            boot_order: self.boot_order().filter(|order| {
                prior.is_none_or(|prior| prior.boot_order().as_ref() != Some(order))
            }),
            scsi_hardware: self.scsihw.clone(),
            hotplug: Some(self.hotplug.clone()),
            kvm: Some(self.kvm),
            tablet_device: Some(self.tablet),
            cpu: Some(Cpu {
                cores: Some(self.cores),
                sockets: Some(self.sockets),
                r#type: cpu.get("cputype").map(Word::from),
                flags: Setting::parse(cpu.get("flags").unwrap_or_default()),
                hotplugged: Some(self.vcpus),
                numa: Some(self.numa),
                ..Cpu::default()
            }),
            memory: Some(Memory {
                dedicated: Some(self.memory),
                floating: Some(self.balloon),
                ..Memory::default()
            }),
            agent: Some(Agent {
                enabled: Some(self.agent == 1),
                timeout: Some(Duration::from_secs(self.guest_agent_ready_timeout)),
                wait_for_ip: Some(WaitForIp {
                    disabled: !self.define_connection_info,
                    ..WaitForIp::default()
                }),
                ..Agent::default()
            }),
            operating_system: Some(OperatingSystem { r#type: Some(self.qemu_os.clone()) }),
            disk: self
                .disk
                .iter()
                .enumerate()
                .map(|(index, disk)| disk.to_disk(index, prior))
                .collect(),
            cdrom: given(&self.iso).map(|iso| Cdrom {
                file_id: Some(iso.into()),
                interface: Some("ide2".into()),
                enabled: None,
            }),
            network_device: self.network.iter().map(Network::to_card).collect(),
            serial_device: ports
                .into_iter()
                .map(|port| SerialDevice { device: Some(port.r#type) })
                .collect(),
            vga: self.vga.0.first().map(|vga| Vga {
                r#type: Some(vga.r#type.clone()),
                memory: vga.memory.filter(|mebibytes| *mebibytes > 0),
                clipboard: None,
            }),
            initialization: self.initialization(prior),
            ipv4_address: self.default_ipv4_address.clone(),
            ipv4_addresses: self.default_ipv4_address.as_ref().map(|_| Vec::new()),

            migrate: true,
            reboot_after_update: self.automatic_reboot,
            stop_on_destroy: true,
            timeout_create: timeout,
            timeout_clone: timeout,
            timeout_migrate: timeout,
            timeout_move_disk: timeout,
            timeout_start_vm: timeout,
            timeout_shutdown_vm: timeout,

            // Telmate has no word for these, so they are left alone.
            protection: None,
            machine: None,
            acpi: None,
            keyboard_layout: None,
            hook_script_file_id: None,
            ..base
        }
    }

    /// `None` leaves a clone's order alone: a block may be an empty disk beside the inherited system.
    pub fn boot_order(&self) -> Option<Vec<Word>> {
        if let Some(order) = self.boot.strip_prefix("order=") {
            return Setting::parse(order);
        }
        let first_disk = self.disk.first().map(|disk| disk.interface(0));
        let slot = |letter| match letter {
            'c' => given(&self.bootdisk).or(first_disk.as_deref()),
            'd' => given(&self.iso).map(|_| "ide2"),
            _ => self.network.first().map(|_| "net0"),
        };
        let names_no_disk =
            given(&self.bootdisk).is_none() && (&*self.boot == "c" || first_disk.is_none());
        let is_blind = self.clone.is_some() && self.boot.contains('c') && names_no_disk;
        (!is_blind).then(|| self.boot.chars().filter_map(slot).map(Word::from).collect())
    }

    fn initialization(&self, prior: Option<&Self>) -> Option<Initialization> {
        let username = or_cleared(&self.ciuser, prior.map(|p| &p.ciuser));
        let version = self.cipassword_wo_version.or(prior.and_then(|p| p.cipassword_wo_version));
        let password = or_cleared(&self.cipassword, prior.map(|p| &p.cipassword))
            .or(version.map(|_| "".into()));
        let keys = (self.sshkeys.clone().map(|Parsed(lines)| lines.0))
            .or_else(|| prior?.sshkeys.as_ref().map(|_| SshKeys::default()));
        let snippets = (self.cicustom.clone().map(|Parsed(pairs)| pairs))
            .or_else(|| prior?.cicustom.as_ref().map(|_| Pairs::default()));
        let addresses = self.ipconfigs();
        let count = addresses.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let texts = [
            given(&self.nameserver),
            given(&self.searchdomain),
            given(&self.cloudinit_cdrom_storage),
        ];
        let has_user = username.is_some() || password.is_some() || keys.is_some();
        if !has_user && snippets.is_none() && count == 0 && texts == [None; 3] {
            return None;
        }

        let part = |pairs: &Properties, name| Some(Word::from(pairs.get(name).unwrap_or_default()));
        let snippet = |name| snippets.as_ref().and_then(|Pairs(pairs)| part(pairs, name));
        let ip_config = addresses[..count].iter().map(|pairs| IpConfig {
            ipv4: pairs
                .map(|pairs| Ipv4 { address: part(pairs, "ip"), gateway: part(pairs, "gw") }),
            ipv6: pairs
                .map(|pairs| Ipv6 { address: part(pairs, "ip6"), gateway: part(pairs, "gw6") }),
        });
        let own_drive = given(&self.cloudinit_cdrom_storage).map(Word::from);
        let is_new_and_blank = self.clone.is_none() && self.id.is_none();
        Some(Initialization {
            interface: ((own_drive.is_some() && self.id.is_none()) || is_new_and_blank)
                .then(|| "ide3".into()),
            datastore_id: own_drive
                .or_else(|| Some(self.disk.first().filter(|_| is_new_and_blank)?.storage.clone())),
            dns: Some(Dns {
                domain: self.searchdomain.clone(),
                servers: self.nameserver.as_deref().and_then(Setting::parse),
            }),
            ip_config: ip_config.collect(),
            user_account: Some(UserAccount {
                username,
                password,
                password_wo: self.cipassword_wo.clone(),
                password_wo_version: self.cipassword_wo_version,
                keys,
            }),
            user_data_file_id: snippet("user"),
            network_data_file_id: snippet("network"),
            meta_data_file_id: snippet("meta"),
            vendor_data_file_id: snippet("vendor"),
            ..Initialization::default()
        })
    }
}

impl QemuDisk {
    pub fn interface(&self, position: usize) -> String {
        format!("{}{}", self.r#type, self.slot.unwrap_or(position as u32))
    }

    fn to_disk(&self, position: usize, prior: Option<&VmQemu>) -> Disk {
        let mut earlier = prior.into_iter().flat_map(|prior| prior.disk.iter().enumerate());
        let before = earlier.find(|(at, disk)| disk.interface(*at) == self.interface(position));
        let was_set = before.is_some_and(|(_, disk)| given(&disk.discard).is_some());
        let in_volume = given(&self.volume).and_then(|volume| Some(volume.split_once(':')?.1));
        Disk {
            interface: self.interface(position),
            datastore_id: Some(self.storage.clone()),
            path_in_datastore: in_volume.or(given(&self.file)).map(Word::from),
            file_format: self.format.clone(),
            size: Some(self.size.0.0 as f64 / GIBIBYTE as f64),
            cache: Some(self.cache.clone()),
            backup: (self.backup == 1).then_some(true),
            replicate: (self.replicate == 1).then_some(true),
            iothread: Some(self.iothread == 1),
            ssd: Some(self.ssd == 1),
            discard: given(&self.discard).or(was_set.then_some("ignore")).map(Word::from),
            speed: Some(Speed {
                total: Some(self.mbps),
                read: Some(self.mbps_rd),
                read_burstable: Some(self.mbps_rd_max),
                write: Some(self.mbps_wr),
                write_burstable: Some(self.mbps_wr_max),
                ..Speed::default()
            }),
            ..Disk::default()
        }
    }
}

impl Network {
    fn to_card(&self) -> NetworkDevice {
        NetworkDevice {
            model: Some(self.model.clone()),
            mac_address: self.macaddr,
            bridge: Some(if &*self.bridge == "nat" {
                Word::default()
            } else {
                self.bridge.clone()
            }),
            vlan_id: Some(self.tag.try_into().unwrap_or(0)),
            firewall: Some(self.firewall),
            rate_limit: self.rate,
            queues: self.queues,
            disconnected: Some(self.link_down),
            ..NetworkDevice::default()
        }
    }
}
