//! Says a `proxmox_vm_qemu` in the words of `proxmox_vm`.

use std::time::Duration;

use slipway_plugin::Parsed;
use slipway_proxmox::Properties;
use slipway_proxmox_vm::config::GIBIBYTE;

use super::blocks::{Network, QemuDisk, QemuTimeouts};
use super::model::VmQemu;
use super::values::Pairs;
use crate::vm::devices::agent::{Agent, WaitForIp};
use crate::vm::devices::cdrom::Cdrom;
use crate::vm::devices::cloud_init::{Dns, Initialization, IpConfig, Ipv4, Ipv6, UserAccount};
use crate::vm::devices::compute::{Cpu, Memory};
use crate::vm::devices::disk::{Disk, Speed};
use crate::vm::devices::network::NetworkDevice;
use crate::vm::devices::passthrough::{PciDevice, UsbDevice};
use crate::vm::devices::peripherals::{SerialDevice, Vga};
use crate::vm::devices::system::OperatingSystem;
use crate::vm::values::{Setting, Tags, Word, given};
use crate::vm::{CloneSource, Vm};

/// An optional argument that was set before and no longer is must be cleared, not left alone.
fn or_cleared<T: Clone + Default>(now: &Option<T>, before: Option<&Option<T>>) -> Option<T> {
    now.clone().or_else(|| before?.as_ref().map(|_| T::default()))
}

impl VmQemu {
    /// `pm_timeout` is the provider's setting.
    pub fn to_vm(&self, prior: Option<&Self>, pm_timeout: Option<u64>) -> Vm {
        let base = Vm::unconfigured(self.target_node.clone());
        let QemuTimeouts { create, update, delete, default, .. } =
            self.timeouts.clone().unwrap_or_default();
        let seconds = |limit: Option<Duration>| limit.or(default).map(|limit| limit.as_secs());
        let timeout = seconds(if self.is_new() { create } else { update }).or(pm_timeout);
        let timeout = timeout.unwrap_or(base.timeout_create);
        let is_new_and_blank = self.is_new() && !self.is_clone();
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
            machine: self.machine.clone(),
            boot_order: self.new_boot_order(prior),
            scsi_hardware: self.scsihw.clone(),
            hotplug: Some(Parsed(self.hotplug.meaning.clone())),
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
                timeout: create.or(Some(Duration::from_secs(self.guest_agent_ready_timeout))),
                wait_for_ip: Some(WaitForIp {
                    disabled: !self.define_connection_info,
                    ..WaitForIp::default()
                }),
                ..Agent::default()
            }),
            operating_system: Some(OperatingSystem {
                r#type: self.qemu_os.clone().or(is_new_and_blank.then(|| "l26".into())),
            }),
            disk: self.disks(prior),
            cdrom: given(&self.iso).map(|iso| Cdrom {
                file_id: Some(iso.into()),
                interface: Some("ide2".into()),
                enabled: None,
            }),
            network_device: self.cards(prior),
            usb: Vec::from_iter(self.usb.iter().map(|port| UsbDevice {
                host: Some(port.host.clone()),
                usb3: Some(port.usb3),
                ..UsbDevice::default()
            })),
            hostpci: Vec::from_iter(self.hostpci.iter().zip(0..).map(|(card, index)| PciDevice {
                device: format!("hostpci{index}"),
                id: Some(card.host.clone()),
                rombar: Some(card.rombar == 1),
                pcie: Some(card.pcie == 1),
                ..PciDevice::default()
            })),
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
            timeout_stop_vm: seconds(delete).unwrap_or(base.timeout_stop_vm),

            // Telmate has no word for these, so they are left alone.
            protection: None,
            acpi: None,
            keyboard_layout: None,
            hook_script_file_id: None,
            ..base
        }
    }

    fn disks(&self, prior: Option<&Self>) -> Vec<Disk> {
        let disks = self.disk.iter().enumerate().map(|(position, disk)| {
            let slot = disk.interface(position);
            let before = prior.and_then(|prior| prior.disk_on(&slot));
            disk.to_disk(slot, before, self.is_new())
        });
        disks.collect()
    }

    fn cards(&self, prior: Option<&Self>) -> Vec<NetworkDevice> {
        let cards = self.network.iter().enumerate().map(|(index, card)| {
            card.to_card(prior.and_then(|prior| prior.network.get(index)), self.is_new())
        });
        cards.collect()
    }

    fn initialization(&self, prior: Option<&Self>) -> Option<Initialization> {
        let username = or_cleared(&self.ciuser, prior.map(|p| &p.ciuser));
        let version = self.cipassword_wo_version.or(prior.and_then(|p| p.cipassword_wo_version));
        let password = or_cleared(&self.cipassword, prior.map(|p| &p.cipassword))
            .or(version.map(|_| "".into()));
        let keys = or_cleared(&self.sshkeys, prior.map(|p| &p.sshkeys)).map(|it| it.meaning.0);
        let snippets = or_cleared(&self.cicustom, prior.map(|p| &p.cicustom)).map(|it| it.meaning);
        let addresses = Vec::from_iter(self.ipconfigs().into_iter().enumerate().map(|(n, now)| {
            or_cleared(now, prior.map(|p| p.ipconfigs()[n])).map(|it| it.meaning.0)
        }));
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
        let ip_config = addresses[..count].iter().map(Option::as_ref).map(|pairs| IpConfig {
            ipv4: pairs
                .map(|pairs| Ipv4 { address: part(pairs, "ip"), gateway: part(pairs, "gw") }),
            ipv6: pairs
                .map(|pairs| Ipv6 { address: part(pairs, "ip6"), gateway: part(pairs, "gw6") }),
        });
        let own_drive = given(&self.cloudinit_cdrom_storage).map(Word::from);
        let is_new_and_blank = self.is_new() && !self.is_clone();
        Some(Initialization {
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
    /// A new VM's disk inherits no option, since Telmate's provider writes each drive whole.
    fn to_disk(&self, slot: String, before: Option<&Self>, is_new: bool) -> Disk {
        let mode = |field: fn(&Self) -> &Option<Word>, default| {
            let resets = is_new || before.is_some_and(|before| given(field(before)).is_some());
            given(field(self)).or(resets.then_some(default)).map(Word::from)
        };
        let in_volume = given(&self.volume).and_then(|volume| Some(volume.split_once(':')?.1));
        Disk {
            interface: slot,
            datastore_id: Some(self.storage.clone()),
            path_in_datastore: in_volume.or(given(&self.file)).map(Word::from),
            file_format: self.format.clone(),
            size: Some(self.size.meaning.0 as f64 / GIBIBYTE as f64),
            cache: Some(self.cache.clone()),
            iothread: Some(self.iothread == 1),
            ssd: Some(self.ssd == 1),
            discard: mode(|disk| &disk.discard, "ignore"),
            aio: mode(|disk| &disk.aio, "io_uring"),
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
    fn to_card(&self, before: Option<&Self>, is_new: bool) -> NetworkDevice {
        let sets_mtu = self.mtu > 0 || is_new || before.is_some_and(|before| before.mtu > 0);
        NetworkDevice {
            model: Some(self.model.clone()),
            mac_address: self.macaddr.as_ref().and_then(|address| address.meaning.0).map(Parsed),
            bridge: Some(if &*self.bridge == "nat" {
                Word::default()
            } else {
                self.bridge.clone()
            }),
            vlan_id: Some(self.tag.try_into().unwrap_or(0)),
            firewall: Some(self.firewall),
            rate_limit: self.rate.or(is_new.then_some(0.0)),
            queues: self.queues.or(is_new.then_some(0)),
            mtu: sets_mtu.then_some(self.mtu),
            disconnected: Some(self.link_down),
            ..NetworkDevice::default()
        }
    }
}
