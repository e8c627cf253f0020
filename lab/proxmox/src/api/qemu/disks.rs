//! Turning drive strings into volumes, and giving volumes up again.

use crate::api::volumes::NewDisk;
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{Drive, MIB, Vm, Volume};
use crate::{BootSource, Storage, Version};

pub(super) const CLOUDINIT_SIZE: u64 = 4 * MIB;
const TPM_SIZE: u64 = 4 * MIB;

pub(super) fn check_firmware(vm: &Vm, drive: &Drive) -> Result<()> {
    let is_new_efi_disk = drive.slot == "efidisk0" && drive.size_to_allocate().is_some();
    if is_new_efi_disk && vm.prop("amd-sev", "type").as_deref() == Some("snp") {
        fail!("SEV-SNP uses consolidated read-only firmware and does not require an EFI disk");
    }
    Ok(())
}

/// Allocates, imports or looks up the drive's volume, and completes the drive.
/// `others` are the VM's other drives; each new volume is noted in `created`.
pub(super) async fn realise(
    call: &Call,
    drive: &mut Drive,
    others: &[Drive],
    created: &mut Vec<String>,
) -> Result<()> {
    let slot = drive.slot.clone();
    if let Some(other) =
        others.iter().find(|o| drive.is_cloudinit() && o.is_cloudinit() && o.slot != slot)
    {
        fail!("{slot} - cloud-init drive is already attached at '{}'", other.slot);
    }
    let Some(storage) = drive.storage() else {
        drive.props.remove("size");
        return Ok(());
    };
    let storage = call.server.storage(storage)?;
    let format = drive.get("format").map(String::from);
    let blank = |name, format, size| NewDisk {
        storage,
        owner: call.vmid,
        name,
        format,
        size,
        origin: BootSource::Blank,
    };

    if drive.file().ends_with(":cloudinit") {
        let format = format.as_deref().unwrap_or(if storage.has_files() { "qcow2" } else { "raw" });
        let volid = call.allocate(blank(cloudinit_name(call.vmid), format, CLOUDINIT_SIZE)).await?;
        drive.set_volume(&volid);
        drive.props.insert("media".into(), "cdrom".into());
    } else if let Some(path) = drive.get("import-from").filter(|source| source.starts_with('/')) {
        let volid = call.import_path(path, storage, format.as_deref()).await?;
        drive.props.remove("import-from");
        drive.set_volume(&volid);
        drive.set_size(call.existing_volume(&volid)?.size);
    } else if let Some(source) = drive.props.remove("import-from") {
        check_importable(call, &source)?;
        drive.set_volume(&source);
        call.log(format!("create full clone of drive ({source})"));
        let copied = copy(call, drive, storage, format.as_deref(), call.vmid).await;
        copied.map_err(|error| error.prefixed(format_args!("cannot import from '{source}' - ")))?;
    } else if let Some(requested) = drive.size_to_allocate() {
        let size = match (slot.as_str(), drive.get("efitype")) {
            ("efidisk0", Some("4m")) => storage.rounded(528 * 1024),
            ("efidisk0", _) => storage.rounded(128 * 1024),
            ("tpmstate0", _) => TPM_SIZE,
            _ => requested,
        };
        drive.set_volume(
            &call.allocate(blank(None, format.as_deref().unwrap_or("raw"), size)).await?,
        );
        drive.set_size(size);
        let has_keys =
            drive.get("pre-enrolled-keys") == Some("1") && drive.get("efitype") == Some("4m");
        if has_keys && call.server.version == Version::V9 {
            drive.props.insert("ms-cert".into(), "2023k".into());
        }
    } else {
        return look_up(call, drive);
    }
    created.push(drive.file().into());
    call.log(format!("{slot}: successfully created disk '{}'", drive.print()));
    Ok(())
}

fn cloudinit_name(vmid: u32) -> Option<String> {
    Some(format!("vm-{vmid}-cloudinit"))
}

/// The size always comes from the volume, whatever the drive says.
fn look_up(call: &Call, drive: &mut Drive) -> Result<()> {
    let volid = drive.file();
    let (storage, name) = call.parse_volume(volid)?;
    if let Some(format) = drive.get("format").filter(|&format| format != name.format) {
        fail!(
            "drive '{}' - volume '{volid}' - 'format={format}' option different from storage format '{}'",
            drive.slot,
            name.format
        );
    }
    call.activate(storage)?;
    if storage.has_files() && call.find_volume(volid).is_none() {
        fail!("volume {volid} does not exist");
    }
    drive.set_size(call.existing_volume(volid)?.size);
    Ok(())
}

fn check_importable(call: &Call, source: &str) -> Result<()> {
    let (storage, name) = call.parse_volume(source)?;
    if name.file_name.contains("-cloudinit") && name.owner.is_some() {
        fail!("cannot import from '{source}' - cannot import from cloudinit disk");
    }
    if name.format == "ova" {
        return Err(ApiError::not_simulated("importing from an OVA archive"));
    }
    if name.content == "import" && call.find_volume(source).is_none() {
        fail!("failed to stat '{}'", storage.path(&name));
    }
    Ok(())
}

/// Copies the drive's volume to a new one of VM `owner`, and points the drive there.
pub(super) async fn copy(
    call: &Call,
    drive: &mut Drive,
    storage: &Storage,
    format: Option<&str>,
    owner: u32,
) -> Result<()> {
    let (_, name) = call.parse_volume(drive.file())?;
    let source = match drive.is_cloudinit() {
        true => Volume::new(CLOUDINIT_SIZE, BootSource::Blank),
        false => call.existing_volume(drive.file())?,
    };
    // A format that the storage lacks gives way to raw, where a blank disk would fail.
    if let Some(format) = format.filter(|format| !storage.has_files() && *format != "raw") {
        let id = &storage.id;
        call.log(format!(
            "format '{format}' is not supported by the target storage '{id}' - using 'raw' instead"
        ));
    }
    let format = if storage.has_files() { format.unwrap_or(&name.format) } else { "raw" };
    let name = cloudinit_name(owner).filter(|_| drive.is_cloudinit());
    let (size, origin) = (source.size, source.origin);
    let volid = call.allocate(NewDisk { storage, owner, name, format, size, origin }).await?;
    call.log(format!("allocated target volume '{volid}'"));
    drive.set_volume(&volid);
    if !drive.is_unused() {
        drive.set_size(storage.rounded(size));
    }
    Ok(())
}

/// A drive has left its slot: the VM's own disk becomes `unusedN`, and a cloud-init volume is freed.
pub(super) async fn detach(call: &Call, drive: &Drive) -> Result<()> {
    if drive.is_cloudinit() {
        call.discard(&[drive.file().into()]).await;
        call.edit(|vm| vm.cloudinit_built_with.clear())?;
    } else if !drive.is_cdrom() && call.owns(drive.file()) {
        call.edit(|vm| vm.add_unused(drive.file()))?;
    }
    Ok(())
}

/// Destroys the drive's volume if it is the VM's own.
pub(super) async fn destroy(call: &Call, drive: &Drive) -> Result<()> {
    match drive.storage() {
        Some(storage) if !drive.is_removable() && call.owns(drive.file()) => {
            call.require_space(storage)?;
            if call.vm()?.is_held_elsewhere(drive) {
                fail!("unable to delete '{}' - volume is still in use (snapshot?)", drive.file());
            }
            call.free(drive.file()).await
        }
        _ => Ok(()),
    }
}

/// A template's new disks become base volumes at once, unless they are copied from a storage.
pub(super) fn becomes_base(vm: &Vm, drive: &Drive) -> bool {
    vm.flag("template")
        && drive.size_to_allocate().is_some()
        && drive.get("import-from").is_none_or(|source| source.starts_with('/'))
}

pub(super) fn make_base(call: &Call, drive: &mut Drive) -> Result<()> {
    if !drive.is_cdrom() && !drive.is_unused() && call.owns(drive.file()) {
        let volid = call.make_base(drive.file())?;
        drive.props.insert("file".into(), volid);
    }
    Ok(())
}
