//! What the factory offers for each platform, as of Talos 1.13.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Offer {
    Iso,
    Pxe,
    SecureBoot,
}

use Offer::{Iso, Pxe, SecureBoot};

/// A name, the suffix of the disk image if there is one, and what else there is.
pub const PLATFORMS: [(&str, Option<&str>, &[Offer]); 18] = [
    ("akamai", Some("raw.gz"), &[]),
    ("aws", Some("raw.xz"), &[]),
    ("azure", Some("vhd.xz"), &[]),
    ("cloudstack", Some("raw.gz"), &[SecureBoot]),
    ("digital-ocean", Some("raw.gz"), &[]),
    ("equinixMetal", None, &[Pxe]),
    ("exoscale", Some("qcow2"), &[]),
    ("gcp", Some("raw.tar.gz"), &[]),
    ("hcloud", Some("raw.xz"), &[]),
    ("metal", Some("raw.zst"), &[Iso, Pxe, SecureBoot]),
    ("nocloud", Some("raw.xz"), &[Iso, Pxe, SecureBoot]),
    ("opennebula", Some("raw.zst"), &[Iso]),
    ("openstack", Some("raw.xz"), &[Iso, Pxe]),
    ("oracle", Some("qcow2"), &[]),
    ("scaleway", Some("raw.zst"), &[Iso]),
    ("upcloud", Some("raw.xz"), &[]),
    ("vmware", Some("ova"), &[Iso]),
    ("vultr", None, &[Iso, Pxe]),
];

pub const NAMES: [&str; PLATFORMS.len()] = {
    let (mut names, mut index) = ([""; PLATFORMS.len()], 0);
    while index < names.len() {
        names[index] = PLATFORMS[index].0;
        index += 1;
    }
    names
};

#[rustfmt::skip]
pub const BOARDS: &[&str] = &[
    "bananapi_m64", "friendlyelec-cm3588-nas", "helios64", "jetson_nano", "libretech_all_h3_cc_h5",
    "nanopi_r4s", "nanopi_r5s", "odroid-m1", "orangepi-5", "orangepi-5-max", "orangepi-5-plus",
    "orangepi_r1_plus_lts", "pine64", "radxa-zero-3e", "revpi_generic", "rock3b", "rock4cplus",
    "rock4se", "rock5a", "rock5b", "rock5b-plus", "rock5t", "rock64", "rockpi_4", "rockpi_4c",
    "rockpro64", "rpi_5", "rpi_generic", "turingrk1",
];
