//! What the kubelet and the container runtime hold.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Pod, Sandbox};
use crate::static_pods::StaticPod;

/// The ID of its service.
pub(crate) const KUBELET: &str = "kubelet";

#[derive(Default)]
pub(crate) struct KubeletStatus {
    /// `None` until the process has got as far as serving.
    pub live: Option<Live>,
    pub has_started: bool,
    pub restarts_requested: u32,
    /// The machine is on its way down.
    pub is_dismissed: bool,
    /// The static pods that the kubelet last read from Talos.
    pub admitted: BTreeMap<StaticPod, Arc<Pod>>,
    /// What the container runtime has. These outlive the kubelet.
    pub sandboxes: BTreeMap<StaticPod, Sandbox>,
    /// Rises with every change of the two.
    pub pod_changes: u64,
    /// What Talos last heard of the static pods, by namespace and name.
    pub reported: BTreeMap<String, Value>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Live {
    pub pid: u32,
    pub image: String,
    pub nodename: String,
    /// It has asked the cluster for a serving certificate, and nothing in the lab approves one.
    pub awaits_certificate: bool,
}

impl KubeletStatus {
    pub fn status_of(&self, pod: &Pod) -> Value {
        pod.status(self.sandboxes.get(&pod.manifest.kind))
    }
}
