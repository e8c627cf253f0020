//! A machine that is in the cluster.

use slipway_version::Version;

use super::Decision::{self, AfterControlPlanes, Done, Refuse, Take, TakeLocked, Wait};
use super::quorum::restart_blocker;
use super::{Step, join};
use crate::skew::KUBELET_LAG;
use crate::{Goal, NodeChange, NodeRole, Observed, Progress, Survey, Wanted};

pub fn next(observed: &Observed, wanted: &Wanted, progress: &Progress) -> Decision {
    let survey = &observed.survey;
    if wanted.role == NodeRole::ControlPlane {
        match survey.own_member() {
            None if survey.has_quorum_without(None) => {
                return Refuse(survey.explain(
                    "This control plane has etcd data on its disk, but is not a member of the \
                     cluster's etcd. It was probably removed while it was down, and cannot \
                     rejoin with that data. Replace the node. See docs/runbooks/dead-node.md in \
                     Slipway's manual.",
                ));
            }
            Some(own) if own.is_learner && survey.change == NodeChange::None => {
                return Wait("it is not a voting member of etcd yet".into());
            }
            _ => {}
        }
    }
    let is_settling = progress.applied && !survey.target.is_healthy();
    if survey.change == NodeChange::None || is_settling {
        return settle(observed, wanted, progress);
    }
    let obstacle = match wanted.role {
        NodeRole::ControlPlane => gate_control_plane(survey, wanted).map(Refuse),
        NodeRole::Worker => gate_worker(observed, wanted, progress),
    };
    obstacle.unwrap_or_else(|| disturb(observed, wanted, progress))
}

/// Why the target, a control plane, must not take a change now: another one may have failed on it.
fn live_change_blocker(survey: &Survey) -> Option<String> {
    let is_ailing = survey.others().any(|other| other.is_installed() && !other.is_healthy());
    (is_ailing && survey.target.is_healthy()).then(|| {
        survey.explain(
            "Another control plane is not healthy. Slipway does not change this one until the \
             other is repaired or removed. See docs/runbooks/dead-node.md in Slipway's manual.",
        )
    })
}

fn gate_control_plane(survey: &Survey, wanted: &Wanted) -> Option<String> {
    if survey.change == NodeChange::Live {
        return live_change_blocker(survey);
    }
    let skewed = new_version(survey, wanted).and_then(|new| {
        let mut running = survey.others().filter_map(|other| Some((other, other.kubernetes?)));
        let (other, far) = running.find(|(_, it)| it.minor.abs_diff(new.minor) > 1)?;
        Some(format!(
            "Control plane {} cannot move to {new} while control plane {} runs {far}. API \
             servers may differ by only one minor release. Upgrade all control planes one minor \
             release at a time.",
            survey.target.label(),
            other.label()
        ))
    });
    skewed.or_else(|| restart_blocker(survey))
}

fn gate_worker(observed: &Observed, wanted: &Wanted, progress: &Progress) -> Option<Decision> {
    let survey = &observed.survey;
    if survey.change == NodeChange::Live {
        return None;
    }
    if observed.control_planes_go_first && !progress.cordoned && !progress.applied {
        return Some(AfterControlPlanes(
            "control planes are changed before workers, and this apply may still change one".into(),
        ));
    }
    let new = new_version(survey, wanted)?;
    let mut servers = survey.control_planes.iter().filter_map(|it| Some((it, it.kubernetes?)));
    let allowed = new.minor..=new.minor + KUBELET_LAG;
    let (server, far) = servers.find(|(_, it)| !allowed.contains(&it.minor))?;
    Some(AfterControlPlanes(format!(
        "its kubelet cannot move to {new} while control plane {} runs {far} (a kubelet may not \
         be of a newer minor release than an API server, nor more than {KUBELET_LAG} behind)",
        server.label()
    )))
}

fn new_version(survey: &Survey, wanted: &Wanted) -> Option<Version> {
    wanted.kubernetes.filter(|new| Some(*new) != survey.target.kubernetes)
}

fn disturb(observed: &Observed, wanted: &Wanted, progress: &Progress) -> Decision {
    let survey = &observed.survey;
    if survey.lacks.images {
        return TakeLocked(Step::PullImages);
    }
    let (is_upgrade, drain) = match survey.change {
        NodeChange::Upgrade { drain } => (true, drain),
        NodeChange::Restart { drain } => (false, drain),
        NodeChange::None | NodeChange::Live => return TakeLocked(Step::Apply),
    };
    let is_control_plane = wanted.role == NodeRole::ControlPlane;
    let can_snapshot = survey.own_member().is_some_and(|own| own.is_healthy);
    TakeLocked(if is_upgrade && is_control_plane && can_snapshot && !observed.has_snapshot {
        Step::Snapshot
    } else if drain && !progress.drained && observed.node.as_ref().is_some_and(|it| it.is_ready) {
        Step::Drain
    } else if should_hand_over(survey, progress) {
        Step::HandOver
    } else {
        Step::Apply
    })
}

/// Leadership goes to any other member, so each must be fit for it.
pub fn should_hand_over(survey: &Survey, progress: &Progress) -> bool {
    !progress.handed_over
        && survey.own_member().is_some_and(|own| own.is_leader)
        && survey.members().len() > 1
        && survey.members().iter().all(|member| member.is_healthy && !member.is_learner)
}

fn settle(observed: &Observed, wanted: &Wanted, progress: &Progress) -> Decision {
    let survey = &observed.survey;
    let is_control_plane = wanted.role == NodeRole::ControlPlane;
    if survey.lacks.marks {
        return Take(Step::MarkNode);
    }
    if !survey.target.is_healthy() {
        let has_cluster = observed.has_cluster();
        if wanted.goal == Goal::Configured && !has_cluster && !progress.was_healthy {
            return Done;
        }
        return join::await_cluster(observed, wanted);
    }
    let votes = survey.own_member().is_some_and(|own| own.is_healthy);
    if is_control_plane && !votes && survey.has_etcd() {
        return Wait("it is not a voting member of etcd yet".into());
    }
    if let Some(node) = &observed.node {
        if let Some((old, _)) = node.kubelet.zip(wanted.kubernetes).filter(|(a, b)| a != b) {
            return Wait(format!("its Node still reports kubelet version {old}").into());
        }
        if progress.was_ready && !node.is_ready {
            return Wait("its Node is not Ready".into());
        }
    }
    match observed.node {
        Some(_) if observed.has_former_node => return Take(Step::DeleteFormerNode),
        None if observed.has_former_node => {
            return Wait("it has not registered a Node under its new name yet".into());
        }
        _ if progress.is_restoring => return Take(Step::FinishRestore),
        _ => {}
    }
    // The control planes of a new cluster have nothing to catch up on.
    let is_alike = survey.common_kubernetes().is_some() && observed.bootstrap_node.is_none();
    if is_control_plane && is_alike && !progress.finished {
        return Take(Step::Finish);
    }
    // Last, so that the mark tells the next plan of a run that was cut short.
    if observed.node.as_ref().is_some_and(|node| node.is_cordoned_by_us) {
        return Take(Step::Uncordon);
    }
    Done
}
