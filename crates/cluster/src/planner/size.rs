//! Growing and shrinking.

use super::placement::Room;
use super::roster::Roster;
use super::{Cause, Decision, Step, await_health, refuse_unreachable, removal, slots};
use crate::{Member, Stage};

pub fn shrink(roster: &Roster) -> Option<Decision> {
    let surplus = roster.surplus();
    if surplus.iter().any(|it| it.takes_pods()) {
        let stays = |it: &&Member| surplus.iter().all(|other| other.name() != it.name());
        // Those that stay must have joined before one that serves goes.
        if roster.serving.iter().copied().filter(stays).any(|it| !it.has_joined())
            && surplus.iter().any(|it| it.has_joined())
        {
            return join_new(roster);
        }
        let out = |it: &&Member| it.has_joined() && (!it.is_available() || it.is_interrupted());
        let out: Vec<_> = roster.serving.iter().copied().filter(stays).filter(out).collect();
        let spare = roster.serving.len() - surplus.len() - roster.spec.size;
        if out.len() > roster.spec.disruption_limit() + spare
            && let Some(unavailable) = out.iter().find(|it| !it.is_available())
        {
            return Some(await_health(unavailable));
        }
    }
    // The health checks may be failing because of the very node that goes.
    let is_gated = surplus.iter().any(|it| it.stage() == Stage::Joined && !it.is_down());
    Decision::take(surplus.iter().map(|it| removal(it, Cause::Surplus)), is_gated)
}

pub fn join_new(roster: &Roster) -> Option<Decision> {
    let new = || roster.serving.iter().filter(|it| it.stage() == Stage::New);
    let joins = new()
        .filter(|it| it.machine.is_reachable())
        .map(|it| Step::Join { node: it.name().into() });
    // All control planes of a new cluster must be there before the first is asked to bootstrap it.
    let has_joined = roster.serving.iter().any(|it| it.stage() == Stage::Joined);
    if roster.spec.is_control_plane() && !has_joined && roster.serving.len() < roster.spec.size {
        return None;
    }
    Decision::take(joins, false).or_else(|| new().next().map(|it| refuse_unreachable(it)))
}

pub fn grow(roster: &Roster) -> Option<Decision> {
    let spec = roster.spec;
    // Those that have been relieved go first, if they use up the surge.
    let room = (spec.size + spec.max_surge).saturating_sub(roster.serving.len());
    let missing = spec.size.saturating_sub(roster.staying().count()).min(room);
    if missing == 0 {
        return None;
    }
    if spec.is_control_plane()
        && let Err(wait) = slots(spec, roster.serving.iter().copied())
    {
        return Some(wait);
    }
    let (mut room, mut steps, mut caveats) = (Room::new(roster), Vec::new(), Vec::new());
    for number in (roster.observed.last_number + 1..).take(missing) {
        let node = spec.name.node(number);
        match room.place_new(&node, None) {
            Ok(placed) => {
                caveats.extend(placed.caveat);
                let hardware = spec.hardware.clone();
                steps.push(Step::Create { node, host: placed.host, hardware, replaces: None });
            }
            Err(why) => {
                return Some(Decision::Refuse(format!("There is no room for {node}: {why}.")));
            }
        }
    }
    Some(Decision::take(steps, false)?.with_caveats(caveats))
}
