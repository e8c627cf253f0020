//! Moving a VM to another node. Its guest notices nothing.

use crate::Storage;
use crate::call::Call;
use crate::error::{Result, fail};
use crate::model::{Drive, Vm};
use crate::schema::{family, split_list};

/// Whatever goes wrong, the exit status is the same. The cause is only in the log.
pub(crate) async fn run(call: Call) -> Result<()> {
    if let Err(error) = attempt(&call).await {
        call.log(format!("ERROR: migration aborted (duration 00:00:00): {error}"));
        fail!("migration aborted");
    }
    call.log("migration finished successfully (duration 00:00:00)");
    Ok(())
}

async fn attempt(call: &Call) -> Result<()> {
    let target = call.text("target");
    let _lock = call.lock().await?;
    let vm = call.unlocked_vm()?;
    check_devices(call, &vm)?;
    for drive in vm.all_drives().iter().filter(|drive| drive.storage().is_some()) {
        let (storage, _) = call.parse_volume(drive.file())?;
        let storage = if storage.is_shared() { storage } else { destination(call, storage)? };
        call.cluster().activate(storage, target)?;
    }
    if call.cluster().dead_nodes.contains(target) {
        fail!("Can't connect to destination address using public key");
    }
    call.log(format!("starting migration of VM {} to node '{target}'", call.vmid));
    check_volumes(call, &vm).map_err(|e| e.prefixed("Problem found while scanning volumes - "))?;
    call.edit(|vm| vm.config.insert("lock".into(), "migrate".into()))?;
    let worked = call.work().await;
    call.edit(|vm| vm.config.remove("lock"))?;
    worked?;
    relocate(call, target)
}

fn check_devices(call: &Call, vm: &Vm) -> Result<()> {
    let is_local = |(key, value): &(&String, &String)| match family(key) {
        "hostpci" | "usb" => {
            vm.prop(key, "host").is_some_and(|host| !host.eq_ignore_ascii_case("spice"))
        }
        "serial" | "parallel" => *value != "socket",
        _ => false,
    };
    let local: Vec<_> = vm.config.iter().filter(is_local).map(|(key, _)| key.as_str()).collect();
    if !local.is_empty() && (vm.is_running() || !call.flag("force")) {
        fail!("can't migrate VM which uses local devices: {}", local.join(", "));
    }
    Ok(())
}

fn is_local(call: &Call, drive: &Drive) -> bool {
    call.parse_volume(drive.file()).is_ok_and(|(storage, _)| !storage.is_shared())
}

fn check_volumes(call: &Call, vm: &Vm) -> Result<()> {
    let mut blocked = false;
    for drive in vm.all_drives().iter().filter(|drive| is_local(call, drive)) {
        let volid = drive.file();
        let (storage, name) = call.parse_volume(volid)?;
        let is_mirrored = !drive.is_cdrom() && !drive.is_unused() && drive.slot != "tpmstate0";
        let problem = if drive.is_removable() {
            "local cdrom image".into()
        } else if let Some(owner) = name.owner.filter(|&owner| owner != call.vmid) {
            format!("owned by other VM (owner = VM {owner})")
        } else if call.cluster().has_linked_clones(storage, &call.node, volid) {
            "referenced by linked clone(s)".into()
        } else if is_mirrored && vm.is_running() && !call.flag("with-local-disks") {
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

/// Moves the config and the VM's own local volumes. A volume keeps its ID where it can.
pub(crate) fn relocate(call: &Call, target: &str) -> Result<()> {
    let mut vm = call.vm()?;
    for drive in vm.all_drives() {
        let old = drive.file();
        let Some(volume) =
            call.find_volume(old).filter(|_| is_local(call, &drive) && call.owns(old))
        else {
            continue;
        };
        let (from, name) = call.parse_volume(old)?;
        let to = destination(call, from)?;
        let mut cluster = call.cluster();
        cluster.volumes.remove(&from.key(&call.node, old));
        let mut new = old.to_owned();
        if to.id != from.id {
            new = to.disk_id(
                call.vmid,
                name.file_name.split('.').next().unwrap_or_default(),
                &name.format,
            );
        }
        if !drive.is_cloudinit() && cluster.volumes.contains_key(&to.key(target, &new)) {
            new =
                to.disk_id(call.vmid, &cluster.free_disk_name(to, target, call.vmid), &name.format);
        }
        cluster.volumes.insert(to.key(target, &new), volume);
        for value in
            [&mut vm.config, &mut vm.pending].into_iter().filter_map(|c| c.get_mut(&drive.slot))
        {
            *value = value.replacen(old, &new, 1);
        }
    }
    call.edit(|stored| {
        (stored.config, stored.pending, stored.node) = (vm.config, vm.pending, target.into());
    })
}
