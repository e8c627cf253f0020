//! `qm`, from qemu-server's `CLI/qm.pm`.

use super::shell::Streams;
use crate::api;
use crate::call::Call;
use crate::error::{Result, fail};
use crate::schema::RawParams;

pub(super) async fn set(root: &Call, vmid: &str, options: &[&str]) -> Result<()> {
    let mut params = RawParams::new();
    for pair in options.chunks(2) {
        match pair {
            [name, value] if name.starts_with('-') => {
                params.insert(name.trim_start_matches('-').into(), (*value).into());
            }
            _ => fail!("400 unable to parse option"),
        }
    }
    let path = format!("/nodes/{}/qemu/{vmid}/config", root.node);
    api::dispatch(root.about(&root.node, 0), "PUT", &path, params).await.map(drop)
}

/// The new disk is left unused.
pub(super) async fn import_disk(
    call: &Call,
    path: &str,
    storage: &str,
    format: &str,
    streams: &mut Streams,
) -> Result<()> {
    call.unlocked_vm()?;
    if call.file_at(path).is_err() {
        fail!("{path}: non-existent or non-regular file");
    }
    let storage = call.image_storage(storage)?;
    streams.print(format!("importing disk '{path}' to VM {} ...", call.vmid));
    let volid = call.import_path(path, storage, Some(format)).await?;
    let _lock = call.lock().await?;
    let slot = call.edit(|vm| vm.add_unused(&volid))?;
    streams.print(format!("{slot}: successfully imported disk '{volid}'"));
    Ok(())
}
