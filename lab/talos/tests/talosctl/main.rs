//! The real talosctl and kubectl against the nodes, with configs from `talosctl gen config`.

mod access;
mod apply;
mod bench;
mod bootstrap;
mod cluster;
mod etcd;
mod maintenance;
mod network;
mod recovery;
mod replay;
mod resources;
mod static_pods;
mod upgrade;
mod workloads;

#[allow(dead_code, clippy::enum_variant_names)]
mod proto {
    include!(concat!(env!("OUT_DIR"), "/talos.rs"));
}
