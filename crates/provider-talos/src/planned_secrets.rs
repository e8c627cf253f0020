//! What a plan does to each `talos_machine_secrets`. The CLIs plan those before the nodes that use them.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use slipway_plugin::Context;

/// In the private state, from the first half of the plan of a replacement to the second.
const PRIOR_CA: &str = "prior_ca";

#[derive(Default)]
pub(crate) struct PlannedSecrets(Mutex<Planned>);

#[derive(Default)]
struct Planned {
    has_new: bool,
    /// Their Talos CAs.
    kept: HashSet<String>,
}

impl PlannedSecrets {
    pub fn keep(&self, ca: &str, cx: &Context) {
        cx.remember(PRIOR_CA, &ca);
        self.planned().kept.insert(ca.into());
    }

    pub fn add(&self, cx: &Context) {
        let mut planned = self.planned();
        planned.has_new = true;
        cx.recall::<String>(PRIOR_CA).map(|replaced| planned.kept.remove(&replaced));
    }

    /// Whether secrets that are unknown may be new ones.
    pub fn has_new(&self) -> bool {
        self.planned().has_new
    }

    /// Whether they are likely to be, for a node that has had this CA.
    pub fn replaces(&self, ca: &str) -> bool {
        let planned = self.planned();
        planned.has_new && !planned.kept.contains(ca)
    }

    fn planned(&self) -> MutexGuard<'_, Planned> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
