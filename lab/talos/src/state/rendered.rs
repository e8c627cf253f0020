//! What Talos's controllers have made from the config.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use crate::config::Config;
use crate::static_pods::{Manifest, StaticPod};

/// A resource's version counts its changes in this boot. At 0 it does not exist.
#[derive(Default)]
pub(crate) struct Versioned {
    pub version: u64,
    pub spec: Value,
}

impl Versioned {
    pub fn set(&mut self, spec: Value) {
        if self.version == 0 || self.spec != spec {
            *self = Self { version: self.version + 1, spec };
        }
    }
}

#[derive(Default)]
pub(crate) struct Rendered {
    pub config: Arc<Config>,
    pub kubelet: Versioned,
    pub kubelet_extra_args: Vec<String>,
    pub kubelet_secrets: Versioned,
    pub components: BTreeMap<StaticPod, Versioned>,
    /// From Talos 1.14 on, the pods are made from these, which hold the merged flags.
    pub finals: BTreeMap<StaticPod, Versioned>,
    pub secrets: Versioned,
    pub admission: Versioned,
    pub audit: Versioned,
    pub authorization: Versioned,
    /// The API server's config files as they were last written, and the version that says so.
    pub files: Option<(Value, String)>,
    pub static_pods: BTreeMap<StaticPod, Arc<Manifest>>,
    /// The controllers that have failed, and have yet to start again.
    pub asleep: BTreeSet<&'static str>,
}
