//! The next step for one node. Pure.

mod change;
#[cfg(test)]
mod histories;
mod join;
mod leave;
mod quorum;

pub use change::live_change_blocker;
pub use quorum::restart_blocker;

use crate::{Goal, Machine, Member, Observed, Presence, Progress, Wanted};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    /// Install the blank target, so that it joins the cluster now or once there is one.
    Install,
    /// Start the cluster on this control plane.
    Found {
        on: String,
    },
    RemoveMember(Member),
    DeleteNode,
    Snapshot,
    Drain,
    HandOver,
    Apply,
    Uncordon,
    /// What follows an upgrade of all control planes.
    Finish,
    Wipe,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    /// A step that may run beside other nodes' steps.
    Take(Step),
    /// A step that must be decided and taken during the node's turn, which lasts until it is done.
    TakeInTurn(Step),
    Wait(String),
    /// A worker cannot go on before the control planes do.
    AfterControlPlanes(String),
    /// Going on would do harm, unless the cluster changes first.
    Refuse(String),
    Done,
}

pub fn next(observed: &Observed, wanted: &Wanted, progress: &Progress) -> Decision {
    let target = &observed.survey.target;
    match (wanted.goal, &target.presence) {
        (Goal::Absent, _) => leave::next(observed, wanted, progress),
        (_, Presence::Foreign(_)) => Decision::Refuse(target.describe()),
        (_, Presence::Blank | Presence::Waiting) => join::next(observed, wanted, progress),
        (_, Presence::Installed { .. }) => change::next(observed, wanted, progress),
        (_, Presence::Silent(_) | Presence::Starting(_))
            if progress.installed
                || observed.survey.control_planes.iter().all(Machine::holds_no_data) =>
        {
            join::await_cluster(observed, wanted)
        }
        (_, Presence::Silent(_) | Presence::Starting(_)) => Decision::Wait(target.describe()),
    }
}
