//! Which of the cluster's VMs this run can account for.

use std::collections::BTreeSet;
use std::sync::Mutex;

use slipway_proxmox::Guest;
use tokio::sync::OnceCell;

#[derive(Default)]
pub(crate) struct KnownVms {
    /// Every VM of the cluster, as of the first search for an abandoned one.
    pub candidates: OnceCell<Vec<Candidate>>,
    /// Those that a caller has a record of, or that a warning has named.
    accounted_for: Mutex<BTreeSet<u32>>,
    /// The IDs and names of those that a caller plans to change or to make anew.
    to_change: Mutex<Vec<(Option<u32>, Option<String>)>>,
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

    pub fn expect_change(&self, id: Option<u32>, name: Option<&str>) {
        self.to_change.lock().expect("no holder panics").push((id, name.map(str::to_owned)));
    }

    pub fn is_to_change(&self, guest: &Guest) -> bool {
        self.to_change.lock().expect("no holder panics").iter().any(|(id, name)| match id {
            Some(id) => *id == guest.vmid,
            None => name.is_some() && *name == guest.name,
        })
    }
}
