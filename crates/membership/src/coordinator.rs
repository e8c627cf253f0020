//! What the nodes of one cluster share.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use aws_lc_rs::digest::{SHA256, digest};
use slipway_api::Result;
use slipway_wait::Deadline;

use crate::folder::ClusterFolder;
use crate::locks::Locks;
use crate::rollout::Rollout;
use crate::{BootstrapRecord, Forecast, NodeLock, NodeRole, SkewCheck};

/// A coordinator for each cluster that one provider has met in one plan or apply.
pub struct Coordinators {
    root: PathBuf,
    by_hash: Mutex<HashMap<String, Arc<Coordinator>>>,
}

impl Default for Coordinators {
    fn default() -> Self {
        Self::in_folder(std::env::temp_dir())
    }
}

impl Coordinators {
    /// Providers share locks and records if they have the same `root`.
    pub fn in_folder(root: PathBuf) -> Self {
        Self { root, by_hash: Mutex::default() }
    }

    /// `identity` is any text that all nodes of the cluster share, and no others: its CA, say.
    pub fn get(&self, identity: &str) -> Arc<Coordinator> {
        let hash = hex::encode(&digest(&SHA256, identity.as_bytes()).as_ref()[..12]);
        let folder = ClusterFolder::new(self.root.join(format!("slipway-{hash}")));
        let mut by_hash = self.by_hash.lock().unwrap_or_else(PoisonError::into_inner);
        by_hash.entry(hash).or_insert_with(|| Arc::new(Coordinator::new(folder))).clone()
    }
}

pub struct Coordinator {
    pub forecast: Forecast,
    pub skew: SkewCheck,
    pub bootstrap: BootstrapRecord,
    pub(crate) locks: Locks,
    pub(crate) rollout: Rollout,
}

impl Coordinator {
    fn new(folder: ClusterFolder) -> Self {
        Self {
            forecast: Forecast::new(folder.clone()),
            skew: SkewCheck::default(),
            bootstrap: BootstrapRecord::new(folder.clone()),
            locks: Locks::new(folder),
            rollout: Rollout::default(),
        }
    }

    /// Waits for a lock, for work that is no [`Job`](crate::Job). It fails once a node has been
    /// passed to [`halt`](Self::halt).
    pub async fn lock(&self, role: NodeRole, deadline: &Deadline) -> Result<NodeLock> {
        self.locks.acquire(role, &self.rollout, deadline).await
    }

    /// Keeps every other node of this apply from being changed.
    pub fn halt(&self, failed_node: &str) {
        self.rollout.halt(failed_node);
    }
}
