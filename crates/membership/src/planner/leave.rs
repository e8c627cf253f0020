//! A machine that is to go.

use super::Decision::{self, Done, Refuse, Take, TakeLocked, Wait};
use super::{Step, change};
use crate::holders::Holder;
use crate::removal::FORCE;
use crate::{
    DatastoreStatus, EtcdMember, Joined, MachineStatus, NodeRole, Observed, Presence, Progress,
    Survey, Wanted,
};

pub fn next(observed: &Observed, wanted: &Wanted, progress: &Progress) -> Decision {
    let survey = &observed.survey;
    let can_wipe = !progress.wiped
        && matches!(
            survey.target.presence,
            Presence::Installed { .. } | Presence::Waiting | Presence::Starting(_)
        );
    let is_control_plane = wanted.role == NodeRole::ControlPlane;
    let is_external = survey.has_external_datastore();
    let is_last = is_control_plane && survey.has_no_other_holder();
    if observed.everything_goes || progress.ends_cluster {
        return end_cluster(observed, wanted, progress, can_wipe);
    }
    let is_outsider = !survey.has_quorum() && survey.target.holds_no_data();
    // The cluster runs on control planes that the target has never been told of.
    let has_left = is_outsider && observed.kubernetes_answers && survey.members().is_empty();
    if is_control_plane && !is_external && !progress.wiped && !has_left {
        if is_outsider {
            // Nothing is lost with it, and whoever joins next clears its member.
            return if can_wipe { TakeLocked(Step::Wipe) } else { Done };
        }
        if is_last || !survey.has_quorum() {
            return match may_lose_data(observed, wanted) {
                true => end_cluster(observed, wanted, progress, can_wipe),
                false => Refuse(survey.explain(why_data_is_at_risk(survey))),
            };
        }
        if let Some(obstacle) = guard_quorum(observed, progress) {
            return obstacle;
        }
    }
    // A Ready Node of this name elsewhere is another machine's.
    let node =
        observed.node.as_ref().filter(|node| node.is_at_target || !node.is_ready || can_wipe);
    let is_silent = matches!(survey.target.presence, Presence::Silent(_));
    let is_live = can_wipe || (is_silent && !progress.wiped && node.is_some_and(|it| it.is_ready));
    if is_live
        && !progress.left_etcd
        && let Some(obstacle) = guard_workloads(observed, wanted)
    {
        return obstacle;
    }
    let take = if is_control_plane || is_live { TakeLocked } else { Take };
    match survey.own_member() {
        _ if is_live && !progress.drained && node.is_some() => take(Step::Drain),
        _ if change::should_hand_over(survey, progress) => take(Step::HandOver),
        // Until the wipe, a machine that is trying to join can make itself a learner again.
        Some(own) if !progress.wiped || own.is_learner => take(Step::RemoveMember(own.clone())),
        _ if node.is_some() && !(is_last && is_external) => take(Step::DeleteNode),
        _ if can_wipe => take(Step::Wipe),
        _ => Done,
    }
}

fn may_lose_data(observed: &Observed, wanted: &Wanted) -> bool {
    let has_worked = wanted.joined != Joined::No
        || observed.has_existed
        || observed.survey.control_planes.iter().any(MachineStatus::is_healthy);
    observed.may_end_cluster || !has_worked
}

fn why_data_is_at_risk(survey: &Survey) -> &'static str {
    match survey.datastore {
        _ if survey.has_no_other_holder() => {
            "No other control plane is known to hold the cluster's data, so this one was not \
             removed. Keep it until another control plane has joined. If the control planes have \
             changed since the plan, plan again. To discard the data and start an empty cluster, \
             set `allow_cluster_rebuild = true` (`slipway_cluster` has no such argument). If the \
             other control planes are down, see docs/runbooks/lost-quorum.md in Slipway's manual."
        }
        DatastoreStatus::Unknown => {
            "This control plane was not removed, because etcd's members cannot be listed, and \
             Slipway cannot check that the removal is safe. Bring the control planes back, then \
             apply again. See docs/runbooks/lost-quorum.md in Slipway's manual."
        }
        _ => {
            "This control plane was not removed, because etcd has no quorum and cannot remove a \
             member. Bring a majority of the control planes back, then apply again. See \
             docs/runbooks/lost-quorum.md in Slipway's manual."
        }
    }
}

/// Nothing is drained and nothing leaves etcd, since no cluster is left to care.
fn end_cluster(
    observed: &Observed,
    wanted: &Wanted,
    progress: &Progress,
    can_wipe: bool,
) -> Decision {
    let survey = &observed.survey;
    if !can_wipe {
        return Done;
    }
    if wanted.role == NodeRole::Worker {
        return Take(Step::Wipe);
    }
    let may_hold_data = !survey.has_external_datastore()
        && !survey.target.holds_no_data()
        && (survey.target.is_installed() || wanted.joined != Joined::No);
    let must_save = may_hold_data && !observed.is_saved && !progress.tried_to_save;
    TakeLocked(if must_save { Step::SaveData } else { Step::WipeData })
}

fn guard_quorum(observed: &Observed, progress: &Progress) -> Option<Decision> {
    let survey = &observed.survey;
    let own = survey.own_member();
    if own.is_some() && !survey.has_quorum_without(own) {
        // Its own removal is queued behind this one.
        let is_given_up = |member: &&EtcdMember| {
            !member.is_healthy && Holder::of(member).is_in(&observed.given_up)
        };
        return Some(match survey.members().iter().find(is_given_up) {
            Some(down) if progress.has_waited => TakeLocked(Step::RemoveMember(down.clone())),
            _ => Refuse(survey.explain(
                "Removing this control plane would break etcd's quorum. First repair or remove \
                 the member that is down. See docs/runbooks/dead-node.md in Slipway's manual.",
            )),
        });
    }
    (!progress.left_etcd && may_be_unclaimed_member(survey)).then(|| {
        Refuse(survey.explain(
            "An etcd member is down, and Slipway cannot tell whether it belongs to this control \
             plane. If that member's machine is permanently lost, remove the member with \
             `talosctl etcd remove-member`, or on k3s by deleting its Node, then apply again. \
             See docs/runbooks/dead-node.md in Slipway's manual.",
        ))
    })
}

/// A dead member that stayed a voter would count against the quorum for ever.
fn may_be_unclaimed_member(survey: &Survey) -> bool {
    let members = survey.members();
    let unclaimed =
        members.iter().filter(|it| it.address.is_none() && !it.is_healthy && !it.is_learner);
    let other_candidates = survey.others().filter(|machine| {
        !members.iter().any(|member| member.address.as_ref() == Some(&machine.address))
    });
    survey.own_member().is_none() && unclaimed.count() > other_candidates.count()
}

/// What keeps a live node from going, apart from the budgets, which its drain meets.
fn guard_workloads(observed: &Observed, wanted: &Wanted) -> Option<Decision> {
    let survey = &observed.survey;
    if wanted.is_forced {
        return None;
    }
    if !observed.kubernetes_answers {
        let may_have_pods = wanted.joined != Joined::No || survey.target.is_healthy();
        let has_no_cluster = !survey.control_planes.is_empty() && survey.is_emptied();
        let is_leftover = has_no_cluster && observed.is_only_destroyed;
        return (may_have_pods && !is_leftover).then(|| {
            Refuse(format!(
                "The Kubernetes API does not answer, so this node cannot be drained or checked \
                 for local volumes, and was not removed. Bring the API back, then apply again. \
                 {FORCE}"
            ))
        });
    }
    if observed.local_volumes.is_empty() {
        return None;
    }
    let reason = format!(
        "Removing this node would lose the data of these Bound local volumes: {}. Move the data \
         elsewhere and delete their PersistentVolumeClaims, then apply again. {FORCE} See \
         docs/runbooks/stuck-drain.md in Slipway's manual.",
        observed.local_volumes.join(", ")
    );
    Some(match survey.target.presence {
        // The Node of a machine that has just died reads Ready for about a minute.
        Presence::Silent(_) => Wait(
            format!("the machine does not respond, but its Node is still Ready. {reason}").into(),
        ),
        _ => Refuse(reason),
    })
}
