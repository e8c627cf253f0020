//! The file locks of VMs and storages. The `lock` key of a config is another thing: see `Vm::check_lock`.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::RwLock;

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

    /// Takes `file` against writers alone, however long that takes.
    pub async fn share(&self, place: &str, file: &str) -> HeldLock {
        HeldLock { _guards: vec![Box::new(self.get(place, file).read_owned().await)] }
    }
}
