//! The call that asks for a migration.

use serde_json::Value;

use super::ha_manager::{self, Wish};
use super::migration;
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::schema::split_list;

pub(crate) fn migrate(call: &Call) -> Result<Value> {
    let target = call.text("target");
    if target == call.node {
        return Err(ApiError::parameter("target", "target is local node."));
    }
    call.server.check_quorum()?;
    call.server.check_node(target)?;
    call.only_root_may_use(&["force", "migration_type", "migration_network"])?;
    let vm = call.unlocked_vm()?;
    if vm.is_running() && !call.flag("online") {
        fail!("can't migrate running VM without --online");
    }
    if matches!(call.text("targetstorage"), "" | "1") {
        for drive in vm.drives().iter().filter(|it| it.storage().is_some() && !it.is_unused()) {
            migration::check_destination(call, drive.file())?;
        }
    } else {
        call.require_on_vm(&["VM.Config.Disk"])?;
    }
    for pair in split_list(call.text("targetstorage")).filter(|&pair| pair != "1") {
        let id = pair.rsplit(':').next().unwrap_or(pair);
        call.require_space(id)?;
        call.server.storage(id)?.check_node(target)?;
        if !call.server.storage(id)?.holds("images") {
            fail!("storage '{id}' does not support vm images");
        }
    }
    if call.cluster().is_ha_managed(call.vmid) {
        return ha_manager::request(call, Wish::Migrate(target.into()));
    }
    call.vm_task("qmigrate", migration::run)
}
