//! Simulated Talos nodes, each on a loopback address of its own.
//!
//! A node speaks the real gRPC API under the real TLS rules. A control plane runs real etcd and
//! kube-apiserver, with certificates issued from the config that it was sent. `docs/lab.md` says
//! which parts are real.

mod api;
mod clients;
mod config;
mod discovery;
mod endpoint;
mod fleet;
mod hardware;
mod images;
mod kubelet;
mod logs;
mod manifests;
mod network;
mod node;
mod pki;
mod process;
mod release;
mod sequence;
mod services;
mod state;
mod static_pods;
mod times;
mod tls;
mod tools;

// The lab answers with only some of the messages, and Talos chose their names.
#[allow(dead_code, clippy::enum_variant_names)]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/talos.rs"));
}

pub use fleet::{Fleet, FleetOptions};
pub use hardware::{Disk, Hardware, Platform};
pub use network::host_name;
pub use node::Node;
pub use process::signal_when_orphaned;
pub use release::Release;
pub use state::Mode;
