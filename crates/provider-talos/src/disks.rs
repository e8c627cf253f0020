//! `talos_machine_disks`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use slipway_api::{Error, Kind, Retry};
use slipway_plugin::{Context, DataSource, Diagnostic, Model, Result, async_trait};
use slipway_talos::Reached;

use crate::arguments::{ClientConfiguration, ReadTimeout, is_address};
use crate::notices::cannot;
use crate::provider::Talos;

const LONGEST_SELECTOR: usize = 4096;
/// A disk without its empty fields.
const FILLED: &str = "filled_disk";
static HAS_FIELD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\bhas\s*\(\s*disk\s*\.").expect("it is valid"));
const UNITS: [(&str, &str); 6] =
    [("kB", "KiB"), ("MB", "MiB"), ("GB", "GiB"), ("TB", "TiB"), ("PB", "PiB"), ("EB", "EiB")];

/// Lists the disks of a Talos node. The node may be in maintenance mode.
#[derive(Model)]
pub(crate) struct Disks {
    /// Always `machine_disks`.
    #[tf(computed)]
    id: Option<String>,
    /// The IP address or host name of the node.
    #[tf(check = is_address)]
    node: String,
    /// The address to connect to in order to reach the node: another address of the node, or a
    /// control plane that forwards requests to it. Defaults to `node`.
    #[tf(optional, computed, check = is_address)]
    endpoint: Option<String>,
    /// The credentials for the Talos API, usually `client_configuration` of
    /// `talos_machine_secrets`.
    client_configuration: ClientConfiguration,
    /// A CEL expression that selects disks, such as `disk.size > 10u * GiB`. Without it, all disks
    /// are listed.
    #[tf(check = is_selector)]
    selector: Option<String>,
    /// How long to wait for the node to answer. Defaults to 10 minutes.
    timeouts: Option<ReadTimeout>,
    /// The node's disks that match `selector`.
    #[tf(computed)]
    disks: Option<Vec<Disk>>,
}

macro_rules! disk {
    ($(#[doc = $doc:literal] $field:ident: $kind:ty,)*) => {
        #[derive(Model)]
        struct Disk {
            $(#[doc = $doc] $field: $kind,)*
        }

        impl From<slipway_talos::Disk> for Disk {
            fn from(disk: slipway_talos::Disk) -> Self {
                Self { $($field: disk.$field,)* }
            }
        }
    };
}

disk! {
    /// The device path, such as `/dev/sda`.
    dev_path: String,
    /// The symbolic links that point to the device, such as those in `/dev/disk/by-id`.
    symlinks: Vec<String>,
    /// The size of the disk, in bytes.
    size: u64,
    /// The size of the disk as readable text, with a unit.
    pretty_size: String,
    /// The optimal size of an I/O request, in bytes.
    io_size: u64,
    /// The size of a sector, in bytes.
    sector_size: u64,
    /// Whether the disk is read-only.
    readonly: bool,
    /// Whether the disk is an optical drive.
    cdrom: bool,
    /// Whether the disk is a rotating hard disk.
    rotational: bool,
    /// The model name that the disk reports.
    model: String,
    /// The serial number that the disk reports.
    serial: String,
    /// The kernel's module alias for the device.
    modalias: String,
    /// The World Wide Identifier (WWID) of the disk.
    wwid: String,
    /// The UUID that the disk reports.
    uuid: String,
    /// The path of the disk on its bus.
    bus_path: String,
    /// The subsystem of the device in sysfs.
    sub_system: String,
    /// How the disk is attached, such as `nvme` or `virtio`.
    transport: String,
    /// The underlying disks, if this device is built from other disks.
    secondary_disks: Vec<String>,
}

fn compile(selector: &str) -> Result<cel::Program, String> {
    if selector.len() > LONGEST_SELECTOR {
        return Err(format!("A selector may have at most {LONGEST_SELECTOR} bytes."));
    }
    // Talos's disk is a protobuf message, which has a field only if it is not empty.
    let selector = HAS_FIELD.replace_all(selector, format!("has({FILLED}."));
    cel::Program::compile(if selector.is_empty() { "true" } else { &selector })
        .map_err(|cause| cause.to_string())
}

fn is_selector(selector: String) -> Result<(), String> {
    compile(&selector).map(drop)
}

/// Evaluates a selector with the names that Talos gives it.
fn selects(selector: &cel::Program, disk: &slipway_talos::Disk) -> Result<bool, String> {
    let mut names = cel::Context::default();
    let disk = cel::to_value(disk).map_err(|cause| cause.to_string())?;
    if let cel::Value::Map(fields) = &disk {
        let mut filled = HashMap::clone(&fields.map);
        filled.retain(|_, value| !value.is_zero());
        names.add_variable_from_value(FILLED, filled);
    }
    names.add_variable_from_value("disk", disk);
    names.add_variable_from_value("system_disk", false);
    for ((decimal, binary), power) in UNITS.into_iter().zip(1..) {
        names.add_variable_from_value(decimal, 1000_u64.pow(power));
        names.add_variable_from_value(binary, 1024_u64.pow(power));
    }
    names.add_function("glob", glob).map_err(|cause| cause.to_string())?;
    match selector.execute(&names).map_err(|cause| format!("{cause}."))? {
        cel::Value::Bool(is_selected) => Ok(is_selected),
        _ => Err("The selector must evaluate to true or false.".into()),
    }
}

/// Only `*` is special.
fn glob(pattern: Arc<String>, text: Arc<String>) -> bool {
    let parts: Vec<_> = pattern.split('*').map(regex::escape).collect();
    Regex::new(&format!("(?s)^{}$", parts.join(".*"))).is_ok_and(|it| it.is_match(&text))
}

#[async_trait]
impl DataSource for Disks {
    type Provider = Talos;

    async fn read(mut self, talos: &Talos, cx: &Context) -> Result<Self> {
        let endpoint = self.endpoint.get_or_insert(self.node.clone());
        let route = talos.access(&self.client_configuration, &self.node, Some(endpoint))?.route;
        let list = || async {
            let (Reached::Configured(node) | Reached::Maintenance(node)) = route.reach().await?;
            let disks = Some(node.disks().await?).filter(|disks| !disks.is_empty());
            disks
                .ok_or_else(|| Error::new(Kind::Unavailable, "Talos has not detected any disk yet"))
        };
        let found =
            Retry::new(&cx.deadline(ReadTimeout::of(&self.timeouts)), "the node to list its disks")
                .race(list)
                .await;
        let found = found.map_err(|error| cannot("list the disks of", &self.node, error))?;

        let invalid = |cause| Diagnostic::invalid(cause).at(Self::SELECTOR);
        let selector = compile(self.selector.as_deref().unwrap_or_default()).map_err(invalid)?;
        let mut disks = Vec::new();
        for disk in found {
            if selects(&selector, &disk).map_err(invalid)? {
                disks.push(disk.into());
            }
        }
        Ok(Self { id: Some("machine_disks".into()), disks: Some(disks), ..self })
    }
}
