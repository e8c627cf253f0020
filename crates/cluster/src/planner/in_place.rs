//! Changes that keep the machine.

use super::placement::Room;
use super::roster::Roster;
use super::{Decision, Step, refuse_unreachable, slots};
use crate::{Health, Member, Power, Stage};

/// The change may be the cure. While Kubernetes is silent, that is assumed of a node whose change
/// was interrupted, and of a control plane unless a machine that is down explains the silence.
pub fn update_unhealthy(roster: &Roster) -> Option<Decision> {
    let all_run = roster.serving.iter().all(|it| it.machine.power == Power::On);
    let is_due = |it: &&Member| {
        let may_cure = match it.health {
            Health::Healthy => false,
            Health::Unseen => it.is_interrupted() || roster.spec.is_control_plane() && all_run,
            Health::Ailing(_) | Health::Down(_) => true,
        };
        may_cure && it.machine.power == Power::On && !roster.is_outdated(it)
    };
    let mut due = changing(roster, is_due);
    // One at a time, since the change may as well be the cause.
    due.truncate(1);
    take_updates(roster, &due, false)
}

/// It may still be cordoned, so no other node is disturbed before it is back.
pub fn finish_interrupted(roster: &Roster) -> Option<Decision> {
    roll(roster, changing(roster, |it| it.is_interrupted() && !roster.is_outdated(it)))
}

/// An upgrade in place takes a snapshot first, and brings the manifests up to date.
pub fn upgrade_control_plane(roster: &Roster) -> Option<Decision> {
    let wanted = Some(roster.spec.versions.kubernetes);
    let is_behind = |it: &&Member| {
        it.node
            .as_ref()
            .is_some_and(|node| node.kubernetes().is_some() && node.kubernetes() < wanted)
    };
    roster.spec.is_control_plane().then(|| roll(roster, changing(roster, is_behind)))?
}

pub fn update(roster: &Roster) -> Option<Decision> {
    roll(roster, changing(roster, |_| true))
}

pub fn migrate(roster: &Roster) -> Option<Decision> {
    let is_retired =
        |it: &&&Member| !it.machine.host.is_empty() && !roster.spec.allows_host(&it.machine.host);
    let member = *roster.serving.iter().find(is_retired)?;
    let (node, machine) = (member.name().to_owned(), &member.machine);
    let restarts = machine.has_host_devices;
    let others = roster.serving.iter().copied().filter(|it| it.name() != node);
    if restarts && let Err(wait) = slots(roster.spec, others) {
        return Some(wait);
    }
    Some(match Room::new(roster).place(&node, machine.hardware.memory, None) {
        Ok(placed) => {
            let steps = [Step::Migrate { node, host: placed.host, restarts }];
            Decision::take(steps, restarts)?.with_caveats(placed.caveat)
        }
        Err(why) => Decision::Refuse(format!(
            "{node} must move off {}, which is not in `proxmox.hosts`, but no other host can \
             take it: {why}.",
            machine.host
        )),
    })
}

/// Those that an apply has left half-way come first.
fn changing<'a>(roster: &Roster<'a>, is_due: impl Fn(&&'a Member) -> bool) -> Vec<&'a Member> {
    let joined = roster.serving.iter().copied().filter(|it| it.stage() == Stage::Joined);
    let mut due: Vec<_> =
        joined.filter(is_due).filter(|it| !roster.changes_of(it).is_empty()).collect();
    due.sort_by_key(|it| !it.is_interrupted());
    due
}

fn roll(roster: &Roster, mut due: Vec<&Member>) -> Option<Decision> {
    due.first()?;
    if let Some(unreachable) = due.iter().find(|it| !it.machine.is_reachable()) {
        return Some(refuse_unreachable(unreachable));
    }
    match slots(roster.spec, roster.serving.iter().copied()) {
        Ok(slots) => due.truncate(slots),
        Err(wait) => return Some(wait),
    }
    // A check may be failing because such a node is still cordoned.
    let only_uncordons = |it: &&Member| it.is_interrupted() && roster.resize_of(it).is_none();
    take_updates(roster, &due, !due.iter().all(only_uncordons))
}

fn take_updates(roster: &Roster, members: &[&Member], is_gated: bool) -> Option<Decision> {
    let (mut room, mut steps) = (Room::new(roster), Vec::new());
    for member in members {
        let (node, resize) = (member.name().to_owned(), roster.resize_of(member));
        if let Some(Err(why)) = resize.as_ref().map(|next| room.grow(&member.machine, next.memory))
        {
            return Some(Decision::Refuse(format!(
                "There is no room on its host to give {node} more memory: {why}."
            )));
        }
        steps.push(Step::Update { node, resize, changes: roster.changes_of(member) });
    }
    Decision::take(steps, is_gated)
}
