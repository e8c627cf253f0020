//! What the jobs of one apply know of each other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use slipway_api::{Error, Result};
use tokio::time::Instant;

use crate::holders::{Holder, names_of};
use crate::removal::Cause;
use crate::{Job, RemovalPlan};

/// The CLI starts the resources that are ready within moments of each other.
pub(crate) const SCHEDULING_GRACE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Rollout(Mutex<RolloutState>);

#[derive(Default)]
pub(crate) struct RolloutState {
    /// Jobs that have a step to take or are waiting for their own machine, and so will end.
    pub working: usize,
    /// Control planes that are being added or changed.
    pub control_planes_running: usize,
    pub has_control_plane_failed: bool,
    /// Whether this apply has changed a control plane, which the others may be recovering from.
    pub has_changed_control_plane: bool,
    /// Since when each control plane has been installed, and has waited for another to answer.
    pub awaiting_others: BTreeMap<String, Instant>,
    pub workers: WaitingWorkers,
    pub teardown: Teardown,
    /// The one before an upgrade.
    pub has_snapshot: bool,
    /// The control plane that this apply has told to bootstrap the cluster.
    pub bootstrap_node: Option<String>,
    pub has_restored: bool,
    /// It has bootstrapped an empty cluster in the belief that there never was one.
    pub has_started_empty: bool,
    /// The node whose pods would not go.
    pub removal_stopped_at: Option<String>,
    halted_at: Option<String>,
}

/// The workers that wait for control planes.
#[derive(Default)]
pub(crate) struct WaitingWorkers {
    /// How many hold one of the CLI's slots.
    pub count: usize,
    /// One of them stays until it has run every job in `deferred`.
    pub has_keeper: bool,
    pub deferred: Vec<Job>,
    /// One has begun its change, so no more control planes are expected.
    pub has_begun: bool,
    stirred_at: Option<Instant>,
}

/// Whether this apply removes every control plane that holds the data.
#[derive(Default)]
pub(crate) struct Teardown {
    /// The names of those whose removal has begun, or is known to be planned.
    leaving: BTreeSet<String>,
    /// For each removal, who held the data when it was planned.
    holders: Vec<Vec<Holder>>,
    /// The addresses of those that this apply adds or changes.
    kept: BTreeSet<String>,
    /// The last server of an external datastore has gone, and the API with it.
    pub has_ended: bool,
    pub is_saved: bool,
    /// This apply has wiped data that was there.
    pub has_wiped_data: bool,
}

impl Rollout {
    pub fn state(&self) -> MutexGuard<'_, RolloutState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn halt(&self, name: Option<&str>, address: &str) {
        self.state().halted_at.get_or_insert_with(|| stopping_point(name, address));
    }

    pub fn check_not_halted(&self) -> Result<()> {
        self.state().halted_at.as_deref().map_or(Ok(()), |node| Err(stopped_at(node)))
    }
}

/// Such as "cp1 (192.0.2.1)", since a label with "at" would not read well after "stopped at".
pub(crate) fn stopping_point(name: Option<&str>, address: &str) -> String {
    match name.filter(|it| !it.is_empty() && *it != address) {
        Some(name) => format!("{name} ({address})"),
        None => address.into(),
    }
}

pub(crate) fn stopped_at(node: &str) -> Error {
    Error::refused(format!(
        "This node was not changed, because the rollout stopped at {node}. Fix the error that is \
         reported for that node, then apply again."
    ))
}

impl WaitingWorkers {
    /// A slot has been taken or freed, so a control plane may be about to start.
    pub fn stir(&mut self) {
        self.stirred_at = Some(Instant::now());
    }

    pub fn expects_control_planes(&self) -> bool {
        !self.has_begun && self.stirred_at.is_some_and(|at| at.elapsed() < SCHEDULING_GRACE)
    }
}

impl Teardown {
    pub fn add(&mut self, plan: &RemovalPlan, is_control_plane: bool) {
        if is_control_plane && plan.may_end_cluster() {
            self.leaving.extend(plan.names.iter().cloned());
        }
        if is_control_plane && plan.cause == Cause::Restore {
            self.kept.extend(plan.names.iter().cloned());
        }
        if plan.is_teardown {
            self.leaving.extend(names_of(&plan.holders));
        }
        if !plan.holders.is_empty() {
            self.holders.push(plan.holders.clone());
        }
    }

    pub fn keep(&mut self, address: &str) {
        self.kept.insert(address.into());
    }

    pub fn keeps_any(&self) -> bool {
        !self.kept.is_empty()
    }

    pub fn is_leaving(&self, address: &str) -> bool {
        self.leaving.contains(address)
    }

    /// Whether all go who held the data at the plan, and all who hold it `now`.
    pub fn takes_all(&self, now: &[Holder]) -> bool {
        let all_go = |holders: &[Holder]| holders.iter().all(|it| it.is_in(&self.leaving));
        let is_planned = self.has_ended || self.holders.iter().any(|planned| all_go(planned));
        is_planned && all_go(now) && !now.iter().any(|it| it.is_in(&self.kept))
    }
}
