//! The file locks of VMs and storages. The `lock` key of a config is another thing: see `Vm::check_lock`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::RwLock;
use tokio::time::timeout;

use crate::Storage;
use crate::call::Call;
use crate::error::{ApiError, Result};

/// How long most locks are waited for, in seconds.
pub(crate) const USUAL_WAIT: f64 = 10.0;

/// Holds locks until it is dropped.
#[must_use]
pub struct HeldLock {
    _guards: Vec<Box<dyn Send + Sync>>,
}

type Lock = Arc<RwLock<()>>;

/// By place and file name.
#[derive(Default)]
pub(crate) struct Locks(Mutex<HashMap<(String, String), Lock>>);

pub(crate) fn vm_lock_file(vmid: u32) -> String {
    format!("/var/lock/qemu-server/lock-{vmid}.conf")
}

pub(crate) fn storage_lock_file(storage: &str) -> String {
    format!("/var/lock/pve-manager/pve-storage-{storage}")
}

impl Locks {
    fn get(&self, place: &str, file: &str) -> Lock {
        self.0.lock().unwrap().entry((place.into(), file.into())).or_default().clone()
    }

    /// Takes `file` in each of the places, however long that takes.
    pub async fn hold(&self, places: &[&str], file: &str) -> HeldLock {
        let mut guards = Vec::<Box<dyn Send + Sync>>::new();
        for place in places {
            guards.push(Box::new(self.get(place, file).write_owned().await));
        }
        HeldLock { _guards: guards }
    }
}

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
        let lock = self.server.locks.get(&self.node, &file).read_owned();
        let guard =
            timeout(self.server.scaled(seconds), lock).await.map_err(|_| timed_out(&file))?;
        Ok(HeldLock { _guards: vec![Box::new(guard)] })
    }

    /// Waits its turn on the storage, and keeps others waiting for as long as an allocation takes.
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
