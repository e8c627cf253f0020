//! The real talosctl and kubectl against the nodes, with configs from `talosctl gen config`.

mod access;
mod apply;
mod bench;
mod cluster;
mod etcd;
mod maintenance;
mod recovery;
mod resources;
mod upgrade;
mod workloads;
