//! The nodes of the state that this process has met, and which resource has each machine.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Joined, NodeRecord, NodeRole};

#[derive(Default)]
pub(crate) struct Roster(Mutex<RosterState>);

#[derive(Default)]
pub(crate) struct RosterState {
    /// By address, until they are removed.
    pub stored: BTreeMap<String, NodeRecord>,
    /// Addresses at which control planes of the cluster may run, declared or not.
    pub control_planes: Vec<String>,
    /// By machine.
    pub claims: BTreeMap<String, Claim>,
    /// The `machine_id` of each create that found its node installed already, by machine.
    pub adopted: BTreeMap<String, Option<String>>,
    /// The cluster has had data, so an empty one would take its place.
    pub has_existed: bool,
    /// This apply has made its secrets.
    pub is_new: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    Stored,
    Removing,
    Creating,
    Created,
}

impl Roster {
    pub fn state(&self) -> MutexGuard<'_, RosterState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RosterState {
    pub fn meet(&mut self, node: &NodeRecord) {
        self.has_existed |= node.joined == Joined::Yes && !node.has_external_datastore;
        if let Some(machine) = &node.machine {
            self.claims.entry(machine.clone()).or_insert(Claim::Stored);
        }
        let own = (node.role == NodeRole::ControlPlane).then_some(&node.address);
        self.add_control_planes(node.control_planes.iter().chain(own));
        self.stored.insert(node.address.clone(), node.clone());
    }

    pub fn add_control_planes<'a>(&mut self, addresses: impl IntoIterator<Item = &'a String>) {
        self.control_planes.extend(addresses.into_iter().cloned());
        self.control_planes.sort();
        self.control_planes.dedup();
    }
}
