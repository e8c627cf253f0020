//! Moving a VM to another node. Its guest notices nothing.

use super::host;
use crate::Storage;
use crate::call::Call;
use crate::error::{Result, fail};
use crate::model::{Drive, Vm};
use crate::schema::{Map, family, split_list};

/// The exit status tells only how far it came. The cause is in the log.
pub(crate) async fn run(call: Call) -> Result<()> {
    match attempt(&call).await {
        Ok(Ending::Moved) => {
            call.log("migration finished successfully (duration 00:00:00)");
            Ok(())
        }
        Ok(Ending::NoRoom) => {
            call.log(format!("[{}] {}", call.text("target"), host::NO_MEMORY));
            call.log("ERROR: online migrate failure - remote command failed with exit code 255");
            call.log("ERROR: migration finished with problems (duration 00:00:00)");
            fail!("migration problems");
        }
        Err(error) => {
            call.log(format!("ERROR: migration aborted (duration 00:00:00): {error}"));
            fail!("migration aborted");
        }
    }
}

enum Ending {
    Moved,
    /// QEMU did not start on the other node, and the VM runs on where it was.
    NoRoom,
}

async fn attempt(call: &Call) -> Result<Ending> {
    let target = call.text("target");
    let lock = call.lock().await?;
    let vm = call.unlocked_vm()?;
    check_devices(call, &vm)?;
    for drive in every_drive(&vm).iter().filter(|drive| drive.storage().is_some()) {
        let storage = check_destination(call, drive.file())?;
        call.cluster().activate(storage, target)?;
    }
    if call.cluster().dead_nodes.contains(target) {
        fail!("Can't connect to destination address using public key");
    }
    call.log(format!("starting migration of VM {} to node '{target}'", call.vmid));
    check_volumes(call, &vm).map_err(|e| e.prefixed("Problem found while scanning volumes - "))?;
    check_formats(call, &vm)?;
    let claim = if vm.is_running() { host::claim(call, target)? } else { None };
    if vm.is_running() && claim.is_none() {
        return Ok(Ending::NoRoom);
    }
    call.hold_config("migrate", lock).await?;
    relocate(call, target).map(|()| Ending::Moved)
}

fn every_drive(vm: &Vm) -> Vec<Drive> {
    [vm.all_drives(), vm.snapshot_drives()].concat()
}

/// The storage that has the volume on the other node.
pub(super) fn check_destination<'a>(call: &'a Call, volid: &str) -> Result<&'a Storage> {
    let (storage, name) = call.parse_volume(volid)?;
    let storage = if storage.is_shared() { storage } else { destination(call, storage)? };
    storage.check_node(call.text("target"))?;
    if !storage.holds(name.content) {
        let (content, id) = (name.content, &storage.id);
        fail!("{volid}: content type '{content}' is not available on storage '{id}'");
    }
    Ok(storage)
}

/// What keeps the memory of a running VM from being saved or sent.
fn unportable(vm: &Vm) -> Vec<&'static str> {
    let has = |name: &&str| vm.config.keys().any(|key| family(key) == *name);
    ["amd-sev", "intel-tdx", "virtiofs"].into_iter().filter(has).collect()
}

pub(super) fn check_state_is_portable(vm: &Vm) -> Result<()> {
    match unportable(vm).join(", ").as_str() {
        "" => Ok(()),
        names => fail!("Cannot live-migrate, snapshot (with RAM), or hibernate a VM with: {names}"),
    }
}

fn check_devices(call: &Call, vm: &Vm) -> Result<()> {
    let is_local = |(key, value): &(&String, &String)| match family(key) {
        "hostpci" | "usb" => {
            vm.prop(key, "host").is_some_and(|host| !host.eq_ignore_ascii_case("spice"))
        }
        "serial" | "parallel" => *value != "socket",
        name => name == "ivshmem",
    };
    let mut local: Vec<_> = vm.config.iter().filter(is_local).map(|(key, _)| &**key).collect();
    if vm.is_running() {
        local.extend(unportable(vm));
    }
    if !local.is_empty() && (vm.is_running() || !call.flag("force")) {
        fail!("can't migrate VM which uses local devices: {}", local.join(", "));
    }
    let target = call.text("target");
    let missing = host::unmapped_slots(call, target, vm).join(", ");
    if !missing.is_empty() {
        fail!("can't migrate to '{target}': missing mapped devices {missing}");
    }
    let slots = [vm.slots("hostpci"), vm.slots("usb")].concat().into_iter();
    let mapped = slots.filter_map(|slot| Some(format!("{slot}:{}", vm.prop(&slot, "mapping")?)));
    let mapped = mapped.collect::<Vec<_>>().join(", ");
    if vm.is_running() && !mapped.is_empty() {
        fail!("can't live migrate running VM which uses following mapped devices: {mapped}");
    }
    Ok(())
}

/// QEMU copies the disks that a running VM has attached. The storages exchange all the rest.
fn is_mirrored(vm: &Vm, drive: &Drive) -> bool {
    vm.is_running()
        && !(drive.is_cdrom() || drive.is_unused() || drive.slot == "tpmstate0")
        && vm.drive(&drive.slot).is_some_and(|live| live.file() == drive.file())
}

/// A storage converts nothing that it sends to another.
fn check_formats(call: &Call, vm: &Vm) -> Result<()> {
    for drive in every_drive(vm).iter().filter(|it| is_local(call, it) && !is_mirrored(vm, it)) {
        let (volid, format) = (drive.file(), call.parse_volume(drive.file())?.1.format);
        let to = check_destination(call, volid)?;
        if !to.has_files() && format != "raw" {
            fail!(
                "storage migration for '{volid}' to storage '{}' failed - unsupported format '{format}' for storage type lvmthin",
                to.id
            );
        }
    }
    Ok(())
}

fn is_local(call: &Call, drive: &Drive) -> bool {
    call.parse_volume(drive.file()).is_ok_and(|(storage, _)| !storage.is_shared())
}

fn check_volumes(call: &Call, vm: &Vm) -> Result<()> {
    let mut blocked = false;
    let in_snapshots = vm.snapshot_drives();
    for drive in every_drive(vm) {
        let volid = drive.file();
        if volid == "cdrom" || (volid.starts_with('/') && drive.get("shared") != Some("1")) {
            let problem = if volid == "cdrom" { "local cdrom drive" } else { "local file/device" };
            call.log(format!("can't migrate local disk '{volid}': {problem}"));
            blocked = true;
        }
        if !is_local(call, &drive) {
            continue;
        }
        let (storage, name) = call.parse_volume(volid)?;
        let has_snapshots = !drive.is_cdrom() && in_snapshots.iter().any(|it| it.file() == volid);
        let problem = if drive.is_removable() {
            "local cdrom image".into()
        } else if let Some(owner) = name.owner.filter(|&owner| owner != call.vmid) {
            format!("owned by other VM (owner = VM {owner})")
        } else if has_snapshots && vm.is_running() {
            "online storage migration not possible if non-replicated snapshot exists".into()
        } else if has_snapshots && name.format != "qcow2" {
            "non-migratable snapshot exists".into()
        } else if call.cluster().has_linked_clones(storage, &call.node, volid) {
            "referenced by linked clone(s)".into()
        } else if is_mirrored(vm, &drive) && !call.flag("with-local-disks") {
            "can't live migrate attached local disks without with-local-disks option".into()
        } else if let Some(base) = name.base {
            fail!(
                "can't migrate '{volid}' as it's a clone of '{}'",
                base.rsplit('/').next().unwrap_or(&base)
            );
        } else if let Err(error) = call.existing_volume(volid) {
            error.to_string()
        } else {
            call.log(format!("found local disk '{volid}'"));
            continue;
        };
        call.log(format!("can't migrate local disk '{volid}': {problem}"));
        blocked = true;
    }
    if blocked {
        fail!("can't migrate VM - check log");
    }
    Ok(())
}

/// Where `targetstorage` sends the volumes of a storage.
fn destination<'a>(call: &'a Call, source: &'a Storage) -> Result<&'a Storage> {
    let pairs = || split_list(call.text("targetstorage")).filter(|&pair| pair != "1");
    let mapped = pairs().find_map(|pair| pair.strip_prefix(&source.id)?.strip_prefix(':'));
    mapped
        .or_else(|| pairs().find(|pair| !pair.contains(':')))
        .map_or(Ok(source), |id| call.server.storage(id))
}

/// Moves the config and the VM's own local volumes.
pub(crate) fn relocate(call: &Call, target: &str) -> Result<()> {
    let vm = call.vm()?;
    let mirrored = Vec::from_iter(vm.drives().into_iter().filter(|it| is_mirrored(&vm, it)));
    let sent = every_drive(&vm).into_iter().filter(|drive| !is_mirrored(&vm, drive));
    let volid = |drive: &Drive| drive.file().to_owned();
    let sent = sent.map(|drive| volid(&drive)).chain(vm.saved_states()).map(|old| (old, false));
    let mut renamed = Map::new();
    for (old, is_mirrored) in sent.chain(mirrored.iter().map(|drive| (volid(drive), true))) {
        if let Some(new) = carry(call, &old, target, is_mirrored)? {
            renamed.insert(old, new);
        }
    }
    call.edit(|vm| {
        let snapshots = vm.snapshots.values_mut().map(|snapshot| &mut snapshot.config);
        for value in snapshots.chain([&mut vm.config, &mut vm.pending]).flat_map(Map::values_mut) {
            let old = value.split(',').next().unwrap_or_default();
            if let Some(new) = renamed.get(old) {
                *value = value.replacen(old, new, 1);
            }
        }
        // The other node writes the entry of a mirrored disk, and spells its format out.
        for mut drive in mirrored {
            let Some(new) = renamed.get(drive.file()) else { continue };
            drive.set_volume(new);
            drive.props.extend(call.parse_volume(new).map(|(_, it)| ("format".into(), it.format)));
            vm.config.insert(drive.slot.clone(), drive.print());
        }
        vm.node = target.into();
    })
}

/// Returns the volume's new ID, if it had to move. One that is sent keeps its name where it can.
fn carry(call: &Call, old: &str, target: &str, is_mirrored: bool) -> Result<Option<String>> {
    let Some(volume) = call.find_volume(old).filter(|_| call.owns(old)) else { return Ok(None) };
    let (from, name) = call.parse_volume(old)?;
    if from.is_shared() {
        return Ok(None);
    }
    let to = destination(call, from)?;
    let format = if to.has_files() { &name.format } else { "raw" };
    let stem = name.file_name.split('.').next().unwrap_or_default();
    let mut new = if to.id == from.id { old.into() } else { to.disk_id(call.vmid, stem, format) };
    let mut cluster = call.cluster();
    cluster.volumes.remove(&from.key(&call.node, old));
    let is_taken = stem.contains("-disk-") && cluster.volumes.contains_key(&to.key(target, &new));
    if is_mirrored || is_taken {
        new = to.disk_id(call.vmid, &cluster.free_disk_name(to, target, call.vmid), format);
    }
    cluster.volumes.insert(to.key(target, &new), volume);
    Ok(Some(new))
}
