//! A VM: its config file and its process.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Drive, MIB, NODE_CPUS, Snapshot, drives, now, sha1};
use crate::error::{Result, fail};
use crate::schema::{Map, Schema, family, hotplug_features, split_list};
use crate::{GuestOs, GuestSpec};

#[derive(Clone)]
pub(crate) struct Vm {
    pub node: String,
    pub config: Map,
    pub pending: Map,
    /// Keys to remove, and whether their volumes are to be destroyed.
    pub pending_delete: BTreeMap<String, bool>,
    /// For each key that changed since the cloud-init image was built, the value that the image has.
    pub cloudinit_built_with: BTreeMap<String, Option<String>>,
    pub snapshots: BTreeMap<String, Snapshot>,
    pub power: Option<Power>,
    pub starts: u32,
    pub(super) schema: &'static Schema,
}

/// A running QEMU process.
#[derive(Clone)]
pub(crate) struct Power {
    pub since: u64,
    pub os: GuestOs,
    pub spec: GuestSpec,
    /// Devices that are in the config, and that a hotplug took out before it failed.
    pub unplugged: BTreeSet<String>,
}

impl Vm {
    /// A claim on an ID: a config that holds nothing but a lock.
    pub fn claim(schema: &'static Schema, node: &str, lock: &str) -> Self {
        Self {
            node: node.into(),
            config: [("lock".into(), lock.into())].into(),
            pending: Map::new(),
            pending_delete: BTreeMap::new(),
            cloudinit_built_with: BTreeMap::new(),
            snapshots: BTreeMap::new(),
            power: None,
            starts: 0,
            schema,
        }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.config.get(key).map(String::as_str)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.get(key) == Some("1")
    }

    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.parse().ok()
    }

    /// One part of a property string.
    pub fn prop(&self, key: &str, part: &str) -> Option<String> {
        self.schema.props(key, self.get(key)?).remove(part)
    }

    pub fn drive(&self, slot: &str) -> Option<Drive> {
        Some(Drive::parse(self.schema, slot, self.get(slot)?))
    }

    pub fn drives(&self) -> Vec<Drive> {
        drives(self.schema, &self.config)
    }

    /// Attached, unused and pending.
    pub fn all_drives(&self) -> Vec<Drive> {
        [self.drives(), drives(self.schema, &self.pending)].concat()
    }

    /// The keys of one family, in order of their number.
    pub fn slots(&self, wanted: &str) -> Vec<String> {
        let mut slots: Vec<_> = self
            .config
            .keys()
            .filter(|key| family(key) == wanted && *key != wanted)
            .cloned()
            .collect();
        slots.sort_by_key(String::len);
        slots
    }

    /// The slots that can hold a disk or a CD-ROM, in the order that the server looks for one to boot.
    pub fn bus_drives(&self) -> Vec<Drive> {
        let slots = ["ide", "scsi", "virtio", "sata"].into_iter().flat_map(|bus| self.slots(bus));
        slots.filter_map(|slot| self.drive(&slot)).collect()
    }

    /// The devices that `boot` names with `order=`.
    pub fn boot_order(&self) -> Vec<String> {
        split_list(&self.prop("boot", "order").unwrap_or_default()).map(String::from).collect()
    }

    /// The devices that it boots from, whichever form `boot` has.
    pub fn boot_devices(&self) -> Vec<String> {
        let legacy = self.get("boot").map_or(Some("cdn".into()), |_| self.prop("boot", "legacy"));
        let Some(letters) = legacy else { return self.boot_order() };
        let drives = self.bus_drives();
        let slots = |wanted: &dyn Fn(&Drive) -> bool| {
            drives.iter().filter(|drive| wanted(drive)).map(|drive| drive.slot.clone()).collect()
        };
        let devices = |letter| match letter {
            'c' => {
                slots(&|drive| !drive.is_removable() && self.get("bootdisk") == Some(&drive.slot))
            }
            'd' => slots(&Drive::is_removable),
            'n' => self.slots("net"),
            _ => Vec::new(),
        };
        letters.chars().flat_map(devices).collect()
    }

    /// The first disk, the first CD-ROM and the first NIC.
    pub fn default_boot_order(&self) -> Vec<String> {
        let drives = self.bus_drives();
        let first = |cdrom| drives.iter().find(|d| d.is_cdrom() == cdrom).map(|d| d.slot.clone());
        [first(false), first(true), self.slots("net").into_iter().next()]
            .into_iter()
            .flatten()
            .collect()
    }

    pub fn is_running(&self) -> bool {
        self.power.is_some()
    }

    pub fn is_windows(&self) -> bool {
        self.get("ostype").is_some_and(|os| os.starts_with('w'))
    }

    pub fn is_q35(&self) -> bool {
        self.get("machine").is_some_and(|machine| machine.contains("q35"))
    }

    /// Whether it gets the USB controller that has more than five ports, and allows hotplug.
    pub fn has_modern_usb(&self) -> bool {
        matches!(self.get("ostype"), Some("l26" | "win8" | "win10" | "win11"))
    }

    /// Tells the guest that it is a copy, unless that is turned off.
    pub fn renew_generation_id(&mut self) {
        if let Some(id) = self.config.get_mut("vmgenid").filter(|id| *id != "0") {
            *id = uuid::Uuid::new_v4().to_string();
        }
    }

    pub fn has_agent(&self) -> bool {
        self.prop("agent", "enabled").as_deref() == Some("1")
    }

    pub fn can_hotplug(&self, feature: &str) -> bool {
        hotplug_features(self.get("hotplug").unwrap_or("1")).contains(&feature)
    }

    pub fn memory_mib(&self) -> u64 {
        self.prop("memory", "current").and_then(|mib| mib.parse().ok()).unwrap_or(512)
    }

    pub fn max_cpus(&self) -> u64 {
        self.number("sockets").unwrap_or(1).saturating_mul(self.number("cores").unwrap_or(1))
    }

    pub fn check_lock(&self) -> Result<()> {
        match self.get("lock") {
            Some(lock) => fail!("VM is locked ({lock})"),
            None => Ok(()),
        }
    }

    pub fn check_protection(&self, action: &str) -> Result<()> {
        if self.flag("protection") {
            fail!("{action} - protection mode enabled");
        }
        Ok(())
    }

    pub fn check_digest(&self, digest: Option<&str>) -> Result<()> {
        if digest.is_some_and(|digest| !digest.is_empty() && digest != self.digest()) {
            fail!("checksum mismatch (file change by other user?)");
        }
        Ok(())
    }

    pub fn digest(&self) -> String {
        let Self { config, pending, pending_delete, cloudinit_built_with, .. } = self;
        let snapshots = Vec::from_iter(self.snapshots.keys());
        sha1(&json!([config, pending, pending_delete, cloudinit_built_with, snapshots]).to_string())
    }

    /// Keeps a detached volume under the lowest free `unusedN`, and returns that key.
    pub fn add_unused(&mut self, volid: &str) -> String {
        let keys = || (0..).map(|n| format!("unused{n}"));
        let known = keys().take(256).find(|key| self.get(key) == Some(volid));
        let key = known.or_else(|| keys().find(|key| self.get(key).is_none())).unwrap_or_default();
        self.config.insert(key.clone(), volid.into());
        key
    }

    /// What writing the config file and reading it back does to it.
    pub fn tidy(&mut self) {
        if let Some(smp) = self.config.remove("smp")
            && !self.config.contains_key("sockets")
        {
            self.config.insert("sockets".into(), smp);
            self.config.remove("cores");
        }
        self.config.retain(|key, value| key != "description" || !matches!(&**value, "" | "0"));
        for (key, value) in self.config.iter_mut().chain(&mut self.pending) {
            *value = match value.trim() {
                _ if key == "description" => value.trim_end().into(),
                // The line `key: ` is read as one space.
                "" => " ".into(),
                trimmed => trimmed.into(),
            };
        }
        if self.config.keys().any(|key| family(key) == "unused") {
            let attached: Vec<_> =
                self.all_drives().into_iter().filter(|d| !d.is_unused()).collect();
            self.config.retain(|key, value| {
                family(key) != "unused" || attached.iter().all(|drive| drive.file() != value)
            });
        }
    }

    /// The figures that `/cluster/resources` and the status calls share.
    pub fn statistics(&self, vmid: u32) -> Value {
        let mut boot = self.boot_order().into_iter().filter(|slot| super::is_drive(slot));
        let boot_disk = boot.find_map(|slot| self.drive(&slot).filter(|drive| !drive.is_cdrom()));
        let mut fields = json!({
            "name": self.get("name").map_or_else(|| format!("VM {vmid}"), String::from),
            "status": if self.is_running() { "running" } else { "stopped" },
            "uptime": self.power.as_ref().map_or(0, |power| now().saturating_sub(power.since)),
            "template": u8::from(self.flag("template")),
            "maxcpu": self.number("vcpus").unwrap_or(self.max_cpus().min(NODE_CPUS)),
            "maxmem": self.memory_mib().saturating_mul(MIB),
            "maxdisk": boot_disk.and_then(|drive| drive.size()).unwrap_or(0),
        });
        for idle in ["cpu", "mem", "disk", "netin", "netout", "diskread", "diskwrite"] {
            fields[idle] = 0.into();
        }
        fields
    }
}

pub(crate) fn random_mac() -> String {
    let [a, b, c]: [u8; 3] = rand::random();
    format!("BC:24:11:{a:02X}:{b:02X}:{c:02X}")
}
