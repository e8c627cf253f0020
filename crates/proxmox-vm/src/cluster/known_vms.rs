//! Which of the cluster's VMs this run can account for.

use std::collections::BTreeSet;
use std::sync::Mutex;

use tokio::sync::OnceCell;

#[derive(Default)]
pub(crate) struct KnownVms {
    /// Every VM of the cluster, as of the first search for an abandoned one.
    pub candidates: OnceCell<Vec<Candidate>>,
    /// Those that a caller has a record of, or that a warning has named.
    accounted_for: Mutex<BTreeSet<u32>>,
    /// Those that a caller plans to change or to replace.
    to_change: Mutex<BTreeSet<u32>>,
}

pub(crate) struct Candidate {
    pub id: u32,
    pub node: String,
    pub name: CandidateName,
}

pub(crate) enum CandidateName {
    /// It is still being made, and does not bear its own name yet.
    Unfinished,
    Nameless,
    Named(String),
}

impl KnownVms {
    /// Returns whether that is news.
    pub fn account_for(&self, id: u32) -> bool {
        self.accounted_for.lock().expect("no holder panics").insert(id)
    }

    pub fn expect_change(&self, id: u32) {
        self.to_change.lock().expect("no holder panics").insert(id);
    }

    pub fn is_to_change(&self, id: u32) -> bool {
        self.to_change.lock().expect("no holder panics").contains(&id)
    }
}
