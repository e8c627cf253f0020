//! Keeps the work on each storage low enough for its lock, which gives up after ten seconds.

use std::collections::HashMap;

use tokio::sync::{Mutex, watch};

/// What a lock timeout costs a job.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Risk {
    /// It allocates one empty volume at most, so a failure leaves nothing to free.
    Retry,
    /// It frees volumes, or may have to. Proxmox tries that once.
    Leak,
}

#[derive(Default)]
struct Load {
    jobs: usize,
    that_can_leak: usize,
}

impl Load {
    fn admit(&mut self, risk: Risk) -> bool {
        let limit = if risk == Risk::Leak || self.that_can_leak > 0 { 4 } else { 10 };
        if self.jobs >= limit {
            return false;
        }
        self.jobs += 1;
        self.that_can_leak += usize::from(risk == Risk::Leak);
        true
    }
}

#[derive(Default)]
pub(super) struct StorageLoads(Mutex<HashMap<String, watch::Sender<Load>>>);

/// A place on a storage, until it is dropped.
pub(crate) struct Room(watch::Sender<Load>, Risk);

impl Room {
    async fn enter(load: watch::Sender<Load>, risk: Risk) -> Self {
        let mut changes = load.subscribe();
        while !load.send_if_modified(|load| load.admit(risk)) {
            changes.changed().await.expect("the sender is right here");
        }
        Self(load, risk)
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.0.send_modify(|load| {
            load.jobs -= 1;
            load.that_can_leak -= usize::from(self.1 == Risk::Leak);
        });
    }
}

impl StorageLoads {
    pub async fn enter(&self, storage: String, risk: Risk) -> Room {
        let load = self.0.lock().await.entry(storage).or_default().clone();
        Room::enter(load, risk).await
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_job_that_can_leak_never_has_more_than_three_beside_it() {
        let load = watch::Sender::default();
        let enter = |risk| Room::enter(load.clone(), risk).now_or_never();
        let fill = || std::iter::from_fn(|| enter(Risk::Retry)).take(99).collect::<Vec<_>>();

        let mut others = fill();
        assert_eq!(others.len(), 10);
        others.truncate(4);
        let mut waiting = Room::enter(load.clone(), Risk::Leak).boxed();
        assert!((&mut waiting).now_or_never().is_none());
        others.pop();
        let delicate = waiting.now_or_never().unwrap();
        assert_eq!(fill().len(), 0);
        drop(delicate);
        assert_eq!(fill().len(), 7);
    }
}
