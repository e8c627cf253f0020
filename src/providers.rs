//! The providers in this binary.

use std::io;

use slipway_plugin::{Mode, Page, Provider};

pub const BINARY_PREFIX: &str = "terraform-provider-";
/// The middle of each source address, as in `slipway/proxmox`.
pub const NAMESPACE: &str = include_str!("../NAMESPACE").trim_ascii();
/// The hosts that Terraform and OpenTofu assume for a source address without one.
const REGISTRIES: [&str; 2] = ["registry.terraform.io", "registry.opentofu.org"];

pub struct Entry {
    pub name: &'static str,
    pub serve: fn(Mode) -> io::Result<()>,
    pub pages: fn() -> Vec<Page>,
}

pub const ALL: &[Entry] = &[
    Entry::of::<slipway_provider_k3s::K3s>(),
    Entry::of::<slipway_provider_k8sbootstrap::K8sBootstrap>(),
    Entry::of::<slipway_provider_openstack::OpenStack>(),
    Entry::of::<slipway_provider_proxmox::Proxmox>(),
    Entry::of::<slipway_provider_slipway::Slipway>(),
    Entry::of::<slipway_provider_talos::Talos>(),
];

impl Entry {
    const fn of<P: Provider>() -> Self {
        Self { name: P::NAME, serve: slipway_plugin::serve::<P>, pages: slipway_plugin::pages::<P> }
    }

    /// The provider's full source address for each CLI.
    pub fn sources(&self) -> Vec<String> {
        REGISTRIES.map(|registry| format!("{registry}/{NAMESPACE}/{}", self.name)).into()
    }
}
