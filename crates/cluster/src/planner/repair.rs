//! Machines that are imported, off, deleted or dead, and removals that were cut short.

use super::placement::Room;
use super::roster::{Roster, is_stranded};
use super::{Cause, Decision, Step, refuse_unreachable, removal};
use crate::{Hardware, Member, Power, Stage};

pub fn adopt(roster: &Roster) -> Option<Decision> {
    let imported = || roster.serving.iter().filter(|it| roster.observed.is_unadopted(it));
    match imported().find(|it| it.machine.power != Power::On) {
        Some(down) => Some(Decision::Refuse(format!(
            "The imported VM of {} is not running, so Slipway cannot adopt it. Start the VM, \
             then plan again.",
            down.name()
        ))),
        None => Decision::take(imported().map(|it| Step::Adopt { node: it.name().into() }), false),
    }
}

/// New control planes would start an empty cluster.
pub fn refuse_without_data(roster: &Roster) -> Option<Decision> {
    let joined = || roster.observed.members.iter().filter(|it| it.stage() == Stage::Joined);
    let is_lost = roster.spec.is_control_plane()
        && !roster.spec.has_external_datastore
        && roster.observed.api_silence.is_some()
        && joined().next().is_some()
        && joined().all(|it| it.machine.power == Power::Gone);
    is_lost.then(|| {
        Decision::Refuse(
            "The VMs of all control planes were deleted, and the cluster's etcd data with them. \
             `slipway_cluster` cannot restore an etcd snapshot yet. Restore the VMs from a \
             backup, under their old VM IDs. If the data is not needed, destroy the cluster and \
             create it again. See docs/runbooks/total-loss.md in Slipway's manual."
                .into(),
        )
    })
}

pub fn start_stopped(roster: &Roster) -> Option<Decision> {
    // Without a quorum, even a control plane that is on its way out may be needed.
    let lacks_quorum = roster.spec.is_control_plane()
        && roster.observed.api_silence.is_some()
        && roster.observed.members.iter().any(Member::has_joined);
    let is_needed = |it: &&Member| match it.stage() {
        Stage::New | Stage::Joined | Stage::Leaving if lacks_quorum => true,
        _ => it.is_in_service() && !must_go_first(roster, it),
    };
    let stopped = roster.observed.members.iter().filter(|it| it.machine.power == Power::Off);
    let mut stopped = stopped.filter(is_needed).peekable();
    stopped.peek()?;
    // A control plane that is to go may be needed for the quorum that lets it.
    let surplus = if roster.spec.is_control_plane() { Vec::new() } else { roster.surplus() };
    if surplus.iter().any(|it| it.machine.power == Power::Off) {
        return None;
    }
    let Hardware { cores, memory, .. } = roster.spec.hardware;
    let start = |member: &Member| {
        let held = member.machine.hardware.clone();
        let is_resizing = member.machine.mark.is_changing() || member.stage() == Stage::New;
        let hardware = if is_resizing { Hardware { cores, memory, ..held } } else { held };
        Step::Start { node: member.name().into(), hardware }
    };
    Decision::take(stopped.map(start), false)
}

pub fn forget_deleted(roster: &Roster) -> Option<Decision> {
    // It takes an API server, and a new one can do without the others.
    let is_silent = roster.spec.has_external_datastore && roster.observed.api_silence.is_some();
    if is_silent && roster.spec.is_control_plane() {
        return None;
    }
    let deleted = roster.observed.members.iter().filter(|it| it.machine.power == Power::Gone);
    let at_once = if roster.spec.is_control_plane() { 1 } else { usize::MAX };
    Decision::take(deleted.take(at_once).map(|it| Step::Forget { node: it.name().into() }), false)
}

pub fn finish_removals(roster: &Roster) -> Option<Decision> {
    let at = |stage| roster.observed.members.iter().filter(move |it| it.stage() == stage);
    let leaving = at(Stage::Leaving).take(roster.spec.disruption_limit());
    let cause = |member: &Member| match (&member.node, &roster.observed.api_silence) {
        (None, None) => Cause::AlreadyLeft,
        _ => Cause::Interrupted,
    };
    if let Some(removals) = Decision::take(leaving.map(|it| removal(it, cause(it))), false) {
        return Some(removals);
    }
    let mut deletions = Vec::new();
    for member in at(Stage::Left) {
        let (node, kept_disks) = (member.name().to_owned(), roster.disks_to_hand_over(member));
        let heir = roster.heir_of(member).filter(|_| !kept_disks.is_empty());
        if !member.machine.is_reachable() {
            deletions.push(removal(member, Cause::Interrupted));
            continue;
        }
        match heir {
            // It goes first, and the next heir gets the disks.
            Some(heir) if !heir.machine.is_reachable() && must_go_first(roster, heir) => continue,
            Some(heir) if !heir.machine.is_reachable() => return Some(refuse_unreachable(heir)),
            None if !kept_disks.is_empty() && roster.staying().count() < roster.spec.size => {
                return Some(create_heir(roster, member));
            }
            _ => {}
        }
        let kept_disks = if heir.is_some() { kept_disks } else { Vec::new() };
        let disks = member.machine.hardware.extra_disks.keys();
        let lost_disks = disks.filter(|it| !kept_disks.contains(it)).cloned().collect();
        deletions.push(Step::Delete {
            node,
            heir: heir.map(|it| it.name().into()),
            kept_disks,
            lost_disks,
        });
    }
    Decision::take(deletions, false)
}

/// For a member that has left before its heir came, and holds disks for it.
fn create_heir(roster: &Roster, old: &Member) -> Decision {
    let node = roster.spec.name.node(roster.observed.last_number + 1);
    match Room::new(roster).place_new(&node, Some(&old.machine.host)) {
        Ok(placed) => {
            let (hardware, replaces) = (roster.hardware_after(Some(old)), Some(old.name().into()));
            let steps = vec![Step::Create { node, host: placed.host, hardware, replaces }];
            Decision::Take { steps, gated: false, caveats: Vec::from_iter(placed.caveat) }
        }
        Err(why) => Decision::Refuse(format!(
            "There is no room for the replacement of {}, which must run on the same host to \
             receive the kept disks: {why}.",
            old.name()
        )),
    }
}

/// These serve nobody, so they need no heir first. etcd takes no member while one is down.
pub fn remove_dead(roster: &Roster) -> Option<Decision> {
    let dead = roster.serving.iter().filter(|it| must_go_first(roster, it));
    let removals = dead.take(roster.spec.disruption_limit()).map(|it| match it.stage() {
        Stage::New => removal(it, Cause::NeverJoined),
        _ => removal(it, Cause::Dead),
    });
    Decision::take(removals, false)
}

fn must_go_first(roster: &Roster, member: &Member) -> bool {
    let (spec, machine) = (roster.spec, &member.machine);
    let is_given_up = roster.is_named(member) || is_stranded(spec, member);
    let joined = || roster.serving.iter().filter(|it| it.stage() == Stage::Joined).count();
    // Its join would restart it with the new config, which one of two etcd members must not.
    let cannot_restart = || {
        let is_stale = machine.mark.digests.node != spec.digests.node;
        spec.is_control_plane() && is_stale && member.takes_pods() && joined() == 1
    };
    match member.stage() {
        Stage::New if cannot_restart() => true,
        _ if !roster.is_outdated(member) => false,
        Stage::New => is_given_up || machine.is_reachable() && !member.takes_pods(),
        _ if !member.is_down() || spec.is_control_plane() && joined() == 1 => false,
        _ => {
            is_given_up
                || spec.is_control_plane() && machine.power == Power::On && joined() >= spec.size
        }
    }
}
