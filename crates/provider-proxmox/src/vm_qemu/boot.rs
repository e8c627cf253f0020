//! `boot` and `bootdisk`. Proxmox has two forms of an order: `order=scsi0;net0`, and letters such as
//! `cn`, with the disk in a key of its own. Telmate's provider sends whichever it is given.

use slipway_proxmox::Config;
use slipway_proxmox_vm::config::{Drive, split_list};
use slipway_proxmox_vm::edit::ConfigEdit;

use super::model::VmQemu;
use crate::vm::values::{Setting, Word, given};

impl VmQemu {
    /// `None` leaves the order to the server.
    fn wanted_boot(&self, prior: Option<&Self>) -> Option<&str> {
        let disk = given(&self.bootdisk);
        let is_another = disk.is_some() && prior.is_none_or(|prior| given(&prior.bootdisk) != disk);
        // An ISO must still be tried after a disk that is empty.
        given(&self.boot).or(is_another.then_some(if self.is_clone() { "c" } else { "cdn" }))
    }

    /// The slots that `boot` stands for. There is no telling for a clone without `bootdisk`: a block
    /// may be an empty disk beside the inherited system.
    pub fn boot_order(&self, prior: Option<&Self>) -> Option<Vec<Word>> {
        let boot = self.wanted_boot(prior)?;
        if let Some(order) = boot.strip_prefix("order=") {
            return Setting::parse(order);
        }
        let first_disk = self.disk.first().map(|disk| disk.interface(0));
        let slot = |letter| match letter {
            'c' => given(&self.bootdisk).or(first_disk.as_deref()),
            'd' => given(&self.iso).map(|_| "ide2"),
            'n' => self.network.first().map(|_| "net0"),
            _ => None,
        };
        let names_no_disk =
            given(&self.bootdisk).is_none() && (boot == "c" || first_disk.is_none());
        let is_blind = self.is_clone() && boot.contains('c') && names_no_disk;
        (!is_blind).then(|| boot.chars().filter_map(slot).map(Word::from).collect())
    }

    /// The order to write, if it is not the one that the VM has: respelling that would restart it.
    pub fn new_boot_order(&self, prior: Option<&Self>) -> Option<Vec<Word>> {
        let before = prior.filter(|prior| !self.respells_boot(prior));
        let before = before.and_then(|prior| prior.boot_order(Some(prior)));
        self.boot_order(prior).filter(|order| before.as_ref() != Some(order))
    }

    /// Whether `boot` changes, and the order that it stands for does not seem to.
    fn respells_boot(&self, prior: &Self) -> bool {
        let before = prior.boot_order(Some(prior));
        given(&self.boot).is_some_and(|boot| given(&prior.boot) != Some(boot))
            && self.boot_order(Some(prior)).is_none_or(|order| before == Some(order))
    }

    /// Whether `boot` is in letters, and new.
    fn writes_boot_letters(&self, prior: Option<&Self>) -> bool {
        self.wanted_boot(prior).is_some_and(|boot| {
            let is_another = prior.is_none_or(|prior| given(&prior.boot) != Some(boot));
            !boot.starts_with("order=") && (is_another || self.new_boot_order(prior).is_some())
        })
    }

    /// Puts the order that `edit` writes into the form that it was given in.
    pub fn spell_boot(&self, prior: Option<&Self>, edit: &mut ConfigEdit) {
        let (boot, ConfigEdit { before, after, .. }) = (self.wanted_boot(prior), edit);
        if self.writes_boot_letters(prior) {
            let inherited = boot_disk(before).filter(|_| self.is_clone());
            let disk = inherited.or(self.disk.first().map(|disk| disk.interface(0)));
            after.set("boot", boot.unwrap_or_default());
            after.set("bootdisk", given(&self.bootdisk).or(disk.as_deref()).unwrap_or_default());
        } else if prior.is_none() && boot.is_none() && !self.is_clone() {
            after.remove("boot");
        } else if let Some(disk) = given(&self.bootdisk)
            && (prior.is_none() || !has_boot_order(after))
        {
            after.set("bootdisk", disk);
        }
    }

    pub fn absorb_boot(&mut self, config: &Config) {
        let order = config.property("boot", "order").as_deref().and_then(Vec::<Word>::parse);
        // Beside `order=` the server ignores that key.
        if order.is_none() || self.bootdisk.is_none() {
            self.bootdisk = Some(config.get("bootdisk").unwrap_or_default().into());
        }
        let own = self.boot_order(Some(self));
        let holds = given(&self.boot).is_some()
            && order.as_ref().is_some_and(|order| own.is_none_or(|own| own == *order));
        if !holds {
            let letters = || config.property("boot", "legacy").unwrap_or("cdn".into());
            let order = order.map(|order| format!("order={}", order.print()));
            self.boot = Some(order.unwrap_or_else(letters).as_str().into());
        }
    }
}

/// The server drops an order whose last device goes, and then heeds `bootdisk` again.
fn has_boot_order(config: &Config) -> bool {
    let order = config.property("boot", "order");
    order.is_some_and(|order| split_list(&order).any(|slot| config.has(slot)))
}

fn boot_disk(config: &Config) -> Option<String> {
    let order = config.property("boot", "order").or(config.get("bootdisk").map(str::to_owned))?;
    let is_disk = |slot: &&str| Drive::at(config, slot).is_some_and(|drive| !drive.is_cdrom);
    split_list(&order).find(is_disk).map(str::to_owned)
}
