use serde::{Deserialize, Serialize};

use crate::cluster::SharedSettings;
use crate::{K3sConfig, NodeObject, Probe};

/// What a host runs with, which its arguments need not say. Its JSON is in users' state.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct HostFacts {
    /// `None` if it holds no node's data.
    pub(super) data_dir: Option<String>,
    /// Where the other members of etcd expect this one.
    pub(super) etcd_address: Option<String>,
    pub(super) no_proxy: Option<String>,
    pub(super) shared: Option<SharedSettings>,
}

impl HostFacts {
    /// `shared` is the cluster's `config`, as the host was last given it.
    pub(super) fn of(probe: &Probe, node: Option<&NodeObject>, shared: &K3sConfig) -> Self {
        Self {
            data_dir: probe.has_joined().then(|| probe.text("data_dir").into()),
            etcd_address: node.and_then(NodeObject::etcd_address).map(String::from),
            no_proxy: probe.all("no_proxy").next().map(String::from),
            shared: SharedSettings::of(probe, shared),
        }
    }
}
