//! The few processes of a node that carry out every call that needs root.

use std::collections::BTreeMap;

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::call::Call;
use crate::error::{ApiError, Result};

/// pvedaemon's `max_workers`.
const WORKERS: usize = 3;
/// pveproxy gives other requests all the time they need, but not an upload. In seconds.
const UPLOAD_LIMIT: f64 = 5.0;

/// Beside all writes, these are `protected` in the server's source.
const PROTECTED_READS: [&str; 9] = [
    "/status",
    "/status/current",
    "/log",
    "/qemu",
    "/snapshot",
    "/storage",
    "/content",
    "/get-host-name",
    "/network-get-interfaces",
];

pub(crate) struct Workers(BTreeMap<String, Semaphore>);

impl Workers {
    pub fn of(nodes: &[String]) -> Self {
        Self(nodes.iter().map(|node| (node.clone(), Semaphore::new(WORKERS))).collect())
    }

    async fn take(&self, node: &str) -> Option<SemaphorePermit<'_>> {
        self.0[node].acquire().await.ok()
    }
}

/// Waits for a worker, if the route needs one. It serves nobody else until it is dropped.
pub(super) async fn engage<'a>(call: &'a Call, route: &str) -> Result<Option<SemaphorePermit<'a>>> {
    let is_protected = match route.strip_prefix("GET ") {
        Some(path) => PROTECTED_READS.iter().any(|end| path.ends_with(end)),
        // The wait after a refused login is pveproxy's.
        None => route != "POST /access/ticket",
    };
    match route {
        "POST $STORAGE/upload" => engage_for_upload(call).await,
        _ if is_protected => Ok(call.server.workers.take(&call.node).await),
        _ => Ok(None),
    }
}

/// The answering node's worker first asks any other node about its storage, over SSH.
async fn engage_for_upload(call: &Call) -> Result<Option<SemaphorePermit<'_>>> {
    let server = &call.server;
    let ready = async {
        let worker = server.workers.take(server.own_node()).await;
        let delay = call.cluster().ssh_delay;
        if call.node != server.own_node() && delay > 0.0 {
            server.sleep(delay).await;
        }
        worker
    };
    tokio::time::timeout(server.scaled(UPLOAD_LIMIT), ready).await.map_err(|_| ApiError::hang_up())
}
