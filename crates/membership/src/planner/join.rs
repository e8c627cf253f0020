//! A machine that is not in the cluster yet.

use super::Decision::{self, AfterControlPlanes, Done, Refuse, Take, TakeLocked, Wait};
use super::Step;
use super::decision::WaitReason::Listing;
use crate::{
    DatastoreStatus, EtcdMember, Goal, MachineStatus, NodeChange, NodeRole, Observed, Presence,
    Progress, Restore, Survey, Wanted,
};

pub const NO_DATA: &str = "No control plane holds the cluster's data any more, and Slipway does \
    not start an empty cluster unless you allow it.\n\nTo get the data back with \
    `talos_machine_config`, set `restore_snapshot` on the control planes. With `k3s_server`, \
    restore a snapshot on a server by hand. To start an empty cluster instead, set \
    `allow_cluster_rebuild = true` on the control planes.\n\n`slipway_cluster` has neither \
    argument. Restore its control plane VMs from a backup, under their old VM IDs.\n\nSee \
    docs/runbooks/total-loss.md in Slipway's manual.";

pub fn next(observed: &Observed, wanted: &Wanted, progress: &Progress) -> Decision {
    let survey = &observed.survey;
    let is_blank = survey.target.presence == Presence::Blank;
    if is_blank && progress.installed {
        return Wait(survey.target.describe().into());
    }
    if !is_blank && survey.change != NodeChange::None {
        return Take(Step::Apply);
    }
    // A blank machine forwards nothing, so it may take the install to see the other control planes.
    let joins_unseen = is_blank && wanted.installs_before_bootstrap && observed.kubernetes_answers;
    match wanted.role {
        NodeRole::ControlPlane if survey.has_cluster() => {
            if let Some(obstacle) = make_room(survey, wanted) {
                return obstacle;
            }
        }
        NodeRole::ControlPlane
            if wanted.goal == Goal::Configured && !observed.kubernetes_answers =>
        {
            return if is_blank { Take(Step::Install) } else { Done };
        }
        NodeRole::ControlPlane if wanted.goal == Goal::Configured => {}
        NodeRole::ControlPlane if !joins_unseen => return bootstrap(observed, wanted),
        _ => {}
    }
    match (&observed.node, wanted.role) {
        _ if !is_blank => Wait(survey.target.describe().into()),
        (Some(node), _) if node.is_ready && !node.is_at_target => Refuse(name_taken(wanted)),
        (Some(_), _) => Take(Step::DeleteNode),
        (None, NodeRole::ControlPlane) => TakeLocked(Step::Install),
        (None, NodeRole::Worker) => Take(Step::Install),
    }
}

/// An installed machine that has not joined. Nothing can help a worker before there is a cluster.
pub fn await_cluster(observed: &Observed, wanted: &Wanted) -> Decision {
    let has_cluster = observed.has_cluster();
    if wanted.role == NodeRole::Worker && wanted.goal == Goal::Present && !has_cluster {
        return AfterControlPlanes("no control plane runs the cluster yet".into());
    }
    Wait(observed.survey.target.describe().into())
}

/// For a job that has installed its machine, and leaves the bootstrap to another. The machine may
/// find a cluster to join once it is back.
pub fn find_cluster(observed: &Observed) -> Decision {
    let survey = &observed.survey;
    let target = Some(&survey.target)
        .filter(|it| !matches!(it.presence, Presence::Waiting | Presence::Installed { .. }));
    match target.or(survey.others().find(|other| !other.holds_no_data())) {
        Some(unsure) if observed.may_find_cluster => Wait(unsure.describe().into()),
        None if observed.may_find_cluster && !observed.has_looked_around => {
            Wait("it has not discovered a cluster to join yet".into())
        }
        _ => Done,
    }
}

/// For a job that leaves the machine's config to another.
pub fn bootstrap_only(observed: &Observed, wanted: &Wanted) -> Decision {
    match &observed.survey {
        survey if survey.has_cluster() => Done,
        survey if survey.target.presence == Presence::Waiting => bootstrap(observed, wanted),
        survey => Wait(survey.target.describe().into()),
    }
}

fn bootstrap(observed: &Observed, wanted: &Wanted) -> Decision {
    let survey = &observed.survey;
    let mut machines = survey.control_planes.iter();
    let unsure = |machine: &MachineStatus| {
        let rule = "Slipway bootstraps a cluster only when every control plane confirms that it \
            holds no cluster data";
        format!("{rule}, but {}", machine.describe())
    };
    if let Some(foreign) = machines.clone().find(|it| matches!(it.presence, Presence::Foreign(_))) {
        return Refuse(unsure(foreign));
    }
    // An install starts no cluster, and the others may be in reach only after it.
    if survey.target.presence == Presence::Blank && wanted.installs_before_bootstrap {
        return Take(Step::Install);
    }
    // The one that cannot be asked may be the one that has the data.
    if let Some(unasked) = machines.find(|machine| !machine.holds_no_data()) {
        return Wait(unsure(unasked).into());
    }
    let is_empty = wanted.restore == Restore::No;
    let is_external = survey.has_external_datastore();
    if is_empty && observed.has_existed && !wanted.may_rebuild && !is_external {
        return Refuse(NO_DATA.into());
    }
    // The cluster runs, on control planes that are no longer declared.
    if observed.kubernetes_answers {
        return Wait(survey.target.describe().into());
    }
    let chosen = survey.control_planes.iter().find(|machine| {
        machine.presence == Presence::Waiting
            && observed.bootstrap_node.as_ref() == Some(&machine.address)
    });
    TakeLocked(Step::Bootstrap { on: chosen.unwrap_or(&survey.target).address.clone() })
}

/// What must happen before etcd takes a new member.
fn make_room(survey: &Survey, wanted: &Wanted) -> Option<Decision> {
    match survey.datastore {
        DatastoreStatus::Etcd(_) if survey.has_quorum_without(None) => {}
        DatastoreStatus::External | DatastoreStatus::Sqlite
            if survey.others().any(|other| other.is_healthy()) =>
        {
            return None;
        }
        _ => {
            return Some(Wait(Listing(survey.explain(
                "the cluster has no quorum, so no control plane can join (see \
                 docs/runbooks/lost-quorum.md in Slipway's manual):",
            ))));
        }
    }
    if let Some(stale) = survey.members().iter().find(|member| is_stale(member, survey)) {
        return Some(TakeLocked(Step::RemoveMember(stale.clone())));
    }
    let own = survey.own_member();
    let mut others = survey.members().iter().filter(|member| Some(*member) != own);
    if others.clone().any(|member| Some(&member.name) == wanted.name.as_ref()) {
        return Some(Refuse(survey.explain(&name_taken(wanted))));
    }
    let blocker = others.find(|member| member.is_learner || !member.is_healthy)?;
    Some(match blocker.is_learner {
        true => Wait(Listing(
            survey.explain("another control plane is joining, and etcd adds one member at a time:"),
        )),
        false => Refuse(survey.explain(
            "This control plane cannot join, because etcd accepts no new member while one is \
             down. Bring the member that is down back, or remove its node first. See \
             docs/runbooks/dead-node.md in Slipway's manual.",
        )),
    })
}

/// Whether a member is certain never to run again.
fn is_stale(member: &EtcdMember, survey: &Survey) -> bool {
    let machines = &survey.control_planes;
    let machine = machines.iter().find(|it| member.address.as_ref() == Some(&it.address));
    !member.is_healthy
        && match machine.map(|machine| &machine.presence) {
            Some(Presence::Blank) => true,
            // A joining machine adds itself as a learner before it has data.
            Some(Presence::Waiting) => !member.is_learner,
            Some(_) => false,
            // It is not declared, unless it is one that cannot say who it is.
            None => {
                !member.is_learner
                    && machines.iter().all(|it| it.is_healthy() || it.holds_no_data())
            }
        }
}

fn name_taken(wanted: &Wanted) -> String {
    let name = wanted.name.as_deref().unwrap_or_default();
    format!(
        "Another machine in the cluster already has the node name {name:?}. Give this node a \
         different name, or remove the other node first."
    )
}
