//! Named locks within this process.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard};

/// What its holder leaves in it, the next holder finds.
pub(crate) type Lock<T> = OwnedMutexGuard<T>;

#[derive(Default)]
pub(crate) struct Locks<T>(Mutex<HashMap<String, Arc<Mutex<T>>>>);

impl<T: Default> Locks<T> {
    pub async fn take(&self, name: String) -> Lock<T> {
        let queue = Arc::clone(self.0.lock().await.entry(name).or_default());
        queue.lock_owned().await
    }
}
