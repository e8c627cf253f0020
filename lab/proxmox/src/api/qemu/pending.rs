//! Putting pending values into force.

use super::{cloudinit, disks};
use crate::call::Call;
use crate::error::Result;
use crate::model::is_drive;
use crate::schema::Map;

/// For a VM that is not running. Returns what went wrong with each key.
pub(super) async fn apply_all(call: &Call) -> Result<Map> {
    let vm = call.vm()?;
    let mut errors = Map::new();
    for key in vm.pending_delete.keys().chain(vm.pending.keys()) {
        if let Err(error) = apply(call, key).await {
            errors.insert(key.clone(), format!("unable to apply pending change {key} : {error}"));
        }
    }
    Ok(errors)
}

/// Carries out the pending change or removal of one key.
pub(super) async fn apply(call: &Call, key: &str) -> Result<()> {
    let vm = call.vm()?;
    let old_drive = Some(key).filter(|key| is_drive(key)).and_then(|slot| vm.drive(slot));
    let destroys = vm.pending_delete.get(key) == Some(&true);
    if let Some(drive) = old_drive.as_ref().filter(|_| destroys) {
        disks::destroy(call, drive).await?;
    }
    let new_drive = call.edit(|vm| {
        vm.pending_delete.remove(key);
        let new = vm.pending.remove(key);
        cloudinit::record_change(vm, key, new.as_deref());
        match new {
            Some(value) => vm.config.insert(key.into(), value),
            None => vm.config.remove(key),
        };
        old_drive.as_ref().and_then(|_| vm.drive(key))
    })?;
    match old_drive {
        Some(old) if !destroys && new_drive.is_none_or(|new| new.file() != old.file()) => {
            disks::detach(call, &old).await
        }
        _ => Ok(()),
    }
}
