//! What a plan has told the user. Its apply takes no more, whatever has happened since.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Forecast, ObservedPool, PoolSpec, Stage, Step};

/// The default allows only changes in place.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Permit {
    pub changes_machines: bool,
    /// Whether a machine may go before its replacement comes.
    pub(crate) skips_surge: bool,
    pub(crate) removes: BTreeSet<String>,
    /// The nodes that may be deleted with disks that are marked to be kept.
    pub(crate) loses_kept_disks: BTreeSet<String>,
}

fn loses_kept_disks(step: &Step, spec: &PoolSpec) -> bool {
    let Step::Delete { lost_disks, .. } = step else { return false };
    lost_disks.iter().any(|it| spec.kept_disks.contains(it))
}

impl Permit {
    pub fn of(forecast: &Forecast, spec: &PoolSpec) -> Self {
        let losses = forecast.steps.iter().filter(|it| loses_kept_disks(it, spec));
        Self {
            changes_machines: forecast.changes_machines(),
            skips_surge: forecast.steps.iter().any(Step::skips_surge),
            removes: forecast.removed_nodes().into_iter().map(String::from).collect(),
            loses_kept_disks: losses.map(|it| it.node().into()).collect(),
        }
    }

    pub(crate) fn allows(&self, step: &Step, spec: &PoolSpec, observed: &ObservedPool) -> bool {
        let member = observed.member(step.node());
        match step {
            Step::Update { .. } | Step::Adopt { .. } => true,
            // No refresh reads the claims, so no plan shows one that never got its machine.
            Step::Forget { .. } if member.is_some_and(|it| it.machine.id.is_empty()) => true,
            _ if !self.changes_machines => false,
            Step::Remove { node, .. } | Step::Abandon { node, .. } => {
                self.removes.contains(node) || member.is_none_or(|it| it.stage() != Stage::Joined)
            }
            _ => !loses_kept_disks(step, spec) || self.loses_kept_disks.contains(step.node()),
        }
    }
}
