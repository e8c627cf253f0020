//! Counting votes.

use crate::{DatastoreStatus, EtcdMember, MachineStatus, NodeChange, Survey};

const TWO_MEMBERS: &str = "etcd has two members, so restarting either one would break its \
    quorum. Add a third control plane, or reduce the cluster to one, before this change. If one \
    of the two is down, repair it first.";

impl Survey {
    pub(crate) fn members(&self) -> &[EtcdMember] {
        match &self.datastore {
            DatastoreStatus::Etcd(members) => members,
            _ => &[],
        }
    }

    pub(crate) fn own_member(&self) -> Option<&EtcdMember> {
        self.members().iter().find(|member| member.address.as_ref() == Some(&self.target.address))
    }

    pub(super) fn has_etcd(&self) -> bool {
        matches!(self.datastore, DatastoreStatus::Etcd(_) | DatastoreStatus::Unknown)
    }

    pub(super) fn others(&self) -> impl Iterator<Item = &MachineStatus> {
        self.control_planes.iter().filter(|machine| machine.address != self.target.address)
    }

    pub fn has_cluster(&self) -> bool {
        self.control_planes.iter().any(MachineStatus::is_installed)
    }

    /// The voters other than `except`: how many are healthy, and how many there are.
    pub(super) fn votes(&self, except: Option<&EtcdMember>) -> (usize, usize) {
        let voters = self.members().iter().filter(|m| !m.is_learner && Some(*m) != except);
        voters.fold((0, 0), |(healthy, all), m| (healthy + usize::from(m.is_healthy), all + 1))
    }

    /// Whether there is a quorum now, or would be once `member` has been removed.
    pub(crate) fn has_quorum_without(&self, member: Option<&EtcdMember>) -> bool {
        let (healthy, all) = self.votes(member);
        healthy > all / 2
    }

    /// etcd shows no quorum, though enough of its voters may be running to elect a leader.
    pub(crate) fn may_be_electing(&self) -> bool {
        let installed = || self.control_planes.iter().filter(|it| it.is_installed());
        // A member that is no known machine's may be running too.
        let may_run = |member: &&EtcdMember| {
            member.address.as_ref().is_none_or(|at| installed().any(|it| it.address == *at))
        };
        let has_majority = match &self.datastore {
            DatastoreStatus::Etcd(members) => {
                let voters = || members.iter().filter(|it| !it.is_learner);
                voters().filter(may_run).count() > voters().count() / 2
            }
            DatastoreStatus::Unknown => installed().count() > 1,
            DatastoreStatus::Sqlite | DatastoreStatus::External => false,
        };
        has_majority && !self.has_quorum()
    }

    /// A reason, followed by the health of each member and control plane.
    pub(super) fn explain(&self, reason: &str) -> String {
        let member = |member: &EtcdMember| {
            let state = match (member.is_learner, member.is_healthy) {
                (true, _) => "is a learner, and does not vote yet",
                (_, true) => "is healthy",
                (_, false) => "is down",
            };
            format!("- etcd member {:016x} ({}) {state}", member.id, member.name)
        };
        let machines = self.control_planes.iter().map(|it| format!("- {}", it.describe()));
        let lines: Vec<_> = self.members().iter().map(member).chain(machines).collect();
        format!("{reason}\n{}", lines.join("\n"))
    }
}

/// Whether `refusal` keeps the target from an upgrade only because etcd has two healthy members.
pub fn lacks_only_a_third_member(survey: &Survey, refusal: &str) -> bool {
    refusal.starts_with(TWO_MEMBERS)
        && survey.votes(None) == (2, 2)
        && matches!(survey.change, NodeChange::Upgrade { .. })
}

/// Why the target, a control plane, must not restart now.
pub fn restart_blocker(survey: &Survey) -> Option<String> {
    let own = survey.own_member();
    let carries_quorum = own.is_some_and(|own| own.is_healthy && !own.is_learner);
    let (healthy_others, others) = survey.votes(own);
    let voters = others + 1;
    // A lone member has no other way to restart.
    let reason = if carries_quorum && others > 0 && healthy_others <= voters / 2 {
        match voters {
            2 => TWO_MEMBERS,
            _ => {
                "Restarting this control plane would break etcd's quorum. First repair or remove \
                 the member that is down. See docs/runbooks/dead-node.md in Slipway's manual."
            }
        }
    } else if !survey.target.is_healthy() {
        // The restart may be the cure.
        return None;
    } else if matches!(survey.datastore, DatastoreStatus::Unknown) {
        "This control plane was not restarted, because etcd's members cannot be listed, and \
         Slipway cannot check that the restart is safe. See docs/runbooks/lost-quorum.md in \
         Slipway's manual."
    } else if survey.others().any(|other| !other.is_healthy() && !other.holds_no_data()) {
        "Another control plane is not healthy. Slipway does not restart this one until the other \
         is repaired or removed. See docs/runbooks/dead-node.md in Slipway's manual."
    } else {
        return None;
    };
    Some(survey.explain(reason))
}
