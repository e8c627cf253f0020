//! Small emulated devices.

use slipway_plugin::Model;

use crate::vm::link::{Device, Link};
use crate::vm::values::Word;

#[derive(Model, Clone, Default)]
pub(crate) struct AudioDevice {
    /// The emulated sound card.
    #[tf(default = "intel-hda", one_of = &["intel-hda", "ich9-intel-hda", "AC97"])]
    pub device: Option<Word>,
    /// The audio backend that receives the sound.
    #[tf(default = "spice", one_of = &["spice", "none"])]
    pub driver: Option<Word>,
    /// Whether the VM has the sound card.
    #[tf(default = true)]
    pub enabled: Option<bool>,
}

impl Device for AudioDevice {
    fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    fn link(&mut self, link: &mut Link, key: &str) {
        link.sync(&mut self.enabled, true, |_, _| {});
        link.properties(key).required(&mut self.device, "device").explicit(
            &mut self.driver,
            "driver",
            "spice",
        );
    }
}

#[derive(Model, Clone, Default)]
pub(crate) struct Rng {
    /// The host device that supplies entropy.
    #[tf(one_of = &["/dev/urandom", "/dev/random", "/dev/hwrng"])]
    pub source: Word,
    /// The most bytes that the guest may read in each `period`. 0 means no limit. With
    /// `proxmox_virtual_environment_vm`, a change made outside Terraform is not reset to the
    /// default.
    #[tf(default = 1024)]
    pub max_bytes: Option<u32>,
    /// The length of the period for `max_bytes`, in milliseconds. With
    /// `proxmox_virtual_environment_vm`, a change made outside Terraform is not reset to the
    /// default.
    #[tf(default = 1000)]
    pub period: Option<u32>,
}

impl Device for Rng {
    fn link(&mut self, link: &mut Link, key: &str) {
        link.properties(key)
            .mandatory(&mut self.source, "source")
            .explicit(&mut self.max_bytes, "max_bytes", 1024u32)
            .explicit(&mut self.period, "period", 1000u32);
    }
}

#[derive(Model, Clone, Default)]
pub(crate) struct SerialDevice {
    /// What the serial port is connected to: `socket` for a Unix socket on the host, or the path of
    /// a host device, which only `root@pam` may set.
    #[tf(default = "socket")]
    pub device: Option<Word>,
}

impl Device for SerialDevice {
    fn link(&mut self, link: &mut Link, key: &str) {
        link.key(&mut self.device, key, "");
    }
}

pub const DISPLAYS: &[&str] = &[
    "std",
    "cirrus",
    "vmware",
    "qxl",
    "qxl2",
    "qxl3",
    "qxl4",
    "virtio",
    "virtio-gl",
    "serial0",
    "serial1",
    "serial2",
    "serial3",
    "none",
];

#[derive(Model, Clone, Default)]
pub(crate) struct Vga {
    /// The emulated graphics card, or a serial port to use as the console.
    #[tf(default = "std", one_of = DISPLAYS)]
    pub r#type: Option<Word>,
    /// The video memory, in MiB.
    #[tf(default = 16, range = 4..=512)]
    pub memory: Option<u32>,
    /// Set it to `vnc` to share the clipboard over VNC. Unset by default.
    #[tf(default = "", one_of = &["", "vnc"])]
    pub clipboard: Option<Word>,
}

impl Vga {
    pub fn link(&mut self, link: &mut Link) {
        link.properties("vga")
            .explicit(&mut self.r#type, "type", "std")
            .explicit(&mut self.memory, "memory", 16u32)
            .with(&mut self.clipboard, "clipboard", "");
    }
}

#[derive(Model, Clone, Default)]
pub(crate) struct Watchdog {
    /// Whether the VM has the watchdog.
    #[tf(local, default = false)]
    pub enabled: Option<bool>,
    /// The emulated watchdog device.
    #[tf(default = "i6300esb", one_of = &["i6300esb", "ib700"])]
    pub model: Option<Word>,
    /// What happens to the VM when the guest stops resetting the watchdog.
    #[tf(default = "none", one_of = &["none", "reset", "shutdown", "poweroff", "pause", "debug"])]
    pub action: Option<Word>,
}

impl Device for Watchdog {
    fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    fn link(&mut self, link: &mut Link, key: &str) {
        link.sync(&mut self.enabled, true, |_, _| {});
        link.properties(key).explicit(&mut self.model, "model", "i6300esb").explicit(
            &mut self.action,
            "action",
            "reset",
        );
        if !link.draft.config.has(key) {
            link.draft.config.set(key, "i6300esb");
        }
    }
}
