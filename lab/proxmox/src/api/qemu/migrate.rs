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
    if call.unlocked_vm()?.is_running() && !call.flag("online") {
        fail!("can't migrate running VM without --online");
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
