//! What a plan holds for a cluster as a whole.
//!
//! A provider sees each resource of a plan once, in any order, and the apply is another process.
//! So each resource adds itself here, and the sum is left in the cluster's folder. An apply that
//! finds no note there, because the plan was made elsewhere, is slower and no less safe.

use std::collections::BTreeSet;

use crate::{Cluster, Outlook, Role};

const CHANGING: &str = "changing";
const EXISTING: &str = "existing";
const LEAVING: &str = "leaving";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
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
    /// Every control plane goes, and one comes: it would found a new, empty cluster.
    Everything,
}

#[derive(Default)]
pub(crate) struct Forecast {
    /// Names this plan, so that no later apply takes its note for its own.
    token: Option<String>,
    /// Only a plan refreshes. An apply plans each resource again, and must not rewrite the notes.
    has_refreshed: bool,
    /// The control planes that the state holds, declares, and that the plan changes, removes or makes.
    existing: BTreeSet<String>,
    declared: BTreeSet<String>,
    changing: BTreeSet<String>,
    leaving: BTreeSet<String>,
    coming: BTreeSet<String>,
}

impl Forecast {
    fn everything_goes(&self) -> bool {
        !self.leaving.is_empty() && self.declared.is_subset(&self.leaving)
    }
}

impl Cluster {
    /// Adds one node. `declared` are the control planes that its state lists.
    pub fn foresee(&self, address: &str, role: Role, intent: Intent, declared: &[String]) -> Loss {
        let forecast = &mut self.shared().forecast;
        forecast.has_refreshed |= intent == Intent::Exists;
        if role == Role::ControlPlane {
            let is_known = forecast.existing.contains(address);
            let add = |set: &mut BTreeSet<String>| set.extend([address.to_owned()]);
            match intent {
                Intent::Exists | Intent::Keep => add(&mut forecast.existing),
                Intent::Change => add(&mut forecast.changing),
                Intent::Create if !is_known => add(&mut forecast.coming),
                Intent::Create | Intent::Replace => {
                    add(&mut forecast.leaving);
                    add(&mut forecast.coming);
                }
                Intent::Destroy => add(&mut forecast.leaving),
            }
            if intent != Intent::Create {
                forecast.declared.extend(declared.iter().cloned());
            }
        }
        if forecast.has_refreshed {
            self.write_list(EXISTING, forecast.existing.iter());
            self.write_list(CHANGING, forecast.changing.difference(&forecast.leaving));
        }
        if forecast.everything_goes() {
            self.write_note(LEAVING, forecast.token.get_or_insert_with(new_token)).ok();
        }
        match forecast.leaving.intersection(&forecast.coming).count() {
            _ if forecast.everything_goes() && !forecast.coming.is_empty() => Loss::Everything,
            0 | 1 => Loss::AtMostOne,
            several => Loss::Several(several),
        }
    }

    /// What a node that is to go keeps in its plan, and hands to [`Job`](crate::Job) at the apply.
    pub fn plan_token(&self) -> String {
        self.shared().forecast.token.get_or_insert_with(new_token).clone()
    }

    /// Whether the plan of this token removes every control plane.
    pub(crate) fn planned_to_go(&self, token: &str) -> bool {
        self.note(LEAVING).is_some_and(|noted| noted == token)
    }

    pub(crate) fn outlook(&self) -> Outlook {
        match self.note(CHANGING) {
            _ if self.shared().control_planes_running > 0 => Outlook::Changing,
            Some(pending) if pending.is_empty() => Outlook::Settled,
            Some(_) => Outlook::Changing,
            None => Outlook::Unknown,
        }
    }

    /// The control planes that the last plan found in the state, and that are still there.
    pub fn known_control_planes(&self) -> Vec<String> {
        self.note(EXISTING).unwrap_or_default().lines().map(String::from).collect()
    }

    /// Whether the last plan met one that this apply has not begun to remove.
    pub(crate) fn any_control_plane_stays(&self) -> bool {
        let met = [EXISTING, CHANGING].map(|note| self.note(note).unwrap_or_default()).concat();
        met.lines().any(|address| !self.shared().leaving.contains(address))
    }

    pub fn no_longer_exists(&self, address: &str) {
        self.strike(EXISTING, address);
        self.strike(CHANGING, address);
    }

    /// For a control plane whose planned change turned out to need no job.
    pub fn no_longer_changing(&self, address: &str) {
        self.strike(CHANGING, address);
    }

    fn strike(&self, note: &str, address: &str) {
        let _one_at_a_time = self.shared();
        if let Some(listed) = self.note(note) {
            self.write_list(note, listed.lines().filter(|other| *other != address));
        }
    }

    /// The lists only improve order and speed, so nothing fails for want of them.
    fn write_list(&self, note: &str, addresses: impl Iterator<Item: AsRef<str>>) {
        let lines: String = addresses.map(|address| format!("{}\n", address.as_ref())).collect();
        self.write_note(note, &lines).ok();
    }
}

fn new_token() -> String {
    uuid::Uuid::new_v4().to_string()
}
