//! What the host lends to the guest.

use slipway_plugin::{Context, Diagnostic, Key, Model, Partial};

use crate::vm::link::{Device, Link};
use crate::vm::values::{Word, given, slot_on};

pub const PCI_SLOTS: &[(&str, u32)] = &[("hostpci", 16)];

#[derive(Model, Clone, Default)]
pub(crate) struct PciDevice {
    /// The slot of the device, from `hostpci0` to `hostpci15`.
    #[tf(check = |slot: String| slot_on(&slot, PCI_SLOTS))]
    pub device: String,
    /// The name of the PCI resource mapping to pass through. Set either `mapping` or `id`. Unset by
    /// default.
    #[tf(default = "")]
    pub mapping: Option<Word>,
    /// The PCI address of the device on the host, such as `0000:01:00.0`. Set either `mapping` or
    /// `id`. Only `root@pam` may set it. Unset by default.
    #[tf(default = "")]
    pub id: Option<Word>,
    /// The type of mediated device to create, such as a vGPU profile. Unset by default.
    #[tf(default = "")]
    pub mdev: Option<Word>,
    /// Whether the device is attached as PCI Express, which needs the machine type `q35`.
    #[tf(default = false)]
    pub pcie: Option<bool>,
    /// Whether the guest sees the device's ROM. The default matches what bpg's provider sends,
    /// although its documentation says otherwise.
    #[tf(default = false)]
    pub rombar: Option<bool>,
    /// The name of a ROM file for the device, under `/usr/share/kvm/` on the host. Only `root@pam`
    /// may set it. Unset by default.
    #[tf(default = "")]
    pub rom_file: Option<Word>,
    /// Whether the device is the guest's primary GPU.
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
    /// The name of the USB resource mapping to pass through. Set either `mapping` or `host`. Unset
    /// by default.
    #[tf(default = "")]
    pub mapping: Option<Word>,
    /// The host's USB device or port to pass through, which only `root@pam` may set, or `spice`.
    /// Set either `mapping` or `host`. Unset by default.
    #[tf(default = "")]
    pub host: Option<Word>,
    /// Whether the device is attached to a USB 3 port.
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
    /// The name of the directory mapping to share with the guest.
    pub mapping: Word,
    /// The caching policy of the shared file system.
    #[tf(default = "auto", one_of = &["auto", "always", "metadata", "never"])]
    pub cache: Option<Word>,
    /// Whether the guest's direct I/O requests are honoured on the host.
    #[tf(default = false)]
    pub direct_io: Option<bool>,
    /// Whether the guest sees POSIX ACLs. This also exposes extended attributes.
    #[tf(default = false)]
    pub expose_acl: Option<bool>,
    /// Whether the guest sees extended attributes.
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
