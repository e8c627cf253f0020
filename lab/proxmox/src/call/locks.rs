//! How a call waits for the locks of VMs and storages.

use tokio::time::timeout;

use super::Call;
use crate::Storage;
use crate::error::{ApiError, Result};
use crate::locks::{HeldLock, USUAL_WAIT, storage_lock_file, vm_lock_file};

fn timed_out(file: &str) -> ApiError {
    ApiError::failed(format_args!("can't lock file '{file}' - got timeout"))
}

impl Call {
    /// Locks the call's own VM.
    pub async fn lock(&self) -> Result<HeldLock> {
        self.lock_vm(self.vmid, USUAL_WAIT).await
    }

    pub async fn lock_vm(&self, vmid: u32, seconds: f64) -> Result<HeldLock> {
        let file = vm_lock_file(vmid);
        timeout(self.server.scaled(seconds), self.server.locks.hold(&[&self.node], &file))
            .await
            .map_err(|_| timed_out(&file))
    }

    /// Locks the call's own VM against writers alone.
    pub async fn lock_shared(&self, seconds: f64) -> Result<HeldLock> {
        let file = vm_lock_file(self.vmid);
        let lock = self.server.locks.share(&self.node, &file);
        timeout(self.server.scaled(seconds), lock).await.map_err(|_| timed_out(&file))
    }

    /// Waits for the storage, and keeps others waiting for as long as an allocation takes.
    pub async fn lock_storage(&self, storage: &Storage) -> Result<HeldLock> {
        let (places, file) = ([storage.place(&self.node)], storage_lock_file(&storage.id));
        match timeout(self.server.scaled(USUAL_WAIT), self.server.locks.hold(&places, &file)).await
        {
            Ok(held) => {
                self.server.sleep(0.04).await;
                Ok(held)
            }
            Err(_) if storage.is_shared() => Err(ApiError::failed(format_args!(
                "cfs-lock 'storage-{}' error: got lock request timeout",
                storage.id
            ))),
            Err(_) => Err(timed_out(&file)),
        }
    }
}
