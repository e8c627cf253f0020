//! The providers in this binary.

mod environment;
mod k3s;
mod k8sbootstrap;
mod nodes;
pub mod openstack;
pub mod proxmox;
mod renewal;
mod talos;

use std::io;

use slipway_plugin::{Mode, Page, Provider};

pub const BINARY_PREFIX: &str = "terraform-provider-";
/// The middle of each source address, as in `slipway/proxmox`.
pub const NAMESPACE: &str = include_str!("../../NAMESPACE").trim_ascii();
/// The hosts that Terraform and OpenTofu assume for a source address without one.
const REGISTRIES: [&str; 2] = ["registry.terraform.io", "registry.opentofu.org"];

pub struct Entry {
    pub name: &'static str,
    pub serve: fn(Mode) -> io::Result<()>,
    render: fn(&str) -> Vec<Page>,
    examples: &'static str,
}

pub const ALL: &[Entry] = &[
    Entry::of::<k3s::K3s>(include_str!("k3s/examples.tf")),
    Entry::of::<k8sbootstrap::K8sBootstrap>(include_str!("k8sbootstrap/examples.tf")),
    Entry::of::<openstack::OpenStack>(include_str!("openstack/examples.tf")),
    Entry::of::<proxmox::Proxmox>(include_str!("proxmox/examples.tf")),
    Entry::of::<talos::Talos>(include_str!("talos/examples.tf")),
];

impl Entry {
    const fn of<P: Provider>(examples: &'static str) -> Self {
        Self {
            name: P::NAME,
            serve: slipway_plugin::serve::<P>,
            render: slipway_plugin::pages::<P>,
            examples,
        }
    }

    pub fn pages(&self) -> Vec<Page> {
        (self.render)(self.examples)
    }

    /// The provider's full source address for each CLI.
    pub fn sources(&self) -> Vec<String> {
        REGISTRIES.map(|registry| format!("{registry}/{NAMESPACE}/{}", self.name)).into()
    }
}
