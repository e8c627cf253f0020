//! Works out a change from what the VM has, pending changes and departed disks included. Pure.

use slipway_proxmox::Snapshot;

use super::rules::awaited_restart;
use crate::disks::{DiskReturn, LastSeenDisks};
use crate::edit::{ConfigEdit, Disturbance};
use crate::model::VmSpec;

pub(crate) struct PreparedChange {
    /// It comes first.
    pub returning: DiskReturn,
    /// The VM once that is done.
    pub seen: Snapshot,
    pub edit: ConfigEdit,
    pub disturbance: Disturbance,
}

impl PreparedChange {
    pub fn of(
        spec: &VmSpec,
        mut seen: Snapshot,
        last_seen: &LastSeenDisks,
        is_running: bool,
    ) -> Result<Self, String> {
        let id = spec.id.unwrap_or_default();
        let returning = DiskReturn::of(id, last_seen, &seen, &spec.edit(&seen.config)?)?;
        let mut cold_keys = Disturbance::of(&seen.live, &returning.edit).cold_keys;
        seen.config = returning.edit.after.clone();
        for slot in returning.edit.changed_keys() {
            if !is_running || !cold_keys.contains(&slot) {
                seen.live.set(&slot, seen.config.get(&slot).unwrap_or_default());
            }
        }

        let mut edit = spec.edit(&seen.config)?;
        if is_running && spec.restart.is_allowed && awaited_restart(&seen, &edit).is_some() {
            edit.steps.offline.get_or_insert("an earlier change that is still pending".into());
        }
        if edit.boot_order.is_none() && !returning.disks.is_empty() {
            let reordered = returning.boot_order_edit(&edit.after);
            cold_keys.extend(Disturbance::of(&seen.live, &reordered).cold_keys);
        }
        let mut disturbance = Disturbance::of(&seen.live, &edit);
        cold_keys.retain(|key| !disturbance.cold_keys.contains(key));
        disturbance.cold_keys.extend(cold_keys);
        Ok(Self { returning, seen, edit, disturbance })
    }

    /// Whether the change may end with a start of the VM.
    pub fn may_boot(&self, spec: &VmSpec, is_running: bool) -> bool {
        spec.should_run()
            && (!is_running || (spec.restart.is_allowed && self.disturbance.may_restart()))
    }
}
