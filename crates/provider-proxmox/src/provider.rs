//! The configured provider, and how it treats a server that is out of reach.

use std::time::Duration;

use slipway_api::Error;
use slipway_plugin::{Context, Result};
use slipway_proxmox_vm::ProxmoxCluster;
use slipway_wait::{CancellationToken, Deadline};
use tokio::sync::{Mutex, Semaphore};

use crate::explain::{Explain, explain};
use crate::files::{FileClaims, FileLocks};
use crate::settings::ProxmoxBlock;

/// A refresh makes one short try.
const REFRESH_LIMIT: Duration = Duration::from_secs(15);

pub struct Proxmox {
    pub(crate) cluster: ProxmoxCluster,
    /// Why the server could not be reached at the start, and whether an error has said so.
    outage: Mutex<Option<(Error, bool)>>,
    pub(crate) file_claims: FileClaims,
    pub(crate) file_locks: FileLocks,
    /// Telmate's `pm_parallel` and `pm_timeout`.
    pub(crate) qemu_slots: Semaphore,
    pub(crate) qemu_timeout: Option<u64>,
}

impl Proxmox {
    pub(crate) async fn connect(block: ProxmoxBlock, cx: &Context) -> Result<Self> {
        let proxmox = Self {
            cluster: block.connect(cx)?,
            outage: Mutex::default(),
            file_claims: FileClaims::default(),
            file_locks: FileLocks::default(),
            qemu_slots: Semaphore::new(block.qemu_slots().unwrap_or(Semaphore::MAX_PERMITS)),
            qemu_timeout: block.qemu_timeout(cx.environment())?,
        };
        // Every run needs this listing, and asking here makes a bad login one error, not one a VM.
        match proxmox.probe().await {
            Err(error) if error.is_outage() => *proxmox.outage.lock().await = Some((error, false)),
            listed => listed.explain("Cannot use the Proxmox API")?,
        }
        Ok(proxmox)
    }

    async fn probe(&self) -> slipway_api::Result<()> {
        let deadline = Deadline::new(REFRESH_LIMIT, CancellationToken::new());
        deadline.race("the list of VMs", self.cluster.listing(true)).await?.map(drop)
    }

    /// Fails a plan that has work for a server that is out of reach. Only its first resource
    /// says so, which is enough to stop it.
    pub(crate) async fn require_reachable(&self) -> Result<()> {
        let mut outage = self.outage.lock().await;
        if outage.as_ref().is_none_or(|(_, is_reported)| *is_reported) {
            return Ok(());
        }
        let probed = self.probe().await;
        *outage = probed.clone().err().map(|error| (error, true));
        probed.explain("Cannot reach the Proxmox API")
    }

    /// Runs a refresh. What cannot be reached is not gone, so it keeps its state.
    pub(crate) async fn refresh<T>(
        &self,
        prior: T,
        label: &str,
        cx: &Context,
        read: impl Future<Output = slipway_api::Result<Option<T>>>,
    ) -> Result<Option<T>> {
        let outage = self.outage.lock().await.clone();
        let outcome = match outage {
            Some((error, _)) => Err(error),
            None => cx
                .deadline(REFRESH_LIMIT)
                .race(label, read)
                .await
                .unwrap_or_else(|late| Err(late.into())),
        };
        match outcome {
            Err(error) if error.is_outage() => {
                cx.keep_state("Proxmox", label, error);
                Ok(Some(prior))
            }
            outcome => outcome.map_err(|error| explain(format!("Cannot refresh {label}"), &error)),
        }
    }
}
