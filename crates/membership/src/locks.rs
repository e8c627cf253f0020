//! The locks that limit how many nodes are disturbed at once.

use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering};

use slipway_api::Result;
use slipway_wait::Deadline;

use crate::NodeRole;
use crate::folder::ClusterFolder;
use crate::rollout::Rollout;

/// The right to disturb one node. It ends when it is dropped, or with the process.
pub struct NodeLock(File);

impl Drop for NodeLock {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is just starting has a copy of the file.
        self.0.unlock().ok();
    }
}

pub(crate) struct Locks {
    folder: ClusterFolder,
    /// How many [`acquire`](Self::acquire) has given out.
    granted: AtomicUsize,
}

impl Locks {
    pub fn new(folder: ClusterFolder) -> Self {
        Self { folder, granted: AtomicUsize::new(0) }
    }

    /// Control planes have one lock between them, and workers `max_unavailable`.
    pub fn try_acquire(&self, role: NodeRole, max_unavailable: u32) -> Result<Option<NodeLock>> {
        let names = match role {
            NodeRole::ControlPlane => vec!["control-plane.lock".to_owned()],
            NodeRole::Worker => {
                (0..max_unavailable).map(|slot| format!("worker-{slot}.lock")).collect()
            }
        };
        for name in names {
            if let Some(file) = self.folder.try_lock(&name)? {
                return Ok(Some(NodeLock(file)));
            }
        }
        Ok(None)
    }

    /// Waits for the first lock of a role, unless the rollout is halted.
    pub async fn acquire(
        &self,
        role: NodeRole,
        rollout: &Rollout,
        deadline: &Deadline,
    ) -> Result<NodeLock> {
        let mut wait = deadline.waiting_for("the cluster's lock");
        let mut granted = self.granted.load(Ordering::Relaxed);
        loop {
            let lock = self.try_acquire(role, 1)?;
            rollout.check_not_halted()?;
            if let Some(lock) = lock {
                self.granted.fetch_add(1, Ordering::Relaxed);
                return Ok(lock);
            }
            // A queue that moves is not stuck, however long it is.
            let before = std::mem::replace(&mut granted, self.granted.load(Ordering::Relaxed));
            if before != granted {
                wait.extend_to(&deadline.renewed());
            }
            wait.pause("another node is being changed").await?;
        }
    }
}
