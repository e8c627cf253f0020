//! Remembers a VM's disks. Once one is detached, the server no longer knows which slot it was in.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use slipway_proxmox::{Config, Properties, Snapshot};

use crate::caller::{Note, VmCaller};
use crate::config::{Drive, boot_order};
use crate::model::VmRecord;

const LAST_SEEN: Note<LastSeenDisks> = Note::named("disks_last_seen");

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LastSeenDisks {
    /// The entry of each slot that had a disk at the last refresh.
    attached: BTreeMap<String, String>,
    /// That of each slot whose disk has left since the last apply. It is empty if the volume is gone.
    departed: BTreeMap<String, String>,
    /// As it was before any of those left.
    pub boot_order: Vec<String>,
}

/// The key that names a volume, be it a slot or `unusedN`.
pub(super) fn key_of<'a>(config: &'a Config, volume: &str) -> Option<&'a str> {
    config.keys().find(|key| config.property(key, "file").as_deref() == Some(volume))
}

pub(super) fn volume_of(entry: &str) -> String {
    Properties::parse("scsi0", entry).get("file").unwrap_or_default().to_owned()
}

impl LastSeenDisks {
    pub fn recall(record: &VmRecord, caller: &dyn VmCaller) -> Self {
        LAST_SEEN.get(caller).unwrap_or_else(|| Self {
            attached: record.volumes.clone(),
            departed: BTreeMap::new(),
            boot_order: record.boot_order.clone(),
        })
    }

    /// Takes in what VM `id` has now.
    pub fn update(self, seen: &Snapshot, id: u32, caller: &dyn VmCaller) {
        let Snapshot { config, live, .. } = seen;
        let disks = Drive::disks_of(config, id);
        let attached: BTreeMap<_, _> = disks
            .filter_map(|(slot, _)| Some((slot.to_owned(), config.get(slot)?.to_owned())))
            .collect();
        let mut departed = self.departed;
        departed.extend(self.attached);
        departed.retain(|slot, _| !config.has(slot));
        // The name of a volume that was deleted is free for the next one.
        let is_gone = |entry: &&mut String| {
            [config, live].iter().all(|it| key_of(it, &volume_of(entry)).is_none())
        };
        departed.values_mut().filter(is_gone).for_each(String::clear);
        let boot_order = if departed.is_empty() { boot_order(config) } else { self.boot_order };
        LAST_SEEN.set(caller, &Self { attached, departed, boot_order });
    }

    pub fn departed_from(&self, slot: &str) -> Option<&str> {
        self.departed.get(slot).map(String::as_str)
    }

    /// Why a plan that was made with these disks no longer holds for `config`.
    pub fn outdated_by(&self, config: &Config) -> impl Iterator<Item = (&str, String)> {
        self.attached.iter().filter_map(move |(slot, entry)| {
            let what = match config.property(slot, "file") {
                Some(now) if now == volume_of(entry) => return None,
                Some(now) => format!("got the volume {now}"),
                None => "was detached".to_owned(),
            };
            Some((
                slot.as_str(),
                format!("{slot} {what} after the plan was made. Run the plan again"),
            ))
        })
    }
}
