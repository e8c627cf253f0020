//! Which control planes are known to hold the cluster's data.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{DatastoreStatus, EtcdMember, Survey};

/// The names of one control plane: its address, and that of its member of etcd. One node's survey
/// may know it by only one of them, and another node's by the other.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Holder(pub Vec<String>);

impl Holder {
    pub fn at(address: &str) -> Self {
        Self(vec![address.into()])
    }

    pub fn of(member: &EtcdMember) -> Self {
        let names = member.address.iter().chain([&member.name]);
        Self(names.filter(|name| !name.is_empty()).cloned().collect())
    }

    pub fn is_in(&self, names: &BTreeSet<String>) -> bool {
        self.0.iter().any(|name| names.contains(name))
    }
}

pub(crate) fn names_of(holders: &[Holder]) -> BTreeSet<String> {
    holders.iter().flat_map(|holder| holder.0.clone()).collect()
}

impl Survey {
    /// A machine that does not answer is not among them, and neither is one that has left etcd.
    pub(crate) fn holders(&self) -> Vec<Holder> {
        let installed = || self.control_planes.iter().filter(|machine| machine.is_installed());
        let DatastoreStatus::Etcd(members) = &self.datastore else {
            return installed().map(|machine| Holder::at(&machine.address)).collect();
        };
        let has_data = |member: &&EtcdMember| {
            member.is_healthy || installed().any(|it| member.address.as_ref() == Some(&it.address))
        };
        members.iter().filter(|it| !it.is_learner).filter(has_data).map(Holder::of).collect()
    }

    pub(crate) fn own_names(&self) -> BTreeSet<String> {
        let member = self.own_member().into_iter().flat_map(|own| Holder::of(own).0);
        member.chain([self.target.address.clone()]).collect()
    }

    /// No control plane but the target is known to hold the data.
    pub(crate) fn has_no_other_holder(&self) -> bool {
        let own = self.own_names();
        self.holders().iter().all(|holder| holder.is_in(&own))
    }

    pub(crate) fn has_external_datastore(&self) -> bool {
        matches!(self.datastore, DatastoreStatus::External)
    }

    /// Every control plane says that it has no data.
    pub(crate) fn is_emptied(&self) -> bool {
        self.control_planes.iter().all(|machine| machine.holds_no_data())
    }

    /// Whether the datastore can take a write.
    pub(crate) fn has_quorum(&self) -> bool {
        match self.datastore {
            DatastoreStatus::Etcd(_) | DatastoreStatus::Unknown => self.has_quorum_without(None),
            DatastoreStatus::Sqlite | DatastoreStatus::External => self.has_cluster(),
        }
    }
}
