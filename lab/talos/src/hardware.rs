//! What a machine is made of.

use std::net::Ipv4Addr;

use uuid::Uuid;

use crate::{Release, SchematicId};

/// A machine, as its firmware and its platform describe it.
#[derive(Clone)]
pub struct Hardware {
    pub address: Ipv4Addr,
    /// The address is from the default DHCP, which ends once the config describes the card.
    pub leased: bool,
    /// Clients reach the machine here alone. Its own address is then only for other nodes.
    pub floating: Option<Ipv4Addr>,
    /// The MAC of each network card, in lower case.
    pub macs: Vec<String>,
    /// The SMBIOS UUID.
    pub uuid: String,
    /// The name that the platform offers. One in the machine config wins over it.
    pub hostname: Option<String>,
    /// A machine config that the platform offers, which spares the machine maintenance mode.
    pub config: Option<String>,
    pub platform: Platform,
    pub disks: Vec<Disk>,
    /// The Talos ISO in the drive. It is booted only while no disk holds Talos.
    pub iso: Option<Release>,
    /// The Talos disk image that the first disk was made from.
    pub disk_image: Option<Release>,
    /// What a factory built that disk image from, or else that ISO.
    pub schematic: Option<SchematicId>,
}

impl Hardware {
    /// A machine with an empty `/dev/sda` and the nocloud ISO of Talos 1.12.6.
    pub fn new(address: Ipv4Addr) -> Self {
        Self {
            address,
            leased: false,
            floating: None,
            macs: vec![format!("bc:24:11:00:00:{:02x}", address.octets()[3])],
            uuid: Uuid::new_v4().to_string(),
            hostname: None,
            config: None,
            platform: Platform::NoCloud,
            disks: vec![Disk::new("sda", 40 << 30)],
            iso: Some(Release::default()),
            disk_image: None,
            schematic: None,
        }
    }

    /// Talos 1.12.6 in a container, which has no disks and installs nothing.
    pub fn container(address: Ipv4Addr) -> Self {
        Self {
            platform: Platform::Container,
            disks: Vec::new(),
            iso: None,
            disk_image: Some(Release::default()),
            ..Self::new(address)
        }
    }

    /// The images for clouds boot with `net.ifnames=0`. The others name a card after its slot.
    pub fn card_name(&self, index: usize) -> String {
        match self.platform {
            Platform::Metal => format!("ens{}", Self::pci_slot(index)),
            _ => format!("eth{index}"),
        }
    }

    /// By its name, or by one of those that udev adds.
    pub(crate) fn has_card(&self, name: &str) -> bool {
        self.macs.iter().enumerate().any(|(index, mac)| {
            let others =
                [format!("enp0s{}", Self::pci_slot(index)), format!("enx{}", mac.replace(':', ""))];
            name == self.card_name(index)
                || (self.platform == Platform::Metal && others.iter().any(|other| other == name))
        })
    }

    /// Where Proxmox puts a card.
    pub(crate) fn pci_slot(index: usize) -> usize {
        18 + index
    }

    pub(crate) fn is_container(&self) -> bool {
        self.platform == Platform::Container
    }

    pub(crate) fn disk(&self, path: &str) -> Option<&Disk> {
        self.disks.iter().find(|disk| disk.path() == path || disk.symlink() == path)
    }
}

/// The platform that an image was built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Platform {
    NoCloud,
    Metal,
    OpenStack,
    Container,
}

impl Platform {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::NoCloud => "nocloud",
            Self::Metal => "metal",
            Self::OpenStack => "openstack",
            Self::Container => "container",
        }
    }

    pub(crate) fn mode(self) -> &'static str {
        match self {
            Self::NoCloud | Self::OpenStack => "cloud",
            Self::Container => "container",
            Self::Metal => "metal",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Disk {
    /// The kernel's name for it, such as `vda`.
    pub name: String,
    pub bytes: u64,
    pub serial: String,
    /// QEMU reports a disk as rotational unless it is told to emulate an SSD.
    pub rotational: bool,
}

impl Disk {
    pub fn new(name: &str, bytes: u64) -> Self {
        Self { name: name.to_owned(), bytes, serial: String::new(), rotational: true }
    }

    pub(crate) fn path(&self) -> String {
        format!("/dev/{}", self.name)
    }

    pub(crate) fn model(&self) -> &'static str {
        if self.is_virtio_block() { "" } else { "QEMU HARDDISK" }
    }

    pub(crate) fn modalias(&self) -> &'static str {
        if self.is_virtio_block() { "virtio:d00000002v00001AF4" } else { "scsi:t-0x00" }
    }

    /// Each virtio disk is a PCI device, and the others share one SCSI controller.
    pub(crate) fn bus_path(&self) -> String {
        let (device, index) = (self.pci_device(), self.index());
        match self.is_virtio_block() {
            true => format!("/pci0000:00/{device}/virtio{}", index + 2),
            false => format!("/pci0000:00/{device}/virtio1/host2/target2:0:0/2:0:0:{index}"),
        }
    }

    pub(crate) fn symlink(&self) -> String {
        let link = format!("/dev/disk/by-path/pci-{}", self.pci_device());
        if self.is_virtio_block() { link } else { format!("{link}-scsi-0:0:0:{}", self.index()) }
    }

    /// In powers of ten, with a decimal only below 10.
    pub(crate) fn pretty_size(&self) -> String {
        let power = self.bytes.max(1).ilog(1000);
        let amount = (self.bytes as f64 / 1000_f64.powf(power.into()) * 10.0).round() / 10.0;
        let unit = ["B", "kB", "MB", "GB", "TB", "PB", "EB"][power as usize];
        format!("{amount:.*} {unit}", usize::from(amount < 10.0))
    }

    fn is_virtio_block(&self) -> bool {
        self.name.starts_with("vd")
    }

    fn pci_device(&self) -> String {
        format!("0000:00:{:02x}.0", if self.is_virtio_block() { 10 + self.index() } else { 5 })
    }

    /// 0 for `sda`, and 26 for `sdaa`.
    fn index(&self) -> usize {
        let letters = self.name.bytes().skip(2).filter(u8::is_ascii_lowercase);
        letters.fold(0, |index, letter| index * 26 + usize::from(letter - b'a') + 1).max(1) - 1
    }
}
