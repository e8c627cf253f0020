//! A lock between processes, as a Lease of the cluster.
//!
//! No clock is trusted: a Lease has run out once we have watched it go unrenewed.

use std::sync::Arc;
use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_kubernetes::LeaseState;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::{Distribution, process};

const RENEWAL: Duration = Duration::from_secs(5);
const EXPIRY: Duration = Duration::from_secs(45);
const CALL_LIMIT: Duration = Duration::from_secs(5);

/// One node's attempts to get one Lease.
#[derive(Clone)]
pub(crate) struct LeaseClient {
    distribution: Arc<dyn Distribution>,
    name: String,
    /// Ours, the same for every node of this process.
    holder: String,
}

/// It is renewed until it is dropped.
pub(crate) struct HeldLease {
    client: LeaseClient,
    renewal: JoinHandle<()>,
}

/// Another's Lease, and since when it has looked so.
pub(crate) type Sighting = Option<(LeaseState, Instant)>;

pub(crate) fn new_holder() -> String {
    format!("{} {}", uuid::Uuid::new_v4(), process::own_name())
}

impl LeaseClient {
    pub fn new(distribution: Arc<dyn Distribution>, name: String, holder: String) -> Self {
        Self { distribution, name, holder }
    }

    /// `None` while another process has it.
    pub async fn try_acquire(self, sighting: &mut Sighting) -> Result<Option<HeldLease>> {
        let earlier = sighting.take();
        let is_free = |found: &LeaseState| {
            let Some(holder) = found.holder.as_ref().filter(|it| **it != self.holder) else {
                return true;
            };
            let unchanged = earlier.filter(|(seen, _)| seen == found);
            let since = sighting.insert(unchanged.unwrap_or((found.clone(), Instant::now()))).1;
            since.elapsed() >= EXPIRY || holder.split(' ').any(process::has_ended)
        };
        if !self.write_if(Some(&self.holder), is_free).await? {
            return Ok(None);
        }
        Ok(Some(HeldLease { client: self.clone(), renewal: tokio::spawn(self.renew()) }))
    }

    /// Ends only when another process has taken the Lease. The API may be down for a while.
    async fn renew(self) {
        loop {
            sleep(RENEWAL).await;
            let is_ours = |found: &LeaseState| found.holder.iter().all(|it| *it == self.holder);
            if let Ok(false) = self.write_if(Some(&self.holder), is_ours).await {
                return;
            }
        }
    }

    async fn write_if(
        &self,
        holder: Option<&String>,
        allows: impl FnOnce(&LeaseState) -> bool,
    ) -> Result<bool> {
        let silent = || Error::new(Kind::Unavailable, "the Kubernetes API does not answer");
        let api = self.distribution.kubernetes().ok_or_else(silent)?;
        let write = async {
            let found = api.lease(&self.name).await?;
            let next = LeaseState { holder: holder.cloned(), version: found.version.clone() };
            Ok(allows(&found) && api.write_lease(&self.name, next).await?)
        };
        timeout(CALL_LIMIT, write).await.map_err(|_| silent())?
    }
}

impl HeldLease {
    pub fn is_lost(&self) -> bool {
        self.renewal.is_finished()
    }

    /// If this fails, the Lease runs out by itself.
    pub async fn release(self) {
        self.renewal.abort();
        let is_ours = |found: &LeaseState| found.holder.as_ref() == Some(&self.client.holder);
        self.client.write_if(None, is_ours).await.ok();
    }
}

impl Drop for HeldLease {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}
