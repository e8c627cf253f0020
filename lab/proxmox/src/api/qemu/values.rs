//! How config values are checked and rewritten on their way in, beyond the schema.

use std::collections::BTreeSet;

use base64::Engine;
use percent_encoding::percent_decode_str;

use super::command_line::highest_revision;
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{Drive, is_drive, random_mac};
use crate::schema::{Map, family, regex, split_list};

/// The call's config keys, with drives and NICs in the server's spelling.
pub(super) fn incoming(call: &Call) -> Result<Map> {
    let mut config = call.config_params();
    if let Some(cdrom) = config.remove("cdrom") {
        let media = if cdrom.contains("media=") { "" } else { ",media=cdrom" };
        config.insert("ide2".into(), format!("{cdrom}{media}"));
    }
    for (key, value) in &mut config {
        match family(key) {
            "description" => {}
            _ if value.contains(['\n', '\r']) => {
                fail!("unable to parse value of '{key}' - property contains a line feed")
            }
            "sshkeys" => check_ssh_keys(value)?,
            "cpuunits" if value.parse::<u32>().is_ok_and(|units| units > 10_000) => {
                *value = "10000".into();
            }
            "tags" => {
                let tags: BTreeSet<_> = split_list(value).map(str::to_lowercase).collect();
                *value = Vec::from_iter(tags).join(";");
            }
            "vmgenid" if value == "1" => *value = uuid::Uuid::new_v4().to_string(),
            "net" => {
                let mut nic = call.schema().props(key, value);
                nic.entry("macaddr".into()).or_insert_with(random_mac);
                *value = call.schema().print(key, &nic);
            }
            _ if is_drive(key) => {
                let drive = Drive::parse(call.schema(), key, value);
                check_drive(call, &drive)?;
                *value = drive.print();
            }
            _ => {}
        }
    }
    Ok(config)
}

/// The lines of an `sshkeys` value.
pub(super) fn ssh_keys(encoded: &str) -> Vec<String> {
    let text = percent_decode_str(encoded).decode_utf8_lossy();
    text.lines().filter(|line| !line.trim().is_empty()).map(String::from).collect()
}

fn check_ssh_keys(encoded: &str) -> Result<()> {
    let is_key = |line: &String| {
        let words: Vec<_> = line.split_whitespace().collect();
        words.windows(2).any(|pair| is_public_key(pair[0], pair[1]))
    };
    if !ssh_keys(encoded).iter().all(is_key) {
        fail!("SSH public key validation error");
    }
    Ok(())
}

/// A key is a run of strings with their lengths, and the first one repeats its type.
fn is_public_key(kind: &str, encoded: &str) -> bool {
    let blob = base64::engine::general_purpose::STANDARD.decode(encoded).unwrap_or_default();
    let (mut rest, mut fields) = (blob.as_slice(), Vec::new());
    while let Some((length, tail)) = rest.split_first_chunk() {
        let Some((field, tail)) = tail.split_at_checked(u32::from_be_bytes(*length) as usize)
        else {
            return false;
        };
        fields.push(field);
        rest = tail;
    }
    rest.is_empty() && fields.len() > 1 && fields[0] == kind.as_bytes()
}

pub(super) fn check_hookscript(call: &Call, script: &str) -> Result<()> {
    if call.parse_volume(script)?.1.content != "snippets" {
        fail!("'{script}' is not in the snippets directory");
    }
    match call.find_volume(script) {
        None => fail!("script '{script}' does not exist"),
        Some(file) if file.mode & 0o111 == 0 => fail!("script '{script}' is not executable"),
        Some(_) => Ok(()),
    }
}

/// What is checked only as the key is written, after the digest and after other keys.
pub(super) fn check_late(call: &Call, key: &str, value: &str) -> Result<()> {
    match key {
        "machine" => check_machine(&call.schema().props(key, value)),
        "vga" => check_clipboard(&call.schema().props(key, value)),
        // Never on the pool that a new VM is about to join.
        "tags" => call.require(&format!("/vms/{}", call.vmid), &["VM.Config.Options"]),
        _ => Ok(()),
    }
}

fn check_clipboard(vga: &Map) -> Result<()> {
    match vga.get("type").filter(|_| vga.contains_key("clipboard")) {
        Some(kind) if kind == "none" || kind.starts_with("serial") => {
            fail!("vga type {kind} is not compatible with VNC clipboard")
        }
        _ => Ok(()),
    }
}

fn check_machine(machine: &Map) -> Result<()> {
    let is_q35 = machine.get("type").is_some_and(|kind| kind.contains("q35"));
    match machine.get("viommu") {
        Some(viommu) if viommu == "intel" && !is_q35 => {
            fail!("to use Intel vIOMMU please set the machine type to q35")
        }
        None if machine.contains_key("aw-bits") => {
            fail!("cannot set aw-bits if no vIOMMU is configured")
        }
        _ => Ok(()),
    }
}

fn check_drive(call: &Call, drive: &Drive) -> Result<()> {
    let refuse = |problem: &str| Err(ApiError::parameter(&drive.slot, problem));
    if !drive.is_coherent() {
        return refuse("unable to parse drive options");
    }
    if drive.get("import-from").is_some() {
        if drive.size_to_allocate() != Some(0) {
            return refuse(
                "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>",
            );
        }
        let needed: &[_] = match drive.slot.as_str() {
            "efidisk0" => &["efitype", "pre-enrolled-keys"],
            "tpmstate0" => &["version"],
            _ => &[],
        };
        if let Some(missing) = needed.iter().find(|key| drive.get(key).is_none()) {
            return refuse(&format!("need to specify '{missing}' when using 'import-from'"));
        }
    }
    let exists =
        drive.storage().is_some() && drive.size_to_allocate().is_none() && !drive.is_cloudinit();
    if exists && call.parse_volume(drive.file())?.1.content == "iso" && !drive.is_cdrom() {
        return refuse("explicit 'media=cdrom' is required for iso images");
    }
    Ok(())
}

pub(super) fn boot_order(devices: &[String]) -> String {
    if devices.is_empty() { String::new() } else { format!("order={}", devices.join(";")) }
}

/// For Windows, `machine` with today's version, unless it names one.
pub(super) fn pinned_machine(call: &Call, machine: Option<&str>) -> Option<String> {
    let mut props = call.schema().props("machine", machine.unwrap_or_default());
    let chipset = match props.get("type").map_or("pc", String::as_str) {
        "pc" => "i440fx",
        "q35" => "q35",
        _ => return None,
    };
    let (version, _) = call.server.qemu.rsplit_once('.')?;
    let revision = match highest_revision(version) {
        0 => String::new(),
        revision => format!("+pve{revision}"),
    };
    props.insert("type".into(), format!("pc-{chipset}-{version}{revision}"));
    Some(call.schema().print("machine", &props))
}

/// Leaves a password alone if it is already a hash.
pub(super) fn hashed(password: &str) -> Result<String> {
    if regex!(r"^\$([156]|2[ay])(\$.+){2}").is_match(password) {
        return Ok(password.into());
    }
    let salt = hex::encode(rand::random::<[u8; 4]>());
    let hash =
        sha_crypt::sha256_crypt_b64(password.as_bytes(), salt.as_bytes(), &Default::default());
    Ok(format!("$5${salt}${}", hash.map_err(|_| ApiError::failed("unable to hash the password"))?))
}
