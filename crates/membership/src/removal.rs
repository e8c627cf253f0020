//! What the plan of a removal hands to its job, in the node's own private state.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::NextNode;
use crate::holders::Holder;

pub(crate) const FORCE: &str = "To remove the node anyway, which stops its pods and loses the \
    data of its local volumes, apply with the environment variable SLIPWAY_FORCE_REMOVAL set to \
    its name or address (or `all`, for all nodes). `force_removal = true` has the same effect \
    once it is applied, as has `on_destroy.graceful = false` on \
    `talos_machine_configuration_apply`.";

/// The default allows nothing, and is what a removal gets that was never planned.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemovalPlan {
    pub(crate) cause: Cause,
    /// The node's address, and the name of its member of etcd.
    pub(crate) names: BTreeSet<String>,
    /// Who held the data. If all of them go, a plan that keeps any control plane is refused, or
    /// has the user's consent.
    pub(crate) holders: Vec<Holder>,
    /// The plan had already seen all of them go.
    pub(crate) is_teardown: bool,
    /// So the plan was refused if it keeps any control plane.
    pub(crate) lacked_quorum: bool,
    /// The members that were down. The plan was refused if it keeps too many for a quorum.
    pub(crate) down: Vec<Holder>,
    /// Those of the node that takes its place.
    pub safeguards: Safeguards,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Cause {
    #[default]
    Replacement,
    /// A replacement that may end in an empty cluster.
    Rebuild,
    /// A replacement in a cluster that is to be restored.
    Restore,
    Destroy,
}

/// The arguments that govern a removal. What is unknown is `None`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Safeguards {
    /// No budget, volume or silent API stops it.
    pub force: Option<bool>,
    /// Empty for no snapshot.
    pub snapshot_directory: Option<String>,
}

impl RemovalPlan {
    /// For the tainted node that `next` may be replacing, at another address.
    pub(crate) fn unseen(next: &NextNode) -> Self {
        let cause = if next.consent.may_rebuild { Cause::Rebuild } else { Cause::Replacement };
        Self { cause, safeguards: next.safeguards.clone(), ..Self::default() }
    }

    pub(crate) fn may_end_cluster(&self) -> bool {
        self.cause != Cause::Replacement
    }
}
