//! Two resources for one node, of which each would take the other's config for a drift.

use std::collections::HashSet;
use std::sync::{Mutex, PoisonError};

use slipway_plugin::{Diagnostic, Result};

#[derive(Default)]
pub(crate) struct Rivals(Mutex<Planned>);

/// Nodes, each with the digest of a config.
#[derive(Default)]
struct Planned {
    applied: HashSet<(String, String)>,
    undone: HashSet<(String, String)>,
}

impl Rivals {
    /// Adds a resource's last config, and the one that it would undo as a drift. Whichever of two
    /// rivals is planned second gets the error.
    pub(super) fn add(&self, node: &str, applied: String, undone: Option<String>) -> Result<()> {
        let planned = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let [applied, undone] = [Some(applied), undone].map(|it| Some((node.to_owned(), it?)));
        let clashes = applied.iter().any(|it| planned.undone.contains(it))
            || undone.iter().any(|it| planned.applied.contains(it));
        planned.applied.extend(applied);
        planned.undone.extend(undone);
        if !clashes {
            return Ok(());
        }
        let error = Diagnostic::error(
            format!("Two resources configure node {node}"),
            "Another `talos_machine_configuration_apply` has the same `node`. The node has the \
             config of one of the two resources, and the other would overwrite it as drift.",
        );
        Err(error.advise("Merge the two resources into one, or set `ignore_drift = true` on both."))
    }
}
