//! Who may set which key of a config.

use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{Drive, drives, is_drive};
use crate::schema::{Map, family, split_list};

/// The keys that each privilege covers. Any key that is not here, or a device, is for root alone.
const COVERED: [(&[&str], &str); 8] = [
    (&["VM.Config.CPU"], "cores cpu cpulimit cpuunits numa smp sockets vcpus"),
    (&["VM.Config.Memory"], "memory balloon shares allow-ksm"),
    (&["VM.Config.HWType"], "acpi hotplug kvm machine scsihw smbios tablet vga watchdog audio rng"),
    (
        &["VM.Config.Options"],
        "agent autostart bios description keyboard localtime migrate_downtime migrate_speed name onboot \
         ostype protection reboot startdate startup tdf template",
    ),
    (&["VM.PowerMgmt"], "freeze"),
    (&["VM.Config.Disk"], "boot bootdisk vmstatestorage"),
    (&["VM.Config.Network"], "net"),
    (
        &["VM.Config.Cloudinit", "VM.Config.Network"],
        "cicustom cipassword citype ciuser ciupgrade nameserver searchdomain sshkeys ipconfig",
    ),
];

/// What the name of a key alone decides. Deleting needs as much as setting.
pub(super) fn check_key(call: &Call, key: &str) -> Result<()> {
    let is_device = ["unused", "serial", "usb", "hostpci", "virtiofs"].contains(&family(key));
    if call.is_root() || is_drive(key) || is_device || key == "tags" {
        return Ok(());
    }
    let covering = COVERED.iter().find(|(_, keys)| keys.split(' ').any(|k| k == family(key)));
    let Some((privileges, _)) = covering else { fail!("only root can set '{key}' config") };
    call.require_on_vm(privileges)?;
    if key == "startup" {
        call.require("/", &["Sys.Modify"])?;
    }
    Ok(())
}

/// What the value of a device decides. Changing one checks both the old value and the new.
pub(super) fn check_device(call: &Call, key: &str, value: &str) -> Result<()> {
    match family(key) {
        "virtiofs" => call.require_on_vm(&["VM.Config.Disk"])?,
        "serial" | "usb" | "hostpci" => call.require_on_vm(&["VM.Config.HWType"])?,
        _ => {}
    }
    check_host_resource(call, key, value)?;
    let has_rom = || call.schema().props(key, value).contains_key("romfile");
    if family(key) == "hostpci" && !call.is_root() && has_rom() {
        return Err(ApiError::parameter(key, "only root@pam can set 'romfile' option"));
    }
    Ok(())
}

/// Whether the caller may use what the device takes from the host.
pub(super) fn check_host_resource(call: &Call, key: &str, value: &str) -> Result<()> {
    if call.is_root() {
        return Ok(());
    }
    let prop = |name| call.schema().props(key, value).remove(name);
    let use_mapping = |kind, name: Option<String>| match name {
        Some(name) => call.require(&format!("/mapping/{kind}/{name}"), &["Mapping.Use"]),
        None => fail!("either 'host' or 'mapping' must be set."),
    };
    match family(key) {
        "net" => check_bridge(call, &call.schema().props(key, value)),
        "virtiofs" => use_mapping("dir", prop("dirid")),
        "serial" if value == "socket" => Ok(()),
        "usb" if prop("host").is_some_and(|host| host.eq_ignore_ascii_case("spice")) => Ok(()),
        "usb" if prop("host").is_none() => use_mapping("usb", prop("mapping")),
        "serial" | "usb" => fail!("only root can set '{key}' config for real devices"),
        "hostpci" if prop("host").is_some() => {
            fail!("only root can set '{key}' config for non-mapped devices")
        }
        "hostpci" => use_mapping("pci", prop("mapping")),
        "rng" if prop("source").as_deref() == Some("/dev/hwrng") => {
            call.require("/mapping/hwrng", &["Mapping.Use"])
        }
        _ => Ok(()),
    }
}

fn check_bridge(call: &Call, nic: &Map) -> Result<()> {
    let Some(bridge) = nic.get("bridge") else { return Ok(()) };
    let path = format!("/sdn/zones/localnetwork/{bridge}");
    let trunks = nic.get("trunks").into_iter().flat_map(|trunks| split_list(trunks));
    let tags: Vec<_> =
        trunks.flat_map(|range| range.split('-')).chain(nic.get("tag").map(|t| &**t)).collect();
    if tags.is_empty() {
        return call.require(&path, &["SDN.Use"]);
    }
    tags.iter().try_for_each(|tag| call.require(&format!("{path}/{tag}"), &["SDN.Use"]))
}

/// For changing or removing a drive of an existing VM.
pub(super) fn check_drive(call: &Call, drive: &Drive) -> Result<()> {
    if drive.is_cloudinit() {
        call.require_on_vm(&["VM.Config.Cloudinit"])?;
    }
    let is_cdrom = drive.is_cloudinit() || drive.is_cdrom();
    call.require_on_vm(&[if is_cdrom { "VM.Config.CDROM" } else { "VM.Config.Disk" }])
}

/// For the storages and volumes that new values name.
pub(super) fn check_storages(call: &Call, config: &Map) -> Result<()> {
    for drive in drives(call.schema(), config) {
        match (drive.file(), drive.storage()) {
            ("none", _) => {}
            _ if drive.file().ends_with(":cloudinit") => {}
            ("cdrom", _) if drive.is_cdrom() => call.require("/", &["Sys.Console"])?,
            (_, Some(storage)) if !drive.is_cdrom() && drive.size_to_allocate().is_some() => {
                call.require_space(storage)?;
                call.image_storage(storage)?;
            }
            (volid, storage) => {
                call.check_volume_access(volid)?;
                if storage.is_some()
                    && !["images", "iso"].contains(&call.parse_volume(volid)?.1.content)
                {
                    let problem = "content type needs to be 'images' or 'iso'";
                    return Err(ApiError::parameter(&drive.slot, problem));
                }
            }
        }
        if let Some(source) = drive.get("import-from") {
            check_import(call, &drive.slot, source)?;
        }
    }
    Ok(())
}

fn check_import(call: &Call, slot: &str, source: &str) -> Result<()> {
    if !source.starts_with('/') {
        let (_, name) = call.parse_volume(source)?;
        if let Some(owner) = name.owner {
            return call.require(&format!("/vms/{owner}"), &["VM.Clone"]);
        }
        if name.content != "import" {
            let problem = format!(
                "{source} has wrong type '{}' - needs to be 'images' or 'import'",
                name.content
            );
            return Err(ApiError::parameter(slot, problem));
        }
    }
    call.check_volume_access(source)
}
