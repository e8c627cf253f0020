//! Which pending changes a running VM takes at once.

use super::{boot, cloudinit, pending};
use crate::call::Call;
use crate::error::{Result, fail};
use crate::model::{Drive, Vm, is_drive};
use crate::schema::{Map, family};

const ALWAYS_LIVE: &str = "description hookscript lock migrate_downtime migrate_speed name onboot \
    protection shares startup tags vmstatestorage cpulimit cpuunits";
/// How long the server watches for a device to go, in seconds.
const UNPLUG_WAIT: f64 = 6.0;

/// Applies what it can of the keys just changed. Returns what went wrong with each.
pub(super) async fn apply(call: &Call, keys: Vec<&String>) -> Result<Map> {
    let mut errors = Map::new();
    let before = call.vm()?;
    for key in keys {
        let new = before.pending.get(key).map(String::as_str);
        if new.is_none() && !before.pending_delete.contains_key(key) {
            continue;
        }
        let applied = match is_live(call, &before, key, new) {
            Ok(true) if new.is_none() => unplug(call, key).await,
            Ok(true) => pending::apply(call, key).await,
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

/// A removal that the guest ignores stays pending.
async fn unplug(call: &Call, key: &str) -> Result<()> {
    let is_pci = matches!(family(key), "virtio" | "net");
    if is_pci && !call.server.guests.releases_devices(call.vmid).await {
        call.server.sleep(UNPLUG_WAIT).await;
        fail!("error on hot-unplugging device '{key}' - still busy in guest?");
    }
    pending::apply(call, key).await
}

/// `new` is None for a removal.
fn is_live(call: &Call, vm: &Vm, key: &str, new: Option<&str>) -> Result<bool> {
    let old = vm.get(key);
    let props = |value: &str| call.schema().props(key, value);
    Ok(match family(key) {
        name if ALWAYS_LIVE.split(' ').any(|live| live == name) || cloudinit::is_key(key) => true,
        "hotplug" => {
            old.into_iter().chain(new).all(|v| !v.contains("cpu") && !v.contains("memory"))
        }
        "tablet" => vm.can_hotplug("usb"),
        "usb" => {
            let modern = ["l26", "win8", "win10", "win11"];
            vm.can_hotplug("usb") && vm.get("ostype").is_some_and(|os| modern.contains(&os))
        }
        "balloon" => (old == Some("0")) == (new == Some("0")),
        "agent" => old.zip(new).is_some_and(|(old, new)| {
            let [mut old, mut new] = [props(old), props(new)];
            old.remove("fstrim_cloned_disks");
            new.remove("fstrim_cloned_disks");
            old == new
        }),
        "vcpus" if vm.can_hotplug("cpu") => {
            if new.and_then(|count| count.parse::<u64>().ok()).is_some_and(|n| n > vm.max_cpus()) {
                fail!("you can't add more vcpus than maxcpus");
            }
            true
        }
        "memory" if vm.can_hotplug("memory") => {
            if new.and_then(|new| props(new)["current"].parse().ok()).unwrap_or(512u64) < 1024 {
                fail!("memory can't be lower than 1024 MB");
            }
            true
        }
        "net" => {
            let (old, new) = (old.map(props), new.map(props));
            let same_device = old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| {
                !differ(old, new, "model macaddr queues mtu")
                    && old.contains_key("bridge")
                    && new.contains_key("bridge")
            });
            let live = same_device || vm.can_hotplug("network");
            if let Some(nic) = new.filter(|_| live) {
                boot::check_bridge(call, &nic)?;
            }
            live
        }
        "efidisk" | "tpmstate" => false,
        _ if is_drive(key) => {
            drive_is_live(vm, key, new.map(|value| Drive::parse(call.schema(), key, value)))?
        }
        _ => false,
    })
}

fn drive_is_live(vm: &Vm, slot: &str, new: Option<Drive>) -> Result<bool> {
    if let Some((old, new)) = vm.drive(slot).zip(new) {
        if old.is_cdrom() != new.is_cdrom() {
            fail!("unable to change media type");
        }
        if old.is_cdrom() {
            return Ok(true);
        }
        if old.file() == new.file() {
            let fixed = "aio cache discard iothread product queues ro ssd vendor";
            return Ok(!differ(&old.props, &new.props, fixed));
        }
    }
    let is_live = vm.can_hotplug("disk") && ["scsi", "virtio"].contains(&family(slot));
    // qemu-server's `vm_deviceunplug`, which goes by the boot order that is in force.
    let boots = match vm.prop("boot", "order") {
        Some(_) => vm.boot_order().iter().any(|device| device == slot),
        None => vm.get("bootdisk") == Some(slot),
    };
    if is_live && boots && vm.get(slot).is_some() {
        fail!("can't unplug bootdisk '{slot}'");
    }
    Ok(is_live)
}

/// Compares text, so a default that is spelled out differs from one left out.
fn differ(old: &Map, new: &Map, keys: &str) -> bool {
    keys.split(' ').any(|key| old.get(key) != new.get(key))
}
