//! Small emulated devices.

use slipway_plugin::Model;

use crate::vm::link::{Device, Link};
use crate::vm::values::Word;

#[derive(Model, Clone, Default)]
pub(crate) struct AudioDevice {
    /// The emulated card.
    #[tf(default = "intel-hda", one_of = &["intel-hda", "ich9-intel-hda", "AC97"])]
    pub device: Option<Word>,
    /// Where the sound goes.
    #[tf(default = "spice", one_of = &["spice", "none"])]
    pub driver: Option<Word>,
    /// `false` leaves the VM without one.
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
    /// The host's source of entropy.
    #[tf(one_of = &["/dev/urandom", "/dev/random", "/dev/hwrng"])]
    pub source: Word,
    /// The most bytes in each period; 0 for no limit.
    #[tf(default = 1024)]
    pub max_bytes: Option<u32>,
    /// The period in milliseconds.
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
    /// `socket`, or a device of the host, which only `root@pam` may set.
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
    /// The emulated card, or a serial port to use as the console.
    #[tf(default = "std", one_of = DISPLAYS)]
    pub r#type: Option<Word>,
    /// Video memory in MiB.
    #[tf(default = 16, range = 4..=512)]
    pub memory: Option<u32>,
    /// Shares the clipboard over VNC.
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
    /// Whether the VM has one.
    #[tf(local, default = false)]
    pub enabled: Option<bool>,
    /// The emulated device.
    #[tf(default = "i6300esb", one_of = &["i6300esb", "ib700"])]
    pub model: Option<Word>,
    /// What happens when the guest stops feeding it.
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
