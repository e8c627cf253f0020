//! A machine that is to go.

use super::Decision::{self, Done, Refuse, Take, TakeLocked};
use super::{Step, change};
use crate::{DatastoreStatus, NodeRole, Observed, Presence, Progress, Survey, Wanted};

pub fn next(observed: &Observed, wanted: &Wanted, progress: &Progress) -> Decision {
    let survey = &observed.survey;
    let can_wipe = !progress.wiped
        && matches!(
            survey.target.presence,
            Presence::Installed { .. } | Presence::Waiting | Presence::Starting(_)
        );
    let has_undeclared = survey.members().iter().any(|it| it.is_healthy && it.address.is_none());
    if observed.everything_goes && !has_undeclared {
        return if can_wipe { Take(Step::Wipe) } else { Done };
    }

    let is_control_plane = wanted.role == NodeRole::ControlPlane;
    let take = if is_control_plane { TakeLocked } else { Take };
    if is_control_plane && !progress.wiped {
        if is_last(survey) {
            if observed.another_stays && !survey.target.holds_no_data() {
                return Refuse(survey.explain(
                    "No other control plane holds the cluster's data. Keep this one until another \
                     has joined or, if it is gone for good, remove it from the state.",
                ));
            }
            return if can_wipe { take(Step::Wipe) } else { Done };
        }
        if let Some(reason) = blocker(survey) {
            return Refuse(survey.explain(reason));
        }
        if !progress.left_etcd && may_be_unclaimed_member(survey) {
            return Refuse(survey.explain(
                "A member of etcd is down that no control plane is known to be, so it may be this \
                 one. If it is gone for good, remove it with `talosctl etcd remove-member`, or on \
                 k3s by deleting its Node, and apply again.",
            ));
        }
    }
    // A Ready Node of this name elsewhere is another machine's.
    let node =
        observed.node.as_ref().filter(|node| node.is_at_target || !node.is_ready || can_wipe);
    match survey.own_member() {
        _ if can_wipe && !progress.drained && node.is_some_and(|it| it.is_ready) => {
            take(Step::Drain)
        }
        _ if change::should_hand_over(survey, progress) => take(Step::HandOver),
        // Until the wipe, a machine that is trying to join can make itself a learner again.
        Some(own) if !progress.wiped || own.is_learner => take(Step::RemoveMember(own.clone())),
        _ if node.is_some() => take(Step::DeleteNode),
        _ if can_wipe => take(Step::Wipe),
        _ => Done,
    }
}

fn is_last(survey: &Survey) -> bool {
    match &survey.datastore {
        DatastoreStatus::Etcd(members) => members.len() == 1 && survey.own_member().is_some(),
        _ => survey.others().all(|other| other.holds_no_data()),
    }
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

fn blocker(survey: &Survey) -> Option<&'static str> {
    let own = survey.own_member();
    match survey.datastore {
        DatastoreStatus::External => None,
        // Nothing is lost with it, and whoever joins next clears its member.
        _ if survey.target.presence == Presence::Blank && !survey.has_quorum_without(None) => None,
        DatastoreStatus::Unknown => Some(
            "etcd's members cannot be listed, so there is no telling what its removal would break.",
        ),
        DatastoreStatus::Etcd(_) if own.is_none() => None,
        DatastoreStatus::Etcd(_) if !survey.has_quorum_without(None) => {
            Some("etcd has no quorum, so it cannot remove a member.")
        }
        DatastoreStatus::Etcd(_) if !survey.has_quorum_without(own) => Some(
            "Its removal would break etcd's quorum. Repair or remove the member that is down first.",
        ),
        DatastoreStatus::Etcd(_) => None,
    }
}
