//! The next steps for one pool. Pure.
//!
//! The first rule that has something to say decides. So repairs come before changes of size, those
//! before replacements, and changes in place last, when no machine that is to go would get them.

mod forecast;
mod in_place;
mod placement;
mod repair;
mod replacement;
mod roster;
mod size;
mod step;
mod versions;

pub use forecast::{Forecast, forecast};
pub(crate) use step::Decision;
pub use step::{Cause, FINISHED_REASONS, Step};
pub use versions::{Component, VersionFault, check_versions};

use self::roster::Roster;
use crate::{Member, ObservedPool, PoolSpec, Power, Stage};

type Rule = fn(&Roster) -> Option<Decision>;

const RULES: &[Rule] = &[
    repair::adopt,
    repair::refuse_without_data,
    repair::start_stopped,
    repair::forget_deleted,
    repair::finish_removals,
    repair::remove_dead,
    size::shrink,
    size::join_new,
    in_place::update_unhealthy,
    size::grow,
    in_place::finish_interrupted,
    replacement::remove_relieved,
    in_place::upgrade_control_plane,
    replacement::begin,
    in_place::migrate,
    in_place::update,
];

pub(crate) fn next(spec: &PoolSpec, observed: &ObservedPool) -> Decision {
    let roster = Roster::new(spec, observed);
    let decision = RULES.iter().find_map(|rule| rule(&roster)).unwrap_or(Decision::Done);
    let Decision::Take { steps, .. } = &decision else { return decision };
    // Whatever the rule, only the user gives up kept disks that may yet come back.
    let abandoned = steps.iter().filter(|it| matches!(it, Step::Abandon { .. }));
    let mut abandoned = abandoned.filter_map(|it| observed.member(it.node()));
    abandoned
        .find(|it| !roster.disks_to_hand_over(it).is_empty())
        .map_or(decision, refuse_unreachable)
}

/// How many more nodes may go out of service beside those of `members` that are, or else why none.
fn slots<'a>(
    spec: &PoolSpec,
    members: impl Iterator<Item = &'a Member>,
) -> Result<usize, Decision> {
    let unhealthy: Vec<_> =
        members.filter(|it| it.stage() == Stage::Joined && !it.is_available()).collect();
    match spec.disruption_limit().saturating_sub(unhealthy.len()) {
        0 => Err(await_health(
            unhealthy.iter().find(|it| !it.machine.is_reachable()).unwrap_or(&unhealthy[0]),
        )),
        slots => Ok(slots),
    }
}

fn await_health(member: &Member) -> Decision {
    let problem = member.health.problem().unwrap_or_default();
    match member.machine.is_reachable() {
        false if member.is_down() || member.is_healthy() => refuse_unreachable(member),
        _ => Decision::Wait(format!("{} is not healthy: {problem}", member.name())),
    }
}

fn refuse_unreachable(member: &Member) -> Decision {
    let why = if let Power::Unreachable(why) = &member.machine.power { why } else { "" };
    let is_control_plane = member.machine.mark.pool == crate::CONTROL_PLANE;
    let argument = if is_control_plane { "control_plane.replace" } else { "replace" };
    Decision::Refuse(format!(
        "The VM of {0} cannot be reached: {why}. Bring its host back, then apply again. If the \
         VM is permanently lost, add \"{0}\" to `{argument}`, which replaces the node and gives \
         up the data on its disks. See docs/runbooks/hypervisors.md in Slipway's manual.",
        member.name()
    ))
}

fn removal(member: &Member, cause: Cause) -> Step {
    let node = member.name().to_owned();
    match member.machine.is_reachable() {
        true => Step::Remove { node, cause },
        false => Step::Abandon {
            node,
            lost_disks: member.machine.hardware.extra_disks.keys().cloned().collect(),
        },
    }
}
