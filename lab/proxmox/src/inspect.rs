//! What tests can see of a simulator without making a request.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde_json::Value;

use crate::schema::{Schema, scalar};
use crate::{ApiError, Simulator, Version};

/// A request that arrived over HTTPS.
#[derive(Clone)]
pub struct Request {
    pub method: String,
    /// Below `/api2/json`, as it was sent, without the query.
    pub path: String,
    /// From the query and the body.
    pub params: BTreeMap<String, Value>,
    /// 0 until it is answered, and for good if the reply was lost.
    pub status: u16,
}

impl Request {
    /// A parameter as text, whether it came in a form or in JSON.
    pub fn param(&self, name: &str) -> Option<String> {
        scalar(self.params.get(name)?)
    }

    pub fn is_task_poll(&self) -> bool {
        self.method == "GET" && self.path.contains("/tasks/")
    }

    /// Whether the route and the parameters pass the API schema of that version.
    pub fn check(&self, version: Version) -> Result<(), ApiError> {
        Schema::of(version).check(&self.method, &self.path, self.params.clone()).map(drop)
    }
}

/// Values are left out, since some are passwords.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {:?} -> {}", self.method, self.path, self.params.keys(), self.status)
    }
}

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
