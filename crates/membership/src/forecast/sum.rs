//! The resources of a plan so far, and what is unsafe about them together.

use std::collections::{BTreeMap, BTreeSet};

use super::PlanNotice;
use super::departure::{Data, Departure};
use crate::holders::Holder;
use crate::planner::NO_DATA;
use crate::removal::Cause;
use crate::{Consent, Joined, NextNode, NodeRecord, NodeRole, RemovalPlan, Survey};

const WAYS_OUT: &str = "If the cluster is beyond repair and you have a snapshot, you can restore \
    it: every control plane must be wiped first, and `talos_machine_config` needs a new \
    `restore_snapshot`. To discard the data and start an empty cluster, set \
    `allow_cluster_rebuild = true` on the control planes. See docs/runbooks/lost-quorum.md in \
    Slipway's manual.";

#[derive(Default)]
pub(super) struct PlanSum {
    departures: Vec<Departure>,
    /// The control planes that there are after the apply.
    remaining: Vec<Remaining>,
    /// A control plane that had joined is empty, and no other is known to hold the data.
    is_emptied: bool,
    /// The names of the control planes that stay, and are empty. The apply makes them join anew.
    rejoining: BTreeSet<String>,
    /// The control planes that each node is to have, if it has joined and stays.
    awaited: Vec<Vec<String>>,
    /// The name that each machine is to have.
    names: BTreeMap<String, String>,
    /// Why two resources were refused one machine. Whatever else seems unsafe may follow from that.
    clash: Option<PlanNotice>,
    /// The machines of resources that stay, and of those that are destroyed.
    kept: BTreeSet<String>,
    released: BTreeSet<String>,
}

struct Remaining {
    /// Its address and its name, as far as they are known.
    names: Vec<String>,
    is_new: bool,
    consent: Consent,
}

impl PlanSum {
    pub fn add(&mut self, next: &NextNode) -> Result<(), PlanNotice> {
        self.remain(next, None)
    }

    /// There is a `survey` for a control plane that may have lost its data.
    pub fn keep(
        &mut self,
        prior: &NodeRecord,
        next: &NextNode,
        survey: Option<&Survey>,
    ) -> Result<(), PlanNotice> {
        self.is_emptied |=
            prior.joined == Joined::Yes && survey.is_some_and(|it| !it.has_cluster());
        if let Some(survey) = survey.filter(|it| it.target.holds_no_data()) {
            self.rejoining.extend(survey.own_names().into_iter().chain(next.name.clone()));
        }
        if prior.joined == Joined::Yes && !prior.has_external_datastore {
            self.awaited.push(next.control_planes.clone());
        }
        self.kept.extend(prior.machine.clone().filter(|_| prior.machine == next.machine));
        self.check_shared_machines()?;
        self.remain(next, Some(&prior.address))
    }

    /// Whether a node that has joined is to have only new control planes, of which the state knows
    /// nothing. Only the cluster can say whether they hold its data.
    pub fn has_only_newcomers(&self) -> bool {
        let is_new =
            |address| self.remaining.iter().any(|it| it.is_new && it.names.contains(address));
        !self.is_emptied && self.awaited.iter().any(|all| !all.is_empty() && all.iter().all(is_new))
    }

    /// For when it has said so.
    pub fn settle_newcomers(&mut self, have_data: bool) {
        self.is_emptied |= !have_data;
        self.awaited.clear();
    }

    pub fn release(&mut self, prior: &NodeRecord) -> Result<(), PlanNotice> {
        self.released.extend(prior.machine.clone());
        self.check_shared_machines()
    }

    fn remain(&mut self, next: &NextNode, address: Option<&String>) -> Result<(), PlanNotice> {
        if next.role == NodeRole::ControlPlane {
            let names =
                address.into_iter().chain(&next.address).chain(&next.name).cloned().collect();
            self.remaining.push(Remaining {
                names,
                is_new: address.is_none(),
                consent: next.consent.clone(),
            });
        }
        let Some((machine, name)) = next.machine.as_ref().zip(next.name.as_ref()) else {
            return Ok(());
        };
        let other = self.names.entry(machine.clone()).or_insert_with(|| name.clone());
        if other == name {
            return Ok(());
        }
        let detail = format!(
            "Nodes {other} and {name} are both configured for the machine at {machine}. Give \
             each node its own machine, or remove one of the two resources from the \
             configuration."
        );
        self.refuse_clash(PlanNotice { summary: "Two nodes have one machine", detail })
    }

    fn check_shared_machines(&mut self) -> Result<(), PlanNotice> {
        let Some(machine) = self.kept.intersection(&self.released).next() else { return Ok(()) };
        self.refuse_clash(PlanNotice {
            summary: "This plan would wipe a node that it keeps",
            detail: format!(
                "Two resources manage the machine at {machine}. This plan destroys one of them, \
                 which would wipe the other's node.\n\nRemove the unwanted resource from the \
                 state instead, with `state rm` or with a `removed` block that does not destroy \
                 it."
            ),
        })
    }

    fn refuse_clash(&mut self, clash: PlanNotice) -> Result<(), PlanNotice> {
        Err(self.clash.insert(clash).clone())
    }

    pub fn depart(&mut self, departure: Departure) -> RemovalPlan {
        let (mut plan, is_control_plane) = (departure.plan.clone(), departure.is_control_plane());
        self.departures.push(departure);
        let leaving = self.leaving(RemovalPlan::may_end_cluster);
        if let Some(last) = self.departures.iter().find(|it| takes_all(it, &leaving)) {
            if !is_control_plane && last.data == Data::Live {
                plan.holders = last.plan.holders.clone();
            }
            plan.is_teardown = plan.holders.iter().all(|holder| holder.is_in(&leaving));
        }
        plan
    }

    fn leaving(&self, counts: impl Fn(&RemovalPlan) -> bool) -> BTreeSet<String> {
        let control_planes = self.departures.iter().filter(|it| it.data != Data::NotAtStake);
        let plans = control_planes.map(|it| &it.plan).filter(|plan| counts(plan));
        plans.flat_map(|plan| plan.names.iter().cloned()).collect()
    }

    pub fn check(&self, has_existed: bool, has_unplaced: bool) -> Result<(), PlanNotice> {
        self.check_losses(has_existed, has_unplaced).map_err(|it| self.clash.clone().unwrap_or(it))
    }

    fn check_losses(&self, has_existed: bool, has_unplaced: bool) -> Result<(), PlanNotice> {
        let unplaced = has_unplaced.then(|| Remaining {
            names: Vec::new(),
            is_new: true,
            consent: Consent::default(),
        });
        let remaining = || self.remaining.iter().chain(&unplaced);
        let leaving = self.leaving(|_| true);
        for departure in self.departures.iter().filter(|it| it.is_valued || has_existed) {
            // Where nothing is left to lose, only a new control plane can do harm.
            let mut at_risk = remaining().filter(|it| departure.data != Data::Lost || it.is_new);
            if at_risk.any(|it| !departure.is_allowed_by(&it.consent)) {
                check_data(departure, &leaving, has_existed)?;
            }
            self.check_quorum(departure, &leaving)?;
        }
        let would_start_empty = |it: &Remaining| it.is_new && it.consent == Consent::default();
        if self.is_emptied && remaining().any(would_start_empty) {
            return Err(no_data());
        }
        if remaining().any(|it| !it.consent.may_rebuild) {
            self.check_workers()?;
        }
        Ok(())
    }

    /// The apply would take this for a destroy, and so check no volumes.
    fn check_workers(&self) -> Result<(), PlanNotice> {
        let destroyed = || self.departures.iter().filter(|it| it.plan.cause == Cause::Destroy);
        let is_destroyed = |address: &String| destroyed().any(|it| it.node.address == *address);
        let all_go = |it: &Departure| {
            !it.node.control_planes.is_empty() && it.node.control_planes.iter().all(is_destroyed)
        };
        let has_gap = destroyed().any(|it| it.is_control_plane() && all_go(it));
        let Some(worker) = destroyed().find(|it| has_gap && !it.is_control_plane()) else {
            return Ok(());
        };
        Err(PlanNotice {
            summary: "This plan removes a worker while it replaces every control plane",
            detail: format!(
                "The plan removes worker {} together with all of its current control planes, so \
                 there may be no API server to drain the worker or to check its volumes. Remove \
                 the worker in a separate apply.",
                worker.node.label()
            ),
        })
    }

    fn check_quorum(&self, gone: &Departure, leaving: &BTreeSet<String>) -> Result<(), PlanNotice> {
        let staying =
            self.remaining.iter().filter(|it| !it.is_new).flat_map(|it| it.names.clone()).collect();
        let stays = |member: &&Holder| {
            member.is_in(&staying)
                && !member.is_in(leaving)
                && !member.is_in(&self.rejoining)
                && !member.is_in(&gone.emptied)
        };
        let down: Vec<_> =
            gone.plan.down.iter().filter(stays).map(|it| it.0.join(" or ")).collect();
        let healthy = gone.healthy.iter().filter(|it| !it.is_in(leaving)).count();
        let takes_a_vote = gone.healthy.iter().any(|it| it.is_in(&gone.plan.names));
        if gone.plan.cause != Cause::Destroy
            || !takes_a_vote
            || healthy > down.len()
            || down.is_empty()
        {
            return Ok(());
        }
        Err(PlanNotice {
            summary: "This plan would break etcd's quorum",
            detail: format!(
                "The plan removes the healthy control plane {}, and keeps an etcd member that is \
                 down: {}. Too few healthy members would remain for a quorum.\n\nRepair or \
                 remove the member that is down first. See docs/runbooks/dead-node.md in \
                 Slipway's manual.",
                gone.node.label(),
                down.join("; ")
            ),
        })
    }

    pub fn warning(&self) -> Option<PlanNotice> {
        let leaving = self.leaving(|_| true);
        let last = self.departures.iter().find(|it| it.is_valued && takes_all(it, &leaving));
        let consent = self.remaining.first().map(|it| &it.consent);
        let replaced = |role| {
            let replaced = self.departures.iter().filter(|it| it.plan.cause != Cause::Destroy);
            let of_role =
                replaced.filter(|it| it.node.role == role && it.node.joined != Joined::No);
            BTreeSet::from_iter(of_role.map(|it| &it.node.address)).len()
        };
        let (summary, detail) = match (last, consent) {
            (Some(_), Some(consent)) if consent.restore_snapshot.is_some() => (
                "This plan restores the cluster from a snapshot",
                "Applying this plan loses everything that Kubernetes has stored since the \
                 snapshot was taken.",
            ),
            (Some(_), Some(_)) => (
                "This plan makes a new, empty cluster",
                "Applying this plan removes every control plane that holds the cluster's data, \
                 so all Kubernetes objects are lost.",
            ),
            (Some(last), None) if last.data != Data::Lost => (
                "This plan destroys the cluster",
                "Applying this plan removes every control plane that is known to hold the \
                 cluster's data. Slipway first tries to save a snapshot in `snapshot_directory`, \
                 unless that is empty.",
            ),
            _ if replaced(NodeRole::ControlPlane) > 1 => (
                "This plan replaces several control planes",
                "Applying this plan removes these control planes from etcd one at a time, and \
                 may remove all of them before any replacement joins. Until the replacements \
                 have joined, the cluster tolerates fewer failures, or none. To avoid that, \
                 replace one control plane per apply.",
            ),
            _ if replaced(NodeRole::Worker) > 1 => (
                "This plan replaces several workers",
                "Applying this plan drains and wipes these workers, `max_unavailable` at a time, \
                 and may remove all of them before any replacement joins. A PodDisruptionBudget \
                 or a local volume can stop the apply. To keep their pods running, replace one \
                 worker per apply.",
            ),
            _ => return None,
        };
        Some(PlanNotice { summary, detail: detail.into() })
    }
}

fn takes_all(departure: &Departure, leaving: &BTreeSet<String>) -> bool {
    departure.data != Data::NotAtStake && departure.plan.holders.iter().all(|it| it.is_in(leaving))
}

/// For a plan that leaves a control plane whose settings do not allow the loss.
fn check_data(
    departure: &Departure,
    leaving: &BTreeSet<String>,
    has_existed: bool,
) -> Result<(), PlanNotice> {
    let (summary, detail) = match departure.data {
        Data::Lost if has_existed => return Err(no_data()),
        Data::Lost | Data::NotAtStake => return Ok(()),
        _ if takes_all(departure, leaving) => (
            "This plan would destroy the cluster's data",
            "The plan removes or replaces every control plane that is known to hold the \
             cluster's data, so all Kubernetes objects would be lost.\n\nTo keep the data, add a \
             new control plane in one apply, and remove or replace an old one in the next. If a \
             control plane is tainted only because its creation timed out, `untaint` it."
                .into(),
        ),
        _ if departure.plan.lacked_quorum && departure.plan.cause == Cause::Destroy => (
            "This plan removes a control plane from a cluster without quorum",
            format!(
                "Control plane {} cannot leave etcd, because too few control planes respond for \
                 etcd to have a quorum.\n\nBring the other control planes back first.",
                departure.node.label()
            ),
        ),
        _ => return Ok(()),
    };
    Err(PlanNotice { summary, detail: format!("{detail}\n\n{WAYS_OUT}") })
}

fn no_data() -> PlanNotice {
    PlanNotice { summary: "This plan would start an empty cluster", detail: NO_DATA.into() }
}
