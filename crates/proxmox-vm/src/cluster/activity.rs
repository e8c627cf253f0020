//! What this run is doing to which VM.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

#[derive(Default)]
pub(crate) struct Activity {
    created: Mutex<BTreeSet<u32>>,
    busy: Mutex<BTreeSet<u32>>,
    ended: Mutex<BTreeMap<u32, usize>>,
}

/// A change or a delete that is under way.
pub(crate) struct Busy<'a>(&'a Activity, u32);

impl Activity {
    pub fn note_created(&self, id: u32) {
        self.created.lock().expect("no holder panics").insert(id);
    }

    pub fn has_created(&self, id: u32) -> bool {
        self.created.lock().expect("no holder panics").contains(&id)
    }

    pub fn begin(&self, id: u32) -> Busy<'_> {
        self.busy.lock().expect("no holder panics").insert(id);
        Busy(self, id)
    }

    pub fn ended_operations(&self, id: u32) -> usize {
        self.ended.lock().expect("no holder panics").get(&id).copied().unwrap_or_default()
    }

    pub fn is_busy_with(&self, id: u32) -> bool {
        self.busy.lock().expect("no holder panics").contains(&id)
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.busy.lock().expect("no holder panics").remove(&self.1);
        *self.0.ended.lock().expect("no holder panics").entry(self.1).or_default() += 1;
    }
}
