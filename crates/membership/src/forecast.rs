//! What a plan holds for a cluster as a whole.
//!
//! A provider sees each resource of a plan once, in any order, and the apply is another process.
//! So each resource adds itself here, and the sum is left in the cluster's folder. An apply that
//! finds no record there, because the plan was made elsewhere, is slower and no less safe.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::folder::ClusterFolder;
use crate::{NodeRole, PendingChanges};

const CHANGING: &str = "changing";
const EXISTING: &str = "existing";
const LEAVING: &str = "leaving";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NodeIntent {
    /// A refresh met a node that has joined.
    Exists,
    Keep,
    /// It restarts or is upgraded.
    Change,
    /// The plan has no prior state. For a node that exists, that is a replacement.
    Create,
    Replace,
    Destroy,
}

/// How much of the control plane a plan makes anew.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    AtMostOne,
    Several(usize),
    /// Every control plane goes, and one comes: it would bootstrap a new, empty cluster.
    Everything,
}

pub struct Forecast {
    folder: ClusterFolder,
    plan: Mutex<PlanSoFar>,
}

#[derive(Default)]
struct PlanSoFar {
    /// Names this plan, so that no later apply takes its record for its own.
    token: Option<String>,
    /// Only a plan refreshes. An apply plans each resource again, and must not rewrite the lists.
    has_refreshed: bool,
    /// The control planes that the state holds, declares, and that the plan changes, removes or makes.
    existing: BTreeSet<String>,
    declared: BTreeSet<String>,
    changing: BTreeSet<String>,
    leaving: BTreeSet<String>,
    coming: BTreeSet<String>,
}

impl PlanSoFar {
    fn everything_goes(&self) -> bool {
        !self.leaving.is_empty() && self.declared.is_subset(&self.leaving)
    }
}

impl Forecast {
    pub(crate) fn new(folder: ClusterFolder) -> Self {
        Self { folder, plan: Mutex::default() }
    }

    /// Adds one node. `declared` are the control planes that its state lists.
    pub fn record(
        &self,
        address: &str,
        role: NodeRole,
        intent: NodeIntent,
        declared: &[String],
    ) -> Loss {
        let plan = &mut *self.plan();
        plan.has_refreshed |= intent == NodeIntent::Exists;
        if role == NodeRole::ControlPlane {
            let is_known = plan.existing.contains(address);
            let add = |set: &mut BTreeSet<String>| set.extend([address.to_owned()]);
            match intent {
                NodeIntent::Exists | NodeIntent::Keep => add(&mut plan.existing),
                NodeIntent::Change => add(&mut plan.changing),
                NodeIntent::Create if !is_known => add(&mut plan.coming),
                NodeIntent::Create | NodeIntent::Replace => {
                    add(&mut plan.leaving);
                    add(&mut plan.coming);
                }
                NodeIntent::Destroy => add(&mut plan.leaving),
            }
            if intent != NodeIntent::Create {
                plan.declared.extend(declared.iter().cloned());
            }
        }
        if plan.has_refreshed {
            self.write_list(EXISTING, plan.existing.iter());
            self.write_list(CHANGING, plan.changing.difference(&plan.leaving));
        }
        if plan.everything_goes() {
            self.folder.write(LEAVING, plan.token.get_or_insert_with(new_token)).ok();
        }
        match plan.leaving.intersection(&plan.coming).count() {
            _ if plan.everything_goes() && !plan.coming.is_empty() => Loss::Everything,
            0 | 1 => Loss::AtMostOne,
            several => Loss::Several(several),
        }
    }

    /// What a node that is to go keeps in its plan, and hands to [`Job`](crate::Job) at the apply.
    pub fn plan_token(&self) -> String {
        self.plan().token.get_or_insert_with(new_token).clone()
    }

    /// Whether the plan of this token removes every control plane.
    pub(crate) fn planned_to_go(&self, token: &str) -> bool {
        self.folder.read(LEAVING).is_some_and(|recorded| recorded == token)
    }

    /// What the last plan has in store for the control planes, less what is done.
    pub(crate) fn pending_changes(&self) -> PendingChanges {
        match self.folder.read(CHANGING) {
            Some(pending) if pending.is_empty() => PendingChanges::None,
            Some(_) => PendingChanges::ControlPlanes,
            None => PendingChanges::Unknown,
        }
    }

    /// The control planes that the last plan found in the state, and that are still there.
    pub fn known_control_planes(&self) -> Vec<String> {
        self.read_list(EXISTING)
    }

    /// Whether the last plan met a control plane that is not one of `leaving`.
    pub(crate) fn has_control_plane_besides(&self, leaving: &BTreeSet<String>) -> bool {
        let mut met = [EXISTING, CHANGING].into_iter().flat_map(|file| self.read_list(file));
        met.any(|address| !leaving.contains(&address))
    }

    pub fn no_longer_exists(&self, address: &str) {
        self.remove(EXISTING, address);
        self.remove(CHANGING, address);
    }

    /// For a control plane whose planned change is made, or turned out to need no job.
    pub fn no_longer_changing(&self, address: &str) {
        self.remove(CHANGING, address);
    }

    fn remove(&self, file: &str, address: &str) {
        let _one_at_a_time = self.plan();
        if let Some(listed) = self.folder.read(file) {
            self.write_list(file, listed.lines().filter(|other| *other != address));
        }
    }

    fn read_list(&self, file: &str) -> Vec<String> {
        self.folder.read(file).unwrap_or_default().lines().map(String::from).collect()
    }

    /// The lists only improve order and speed, so nothing fails for want of them.
    fn write_list(&self, file: &str, addresses: impl Iterator<Item: AsRef<str>>) {
        let lines: String = addresses.map(|address| format!("{}\n", address.as_ref())).collect();
        self.folder.write(file, &lines).ok();
    }

    fn plan(&self) -> MutexGuard<'_, PlanSoFar> {
        self.plan.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn new_token() -> String {
    uuid::Uuid::new_v4().to_string()
}
