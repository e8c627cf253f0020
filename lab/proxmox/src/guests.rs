//! What runs inside the VMs. The simulator decides when a VM is on; its owner decides what that means.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;

use async_trait::async_trait;
use ipnet::{IpNet, Ipv4Net};

/// Runs guests for the simulator. A reboot is a `stop` and a `start`; a migration is neither.
#[async_trait]
pub trait Guests: Send + Sync {
    /// The VM was powered on. An error fails the start task.
    async fn start(&self, spec: GuestSpec) -> io::Result<GuestOs>;

    /// The VM was powered off. Its disks remain.
    async fn stop(&self, vmid: u32);

    /// The VM and its disks are gone. It may never have been started.
    async fn destroy(&self, vmid: u32);

    /// False once a guest OS has powered itself off; the VM then shows as stopped.
    async fn is_running(&self, _vmid: u32) -> bool {
        true
    }

    /// Whether the guest gives up a PCI device, such as a VirtIO disk or a card, when it is asked to.
    async fn releases_devices(&self, _vmid: u32) -> bool {
        true
    }

    /// The interfaces that the guest's agent reports, or `None` while it does not answer.
    /// Only asked of a guest OS whose VM has `agent` enabled.
    async fn agent(&self, spec: &GuestSpec) -> Option<Vec<Interface>> {
        Some(spec.interfaces())
    }
}

/// Whether a started VM found something to boot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GuestOs {
    /// It obeys a shutdown request, and its agent can answer.
    Running,
    /// It sits in its firmware: a shutdown waits for its timeout, and no agent answers.
    Absent,
}

/// No VM boots an operating system.
pub struct NoGuests;

/// Every VM acts as if it booted an operating system with an agent, though nothing runs.
///
/// A card without a static address gets a lease from a range that is reserved for documentation,
/// where nothing answers. So does one with a loopback address, which bpg's provider passes over.
pub struct IdleGuests;

#[async_trait]
impl Guests for NoGuests {
    async fn start(&self, _: GuestSpec) -> io::Result<GuestOs> {
        Ok(GuestOs::Absent)
    }
    async fn stop(&self, _: u32) {}
    async fn destroy(&self, _: u32) {}
}

#[async_trait]
impl Guests for IdleGuests {
    async fn start(&self, _: GuestSpec) -> io::Result<GuestOs> {
        Ok(GuestOs::Running)
    }
    async fn stop(&self, _: u32) {}
    async fn destroy(&self, _: u32) {}

    async fn agent(&self, spec: &GuestSpec) -> Option<Vec<Interface>> {
        let mut interfaces = spec.interfaces();
        let ranges = [[198, 51, 100], [203, 0, 113], [192, 0, 2]].into_iter().cycle();
        for (card, [a, b, c]) in interfaces.iter_mut().skip(1).zip(ranges) {
            if card.addresses.iter().all(|address| address.addr().is_loopback()) {
                let host = (spec.vmid % 250) as u8 + 2;
                card.addresses.push(IpNet::new_assert(IpAddr::from([a, b, c, host]), 24));
            }
        }
        Some(interfaces)
    }
}

/// The machine as its guest sees it at power-on.
#[derive(Clone, Debug, Default)]
pub struct GuestSpec {
    pub vmid: u32,
    /// Empty when the VM has no name.
    pub name: String,
    /// From `smbios1`; all zeros when that has none.
    pub uuid: String,
    /// Whether the VM's config enables the guest agent.
    pub has_agent: bool,
    pub nics: Vec<Nic>,
    /// Without CD-ROMs, the EFI disk and the TPM state.
    pub disks: Vec<GuestDisk>,
    /// Mounted ISO images, whether or not they are in the boot order.
    pub cdroms: Vec<Cdrom>,
    /// What the firmware tries, in order. Network boot and empty drives are left out.
    pub boot: Vec<BootSource>,
    /// The files on the cloud-init drive, if one is attached.
    pub cloud_init: Option<CloudInit>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Nic {
    /// Such as `net0`.
    pub slot: String,
    /// In lower case.
    pub mac: String,
    pub bridge: Option<String>,
    /// The static address of the matching `ipconfigN`. A guest learns it only from a cloud-init drive.
    pub address: Option<Ipv4Net>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuestDisk {
    /// Such as `virtio0`.
    pub slot: String,
    pub volume: String,
    /// In bytes.
    pub size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cdrom {
    pub slot: String,
    pub volume: String,
    /// The image's bytes, if it was uploaded or downloaded.
    pub path: Option<PathBuf>,
}

/// Where the contents of a bootable device came from. An image that has a label in it, as those of
/// the lab's Image Factory do, goes by that instead of its file name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum BootSource {
    /// A mounted ISO image, by file name.
    Iso(String),
    /// A disk imported from this image file, directly or by way of clones.
    Image(String),
    /// A disk cloned from a template whose own disk was not imported.
    Template { vmid: u32, name: String },
    /// A disk that was allocated empty. A guest may have installed itself there since.
    #[default]
    Blank,
}

#[derive(Clone, PartialEq, Eq)]
pub struct CloudInit {
    pub user_data: String,
    pub network_config: String,
    pub meta_data: String,
}

impl std::fmt::Debug for CloudInit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CloudInit").finish_non_exhaustive()
    }
}

/// A network interface, as the guest agent reports it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Interface {
    pub name: String,
    pub mac: String,
    pub addresses: Vec<IpNet>,
}

impl GuestSpec {
    /// The static IPv4 addresses, in the order of the NICs.
    pub fn addresses(&self) -> Vec<Ipv4Net> {
        self.nics.iter().filter_map(|nic| nic.address).collect()
    }

    /// `lo`, then `ethN` for each NIC with its static address.
    pub fn interfaces(&self) -> Vec<Interface> {
        let loopback = Interface {
            name: "lo".into(),
            mac: "00:00:00:00:00:00".into(),
            addresses: vec![IpNet::new_assert(IpAddr::from([127, 0, 0, 1]), 8)],
        };
        let nics = self.nics.iter().map(|nic| Interface {
            name: nic.slot.replace("net", "eth"),
            mac: nic.mac.clone(),
            addresses: nic.address.map(IpNet::V4).into_iter().collect(),
        });
        std::iter::once(loopback).chain(nics).collect()
    }
}
