//! How a call waits for the locks of VMs and storages.

use tokio::time::timeout;

use super::Call;
use crate::Storage;
use crate::error::{ApiError, Result, fail};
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

    /// Does a task's slow work under a `lock` in the VM's config, and without its file lock.
    pub async fn hold_config(&self, reason: &str, file_lock: HeldLock) -> Result<()> {
        self.check_writable()?;
        self.edit(|vm| vm.config.insert("lock".into(), reason.into()))?;
        drop(file_lock);
        let worked = self.work().await;
        self.edit(|vm| vm.config.remove("lock"))?;
        worked
    }

    /// Without quorum the cluster file system is read-only, and that is all that a write hears.
    pub fn check_writable(&self) -> Result<()> {
        let Self { node, vmid, .. } = self;
        if self.server.check_quorum().is_err() {
            fail!(
                "unable to open file '/etc/pve/nodes/{node}/qemu-server/{vmid}.conf.tmp.1000' - Permission denied"
            );
        }
        Ok(())
    }

    /// Nor does it grant a lock.
    pub fn check_cluster_lock(&self, name: &str) -> Result<()> {
        if self.server.check_quorum().is_err() {
            fail!("cfs-lock '{name}' error: no quorum!");
        }
        Ok(())
    }

    /// Waits for the storage, and keeps others waiting for as long as an allocation takes.
    pub async fn lock_storage(&self, storage: &Storage) -> Result<HeldLock> {
        if storage.is_shared() {
            self.check_cluster_lock(&format!("storage-{}", storage.id))?;
        }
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
