//! The size of a machine.

use std::collections::{BTreeMap, BTreeSet};

use slipway_cluster::Hardware;
use slipway_plugin::{Diagnostic, Model, Path, Result};

use super::names::is_word;

/// That of a disk's serial number.
const LONGEST_DISK_NAME: usize = 20;
const LEAST_MEMORY: u32 = 1024;
/// Talos's own partitions take 4 GiB.
const LEAST_DISK: u32 = 6;

#[derive(Model, Clone)]
pub(crate) struct MachineSize {
    /// The number of virtual CPUs. A change restarts each node in turn.
    #[tf(default = 2, range = 1..=512)]
    pub cores: u32,
    /// The memory in MiB, at least 1024. A change restarts each node in turn.
    #[tf(default = 4096, check = is_enough_memory)]
    pub memory: u32,
    /// The size of the system disk in GiB, at least 6. A larger one restarts each node in turn, and
    /// a smaller one replaces each machine.
    #[tf(default = 40, check = is_enough_disk)]
    pub disk: u32,
    /// Further disks, by name. The name is the disk's serial number, by which the node finds it.
    /// Adding or growing one restarts each node in turn. Removing or shrinking one replaces each
    /// machine.
    #[tf(max_items = 15, check = are_disk_names)]
    pub extra_disks: Option<BTreeMap<String, ExtraDisk>>,
}

#[derive(Model, Clone)]
pub(crate) struct ExtraDisk {
    /// The size in GiB.
    #[tf(range = 1..=1_048_576)]
    pub size: u32,
    /// The Proxmox storage. Defaults to that of the system disk. A change moves the disk.
    #[tf(check = is_word)]
    pub datastore_id: Option<String>,
    /// Whether the disk moves, with its data, to the machine that replaces this one. A smaller
    /// pool and a destroy still delete it.
    #[tf(default = false)]
    pub keep: bool,
}

fn is_enough_memory(memory: u32) -> Result<(), String> {
    match memory >= LEAST_MEMORY {
        true => Ok(()),
        false => Err(format!(
            "It is in MiB, and a node needs at least {LEAST_MEMORY}, not {memory}. For 4 GiB, write 4096."
        )),
    }
}

fn is_enough_disk(disk: u32) -> Result<(), String> {
    match disk >= LEAST_DISK {
        true => Ok(()),
        false => Err(format!("It is in GiB, and a node needs at least {LEAST_DISK}, not {disk}.")),
    }
}

fn are_disk_names(disks: BTreeMap<String, ExtraDisk>) -> Result<(), String> {
    let is_fit = |name: &String| {
        (1..=LONGEST_DISK_NAME).contains(&name.len())
            && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    };
    match disks.keys().find(|name| !is_fit(name)) {
        None => Ok(()),
        Some(name) => Err(format!(
            "{name:?} becomes a serial number, so it must be 1 to {LONGEST_DISK_NAME} letters, digits, `-` and `_`."
        )),
    }
}

impl MachineSize {
    pub fn or_usual(size: Option<&Self>) -> Self {
        let usual = || Self {
            cores: Self::CORES.default(),
            memory: Self::MEMORY.default(),
            disk: Self::DISK.default(),
            extra_disks: None,
        };
        size.cloned().unwrap_or_else(usual)
    }

    fn disks(&self) -> impl Iterator<Item = (&String, &ExtraDisk)> {
        self.extra_disks.iter().flatten()
    }

    pub fn hardware(&self) -> Hardware {
        let extra_disks = self.disks().map(|(name, it)| (name.clone(), it.size)).collect();
        Hardware { cores: self.cores, memory: self.memory, disk: self.disk, extra_disks }
    }

    pub fn kept_disks(&self) -> BTreeSet<String> {
        self.disks().filter(|(_, it)| it.keep).map(|(name, _)| name.clone()).collect()
    }

    pub fn disk_datastores(&self) -> BTreeMap<String, String> {
        self.disks()
            .filter_map(|(name, it)| Some((name.clone(), it.datastore_id.clone()?)))
            .collect()
    }

    /// `at` is the path of the `machine` argument.
    pub fn check_kept_disks(&self, before: &Hardware, at: &Path) -> Result<()> {
        let shrinks = |(name, it): &(&String, &ExtraDisk)| {
            it.keep && before.extra_disks.get(*name) > Some(&it.size)
        };
        let Some((name, _)) = self.disks().find(shrinks) else { return Ok(()) };
        let detail = format!(
            "The disk {name:?} is kept, and a disk cannot shrink. To replace it with an empty one, set `keep = false`."
        );
        Err(Diagnostic::invalid(detail).at(at.attribute("extra_disks")))
    }
}
