//! The steps of a change, in their order.

use slipway_api::{Error, Result};

use super::configure::Age;
use super::migrate::storage_map;
use crate::caller::{VmCaller, VmCheckpoint};
use crate::cluster::ProxmoxCluster;
use crate::disks::LastSeenDisks;
use crate::machine::Machine;
use crate::model::{ObservedVm, PowerState, VmRecord, VmSpec};
use crate::ownership::{Owner, owner};
use crate::preflight::PreparedChange;

impl ProxmoxCluster {
    /// Makes the VM that `record` identifies as `spec` wants it.
    pub async fn change_vm(
        &self,
        spec: &VmSpec,
        record: &VmRecord,
        caller: &dyn VmCaller,
    ) -> Result<ObservedVm> {
        let (id, uuid) = (record.identity.id, spec.uuid.or(record.identity.uuid));
        let spec = &mut VmSpec { id: Some(id), uuid, ..spec.clone() };
        let _busy = self.activity.begin(id);
        let deadline = caller.deadline(spec.timeouts.configure);
        let found = slipway_proxmox::retry(&deadline, format!("VM {id}"))
            .run(|| Machine::find(self, caller, id));
        let found = found.await?.filter(|(_, seen)| owner(&record.identity, seen) == Owner::Us);
        let Some((mut machine, _)) = found else {
            return Err(Error::refused(
                "the VM was deleted after the plan was made. Run the plan again",
            ));
        };
        // It was off when the plan was made, and has been started since because its group needs it.
        if spec.power == PowerState::Stopped
            && spec.group_tag().is_some()
            && machine.is_running(&deadline).await?
        {
            spec.power = PowerState::Running;
        }
        if let Err(error) = machine.change(spec, record).await {
            // A change is not atomic, so record how far it got.
            if let Ok(snapshot) = machine.qemu.snapshot().await {
                LastSeenDisks::recall(record, caller).update(&snapshot, id, caller);
                caller.checkpoint(VmCheckpoint::PartlyChanged(&snapshot));
            }
            return Err(self.with_valid_names(&machine.qemu.node, error).await);
        }
        machine.outcome(spec).await
    }
}

impl Machine<'_> {
    async fn change(&mut self, spec: &VmSpec, record: &VmRecord) -> Result<()> {
        let deadline = self.caller.deadline(spec.timeouts.configure);
        self.repair_stale_entries(&deadline).await?;
        // Before anything that can be refused, since the rest of the group goes by it.
        self.write_group_tag(spec, &deadline).await?;
        let PreparedChange { returning, seen, edit, disturbance } =
            self.preflight(spec, record, &deadline).await?;
        self.is_restart_announced = disturbance.may_restart();
        self.write_edit(&returning.edit, &deadline).await?;

        let mut downtime = None;
        if self.is_running(&deadline).await? {
            let stops_for = match spec.power {
                PowerState::Template => Some("conversion to a template"),
                PowerState::Running => edit.steps.offline.as_deref(),
                PowerState::Stopped => None,
            };
            if let Some(change) = stops_for.filter(|_| !spec.restart.is_allowed) {
                return Err(Error::refused(format!(
                    "the VM must be stopped for {change}, but `reboot_after_update` \
                     (`automatic_reboot` on `proxmox_vm_qemu`) is false. Set it to true, or \
                     stop the VM first"
                )));
            }
            if !spec.should_run() {
                self.require_quorum(&deadline).await?;
                self.shut_down(spec.timeouts.shut_down).await?;
            } else if stops_for.is_some() {
                downtime = Some(self.go_down_for_restart(spec).await?);
            }
        }
        if self.is_leaving(spec, record) {
            self.eject_local_media(spec, record, &edit, &deadline).await?;
            let listing = self.cluster.listing(false).await?;
            let storages = storage_map(&seen.config, &edit.steps.moves, &spec.node, &listing);
            self.migrate(spec, &storages).await?;
        }
        self.reshape_disks(spec).await?;
        let steps = self.configure(spec, Age::Existing).await?;
        self.carry_out(spec, Age::Existing, steps).await?;
        if edit.boot_order.is_none() {
            self.tidy_boot_order(spec, &returning, &seen.config, &edit).await?;
        }
        self.join_pool(spec, record).await?;
        self.settle(spec, downtime).await
    }
}
