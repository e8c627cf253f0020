//! The next step for one node. Pure.

mod change;
mod decision;
mod join;
mod leave;
mod quorum;

pub use decision::{Decision, Step};
pub(crate) use join::NO_DATA;
pub(crate) use quorum::lacks_only_a_third_member;

use crate::{Goal, NodeChange, Observed, Presence, Progress, Restore, Wanted};

pub fn next(observed: &Observed, wanted: &Wanted, progress: &Progress) -> Decision {
    let (survey, target) = (&observed.survey, &observed.survey.target);
    let has_cluster = observed.has_cluster();
    match (wanted.goal, &target.presence) {
        (Goal::Absent, _) => leave::next(observed, wanted, progress),
        (_, Presence::Foreign(_)) => Decision::Refuse(target.describe()),
        (Goal::Bootstrapped, _) => join::bootstrap_only(observed, wanted),
        _ if is_anothers_node(observed, wanted, progress) => Decision::Refuse(format!(
            "The machine is already node {} of this cluster, so Slipway did not change it. Check \
             that the address is right. If no other resource manages that node, import it, or \
             wipe the machine to install it again.",
            target.name.as_deref().unwrap_or(&target.address)
        )),
        _ if wanted.restore == Restore::Required && has_cluster && !observed.has_restored => {
            Decision::Refuse(survey.explain(
                "`restore_snapshot` was not used, because a control plane still holds cluster \
                 data, and Slipway never overwrites that. If an earlier apply has already \
                 restored the cluster, remove the argument. To restore now, every control plane \
                 must be wiped first. See docs/runbooks/lost-quorum.md in Slipway's manual.",
            ))
        }
        (Goal::Configured, _) if progress.installed && !has_cluster => join::find_cluster(observed),
        // Its config may be what keeps it from starting.
        (Goal::Configured, Presence::Starting(_)) if survey.change != NodeChange::None => {
            Decision::TakeLocked(Step::Apply)
        }
        (_, Presence::Blank | Presence::Waiting) => join::next(observed, wanted, progress),
        (_, Presence::Installed { .. }) => change::next(observed, wanted, progress),
        (_, Presence::Silent(_) | Presence::Starting(_))
            if progress.installed || survey.is_emptied() =>
        {
            join::await_cluster(observed, wanted)
        }
        (_, Presence::Silent(_) | Presence::Starting(_)) => {
            Decision::Wait(target.describe().into())
        }
    }
}

/// Whether a new resource has found another's node. One that a killed apply left has our name.
fn is_anothers_node(observed: &Observed, wanted: &Wanted, progress: &Progress) -> bool {
    let survey = &observed.survey;
    let is_found = wanted.is_new && !progress.installed && !progress.applied;
    let short = |name: &String| name.split('.').next().map(str::to_lowercase);
    is_found
        && survey.target.is_installed()
        && match wanted.name.as_ref().zip(survey.target.name.as_ref()) {
            Some((own, found)) => short(own) != short(found),
            None => survey.target.is_healthy() && survey.change != NodeChange::None,
        }
}
