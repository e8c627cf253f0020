//! Simulated Talos nodes, each on a loopback address of its own.
//!
//! A node speaks the real gRPC API under the real TLS rules. A control plane runs real etcd and
//! kube-apiserver, with certificates issued from the config that it was sent. `docs/lab.md` says
//! which parts are real.
//!
//! Each layer uses only those before it:
//!
//! 1. `hardware`, `config` and `static_pods`: what a machine is given.
//! 2. `state` and `resources`: what it holds, as plain data.
//! 3. `node` and `clients`: the handle to that state, and the ways to other machines.
//! 4. `services`, `control_plane` and `kubelet`: what runs on a machine.
//! 5. `api`: the calls that it answers.
//! 6. `boot`: its life from power on to power off.
//! 7. `fleet`: all the machines.

mod api;
mod boot;
mod clients;
mod config;
mod control_plane;
mod endpoint;
mod fleet;
mod hardware;
mod images;
mod installer;
mod kubelet;
mod kubernetes_release;
mod logs;
mod manifests;
mod network;
mod node;
mod node_object;
mod os_image;
mod pki;
mod process;
mod release;
mod resources;
mod services;
mod state;
mod static_pods;
mod times;
mod tls;
mod tools;
mod validation;

// The lab answers with only some of the messages, and Talos chose their names.
#[allow(dead_code, clippy::enum_variant_names)]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/talos.rs"));
}

pub use fleet::{Fleet, FleetOptions};
pub use hardware::{Disk, Hardware, Platform};
pub use installer::InstallerFault;
pub use network::host_name;
pub use node::Node;
pub use os_image::SchematicId;
pub use process::signal_when_orphaned;
pub use release::Release;
pub use slipway_lab_balancer::LoadBalancer;
pub use state::Mode;
