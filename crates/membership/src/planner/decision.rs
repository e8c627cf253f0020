//! What the planner answers.

use crate::EtcdMember;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// Install the blank target, so that it joins the cluster now or once there is one.
    Install,
    /// Start the cluster on this control plane.
    Bootstrap {
        on: String,
    },
    RemoveMember(EtcdMember),
    DeleteNode,
    DeleteFormerNode,
    PullImages,
    /// Before an upgrade.
    Snapshot,
    Drain,
    HandOver,
    Apply,
    MarkNode,
    Uncordon,
    /// What follows an upgrade of all control planes.
    Finish,
    FinishRestore,
    /// Before the cluster's data is wiped.
    SaveData,
    /// Of a machine that holds none of the cluster's data any more.
    Wipe,
    WipeData,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    /// A step that may run beside other nodes' steps.
    Take(Step),
    /// A step that must be decided and taken under the lock, which the node keeps until it is done.
    TakeLocked(Step),
    Wait(WaitReason),
    /// A worker cannot go on before the control planes do.
    AfterControlPlanes(String),
    /// Going on would do harm, unless the cluster changes first.
    Refuse(String),
    Done,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum WaitReason {
    Clause(String),
    /// It ends in a list of the control planes.
    Listing(String),
}

impl WaitReason {
    /// Adds the account of the machine that `node` names, if it gave one.
    pub fn with_cause(self, node: &str, cause: Option<String>) -> String {
        match (self, cause) {
            (Self::Clause(reason) | Self::Listing(reason), None) => reason,
            (Self::Clause(reason), Some(cause)) => format!("{reason}; {cause}"),
            // On the same line, it would read as part of the last control plane's.
            (Self::Listing(reason), Some(cause)) => format!("{reason}\nOn {node}: {cause}"),
        }
    }
}

impl<T: Into<String>> From<T> for WaitReason {
    fn from(clause: T) -> Self {
        Self::Clause(clause.into())
    }
}
