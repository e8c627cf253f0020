//! What the host lends to the guest.

use slipway_plugin::{Context, Diagnostic, Key, Model, Partial};

use crate::vm::link::{Device, Link};
use crate::vm::values::{Word, given, slot_on};

pub const PCI_SLOTS: &[(&str, u32)] = &[("hostpci", 16)];

#[derive(Model, Clone, Default)]
pub(crate) struct PciDevice {
    /// `hostpci0` to `hostpci15`.
    #[tf(check = |slot: String| slot_on(&slot, PCI_SLOTS))]
    pub device: String,
    /// The name of a resource mapping.
    #[tf(default = "")]
    pub mapping: Option<Word>,
    /// A PCI address on the host, instead of `mapping`. Only `root@pam` may set it.
    #[tf(default = "")]
    pub id: Option<Word>,
    /// The type of mediated device.
    #[tf(default = "")]
    pub mdev: Option<Word>,
    /// Whether it sits on PCI Express, which needs a `q35` machine.
    #[tf(default = false)]
    pub pcie: Option<bool>,
    /// Whether the guest sees the device's ROM. Unset, it is off: bpg's provider sends that, though
    /// its manual says otherwise.
    #[tf(default = false)]
    pub rombar: Option<bool>,
    /// A ROM file under `/usr/share/kvm/`. Only `root@pam` may set it.
    #[tf(default = "")]
    pub rom_file: Option<Word>,
    /// Whether it is the guest's main display.
    #[tf(default = false)]
    pub xvga: Option<bool>,
}

impl Device for PciDevice {
    fn link(&mut self, link: &mut Link, key: &str) {
        link.properties(key)
            .with(&mut self.id, "host", "")
            .with(&mut self.mapping, "mapping", "")
            .with(&mut self.mdev, "mdev", "")
            .explicit(&mut self.pcie, "pcie", false)
            .explicit(&mut self.rombar, "rombar", true)
            .with(&mut self.rom_file, "romfile", "")
            .explicit(&mut self.xvga, "x-vga", false);
    }
}

#[derive(Model, Clone, Default)]
pub(crate) struct UsbDevice {
    /// The name of a resource mapping.
    #[tf(default = "")]
    pub mapping: Option<Word>,
    /// `spice`, or a device or port of the host, which only `root@pam` may set.
    #[tf(default = "")]
    pub host: Option<Word>,
    /// Whether the port is USB 3.
    #[tf(default = false)]
    pub usb3: Option<bool>,
}

impl Device for UsbDevice {
    fn link(&mut self, link: &mut Link, key: &str) {
        link.properties(key)
            .with(&mut self.host, "host", "")
            .with(&mut self.mapping, "mapping", "")
            .explicit(&mut self.usb3, "usb3", false);
    }
}

/// A device is given by a mapping or by its address. One that is left alone needs neither.
pub fn validate_source<M: Model>(
    device: &Partial<'_, M>,
    keys: [Key<M, Option<Word>>; 2],
    cx: &Context,
) {
    let [Some(mapping), Some(address)] = keys.map(|key| device.get(key)) else { return };
    if given(&mapping).is_some() && given(&address).is_some() {
        let detail = format!("Set either `{}` or `{}`.", keys[0].name(), keys[1].name());
        cx.report(Diagnostic::invalid(detail).at(device.path(keys[0])));
    }
}

#[derive(Model, Clone, Default)]
pub(crate) struct Virtiofs {
    /// The name of a directory mapping.
    pub mapping: Word,
    /// How the guest caches.
    #[tf(default = "auto", one_of = &["auto", "always", "metadata", "never"])]
    pub cache: Option<Word>,
    /// Whether the guest's direct I/O is passed on.
    #[tf(default = false)]
    pub direct_io: Option<bool>,
    /// Whether POSIX ACLs are passed on, and with them extended attributes.
    #[tf(default = false)]
    pub expose_acl: Option<bool>,
    /// Whether extended attributes are passed on.
    #[tf(default = false)]
    pub expose_xattr: Option<bool>,
}

impl Device for Virtiofs {
    fn link(&mut self, link: &mut Link, key: &str) {
        link.properties(key)
            .mandatory(&mut self.mapping, "dirid")
            .explicit(&mut self.cache, "cache", "auto")
            .explicit(&mut self.direct_io, "direct-io", false)
            .explicit(&mut self.expose_acl, "expose-acl", false)
            .explicit(&mut self.expose_xattr, "expose-xattr", false);
    }
}
