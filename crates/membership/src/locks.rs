//! The locks that limit how many nodes are disturbed at once: in this process, and in the cluster
//! where its API answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::lease::{HeldLease, LeaseClient, Sighting, new_holder};
use crate::{Job, NodeRole};

/// The right to disturb one node.
pub(crate) struct NodeLock<'a> {
    locks: &'a Locks,
    name: String,
    lease: Option<HeldLease>,
}

pub(crate) struct Locks {
    held: Mutex<BTreeSet<String>>,
    /// Of the Leases that other processes hold.
    sightings: Mutex<BTreeMap<String, Sighting>>,
    holder: String,
}

impl Default for Locks {
    fn default() -> Self {
        Self { held: Mutex::default(), sightings: Mutex::default(), holder: new_holder() }
    }
}

impl Locks {
    /// Control planes have one lock between them, and workers `max_unavailable`. The error says
    /// who is in the way.
    pub async fn try_acquire(
        &self,
        job: &Job,
        pool: Option<&str>,
        uses_lease: bool,
    ) -> Result<NodeLock<'_>, String> {
        let workers = pool.map_or("worker".into(), |name| format!("pool-{name}"));
        let names = match job.wanted.role {
            NodeRole::ControlPlane => vec!["slipway-control-plane".to_owned()],
            NodeRole::Worker => {
                (0..job.max_unavailable).map(|slot| format!("slipway-{workers}-{slot}")).collect()
            }
        };
        let mut obstacle = "this apply is changing another node".to_owned();
        for name in names {
            if !lock(&self.held).insert(name.clone()) {
                continue;
            }
            let mut own = NodeLock { locks: self, name: name.clone(), lease: None };
            if !uses_lease {
                return Ok(own);
            }
            let client =
                LeaseClient::new(Arc::clone(&job.distribution), name.clone(), self.holder.clone());
            let mut sighting = lock(&self.sightings).remove(&name).flatten();
            match client.try_acquire(&mut sighting).await {
                Ok(None) => {
                    obstacle = format!(
                        "another apply holds the Lease kube-system/{name}, which is free 45 \
                         seconds after that apply stops renewing it"
                    );
                    lock(&self.sightings).insert(name, sighting);
                }
                // The change may be what repairs the API.
                held => {
                    own.lease = held.ok().flatten();
                    return Ok(own);
                }
            }
        }
        Err(obstacle)
    }
}

impl NodeLock<'_> {
    pub fn is_lost(&self) -> bool {
        self.lease.as_ref().is_some_and(HeldLease::is_lost)
    }

    pub async fn release(mut self) {
        if let Some(lease) = self.lease.take() {
            lease.release().await;
        }
    }
}

impl Drop for NodeLock<'_> {
    fn drop(&mut self) {
        lock(&self.locks.held).remove(&self.name);
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
