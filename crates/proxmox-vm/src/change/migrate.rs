//! Takes a VM to another node.

use std::collections::BTreeMap;

use slipway_api::{Error, Kind, Result};
use slipway_proxmox::{Config, Params, Resources, Snapshot};
use slipway_wait::Deadline;

use crate::config::{Drive, host_device, split_slot};
use crate::edit::{ConfigEdit, DiskMove, SeedStep};
use crate::machine::Machine;
use crate::model::{VmRecord, VmSpec};

/// From a storage of the old node to one of the new.
pub(crate) type StorageMap = BTreeMap<String, String>;

/// Disks whose storage changes with the node go there directly. The server takes all the volumes
/// of a storage along, and converts none, so unless the node lacks it they must all want to go.
pub(crate) fn storage_map(
    config: &Config,
    moves: &[DiskMove],
    node: &str,
    listing: &Resources,
) -> StorageMap {
    let drives = config.keys().filter_map(|slot| Some((slot, Drive::at(config, slot)?)));
    let drives: Vec<_> = drives.filter(|(_, drive)| !drive.holds_iso()).collect();
    let is_direct = |(old, new): &(String, String)| {
        let goes_along = |(slot, drive): &(&str, Drive)| {
            drive.format == "raw" && moves.iter().any(|it| it.slot == *slot && it.storage == *new)
        };
        !listing.storages.iter().any(|listed| listed.storage == *old && listed.node == node)
            || drives.iter().filter(|(_, drive)| drive.volume.storage == *old).all(goes_along)
    };
    (moves.iter())
        .filter_map(|it| Some((Drive::at(config, &it.slot)?.volume.storage, it.storage.clone())))
        .filter(is_direct)
        .collect()
}

/// Whether `edit` gives the slot its medium again, or another one.
fn may_eject(
    slot: &str,
    drive: &Drive,
    spec: &VmSpec,
    record: &VmRecord,
    edit: &ConfigEdit,
) -> bool {
    // The other node's own drive would be another one.
    if drive.is_host_cdrom() {
        return !Drive::at(&edit.after, slot).is_some_and(|it| it.is_host_cdrom());
    }
    // The seed ISO of an imported VM holds data that we lack.
    let has_data = record.has_seed_data || matches!(edit.steps.seed, SeedStep::Write { .. });
    spec.config.manages_cdrom(&edit.before, slot) || drive.is_seed() && has_data
}

/// What ties the VM to its node, so that the server would abort the migration.
pub(crate) fn anchor(
    spec: &VmSpec,
    record: &VmRecord,
    edit: &ConfigEdit,
    seen: &Snapshot,
    listing: &Resources,
    is_live: bool,
) -> Option<String> {
    // A stop puts what is pending into force.
    let (live, next) = (if is_live { &seen.live } else { &seen.config }, &seen.config);
    let needs_stop = |key: &&str| match split_slot(key).0 {
        "amd-sev" | "virtiofs" => true,
        bus => bus == "usb" && live.property(key, "mapping").is_some(),
    };
    if let Some(key) = live.keys().find(needs_stop).filter(|_| is_live) {
        return Some(format!(
            "{key} cannot be migrated while the VM runs. Stop the VM first, or set `started = \
             false` together with the new node"
        ));
    }
    if let Some(key) = host_device(live) {
        return Some(format!(
            "{key} is a device of the VM's current node. Remove the device \
             first, in a separate apply"
        ));
    }
    let mut disks = live.keys().filter_map(|slot| Some((slot, Drive::at(live, slot)?)));
    let is_tied = |(_, drive): &(&str, Drive)| {
        // A linked clone's volume has its base in its name.
        let is_linked = drive.volume.name.contains("base-") && drive.volume.name.contains("/vm-");
        let is_local = listing.is_local(&drive.volume.storage);
        !drive.is_cdrom && is_local && (is_linked || drive.is_foreign_to(record.identity.id))
    };
    if let Some((slot, drive)) = disks.find(is_tied) {
        return Some(format!(
            "{slot} uses the volume {}, which is on local storage and belongs to, or is linked \
             to, another VM. Move or detach that disk first",
            drive.volume
        ));
    }
    // The server looks at pending values too.
    let mut media = Drive::local_media(live, listing).chain(Drive::local_media(next, listing));
    media.find_map(|(slot, drive)| {
        if Drive::at(next, slot).is_none_or(|it| it.volume != drive.volume) {
            Some(format!(
                "{slot} still holds a local CD-ROM image until the VM restarts. Restart the VM \
                 first"
            ))
        } else if may_eject(slot, &drive, spec, record, edit) {
            None
        } else if drive.is_host_cdrom() {
            Some(format!(
                "{slot} is the physical CD-ROM drive of the Proxmox node. Set the drive to an ISO \
                 or to `none` first"
            ))
        } else {
            Some(format!("{slot} holds the local cdrom image {}. Eject it first", drive.volume))
        }
    })
}

impl Machine<'_> {
    pub fn is_leaving(&self, spec: &VmSpec, record: &VmRecord) -> bool {
        spec.node != record.node && spec.node != self.qemu.node
    }

    /// The config that is written on the other side puts them back.
    pub async fn eject_local_media(
        &mut self,
        spec: &VmSpec,
        record: &VmRecord,
        edit: &ConfigEdit,
        deadline: &Deadline,
    ) -> Result<()> {
        let config = self.seen(deadline).await?.config;
        let listing = self.cluster.listing(false).await?;
        for slot in config.keys() {
            let Some(drive) = Drive::at(&config, slot) else { continue };
            let may_be_local = drive.is_host_cdrom()
                || drive.holds_iso() && !listing.is_shared(&drive.volume.storage);
            if may_be_local && may_eject(slot, &drive, spec, record, edit) {
                self.set(Params::new().with(slot, "none,media=cdrom"), deadline).await?;
                self.restore_boot_order(&config, [slot].into_iter(), deadline).await?;
                if drive.is_seed() {
                    self.delete_seeds_but(None, deadline).await?;
                }
            }
        }
        Ok(())
    }

    pub async fn migrate(&mut self, spec: &VmSpec, storages: &StorageMap) -> Result<()> {
        let pairs: Vec<_> = storages.iter().map(|(old, new)| format!("{old}:{new}")).collect();
        let pairs = (!pairs.is_empty()).then(|| pairs.join(","));
        let deadline = self.caller.deadline(spec.timeouts.migrate);
        let there = self.cluster.client.qemu(&spec.node, self.qemu.id);
        let mut retry = self.retry(&deadline, &format!("migrate to {}", there.node));
        let mut is_under_way = false;
        loop {
            if !is_under_way {
                match async {
                    self.qemu.migrate(&there.node, pairs.as_deref()).await?.finish(&deadline).await
                }
                .await
                {
                    // Under HA the task only files a request. Missing: an earlier try took it away.
                    Ok(()) | Err(Error { kind: Kind::Missing, .. }) => is_under_way = true,
                    // A try whose reply was lost may have got there first.
                    Err(_) if there.snapshot().await.is_ok() => is_under_way = true,
                    Err(error) => retry.after(error).await?,
                }
                continue;
            }
            let seen = match there.snapshot().await {
                Ok(snapshot) if snapshot.lock.is_none() => {
                    (self.qemu, self.snapshot) = (there, Some(snapshot));
                    return Ok(());
                }
                Ok(_) => Error::new(Kind::Busy, "the VM is on the new node, but still locked"),
                Err(error) if error.kind == Kind::Missing => {
                    Error::new(Kind::Busy, "the VM is not on the new node yet")
                }
                Err(error) => error,
            };
            retry.after(seen).await?;
        }
    }
}
