//! The next step for one node. Pure.

mod change;
mod decision;
mod join;
mod leave;
mod quorum;

pub use change::live_change_blocker;
pub use decision::{Decision, Step};
pub use quorum::restart_blocker;

use crate::{Goal, MachineStatus, Observed, Presence, Progress, Wanted};

pub fn next(observed: &Observed, wanted: &Wanted, progress: &Progress) -> Decision {
    let target = &observed.survey.target;
    match (wanted.goal, &target.presence) {
        (Goal::Absent, _) => leave::next(observed, wanted, progress),
        (_, Presence::Foreign(_)) => Decision::Refuse(target.describe()),
        (_, Presence::Blank | Presence::Waiting) => join::next(observed, wanted, progress),
        (_, Presence::Installed { .. }) => change::next(observed, wanted, progress),
        (_, Presence::Silent(_) | Presence::Starting(_))
            if progress.installed
                || observed.survey.control_planes.iter().all(MachineStatus::holds_no_data) =>
        {
            join::await_cluster(observed, wanted)
        }
        (_, Presence::Silent(_) | Presence::Starting(_)) => {
            Decision::Wait(target.describe().into())
        }
    }
}
