//! The lab's hosts and its stand-in for k3s, judged by ssh, cloud-init, curl, kubectl and etcdctl.

mod datastores;
mod etcd;
pub mod k3s;
mod machines;
mod mirror;
mod server;
mod vms;
