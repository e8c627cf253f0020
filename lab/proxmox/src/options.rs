//! How a simulator is set up.

use std::net::TcpListener;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use crate::{Guests, NoGuests};

/// The ISO image on `local` of every node of the lab's cluster.
pub const TALOS_ISO: &str = "local:iso/talos-v1.12.6-nocloud-amd64-secureboot.iso";

/// The ID of `debian-template`, on the first node of the lab's cluster.
pub const TEMPLATE_ID: u32 = 9000;

/// Hears the method, the URL's path and the status of each request. The status is 0 when no reply was sent.
pub type OnRequest = Arc<dyn Fn(&str, &str, u16) + Send + Sync>;

pub struct SimulatorOptions {
    /// The server's certificate names this socket's address.
    pub listener: TcpListener,
    pub guests: Arc<dyn Guests>,
    pub on_request: OnRequest,
    /// Added to every request, and not scaled.
    pub latency: Duration,
    pub version: Version,
    /// QEMU's version, if it is not the one that comes with `version`.
    pub qemu: Option<&'static str>,
    /// Multiplies every wait of the server: lock timeouts, the shutdown timeout, the age of statistics.
    pub time_scale: f64,
    pub layout: Layout,
    /// Each node answers SSH at the first of these that it can have; 0 is any. It may be empty.
    pub ssh_ports: Vec<u16>,
}

impl SimulatorOptions {
    /// The lab's cluster on version 9, with no guests, at twenty times real speed.
    pub fn new(listener: TcpListener) -> Self {
        Self {
            listener,
            guests: Arc::new(NoGuests),
            on_request: Arc::new(|_, _, _| {}),
            latency: Duration::ZERO,
            version: Version::V9,
            qemu: None,
            time_scale: 0.05,
            layout: Layout::default(),
            ssh_ports: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    /// Proxmox VE 8.0, the last that reports a VM's `memory` as a number. It has the schema of 8.4.
    V8_0,
    /// Proxmox VE 8.4.
    V8,
    /// Proxmox VE 9.1.
    #[default]
    V9,
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(release: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::V8_0, Self::V8, Self::V9].into_iter();
        all.find(|version| version.release() == release).ok_or("the lab has 8.0, 8.4 and 9.1")
    }
}

impl Version {
    pub(crate) fn release(self) -> &'static str {
        match self {
            Self::V8_0 => "8.0",
            Self::V8 => "8.4",
            Self::V9 => "9.1",
        }
    }

    pub(crate) fn qemu(self) -> &'static str {
        match self {
            Self::V8_0 => "8.0.2",
            Self::V8 => "9.2.0",
            Self::V9 => "10.1.2",
        }
    }

    pub(crate) fn kernel(self) -> &'static str {
        match self {
            Self::V8_0 => "6.2",
            Self::V8 => "6.8",
            Self::V9 => "6.17",
        }
    }
}

/// The cluster's hardware. Every node has every bridge.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The first one answers at the endpoint.
    pub nodes: Vec<String>,
    pub storages: Vec<Storage>,
    pub bridges: Vec<String>,
    /// Whether [`TEMPLATE_ID`] and [`TALOS_ISO`] exist, which need `local` and `local-lvm`, and
    /// whether the PCI mapping `gpu` is listed, with a device on each node but the first.
    pub seeded: bool,
}

#[derive(Clone, Debug)]
pub struct Storage {
    pub id: String,
    pub kind: StorageKind,
    /// Such as `images` and `iso`.
    pub content: Vec<String>,
    /// The nodes that have it. None means all.
    pub nodes: Option<Vec<String>>,
    pub shared: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageKind {
    /// Files, apart on each node unless the storage is marked as shared.
    Directory,
    /// Raw block volumes, apart on each node.
    LvmThin,
    /// Files that all nodes share.
    Nfs,
}

impl Storage {
    pub fn new(id: &str, kind: StorageKind, content: &[&str]) -> Self {
        let content = content.iter().map(|&name| name.into()).collect();
        Self { id: id.into(), kind, content, nodes: None, shared: kind == StorageKind::Nfs }
    }

    pub fn only_on(self, nodes: &[&str]) -> Self {
        Self { nodes: Some(nodes.iter().map(|&node| node.into()).collect()), ..self }
    }
}

impl Default for Layout {
    fn default() -> Self {
        let files = ["backup", "images", "import", "iso", "snippets", "vztmpl"];
        Self {
            nodes: ["pve01", "pve02", "pve03"].map(String::from).into(),
            storages: vec![
                Storage::new("local", StorageKind::Directory, &files),
                Storage::new("local-lvm", StorageKind::LvmThin, &["images", "rootdir"]),
                Storage::new("shared", StorageKind::Nfs, &files),
            ],
            bridges: ["vmbr0", "vmbr1"].map(String::from).into(),
            seeded: true,
        }
    }
}
