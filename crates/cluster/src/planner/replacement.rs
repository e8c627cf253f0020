//! Rolling replacement. A new machine joins before the old one drains, wherever there is room.

use super::placement::{Placed, Room};
use super::roster::{Roster, is_stranded};
use super::{Cause, Decision, Step, await_health, refuse_unreachable, removal, slots};
use crate::Member;

pub fn remove_relieved(roster: &Roster) -> Option<Decision> {
    let relieved: Vec<_> = roster.relieved().collect();
    let mut heirs = relieved.iter().filter_map(|it| roster.heir_of(it));
    if let Some(unhealthy) = heirs.find(|it| !it.is_available()) {
        return Some(await_health(unhealthy));
    }
    relieved.first()?;
    let slots = match free_slots(roster) {
        Ok(slots) => slots,
        Err(wait) => return Some(wait),
    };
    Decision::take(relieved.iter().take(slots).map(|it| removal(it, Cause::Replaced)), true)
}

pub fn begin(roster: &Roster) -> Option<Decision> {
    let outdated = roster.awaiting_replacement();
    let first = *outdated.first()?;
    let is_given_up = |it: &Member| {
        roster.is_named(it)
            || is_stranded(roster.spec, it) && roster.disks_to_hand_over(it).is_empty()
    };
    if let Some(unreachable) =
        outdated.iter().find(|it| !it.machine.is_reachable() && !is_given_up(it))
    {
        return Some(refuse_unreachable(unreachable));
    }
    let slots = match free_slots(roster) {
        Ok(slots) => slots,
        Err(wait) => return Some(wait),
    };
    let (with_surge, without) = (surge(roster, &outdated), remove_first(roster, &outdated, slots));
    Some(match (with_surge, without) {
        // Sharing a host would cost redundancy for good, and this costs it for minutes.
        (Ok((_, true)), Ok((decision, false))) => decision
            .with_caveats([no_surge(first, "every host with room has a control plane already")]),
        (Ok((decision, _)), _) => decision,
        (Err(why), Ok((decision, _))) => decision.with_caveats([no_surge(first, &why)]),
        (Err(why), Err(why_not)) => Decision::Refuse(format!(
            "{} cannot be replaced. There is no room to surge (to add its replacement first): \
             {why}. The node cannot be removed first either: {why_not}.",
            first.name()
        )),
    })
}

/// A new machine that is not healthy may be a sign of what the next one would be.
fn free_slots(roster: &Roster) -> Result<usize, Decision> {
    let counts = |it: &&Member| roster.spec.is_control_plane() || !roster.is_outdated(it);
    slots(roster.spec, roster.staying().filter(counts))
}

fn no_surge(old: &Member, why: &str) -> String {
    format!(
        "There is no room to surge (to run an extra VM), so {} is removed before its replacement \
         is added: {why}.",
        old.name()
    )
}

/// Both ways also say whether control planes would share a host.
fn surge(roster: &Roster, outdated: &[&Member]) -> Result<(Decision, bool), String> {
    let (mut room, mut steps, mut caveats) = (Room::new(roster), Vec::new(), Vec::new());
    let most = if roster.spec.is_control_plane() {
        roster.spec.max_surge.min(1)
    } else {
        roster.spec.max_surge
    };
    let mut obstacle = "`max_surge` is 0".to_owned();
    for (old, number) in outdated.iter().take(most).zip(roster.observed.last_number + 1..) {
        let node = roster.spec.name.node(number);
        room.discount(old);
        match room.place_new(&node, host_of_disks(roster, old)) {
            Ok(Placed { host, caveat }) => {
                caveats.extend(caveat);
                let (hardware, replaces) =
                    (roster.hardware_after(Some(old)), Some(old.name().into()));
                steps.push(Step::Create { node, host, hardware, replaces });
            }
            Err(why) => {
                obstacle = why;
                break;
            }
        }
    }
    let shares = !caveats.is_empty();
    Ok((Decision::take(steps, false).ok_or(obstacle)?.with_caveats(caveats), shares))
}

fn remove_first(
    roster: &Roster,
    outdated: &[&Member],
    slots: usize,
) -> Result<(Decision, bool), String> {
    let spec = roster.spec;
    if spec.is_control_plane() && spec.size == 1 {
        return Err("it is the only control plane, and holds the cluster's data".into());
    }
    if spec.max_unavailable == 0 {
        return Err("`max_unavailable` is 0".into());
    }
    let (mut room, mut steps, mut shares) = (Room::new(roster), Vec::new(), false);
    let mut obstacle = String::new();
    // The unhealthy come first, so they use up the slots before a healthy one can.
    for old in outdated.iter().take(slots) {
        let host = host_of_disks(roster, old);
        room.vacate(old, host.is_some() || !old.machine.is_reachable());
        match room.place_new(old.name(), host) {
            Ok(placed) => shares |= placed.caveat.is_some(),
            Err(why) => {
                obstacle = format!("even without it, {why}");
                break;
            }
        }
        steps.push(removal(old, Cause::MakesRoom));
    }
    Ok((Decision::take(steps, true).ok_or(obstacle)?, shares))
}

/// A disk moves only between the machines of one host.
fn host_of_disks<'a>(roster: &Roster, old: &'a Member) -> Option<&'a str> {
    (!roster.disks_to_hand_over(old).is_empty()).then_some(&old.machine.host)
}
