//! What `proxmox_vm` has no word for, and the text that Telmate's provider expects to read back. It
//! takes a missing key for a value of its own, and compares the others as text.

use std::sync::Arc;

use slipway_proxmox::{Config, Properties};
use slipway_proxmox_vm::edit::{ConfigEdit, DiskSpec};
use slipway_proxmox_vm::{VmSpec, WantedConfig};

use super::blocks::QemuDisk;
use super::model::VmQemu;
use super::values::Backup;
use crate::vm::Proposal;
use crate::vm::values::{Setting, given, percent_encode};

/// The config that `proxmox_vm` would write, as Telmate's provider would write it.
struct InTelmatesWords {
    translated: Arc<dyn WantedConfig>,
    wanted: VmQemu,
    prior: Option<VmQemu>,
}

impl VmQemu {
    pub fn reword(&self, spec: VmSpec, prior: Option<&Self>) -> VmSpec {
        let config = Arc::new(InTelmatesWords {
            translated: spec.config.clone(),
            wanted: self.clone(),
            prior: prior.cloned(),
        });
        VmSpec { config, ..spec }
    }

    /// So that a plan judges what the apply will send.
    pub fn reword_proposal(&self, translated: Proposal, prior: Option<&Self>) -> Proposal {
        let spec = self.reword(translated.spec, prior);
        let mut before = translated.before;
        if let Some(prior) = prior {
            let (translated, wanted) = (spec.config.clone(), prior.clone());
            let as_created = InTelmatesWords { translated, wanted, prior: None };
            before = as_created.finish(ConfigEdit::between(before.clone(), before)).after;
        }
        let edit = match prior {
            None if !self.is_clone() => spec.config.blank(),
            _ => spec.config.edit(self.real_id().unwrap_or_default(), &before),
        };
        Proposal { spec, before, edit }
    }

    /// Whether `cpu` changes in an option that `proxmox_vm` does not know.
    fn changes_cpu_options(&self, prior: &Self) -> bool {
        let [now, before] = [self, prior].map(|vm| Properties::parse("cpu", &vm.cpu));
        now.differences(&before).any(|name| !matches!(name, "cputype" | "flags"))
    }
}

impl WantedConfig for InTelmatesWords {
    fn edit(&self, id: u32, current: &Config) -> Result<ConfigEdit, String> {
        self.translated.edit(id, current).map(|edit| self.finish(edit))
    }

    fn blank(&self) -> Result<ConfigEdit, String> {
        self.translated.blank().map(|edit| self.finish(edit))
    }

    fn disks(&self) -> Vec<DiskSpec> {
        self.translated.disks()
    }

    fn manages_cdrom(&self, config: &Config, slot: &str) -> bool {
        self.translated.manages_cdrom(config, slot)
    }
}

impl InTelmatesWords {
    fn finish(&self, mut edit: ConfigEdit) -> ConfigEdit {
        self.wanted.spell_boot(self.prior.as_ref(), &mut edit);
        let is_new = self.prior.is_none();
        let mut draft = Draft { before: &edit.before, after: &mut edit.after, is_new };
        self.settings(&mut draft);
        self.cloud_init(&mut draft);
        self.devices(&mut draft);
        edit
    }

    fn settings(&self, draft: &mut Draft<'_>) {
        let (wanted, prior) = (&self.wanted, self.prior.as_ref());
        draft.after.set("onboot", wanted.onboot.print());
        if let Some(startup) =
            wanted.startup.as_deref().or(prior.and_then(|it| it.startup.as_ref()).map(|_| ""))
        {
            draft.after.set("startup", startup);
        }
        if prior.is_some_and(|prior| wanted.changes_cpu_options(prior)) {
            draft.after.set("cpu", &wanted.cpu);
        }
        draft.spell("cpu", &wanted.cpu);
        draft.spell("memory", wanted.memory.to_string());
        draft.spell("hotplug", &wanted.hotplug.text);
        let is_respelled = prior.is_some_and(|prior| prior.hotplug.text != wanted.hotplug.text);
        // With these two in it, any new text waits for a restart.
        if is_respelled && !["cpu", "memory"].iter().any(|it| wanted.hotplug.text.contains(it)) {
            draft.after.set("hotplug", &wanted.hotplug.text);
        }
        // Telmate's next update writes these, and one that is new to a running VM stays pending.
        draft.spell("bios", &wanted.bios);
        for (key, is_on) in [("kvm", wanted.kvm), ("numa", wanted.numa), ("tablet", wanted.tablet)]
        {
            draft.spell(key, is_on.print());
        }
        for (key, default) in [("scsihw", "lsi"), ("ostype", "other")] {
            draft.spell(key, draft.after.get(key).unwrap_or(default).to_owned());
        }
        let mut agent = draft.after.properties("agent");
        agent.set("enabled", wanted.agent.to_string());
        draft.spell("agent", agent.to_string());
        // To Proxmox, 0 means no balloon device, and so no figures for the guest's memory. But it
        // holds a new `memory` against a balloon that the same request deletes.
        let balloon = draft.before.get("balloon").and_then(|size| size.parse().ok());
        if wanted.balloon == 0 && balloon.is_none_or(|size: u32| size <= wanted.memory) {
            draft.spell("balloon", "");
        }
    }

    fn cloud_init(&self, draft: &mut Draft<'_>) {
        // Their spelling means nothing to the guest, so any update can put it right.
        for (key, pairs) in self.wanted.pairs() {
            let Some(text) = pairs.as_ref().map(|pairs| &pairs.text) else { continue };
            if Properties::parse(key.name(), text) == draft.after.properties(key.name()) {
                draft.after.set(key.name(), text);
            }
        }
        if let Some(servers) = given(&self.wanted.nameserver) {
            draft.spell("nameserver", servers.trim());
        }
        if let Some(keys) = self.wanted.sshkeys.as_ref().filter(|keys| !keys.text.contains('\r')) {
            // The server refuses a line that is not a key.
            let lines = keys.text.lines().map(str::trim).filter(|line| !line.is_empty());
            if lines.eq(&keys.meaning.0.0) {
                draft.spell("sshkeys", percent_encode(&keys.text));
            }
        }
    }

    fn devices(&self, draft: &mut Draft<'_>) {
        for (position, disk) in self.wanted.disk.iter().enumerate() {
            let slot = disk.interface(position);
            let before = self.prior.as_ref().and_then(|prior| prior.disk_on(&slot));
            draft.disk(&slot, disk, before);
        }
        for (index, card) in self.wanted.network.iter().enumerate() {
            let address = card.macaddr.as_ref().map(|address| address.text.as_str());
            draft.spell_property(&format!("net{index}"), "macaddr", given(&address));
        }
        if let Some(display) = self.wanted.vga.0.first() {
            let mut others = draft.after.properties("vga");
            others.remove("type");
            if let Some(mebibytes) = display.memory.filter(|mebibytes| *mebibytes > 0) {
                others.set("memory", mebibytes.to_string());
            }
            let text = format!("type={},{others}", display.r#type);
            draft.spell("vga", text.trim_end_matches(','));
        }
        for (index, port) in self.wanted.usb.iter().enumerate() {
            let speed = if port.usb3 { ",usb3=1" } else { "" };
            draft.spell(&format!("usb{index}"), format!("host={}{speed}", port.host));
        }
        for (index, card) in self.wanted.hostpci.iter().enumerate() {
            let text = format!("host={},pcie={},rombar={}", card.host, card.pcie, card.rombar);
            draft.spell(&format!("hostpci{index}"), text);
        }
    }
}

struct Draft<'a> {
    before: &'a Config,
    after: &'a mut Config,
    is_new: bool,
}

impl Draft<'_> {
    /// Only where the key is written anyway: the server takes a new spelling for a change, which
    /// would restart the VM.
    fn spell(&mut self, key: &str, text: impl Into<String>) {
        if self.is_new || self.before.get(key) != self.after.get(key) {
            self.after.set(key, text);
        }
    }

    fn spell_property(&mut self, key: &str, name: &str, text: Option<&str>) {
        let is_written = self.is_new
            || !self.before.has(key)
            || self.before.property(key, name) != self.after.property(key, name);
        if let Some(text) = text.filter(|_| is_written && self.after.has(key)) {
            self.after.edit(key, |properties| properties.set(name, text));
        }
    }

    fn disk(&mut self, slot: &str, disk: &QemuDisk, before: Option<&QemuDisk>) {
        // Another VM's volume may have left the slot.
        if !self.after.has(slot) {
            return;
        }
        self.spell_property(slot, "discard", given(&disk.discard));
        self.spell_property(slot, "aio", given(&disk.aio));
        let earlier = before.map(QemuDisk::live_options).unwrap_or_default();
        self.after.edit(slot, |drive| {
            for (index, (name, value)) in disk.live_options().into_iter().enumerate() {
                let was_set = earlier.get(index).is_some_and(|(_, value)| value.is_some());
                match value {
                    Some(value) => drive.set(name, value),
                    None if self.is_new || was_set => drive.remove(name),
                    None => {}
                }
            }
            if disk.backup.is_some_and(|backup| *backup == Backup::True)
                && drive.get("backup") == Some("0")
            {
                drive.remove("backup");
            }
        });
    }
}

impl QemuDisk {
    /// The options that a running VM takes. One without a value is left to the server.
    fn live_options(&self) -> Vec<(&'static str, Option<String>)> {
        let backup = match self.backup.map(|backup| *backup) {
            Some(Backup::One) => Some(1),
            Some(Backup::False) => Some(0),
            _ => None,
        };
        let unless_zero = |number: u32| (number > 0).then_some(number);
        let limits = self.clone().iops_limits().map(|(name, limit)| (name, unless_zero(*limit)));
        let flags = [("backup", backup), ("replicate", unless_zero(self.replicate))];
        let options = flags.into_iter().chain(limits);
        options.map(|(name, value)| (name, value.map(|number| number.to_string()))).collect()
    }
}
