//! One node that a plan removes, and what the plan saw of its cluster.

use std::collections::BTreeSet;

use crate::holders::Holder;
use crate::removal::Cause;
use crate::{
    Consent, Joined, MachineStatus, NextNode, NodeRecord, NodeRole, Presence, RemovalPlan, Survey,
};

pub(super) struct Departure {
    pub node: NodeRecord,
    pub plan: RemovalPlan,
    pub data: Data,
    /// The node or its cluster has worked, or may have.
    pub is_valued: bool,
    /// The voters that were healthy.
    pub healthy: Vec<Holder>,
    /// The addresses of the control planes that hold no data. The apply makes them join anew.
    pub emptied: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Data {
    NotAtStake,
    /// A control plane that answers holds it.
    Live,
    /// One that does not answer may.
    Unseen,
    Lost,
}

impl Departure {
    pub fn new(
        node: &NodeRecord,
        next: Option<&NextNode>,
        survey: Option<&Survey>,
        is_at_stake: bool,
    ) -> Self {
        let live = survey.map(Survey::holders).unwrap_or_default();
        let data = match survey {
            _ if !is_at_stake => Data::NotAtStake,
            _ if !live.is_empty() => Data::Live,
            Some(survey) if survey.is_emptied() => Data::Lost,
            _ => Data::Unseen,
        };
        let members = survey.map(Survey::members).unwrap_or_default();
        let voters = |is_healthy| {
            let voters =
                members.iter().filter(move |it| !it.is_learner && it.is_healthy == is_healthy);
            voters.map(Holder::of).collect()
        };
        let machines = survey.iter().flat_map(|it| &it.control_planes);
        let is_harmless = survey.is_some_and(|it| it.has_quorum() || it.target.holds_no_data());
        let mut departure = Self {
            node: node.clone(),
            data,
            is_valued: node.joined != Joined::No
                || survey.is_some_and(|it| it.control_planes.iter().any(MachineStatus::is_healthy)),
            healthy: voters(true),
            emptied: machines
                .filter(|it| it.holds_no_data())
                .map(|it| it.address.clone())
                .collect(),
            plan: RemovalPlan {
                cause: Cause::Destroy,
                names: survey.map_or_else(|| [node.address.clone()].into(), Survey::own_names),
                holders: match data {
                    Data::NotAtStake | Data::Live => live,
                    Data::Unseen | Data::Lost => suspects(node, survey),
                },
                is_teardown: false,
                lacked_quorum: is_at_stake && !is_harmless,
                down: voters(false),
                safeguards: next.map(|it| it.safeguards.clone()).unwrap_or_default(),
            },
        };
        departure.plan.cause = match next.map(|it| &it.consent) {
            None => Cause::Destroy,
            Some(consent) if consent.may_rebuild => Cause::Rebuild,
            Some(consent) if departure.is_allowed_by(consent) => Cause::Restore,
            Some(_) => Cause::Replacement,
        };
        departure
    }

    pub fn is_control_plane(&self) -> bool {
        self.node.role == NodeRole::ControlPlane
    }

    /// A snapshot never takes the place of data that is there. Of data that may be, only one that
    /// has been named since this node was applied does: one that was left set may be years old.
    pub fn is_allowed_by(&self, consent: &Consent) -> bool {
        let may_restore = consent.restore_snapshot.is_some()
            && match self.data {
                Data::NotAtStake | Data::Live => false,
                Data::Unseen => consent.restore_snapshot != self.node.restore_snapshot,
                Data::Lost => true,
            };
        consent.may_rebuild || may_restore
    }
}

/// Who may hold the data, when no one is known to: the node itself, and those that cannot say.
fn suspects(node: &NodeRecord, survey: Option<&Survey>) -> Vec<Holder> {
    let machines = survey.iter().flat_map(|it| &it.control_planes);
    let cleared =
        machines.filter(|it| it.holds_no_data() || matches!(it.presence, Presence::Foreign(_)));
    let cleared: Vec<_> = cleared.map(|machine| &machine.address).collect();
    let others = node.control_planes.iter().filter(|it| !cleared.contains(it));
    others.chain([&node.address]).map(|address| Holder::at(address)).collect()
}
