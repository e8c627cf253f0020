//! What the system disk keeps.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::config::Config;
use crate::os_image::OsImage;
use crate::pki::Identity;
use crate::{Disk, Hardware};

/// The parts of `/var` that may have partitions of their own from Talos 1.14 on.
pub(crate) const PROMOTABLE: [(&str, &str); 4] = [
    ("ETCD", "/var/lib/etcd"),
    ("CRI", "/var/lib/containerd"),
    ("KUBELET", "/var/lib/kubelet"),
    ("LOG", "/var/log"),
];

/// Survives a power cut, as does etcd's data, which is in real files.
#[derive(Default)]
pub(crate) struct SystemDisk {
    pub installation: Option<Installation>,
    /// On the STATE partition.
    pub config: Arc<Config>,
    /// On the STATE partition: the name that `auto: stable` gives.
    pub stable_hostname: Option<String>,
    /// On the STATE partition.
    pub node_id: Option<String>,
    /// Those of [`PROMOTABLE`] that have one.
    pub own_partitions: HashSet<&'static str>,
    /// On the EPHEMERAL partition: the kubelet's certificates, by node name and CA.
    pub kubelet_identities: HashMap<(String, String), Identity>,
    /// On the EPHEMERAL partition.
    pub images: HashSet<(Store, String)>,
}

#[derive(Clone)]
pub(crate) struct Installation {
    /// A container has none.
    pub device: Option<String>,
    pub image: OsImage,
    /// What the boot loader goes back to, if `image` is one that fails.
    pub fallback: Option<OsImage>,
}

/// containerd keeps Talos's own images apart from those of pods.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Store {
    System,
    Pods,
}

impl SystemDisk {
    pub fn as_delivered(hardware: &Hardware) -> Self {
        let device = hardware.disks.first().map(Disk::path);
        let image = hardware.disk_image.filter(|_| device.is_some() || hardware.is_container());
        let image = image.map(|release| OsImage { release, schematic: hardware.schematic });
        let installation = image.map(|image| Installation { device, image, fallback: None });
        Self { installation, ..Self::default() }
    }
}
