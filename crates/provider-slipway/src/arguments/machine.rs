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
    /// The number of virtual CPUs of each VM. A change drains and restarts each node.
    #[tf(default = 2, range = 1..=512)]
    pub cores: u32,
    /// The memory of each VM in MiB, at least 1024. A change drains and restarts each node.
    #[tf(default = 4096, check = is_enough_memory)]
    pub memory: u32,
    /// The size of each VM's system disk in GiB, at least 6. Changing it to a larger size drains
    /// and restarts each node. Changing it to a smaller size replaces each VM.
    #[tf(default = 40, check = is_enough_disk)]
    pub disk: u32,
    /// Additional disks of each VM, keyed by a name of up to 20 characters. The name becomes the
    /// disk's serial number, by which you can find the disk on the node. A change that adds or
    /// grows a disk drains and restarts each node. A change that removes or shrinks a disk replaces
    /// each VM, and deletes the data on that disk.
    #[tf(max_items = 15, check = are_disk_names)]
    pub extra_disks: Option<BTreeMap<String, ExtraDisk>>,
}

#[derive(Model, Clone)]
pub(crate) struct ExtraDisk {
    /// The size of the disk in GiB. Changing it to a larger size drains and restarts each node.
    /// Changing it to a smaller size replaces each VM and deletes the disk's data, or makes the
    /// plan fail if `keep` is `true`.
    #[tf(range = 1..=1_048_576)]
    pub size: u32,
    /// The Proxmox storage of the disk. Defaults to the storage of the system disk. Changing it to
    /// another storage moves the disk while the VM runs.
    #[tf(check = is_word)]
    pub datastore_id: Option<String>,
    /// Whether the disk moves, with its data, to the VM that replaces this one. Reducing the number
    /// of nodes or destroying the resource still deletes the disk. A change restarts nothing, and
    /// applies to later replacements.
    #[tf(default = false)]
    pub keep: bool,
}

fn is_enough_memory(memory: u32) -> Result<(), String> {
    match memory >= LEAST_MEMORY {
        true => Ok(()),
        false => Err(format!(
            "`memory` is in MiB, and a node needs at least {LEAST_MEMORY}, not {memory}. For 4 \
             GiB, write 4096."
        )),
    }
}

fn is_enough_disk(disk: u32) -> Result<(), String> {
    match disk >= LEAST_DISK {
        true => Ok(()),
        false => {
            Err(format!("`disk` is in GiB, and a node needs at least {LEAST_DISK}, not {disk}."))
        }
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
            "The disk name {name:?} becomes a serial number, so it must be 1 to \
             {LONGEST_DISK_NAME} letters, digits, `-` and `_`."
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
            "The disk {name:?} is kept, and a disk cannot shrink. Revert its size. To delete its \
             data and get a smaller, empty disk instead, set `keep = false`."
        );
        Err(Diagnostic::invalid(detail).at(at.attribute("extra_disks")))
    }
}
