//! From a VM's config to its model, and from a model to the changes that the config needs. Pure.

use std::collections::BTreeSet;

use slipway_plugin::{Model, Parsed};
use slipway_proxmox::Config;
use slipway_proxmox_vm::config::{
    DISK_SLOTS, Drive, Hotplug, is_device, is_template, keeping_pinned_version, system_uuid,
    take_group_tags,
};
use slipway_proxmox_vm::edit::ConfigEdit;

use super::bpg::Dialect;
use super::defaults::defaults_in_place_of;
use super::devices::agent::Agent;
use super::devices::cdrom::Cdrom;
use super::devices::cloud_init::{Initialization, MASK};
use super::devices::compute::{Cpu, Memory, NUMA_SLOTS};
use super::devices::network::NetworkDevice;
use super::devices::passthrough::PCI_SLOTS;
use super::devices::peripherals::Vga;
use super::devices::system::{OperatingSystem, Smbios, Startup};
use super::link::{Direction, Link};
use super::model::Vm;
use super::values::{Note, Tags, Word, given};

impl Vm {
    fn link(&mut self, link: &mut Link) {
        link.key(&mut self.name, "name", "");
        link.key(&mut self.description, "description", Parsed(Note::default()));
        link.key(&mut self.tags, "tags", Tags::default());
        link.explicit_key(&mut self.on_boot, "onboot", false);
        link.explicit_key(&mut self.protection, "protection", false);
        link.explicit_key(&mut self.bios, "bios", "seabios");
        link.explicit_key(&mut self.scsi_hardware, "scsihw", "lsi");
        link.key(&mut self.hotplug, "hotplug", Parsed(Hotplug::default()));
        link.explicit_key(&mut self.acpi, "acpi", true);
        link.key(&mut self.kvm, "kvm", true);
        link.explicit_key(&mut self.tablet_device, "tablet", true);
        link.key(&mut self.keyboard_layout, "keyboard", "");
        link.key(&mut self.kvm_arguments, "args", "");
        link.key(&mut self.hook_script_file_id, "hookscript", "");
        link.properties("boot").with(&mut self.boot_order, "order", []);
        if link.draft.config.property("boot", "order").is_some() {
            // The server refuses the old form beside the new one.
            link.draft.config.edit("boot", |boot| boot.remove("legacy"));
        }

        link.settings(&mut self.cpu, Cpu::KEYS, Cpu::link);
        link.settings(&mut self.memory, Memory::KEYS, Memory::link);
        link.settings(&mut self.agent, &["agent"], Agent::link);
        link.settings(&mut self.operating_system, &["ostype"], OperatingSystem::link);
        // After the system, which decides whether its version is pinned.
        link_machine(&mut self.machine, link);
        link.settings(&mut self.vga, &["vga"], Vga::link);
        link.settings(&mut self.smbios, &["smbios1"], Smbios::link);
        link.settings(&mut self.startup, &["startup"], Startup::link);

        link.named(&mut self.disk, DISK_SLOTS, |disk| &mut disk.interface);
        link.named(&mut self.numa, NUMA_SLOTS, |node| &mut node.device);
        link.named(&mut self.hostpci, PCI_SLOTS, |card| &mut card.device);
        let wanted_slot =
            self.cdrom.as_ref().map(|cdrom| Cdrom::slot(Some(cdrom), &link.draft.config));
        Initialization::link(&mut self.initialization, wanted_slot.as_deref(), link);
        // Not looked for again: the empty drive that awaits inline data would pass for a CD-ROM.
        let cdrom = wanted_slot.unwrap_or_else(|| Cdrom::slot(None, &link.draft.config));
        link.device(&mut self.cdrom, &cdrom);
        link.device(&mut self.efi_disk, "efidisk0");
        link.device(&mut self.tpm_state, "tpmstate0");
        link.device(&mut self.audio_device, "audio0");
        link.device(&mut self.rng, "rng0");
        link.device(&mut self.watchdog, "watchdog");
        link.device(&mut self.amd_sev, "amd-sev");
        NetworkDevice::link_all(&mut self.network_device, link);
        link.numbered(&mut self.usb, "usb");
        link.numbered(&mut self.virtiofs, "virtiofs");
        link.numbered_exclusively(&mut self.serial_device, "serial");
    }

    /// Takes over what the config says.
    pub fn absorb(&mut self, config: &Config, direction: Direction, dialect: Dialect) {
        let before = (dialect == Dialect::Bpg).then(|| self.clone());
        let mut own = config.clone();
        self.reboot_group_tag = Some(take_group_tags(&mut own)).filter(|tag| !tag.is_empty());
        self.link(&mut Link::new(own, direction, dialect, self.vm_id.unwrap_or_default()));
        self.template = Some(is_template(config));
        self.uuid = system_uuid(config).map(Parsed);
        if let Some(before) = before {
            self.store_as_bpg(&before, config);
            if direction == Direction::Import {
                self.trim_import_as_bpg();
            }
        }
    }

    /// A model with a block for everything that the config has.
    pub fn describing(config: &Config) -> Self {
        let mut vm = Self::default();
        vm.absorb(config, Direction::Import, Dialect::Slipway);
        vm
    }

    fn written(&self, config: Config, direction: Direction, dialect: Dialect) -> Link {
        let mut link = Link::new(config, direction, dialect, self.vm_id.unwrap_or_default());
        self.write(&mut link);
        link
    }

    fn write(&self, link: &mut Link) {
        self.clone().link(link);
        let order = self.boot_order.as_ref();
        link.draft.boot_order = order.map(|order| order.iter().map(Word::to_string).collect());
    }

    /// The config that this state describes, for judging a plan without asking the server.
    pub fn as_config(&self) -> Config {
        self.written(Config::default(), Direction::Create, Dialect::Slipway).draft.config
    }

    pub fn default_boot_order(&self, dialect: Dialect) -> Vec<Word> {
        let cdrom = self.cdrom.as_ref().map(|cdrom| Cdrom::slot(Some(cdrom), &Config::default()));
        let disks = ["ide0", "sata0", "scsi0", "virtio0"].into_iter();
        let disks = disks.filter(|slot| self.disk.iter().any(|disk| disk.interface == *slot));
        let has_card = self.network_device.first().is_some_and(|card| card.enabled != Some(false));
        // bpg names it in any case, so a card that is added later can be booted.
        let card = (has_card || dialect == Dialect::Bpg).then_some("net0");
        // The firmware skips a disk that is still empty.
        let (early, late) = match self.cdrom.as_ref().is_some_and(Cdrom::holds_talos) {
            true => (None, cdrom.as_deref()),
            false => (cdrom.as_deref(), None),
        };
        early.into_iter().chain(disks).chain(late).chain(card).map(Word::from).collect()
    }
}

fn link_machine(machine: &mut Option<String>, link: &mut Link) {
    link.claim("machine");
    let config = &link.draft.config;
    let wanted = machine.as_ref().map(|wanted| keeping_pinned_version(config, wanted));
    match wanted {
        Some(wanted) if wanted == config.properties("machine") => {}
        Some(wanted) if !link.reads() => link.draft.config.set("machine", wanted.to_string()),
        _ => link.key(machine, "machine", ""),
    }
}

impl Vm {
    /// The first config of a blank VM.
    pub fn blank_edit(&self, dialect: Dialect) -> Result<ConfigEdit, String> {
        let mut wanted = self.clone();
        wanted.cpu.get_or_insert_with(|| Cpu::default().or_defaults());
        wanted.memory.get_or_insert_with(|| Memory::default().or_defaults());
        let boot_order = wanted.default_boot_order(dialect);
        wanted.boot_order.get_or_insert(boot_order);
        wanted.edit(None, &Config::default(), dialect)
    }

    /// Without `prior`, the VM was just made and nothing in it was removed.
    pub fn edit(
        &self,
        prior: Option<&Vm>,
        current: &Config,
        dialect: Dialect,
    ) -> Result<ConfigEdit, String> {
        let Some(prior) = prior else {
            return self.written(current.clone(), Direction::Create, dialect).draft.finish(current);
        };
        let mut wanted = self.clone();
        refuse_foreign_disks(&wanted, prior, current)?;
        let prior = &without_idle_foreign_disks(&mut wanted, prior);
        // A path that merely came along from the state must not displace a volume that has been
        // moved or renamed since.
        for disk in wanted.disk.iter_mut().filter(|disk| current.has(&disk.interface)) {
            let before = prior.disk.iter().find(|before| before.interface == disk.interface);
            disk.path_in_datastore
                .take_if(|path| before.is_some_and(|b| b.path_in_datastore.as_ref() == Some(path)));
        }
        // These two blocks have defaults other than the server's, so dropping keys would not do.
        wanted.cpu = wanted.cpu.or(prior.cpu.as_ref().map(defaults_in_place_of));
        wanted.memory = wanted.memory.or(prior.memory.as_ref().map(defaults_in_place_of));

        let claims = |vm: &Vm| vm.written(current.clone(), Direction::Write, dialect).claims;
        let (old, new) = (claims(prior), claims(&wanted));
        let (mut config, mut unplug) = (current.clone(), BTreeSet::new());
        for (key, property) in old.difference(&new) {
            match property {
                Some(name) if !unplug.contains(key) => config.edit(key, |rest| rest.remove(name)),
                Some(_) => {}
                None => {
                    unplug.extend((is_device(key) && config.has(key)).then(|| key.clone()));
                    config.remove(key);
                }
            }
        }
        if prior.agent.is_some() && wanted.agent.is_none() {
            config.remove("agent");
        }
        // A slot that passes from one kind of drive to another is emptied first.
        let is_disk = |vm: &Vm, slot: &str| vm.disk.iter().any(|disk| disk.interface == slot);
        for disk in prior.disk.iter().chain(&wanted.disk) {
            let slot = &disk.interface;
            let leaves = Drive::at(&config, slot)
                .is_some_and(|drive| drive.is_cdrom == is_disk(&wanted, slot));
            if leaves && is_disk(prior, slot) != is_disk(&wanted, slot) {
                config.remove(slot);
                unplug.insert(slot.clone());
            }
        }

        let is_fresh = |key: &String| !current.has(key) && old.iter().all(|(own, _)| own != key);
        let mut link =
            Link::new(config, Direction::Write, dialect, wanted.vm_id.unwrap_or_default());
        link.fresh_keys = new.into_iter().map(|(key, _)| key).filter(is_fresh).collect();
        wanted.write(&mut link);
        link.draft.steps.unplug.extend(unplug);
        let password = |vm: &Vm| {
            vm.initialization.as_ref().and_then(Initialization::password).map(str::to_owned)
        };
        let version = |vm: &Vm| vm.initialization.as_ref()?.password_version();
        if (password(&wanted), version(&wanted)) == (password(prior), version(prior))
            && current.has("cipassword")
            && link.draft.config.has("cipassword")
        {
            link.draft.config.set("cipassword", current.get("cipassword").unwrap_or(MASK));
        }
        let restates_password =
            password(prior).as_deref() == Some(MASK) && version(&wanted).is_none();
        Ok(ConfigEdit { restates_password, ..link.draft.finish(current)? })
    }
}

/// Another's volume may have left its slot since the plan, as a CSI driver's does, and must not be
/// put back. Takes those whose block is unchanged out of `wanted`, and out of the returned `prior`.
fn without_idle_foreign_disks(wanted: &mut Vm, prior: &Vm) -> Vm {
    let mut rest = prior.clone();
    rest.disk.retain(|old| {
        let same = wanted.disk.iter().position(|new| new.to_object() == old.to_object());
        same.filter(|_| prior.borrows(old)).map(|position| wanted.disk.remove(position)).is_none()
    });
    rest
}

/// A new block may adopt a disk that the VM owns, but not, say, a CSI driver's in the same slot.
fn refuse_foreign_disks(wanted: &Vm, prior: &Vm, current: &Config) -> Result<(), String> {
    let is_new = |slot: &str| prior.disk.iter().all(|disk| disk.interface != slot);
    for disk in wanted.disk.iter().filter(|disk| is_new(&disk.interface)) {
        if let Some(drive) = Drive::at(current, &disk.interface)
            && !drive.is_cdrom
            && !drive.is_owned_by(prior.vm_id.unwrap_or_default())
            && given(&disk.path_in_datastore) != Some(&drive.volume.name)
        {
            let (slot, volume) = (&disk.interface, drive.volume);
            return Err(format!(
                "{slot} holds the volume {volume}, which something else attached, such as a \
                 CSI driver. Choose a free slot"
            ));
        }
    }
    Ok(())
}
