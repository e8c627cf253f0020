use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use slipway_api::Result;
use slipway_proxmox::{ProxmoxClient, Resources};
use tokio::sync::Mutex;

/// The cluster's list of guests and storages, fetched once a run unless someone finds it out of date.
#[derive(Default)]
pub(super) struct Listing {
    /// How many requests for it have begun.
    requests: AtomicU64,
    /// The last answer, and how many requests had begun before its own.
    cached: Mutex<Option<(u64, Arc<Resources>)>>,
}

impl Listing {
    pub async fn cached(&self) -> Option<Arc<Resources>> {
        self.cached.lock().await.as_ref().map(|(_, listed)| Arc::clone(listed))
    }

    /// Callers that want a fresh one at the same time share one request.
    pub async fn get(&self, client: &ProxmoxClient, fresh: bool) -> Result<Arc<Resources>> {
        let asked = self.requests.load(Ordering::SeqCst);
        let mut cached = self.cached.lock().await;
        if let Some((_, listed)) = cached.as_ref().filter(|(began, _)| !fresh || *began >= asked) {
            return Ok(Arc::clone(listed));
        }
        let began = self.requests.fetch_add(1, Ordering::SeqCst);
        let listed = Arc::new(client.resources().await?);
        *cached = Some((began, Arc::clone(&listed)));
        Ok(listed)
    }
}
