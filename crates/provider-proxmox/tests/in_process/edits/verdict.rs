//! What must hold after an apply, judged by the server's own answers.

use std::collections::BTreeSet;

use super::arguments::{Argument, DISKS};
use super::hcl::Hcl;
use super::server::SeenVm;

macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}
pub(super) use require;

/// As under bpg's provider, a clone of its type is not sent these defaults.
const UNSENT_DEFAULTS: [(&str, &str); 5] = [
    ("acpi", "true"),
    ("bios", "\"seabios\""),
    ("name", "\"\""),
    ("scsi_hardware", "\"virtio-scsi-pci\""),
    ("tablet_device", "true"),
];

pub struct Applied<'a> {
    pub resource_type: &'a str,
    pub hcl: &'a Hcl,
    /// What the plan and the apply printed.
    pub plan: &'a str,
    pub apply: &'a str,
    /// The VM before any change by hand, after it, and after the apply.
    pub settled: &'a SeenVm,
    pub before: &'a SeenVm,
    pub after: &'a SeenVm,
}

fn gibibytes(size: &str) -> f64 {
    let unit = if size.ends_with('M') { 1024.0 } else { 1.0 };
    size.trim_end_matches(['G', 'M']).parse::<f64>().unwrap() / unit
}

impl Applied<'_> {
    pub fn judge(&self, arguments: &[Argument]) -> Result<(), String> {
        self.keeps_every_volume()?;
        self.leaves_no_loose_end()?;
        self.has_its_disks()?;
        self.has_its_power_state()?;
        arguments.iter().try_for_each(|argument| self.stores(argument))
    }

    /// Whether the plan had reason to give the slot's data another volume.
    fn moves(&self, slot: &str, volume: &str) -> bool {
        let block = match slot {
            "efidisk0" => "efi_disk".into(),
            "tpmstate0" => "tpm_state".into(),
            slot => format!("disk:{slot}"),
        };
        let kind = |volume: &str| {
            (volume.split(':').next().map(str::to_owned), volume.ends_with(".qcow2"))
        };
        self.hcl.has_block(&block)
            && self.after.disk(slot).is_some_and(|new| kind(new) != kind(volume))
    }

    fn keeps_every_volume(&self) -> Result<(), String> {
        let Self { settled, before, after, .. } = self;
        let disks = |vm: &SeenVm| vm.volumes.keys().filter(|it| !it.contains("cloudinit")).count();
        let mut gone = 0;
        for slot in DISKS.into_iter().chain(["efidisk0", "tpmstate0"]) {
            let exists = |volume: &&str| before.volumes.contains_key(*volume);
            let Some(old) = before.disk(slot).filter(exists).or(settled.disk(slot).filter(exists))
            else {
                continue;
            };
            let is_remade = slot == "efidisk0" && self.plan.contains("a new EFI disk");
            match after.disk(slot).filter(|_| !is_remade) {
                Some(new) if new == old || before.node != after.node => {}
                Some(new) => {
                    require!(self.moves(slot, old), "{slot} had {old}, and now has {new}");
                    let is_left = after.config.values().any(|unused| unused == old);
                    require!(!is_left, "{slot} has {new}, and its data was left on {old}");
                }
                None if self.plan.contains(&format!("{slot} of VM"))
                    && self.plan.contains("plan destroys") =>
                {
                    gone += 1
                }
                None => {
                    let mut entries = after.live.values().map(|entry| entry.split(',').next());
                    let is_kept = before.node != after.node || entries.any(|it| it == Some(old));
                    require!(
                        is_kept || !settled.config.contains_key(slot),
                        "{slot} was not only detached"
                    );
                }
            }
        }
        // A removal that was left pending may have asked for the same.
        if self.hcl.get("delete_removed_disks").is_some() || !before.pending.is_empty() {
            let is_leaving =
                |slot: &&String| before.live.get(*slot).is_some_and(|it| it.contains("-disk-"));
            gone += settled
                .pending
                .iter()
                .filter(is_leaving)
                .filter(|it| !settled.config.contains_key(*it))
                .count();
        }
        let spare = settled.config.iter().filter(|(key, _)| key.starts_with("unused"));
        for (key, volume) in spare.filter(|_| settled.node == after.node) {
            require!(after.config.values().any(|it| it == volume), "{key}, {volume}, is gone");
        }
        require!(disks(after) + gone >= disks(before), "a volume is lost");
        Ok(())
    }

    /// Each volume is in the config, and the config names none that is gone.
    fn leaves_no_loose_end(&self) -> Result<(), String> {
        let Self { before, after, .. } = self;
        // Under protection, the server removes no unused disk, not even one that is gone.
        let is_reported = |key: &str, volume: &String| {
            let warned = self.apply.contains(&format!("{key} of VM"))
                && after.stored("protection") == Some("1");
            key.starts_with("unused")
                && !after.volumes.contains_key(volume)
                && (warned
                    || before.config.get(key) == Some(volume)
                        && !before.volumes.contains_key(volume))
        };
        let entries = after.live.iter().chain(&after.config);
        let entries = entries.filter(|(key, volume)| !is_reported(key, volume));
        let named = entries.filter_map(|(_, entry)| entry.split(',').next());
        let named: BTreeSet<_> =
            named.filter(|volume| volume.contains("vm-") && !volume.contains(":iso/")).collect();
        let held: BTreeSet<_> = after.volumes.keys().map(String::as_str).collect();
        require!(named == held, "the config names {named:?}, and the storages hold {held:?}");
        Ok(())
    }

    fn has_its_disks(&self) -> Result<(), String> {
        for slot in self.hcl.labels("disk") {
            let volume = self.after.disk(slot).ok_or(format!("{slot} is missing"))?;
            let wanted = |name: &str| self.hcl.text(&format!("disk:{slot}.{name}"));
            let size = self.after.volumes[volume] as f64 / f64::from(1 << 30);
            let holds = wanted("size")
                .is_none_or(|it| [size, size.floor()].contains(&gibibytes(it)))
                && wanted(self.hcl.schema.disk_storage)
                    .is_none_or(|it| volume.starts_with(&format!("{it}:")));
            require!(holds, "{slot} is {volume}, with {size} GiB");
        }
        Ok(())
    }

    fn has_its_power_state(&self) -> Result<(), String> {
        let Self { hcl, before, after, .. } = self;
        let should_run = match hcl.schema.manages_power {
            true => hcl.get(hcl.schema.starts) != Some("false"),
            false => before.process.is_some(),
        };
        require!(after.process.is_some() == should_run, "its power state is wrong");
        let may_restart = hcl.get(hcl.schema.may_restart) != Some("false");
        let restarted = before.process.zip(after.process).is_some_and(|(old, new)| old != new);
        if restarted && before.node == after.node {
            require!(may_restart, "it was restarted without leave");
            require!(self.plan.contains(" restart"), "the plan did not warn of the restart");
        }
        // The server rewrites the boot order by itself when a device goes.
        let is_new = |key: &&String| *key != "boot" && !before.pending.contains(*key);
        let waiting = after.pending.iter().find(is_new).filter(|_| may_restart);
        require!(waiting.is_none(), "{waiting:?} is not in force");
        Ok(())
    }

    fn stores(&self, argument: &Argument) -> Result<(), String> {
        let Some(place) = argument.stored_as else { return Ok(()) };
        let disks = self.hcl.labels("disk").into_iter();
        let disks = disks.map(|slot| ("DISK", format!("disk:{slot}"), slot.to_owned()));
        let card = self.hcl.schema.card;
        let cards = (self.hcl.labels(card).into_iter().enumerate())
            .map(|(index, label)| ("CARD", format!("{card}:{label}"), format!("net{index}")));
        let plain = ("-", "-".to_owned(), "-".to_owned());
        for (word, block, key) in disks.chain(cards).chain([plain]) {
            let path = if word == "-" {
                argument.path.into()
            } else {
                argument.path.replace(word, &block)
            };
            let Some(value) = self.hcl.get(&path) else { continue };
            let spelled = value.trim_matches('"').replace("true", "1").replace("false", "0");
            let stored = self.after.stored(&place.replace(word, &key));
            let holds = stored.map_or(value == argument.values[0], |stored| stored == spelled);
            let is_unsent = self.resource_type == "proxmox_virtual_environment_vm"
                && self.hcl.has_block("clone")
                && UNSENT_DEFAULTS.contains(&(&path, value));
            require!(holds || is_unsent, "{path} = {value}, and the server has {stored:?}");
        }
        Ok(())
    }
}
