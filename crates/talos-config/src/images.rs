//! The releases that a config's images name.

use slipway_version::Version;

use crate::config::{Setting, image_tag};
use crate::{MachineConfig, MachineType};

pub(crate) const KUBELET_IMAGE: Setting =
    Setting("machine.kubelet.image", "KubeletConfig", "image");
pub(crate) const CONTROL_PLANE_IMAGES: [Setting; 3] = [
    Setting("cluster.apiServer.image", "KubeAPIServerConfig", "image"),
    Setting("cluster.controllerManager.image", "KubeControllerManagerConfig", "image"),
    Setting("cluster.scheduler.image", "KubeSchedulerConfig", "image"),
];
pub(crate) const INSTALL_IMAGE: Setting =
    Setting("machine.install.image", "UnattendedInstallConfig", "installer.image");
pub(crate) const PROXY_IMAGE: Setting = Setting("cluster.proxy.image", "KubeProxyConfig", "image");

impl MachineConfig {
    /// A patch may pin the kubelet to another release. A worker has none.
    pub fn api_server_version(&self) -> Option<Version> {
        let image = self.setting(CONTROL_PLANE_IMAGES[0]).1.text();
        let image = image.filter(|_| self.machine_type() == Some(MachineType::ControlPlane));
        Version::of(image_tag(image?)?)
    }
}

/// An image that goes back to an older release.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Downgrade {
    /// Its setting in the old config.
    pub path: String,
    pub from: Version,
    pub to: Version,
}

impl Downgrade {
    /// The first part of Kubernetes that `new` takes back. An upgrade reaches them one by one.
    pub fn of_kubernetes(old: &MachineConfig, new: &MachineConfig) -> Option<Self> {
        let mut images = CONTROL_PLANE_IMAGES.into_iter().chain([PROXY_IMAGE, KUBELET_IMAGE]);
        images.find_map(|image| Self::of(image, old, new))
    }

    pub fn of_installer(old: &MachineConfig, new: &MachineConfig) -> Option<Self> {
        Self::of(INSTALL_IMAGE, old, new)
    }

    fn of(image: Setting, old: &MachineConfig, new: &MachineConfig) -> Option<Self> {
        let version = |it: &MachineConfig| Version::of(image_tag(it.setting(image).1.text()?)?);
        let (from, to) = (version(old)?, version(new)?);
        (to < from).then(|| Self { path: old.setting(image).0, from, to })
    }
}
