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

#[cfg(test)]
mod tests {
    use tempfile::{TempDir, tempdir};

    use super::NodeIntent::{Change, Create, Destroy, Exists, Keep, Replace};
    use super::*;

    const ALL: [&str; 3] = ["a", "b", "c"];

    /// That of a new process.
    fn open(folder: &TempDir) -> Forecast {
        Forecast::new(ClusterFolder::new(folder.path().into()))
    }

    fn record(forecast: &Forecast, address: &str, intent: NodeIntent) -> Loss {
        forecast.record(address, NodeRole::ControlPlane, intent, &ALL.map(String::from))
    }

    fn refreshed(folder: &TempDir) -> Forecast {
        let forecast = open(folder);
        for address in ALL {
            record(&forecast, address, Exists);
        }
        forecast
    }

    #[test]
    fn the_loss_grows_with_each_control_plane_that_is_replaced() {
        // A tainted node is planned as a create, after its refresh.
        for intent in [Replace, Create] {
            let folder = tempdir().unwrap();
            let plan = refreshed(&folder);
            let losses = ALL.map(|address| record(&plan, address, intent));
            assert_eq!(losses, [Loss::AtMostOne, Loss::Several(2), Loss::Everything]);
        }
    }

    #[test]
    fn removing_all_control_planes_loses_everything_only_if_another_comes() {
        let folder = tempdir().unwrap();
        let plan = refreshed(&folder);
        assert_eq!(ALL.map(|address| record(&plan, address, Destroy)), [Loss::AtMostOne; 3]);
        assert_eq!(record(&plan, "d", Create), Loss::Everything);
    }

    #[test]
    fn a_new_cluster_and_its_workers_lose_nothing() {
        let folder = tempdir().unwrap();
        let plan = open(&folder);
        assert_eq!(ALL.map(|address| record(&plan, address, Create)), [Loss::AtMostOne; 3]);
        assert_eq!(plan.record("w", NodeRole::Worker, Replace, &[]), Loss::AtMostOne);
    }

    #[test]
    fn only_the_plan_that_removes_every_control_plane_has_a_token_that_says_so() {
        let folder = tempdir().unwrap();
        let plan = refreshed(&folder);
        for address in ALL {
            assert!(!open(&folder).planned_to_go(&plan.plan_token()));
            record(&plan, address, Destroy);
        }
        assert!(open(&folder).planned_to_go(&plan.plan_token()));
        assert!(!open(&folder).planned_to_go(&refreshed(&folder).plan_token()));
    }

    #[test]
    fn an_apply_reads_the_changes_of_its_plan_and_removes_them_one_by_one() {
        let folder = tempdir().unwrap();
        assert_eq!(open(&folder).pending_changes(), PendingChanges::Unknown);
        let plan = refreshed(&folder);
        assert_eq!(open(&folder).pending_changes(), PendingChanges::None);
        for (address, intent) in [("a", Change), ("b", Change), ("c", Keep)] {
            record(&plan, address, intent);
        }

        let apply = open(&folder);
        // It plans each resource again, which must not shorten the lists.
        record(&apply, "a", Change);
        assert_eq!(apply.known_control_planes(), ALL);
        apply.no_longer_changing("a");
        assert_eq!(apply.pending_changes(), PendingChanges::ControlPlanes);
        apply.no_longer_exists("b");
        assert_eq!(apply.pending_changes(), PendingChanges::None);
        assert_eq!(apply.known_control_planes(), ["a", "c"]);
        assert!(apply.has_control_plane_besides(&["a".into()].into()));
        assert!(!apply.has_control_plane_besides(&["a".into(), "c".into()].into()));
    }

    #[test]
    fn the_files_keep_the_names_and_the_format_that_other_releases_read() {
        let folder = tempdir().unwrap();
        let read = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
        let plan = refreshed(&folder);
        record(&plan, "b", Change);
        assert_eq!([read("existing"), read("changing")], ["a\nb\nc\n", "b\n"]);
        for address in ALL {
            record(&plan, address, Destroy);
        }
        assert_eq!([read("changing"), read("leaving")], [String::new(), plan.plan_token()]);
    }
}
