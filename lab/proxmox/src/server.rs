//! What all requests and tasks share.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::access::Accounts;
use crate::api::Workers;
use crate::error::{ApiError, Result};
use crate::locks::Locks;
use crate::model::Cluster;
use crate::schema::Schema;
use crate::tasks::Task;
use crate::{Guests, Injected, Layout, OnRequest, Request, Storage, Version};

pub(crate) struct Server {
    pub version: Version,
    pub qemu: &'static str,
    pub layout: Layout,
    pub time_scale: f64,
    pub latency: Duration,
    pub address: IpAddr,
    pub guests: Arc<dyn Guests>,
    pub on_request: OnRequest,
    pub cluster: Mutex<Cluster>,
    pub accounts: Mutex<Accounts>,
    pub tasks: Mutex<Vec<Arc<Task>>>,
    pub locks: Locks,
    pub workers: Workers,
    pub faults: Mutex<Vec<Injected>>,
    pub requests: Mutex<Vec<Request>>,
    pub stopping: CancellationToken,
    pub running: TaskTracker,
}

impl Server {
    pub fn schema(&self) -> &'static Schema {
        Schema::of(self.version)
    }

    pub fn cluster(&self) -> MutexGuard<'_, Cluster> {
        self.cluster.lock().unwrap()
    }

    /// The node that answers at the endpoint.
    pub fn own_node(&self) -> &str {
        &self.layout.nodes[0]
    }

    /// The nodes' addresses count up from the endpoint's.
    pub fn address_of(&self, node: &str) -> IpAddr {
        let index = self.layout.nodes.iter().take_while(|known| *known != node).count();
        match self.address {
            IpAddr::V4(first) => Ipv4Addr::from_bits(first.to_bits() + index as u32).into(),
            other => other,
        }
    }

    pub fn storage(&self, id: &str) -> Result<&Storage> {
        let found = self.layout.storages.iter().find(|storage| storage.id == id);
        found.ok_or_else(|| ApiError::failed(format_args!("storage '{id}' does not exist")))
    }

    pub fn check_node(&self, node: &str) -> Result<()> {
        if self.layout.nodes.iter().any(|known| known == node) {
            return Ok(());
        }
        Err(ApiError::failed(format_args!("no such cluster node '{node}'")))
    }

    pub fn check_quorum(&self) -> Result<()> {
        if self.cluster().dead_nodes.len() * 2 < self.layout.nodes.len() {
            return Ok(());
        }
        Err(ApiError::failed("cluster not ready - no quorum?"))
    }

    /// How long a wait of so many seconds on a real server lasts here.
    pub fn scaled(&self, seconds: f64) -> Duration {
        Duration::try_from_secs_f64(seconds * self.time_scale).unwrap_or(Duration::MAX)
    }

    pub async fn sleep(&self, seconds: f64) {
        tokio::time::sleep(self.scaled(seconds)).await;
    }

    /// Runs `work` until it ends or the simulator stops.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> tokio::task::JoinHandle<Option<T>> {
        self.running.spawn(self.stopping.clone().run_until_cancelled_owned(work))
    }
}
