//! What a pool is to be.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use slipway_membership::NodeRole;
use slipway_version::Version;

use crate::{AddressRanges, Digests, Hardware, MARK_FORMAT, Mark};

/// The name of the pool that is the control plane.
pub const CONTROL_PLANE: &str = "cp";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct PoolName {
    pub cluster: String,
    pub pool: String,
}

impl PoolName {
    pub fn role(&self) -> NodeRole {
        if self.pool == CONTROL_PLANE { NodeRole::ControlPlane } else { NodeRole::Worker }
    }

    /// Such as `lab-general-3`.
    pub fn node(&self, number: u32) -> String {
        format!("{}-{}-{number}", self.cluster, self.pool)
    }

    /// `None` if no node of this pool can have that name.
    pub fn number_of(&self, node: &str) -> Option<u32> {
        let number = node.rsplit('-').next()?.parse().ok()?;
        (self.node(number) == node).then_some(number)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Versions {
    /// As a kubelet reports it.
    pub kubernetes: Version,
    /// Of the operating system, if the distribution brings one.
    pub system: Option<Version>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PoolSpec {
    pub name: PoolName,
    pub cluster_id: String,
    pub size: usize,
    /// How many machines beyond `size` a replacement may run.
    pub max_surge: usize,
    /// How many nodes may be out of service. At 0, a change in place still takes one.
    pub max_unavailable: usize,
    pub generation: String,
    /// The nodes that the user has named for replacement.
    pub replace: BTreeSet<String>,
    pub hardware: Hardware,
    /// The extra disks that move to a machine's replacement.
    pub kept_disks: BTreeSet<String>,
    pub digests: Digests,
    pub versions: Versions,
    /// Whether its Nodes must become Ready by themselves. If not, the CNI may come later.
    pub installs_cni: bool,
    /// A machine on any other host has to leave it. Without a list, none has.
    pub hosts: Option<Vec<String>>,
    /// Without them, machines use DHCP.
    pub addresses: Option<AddressRanges>,
    /// The address of the cluster's endpoint. An imported machine that has it as its own goes last.
    pub endpoint: Option<Ipv4Addr>,
    /// Whether the cluster's data outlives its control plane.
    pub has_external_datastore: bool,
}

impl PoolSpec {
    pub(crate) fn is_control_plane(&self) -> bool {
        self.name.role() == NodeRole::ControlPlane
    }

    /// How many nodes may be disturbed at once.
    pub(crate) fn disruption_limit(&self) -> usize {
        if self.is_control_plane() { 1 } else { self.max_unavailable.max(1) }
    }

    /// It has no UUID yet.
    pub(crate) fn new_mark(
        &self,
        node: &str,
        address: Option<Ipv4Addr>,
        replaces: Option<String>,
    ) -> Mark {
        Mark {
            format: MARK_FORMAT,
            cluster: self.name.cluster.clone(),
            cluster_id: self.cluster_id.clone(),
            pool: self.name.pool.clone(),
            name: node.into(),
            address,
            uses_dhcp: self.addresses.is_none(),
            generation: self.generation.clone(),
            digests: self.digests.clone(),
            hardware: self.hardware.clone(),
            replaces,
            ..Mark::default()
        }
    }

    pub fn is_at_endpoint(&self, mark: &Mark) -> bool {
        self.endpoint.is_some() && mark.static_address() == self.endpoint
    }

    pub(crate) fn allows_host(&self, host: &str) -> bool {
        self.hosts.as_ref().is_none_or(|hosts| hosts.iter().any(|it| it == host))
    }

    pub(crate) fn free_addresses<'a>(
        &'a self,
        taken: &'a BTreeSet<Ipv4Addr>,
    ) -> impl Iterator<Item = Ipv4Addr> {
        let all = self.addresses.iter().flat_map(AddressRanges::iter);
        all.filter(|it| !taken.contains(it))
    }
}
