//! What the VM says about itself, and when its host starts it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use slipway_plugin::{Model, Parsed};
use slipway_proxmox::Config;
use slipway_proxmox_vm::config::{set_system_uuid, system_uuid};
use uuid::Uuid;

use crate::vm::link::Link;

pub const SYSTEMS: &[&str] = &[
    "other", "l26", "l24", "solaris", "win11", "win10", "win8", "win7", "wvista", "wxp", "w2k8",
    "w2k3", "w2k",
];

#[derive(Model, Clone, Default)]
pub(crate) struct OperatingSystem {
    /// The type of guest operating system. Use `l26` for any current Linux.
    #[tf(default = "other", one_of = SYSTEMS)]
    pub r#type: Option<String>,
}

impl OperatingSystem {
    pub fn link(&mut self, link: &mut Link) {
        link.explicit_key(&mut self.r#type, "ostype", "other");
    }
}

#[derive(Model, Clone, Default)]
pub(crate) struct Startup {
    /// The VM's position in its node's startup order. -1 means no position.
    #[tf(default = -1, range = -1..=i64::MAX)]
    pub order: Option<i64>,
    /// How long the node waits after starting this VM before it starts the next, in seconds. -1
    /// uses Proxmox's default.
    #[tf(default = -1, range = -1..=i64::MAX)]
    pub up_delay: Option<i64>,
    /// How long the node waits for this VM to shut down, in seconds. -1 uses Proxmox's default.
    #[tf(default = -1, range = -1..=i64::MAX)]
    pub down_delay: Option<i64>,
}

impl Startup {
    pub fn link(&mut self, link: &mut Link) {
        link.properties("startup")
            .with(&mut self.order, "order", -1)
            .with(&mut self.up_delay, "up", -1)
            .with(&mut self.down_delay, "down", -1);
    }
}

#[derive(Model, Clone, Default)]
pub(crate) struct Smbios {
    /// The system UUID that the guest sees. Defaults to a random UUID.
    #[tf(optional, computed)]
    pub uuid: Option<Parsed<Uuid>>,
    /// The product family that the guest sees. Unset by default.
    #[tf(default = "")]
    pub family: Option<String>,
    /// The manufacturer that the guest sees. Unset by default.
    #[tf(default = "")]
    pub manufacturer: Option<String>,
    /// The product name that the guest sees. Unset by default.
    #[tf(default = "")]
    pub product: Option<String>,
    /// The serial number that the guest sees. Unset by default.
    #[tf(default = "")]
    pub serial: Option<String>,
    /// The SKU number that the guest sees. Unset by default.
    #[tf(default = "")]
    pub sku: Option<String>,
    /// The product version that the guest sees. Unset by default.
    #[tf(default = "")]
    pub version: Option<String>,
}

impl Smbios {
    pub fn link(&mut self, link: &mut Link) {
        // The UUID is not claimed: removing the block must not change the machine's identity.
        if link.reads() {
            self.uuid = system_uuid(&link.draft.config).map(Parsed);
        } else if let Some(uuid) = self.uuid {
            set_system_uuid(&mut link.draft.config, *uuid);
        }

        let texts = [
            (&mut self.family, "family"),
            (&mut self.manufacturer, "manufacturer"),
            (&mut self.product, "product"),
            (&mut self.serial, "serial"),
            (&mut self.sku, "sku"),
            (&mut self.version, "version"),
        ];
        let names = texts.each_ref().map(|(_, name)| *name);
        for (field, name) in texts {
            link.claims.insert(("smbios1".into(), Some(name)));
            let current = text(&link.draft.config, name);
            link.sync(field, current, |link, wanted| {
                // One flag covers all six, so any that are plain must be encoded as well.
                let all = names.map(|n| {
                    (n, if n == name { wanted.clone() } else { text(&link.draft.config, n) })
                });
                link.draft.config.edit("smbios1", |smbios| {
                    smbios.set("base64", "1");
                    for (name, text) in all {
                        match text.is_empty() {
                            true => smbios.remove(name),
                            false => smbios.set(name, BASE64_STANDARD.encode(text)),
                        }
                    }
                });
            });
        }
    }
}

fn text(config: &Config, name: &str) -> String {
    let stored = config.property("smbios1", name).unwrap_or_default();
    match config.property("smbios1", "base64").as_deref() {
        Some("1") => {
            String::from_utf8_lossy(&BASE64_STANDARD.decode(stored).unwrap_or_default()).into()
        }
        _ => stored,
    }
}
