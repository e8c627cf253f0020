//! What tests can see of a simulator without making a request.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use crate::{Request, Simulator};

#[derive(Clone)]
pub struct VmInfo {
    pub node: String,
    /// The values in force, without pending ones. `cipassword` is as stored.
    pub config: BTreeMap<String, String>,
    pub pending: BTreeMap<String, String>,
    /// Keys whose removal is pending.
    pub pending_deletes: Vec<String>,
    pub pool: Option<String>,
    pub running: bool,
    /// Every power-on counts: starts, reboots and resets.
    pub starts: u32,
}

impl fmt::Debug for VmInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut config = self.config.clone();
        config.entry("cipassword".into()).and_modify(|password| *password = "**********".into());
        f.debug_struct("VmInfo")
            .field("node", &self.node)
            .field("config", &config)
            .field("pending", &self.pending)
            .field("pending_deletes", &self.pending_deletes)
            .field("pool", &self.pool)
            .field("running", &self.running)
            .field("starts", &self.starts)
            .finish()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VolumeInfo {
    /// None on a shared storage.
    pub node: Option<String>,
    pub storage: String,
    /// Such as `local-lvm:vm-100-disk-0`.
    pub volid: String,
    /// In bytes, as a guest would see it.
    pub size: u64,
    /// The bytes of an uploaded or downloaded file, for as long as the volume exists.
    pub path: Option<PathBuf>,
    /// The permissions that a file has on its node.
    pub mode: u32,
}

impl Simulator {
    /// In ascending order, templates included.
    pub fn vm_ids(&self) -> Vec<u32> {
        self.server.cluster().vms.keys().copied().collect()
    }

    pub fn vm(&self, vmid: u32) -> Option<VmInfo> {
        let cluster = self.server.cluster();
        let vm = cluster.vms.get(&vmid)?.clone();
        Some(VmInfo {
            running: vm.is_running(),
            node: vm.node,
            config: vm.config,
            pending: vm.pending,
            pending_deletes: vm.pending_delete.into_keys().collect(),
            pool: cluster.pool_of(vmid),
            starts: vm.starts,
        })
    }

    /// Every volume of every storage and node, in a stable order.
    pub fn volumes(&self) -> Vec<VolumeInfo> {
        let cluster = self.server.cluster();
        let volumes = cluster.volumes.iter().map(|((place, volid), volume)| VolumeInfo {
            node: Some(place.clone()).filter(|node| !node.is_empty()),
            storage: volid.split(':').next().unwrap_or_default().into(),
            volid: volid.clone(),
            size: volume.size,
            path: volume.file.as_ref().map(|file| file.to_path_buf()),
            mode: volume.mode,
        });
        volumes.collect()
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.server.requests.lock().unwrap().clone()
    }

    /// Returns once no task is running. A task held at a gate keeps it waiting.
    pub async fn settle(&self) {
        let unfinished =
            || self.server.tasks.lock().unwrap().iter().find(|task| task.end().is_none()).cloned();
        while let Some(task) = unfinished() {
            task.finished().await;
        }
    }
}
