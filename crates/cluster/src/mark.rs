//! What each machine says of itself. Every later release must be able to read it.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::{Hardware, PoolSpec};

pub const MARK_FORMAT: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub format: u32,
    pub cluster: String,
    pub cluster_id: String,
    pub pool: String,
    /// The name of its Node.
    pub name: String,
    /// The infrastructure's ID, written before the first boot. A copy under another is not ours.
    pub id: Option<String>,
    /// The SMBIOS UUID.
    pub uuid: String,
    /// With DHCP, the lease that it had at its last change.
    pub address: Option<Ipv4Addr>,
    pub uses_dhcp: bool,
    /// What the machine must show over SSH. While its key is being replaced, both have a line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_key: Option<String>,
    pub generation: String,
    pub digests: Digests,
    /// What was last asked for. A disk that was grown by hand is larger.
    pub hardware: Hardware,
    /// What the infrastructure has set that people set too, such as tags, in its own words. It
    /// takes away only these.
    pub own_settings: BTreeSet<String>,
    pub stage: Stage,
    /// The node whose place it takes.
    pub replaces: Option<String>,
    /// Set until the create of the machine's resource has finished.
    pub creator: Option<Creator>,
}

/// Digests of a pool's settings, by what a change of them takes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Digests {
    /// A change needs a new machine. One that is cut short stands for each that begins so, as
    /// after an import, which does not know the template.
    pub shape: String,
    /// The infrastructure makes a change while the machine runs.
    pub machine: String,
    /// The distribution makes a change. In a mark, it is empty while one is under way.
    pub node: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// It has not been seen to join.
    #[default]
    New,
    Joined,
    /// Its removal can no longer be taken back.
    Leaving,
    /// It is out of the cluster, and off.
    Left,
}

/// The apply that is creating a resource.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Creator {
    pub process: String,
    /// It counts up for as long as that apply runs.
    pub renewals: u64,
}

impl Digests {
    fn knows_less_than(&self, other: &Self) -> bool {
        self.shape != other.shape && other.shape.starts_with(&self.shape)
    }

    pub(crate) fn has_shape_of(&self, other: &Self) -> bool {
        self.shape.starts_with(&other.shape) || other.shape.starts_with(&self.shape)
    }
}

impl Mark {
    pub fn static_address(&self) -> Option<Ipv4Addr> {
        self.address.filter(|_| !self.uses_dhcp)
    }

    /// Whether the infrastructure's settings are as the pool has them, or are to count as such.
    pub(crate) fn has_settings(&self, spec: &PoolSpec) -> bool {
        let (own, wanted) = (&self.digests, &spec.digests);
        own.machine == wanted.machine && !own.knows_less_than(wanted)
    }

    pub(crate) fn record_settings(&mut self, spec: &PoolSpec) {
        self.digests.machine.clone_from(&spec.digests.machine);
        self.hardware.clone_from(&spec.hardware);
        if self.digests.knows_less_than(&spec.digests) {
            self.digests.shape.clone_from(&spec.digests.shape);
        }
    }

    /// Whether a change of its node has begun, and was not seen to end.
    pub(crate) fn is_changing(&self) -> bool {
        self.stage == Stage::Joined && self.digests.node.is_empty()
    }
}
