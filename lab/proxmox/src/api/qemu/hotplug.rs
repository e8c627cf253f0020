//! Which pending changes a running VM takes at once, after qemu-server's `vmconfig_hotplug_pending`.

use super::{cloudinit, command_line, dimms, emulator, pending, unplug};
use crate::call::Call;
use crate::error::{Result, fail};
use crate::model::{Drive, Vm, is_drive};
use crate::schema::{Map, family};

const ALWAYS_LIVE: &str = "description hookscript lock migrate_downtime migrate_speed name onboot \
    protection shares startup tags vmstatestorage";

fn is_always_live(key: &str) -> bool {
    ALWAYS_LIVE.split(' ').any(|live| live == key) || cloudinit::is_key(key)
}

/// Applies what it can of the keys just changed. Returns what went wrong with each.
pub(super) async fn apply(call: &Call, keys: Vec<&String>) -> Result<Map> {
    let mut errors = Map::new();
    let before = call.vm()?;
    for key in before.pending.keys().filter(|key| is_always_live(key)) {
        pending::apply(call, key).await?;
    }
    for key in keys {
        let mut vm = call.vm()?;
        let new = vm.pending.get(key).cloned();
        if new.is_none() && !vm.pending_delete.contains_key(key) {
            continue;
        }
        // New hotplug features count only from the next request on.
        vm.config.insert("hotplug".into(), before.get("hotplug").unwrap_or("1").into());
        let applied = match plug(call, &vm, key, new.as_deref()).await {
            Ok(true) => put_in_force(call, &vm, key).await,
            other => other.map(drop),
        };
        if let Err(error) = applied {
            errors.insert(key.clone(), format!("hotplug problem - {error}\n"));
        }
    }
    if before.can_hotplug("cloudinit") {
        cloudinit::rebuild(call)?;
    }
    Ok(errors)
}

async fn put_in_force(call: &Call, vm: &Vm, key: &str) -> Result<()> {
    // A cloud-init volume that another medium displaces is never freed.
    let displaces_cloudinit = is_drive(key)
        && vm.drive(key).is_some_and(|old| old.is_cloudinit())
        && vm.pending.get(key).is_some_and(|new| !new.starts_with("none"));
    if displaces_cloudinit {
        call.edit(|vm| vm.config.remove(key))?;
    }
    pending::apply(call, key).await?;
    call.edit(|vm| vm.power.as_mut().map(|power| power.unplugged.remove(key))).map(drop)
}

/// Changes the running machine, and returns false if the change must wait. `new` is None for a
/// removal.
async fn plug(call: &Call, vm: &Vm, key: &str, new: Option<&str>) -> Result<bool> {
    let old = vm.get(key);
    let props = |value: &str| call.schema().props(key, value);
    Ok(match family(key) {
        _ if is_always_live(key) => true,
        "cpulimit" | "cpuunits" => true,
        "hotplug" => {
            old.into_iter().chain(new).all(|v| !v.contains("cpu") && !v.contains("memory"))
        }
        "tablet" => vm.can_hotplug("usb"),
        "usb" => vm.can_hotplug("usb") && vm.has_modern_usb(),
        "balloon" => (old == Some("0")) == (new == Some("0")),
        "agent" => old.zip(new).is_some_and(|(old, new)| {
            let [mut old, mut new] = [props(old), props(new)];
            old.remove("fstrim_cloned_disks");
            new.remove("fstrim_cloned_disks");
            old == new
        }),
        "vcpus" if vm.can_hotplug("cpu") => {
            set_cpus(call, vm, new.and_then(|count| count.parse().ok())).await?;
            true
        }
        "memory" if vm.can_hotplug("memory") => {
            set_memory(call, vm, new.and_then(|new| props(new)["current"].parse().ok())).await?;
            true
        }
        "net" => plug_card(call, vm, key, new.map(props)).await?,
        "efidisk" | "tpmstate" => false,
        _ if is_drive(key) => {
            let new = new.map(|value| Drive::parse(call.schema(), key, value));
            plug_drive(call, vm, key, new).await?
        }
        _ => false,
    })
}

async fn set_cpus(call: &Call, vm: &Vm, wanted: Option<u64>) -> Result<()> {
    let most = vm.max_cpus();
    match (wanted.unwrap_or(most), vm.number("vcpus").unwrap_or(most)) {
        (wanted, _) if wanted > most => fail!("you can't add more vcpus than maxcpus"),
        (wanted, present) if wanted < present => unplug::last_cpu(call, vm, present).await,
        _ => Ok(()),
    }
}

/// Modules go in until there is enough, or out until there is no more than is wanted. The config
/// gets the size that results.
async fn set_memory(call: &Call, vm: &Vm, wanted: Option<u64>) -> Result<()> {
    let (wanted, present, least) =
        (wanted.unwrap_or(512), vm.memory_mib(), dimms::static_memory(vm));
    if wanted < least {
        fail!("memory can't be lower than {least} MB");
    }
    let sizes = || dimms::steps(vm).map(|(total, _)| total);
    let reached = if wanted < present {
        unplug::last_module(call, vm, sizes().filter(|size| *size < present).count() - 1).await?;
        sizes().take_while(|size| *size <= wanted).last()
    } else {
        sizes().find(|size| *size >= wanted)
    };
    let Some(reached) = reached else { fail!("you cannot add more memory than max mem!") };
    call.edit(|vm| drop(vm.pending.insert("memory".into(), reached.to_string())))
}

/// A card that becomes another is taken out first, and stays out if the new one is refused.
async fn plug_card(call: &Call, vm: &Vm, slot: &str, new: Option<Map>) -> Result<bool> {
    let old = vm.get(slot).map(|old| call.schema().props(slot, old));
    if let Some((old, new)) = old.as_ref().zip(new.as_ref())
        && !differ(old, new, "model macaddr queues mtu")
        && old.contains_key("bridge")
        && new.contains_key("bridge")
    {
        return command_line::check_bridge(call, new).map(|()| true);
    }
    if !vm.can_hotplug("network") {
        return Ok(false);
    }
    if old.is_some() {
        unplug::device(call, vm, slot).await?;
    }
    if let Some(nic) = new {
        command_line::check_bridge(call, &nic)?;
        command_line::check_card(call, slot, &nic)?;
        emulator::check_model(&nic["model"])?;
    }
    Ok(true)
}

async fn plug_drive(call: &Call, vm: &Vm, slot: &str, new: Option<Drive>) -> Result<bool> {
    let (old, can_plug) = (vm.drive(slot), vm.can_hotplug("disk"));
    if let Some((old, new)) = old.as_ref().zip(new.as_ref()) {
        if old.is_cdrom() != new.is_cdrom() {
            fail!("unable to change media type");
        }
        if old.is_cdrom() {
            return Ok(true);
        }
        if old.file() == new.file() {
            let fixed = "aio cache discard iothread product queues ro ssd vendor";
            if differ(&old.props, &new.props, fixed) {
                return Ok(false);
            }
            return emulator::check_limits(new).map(|()| true);
        }
    }
    // Another volume on a bus that cannot take one is tried all the same, and fails.
    let is_swap = old.is_some() && new.is_some();
    if !can_plug || !(is_swap || matches!(family(slot), "scsi" | "virtio")) {
        return Ok(false);
    }
    if old.is_some() {
        unplug::device(call, vm, slot).await?;
    }
    new.as_ref().map_or(Ok(()), emulator::check_drive).map(|()| true)
}

/// Compares text, so a default that is spelled out differs from one left out.
fn differ(old: &Map, new: &Map, keys: &str) -> bool {
    keys.split(' ').any(|key| old.get(key) != new.get(key))
}
