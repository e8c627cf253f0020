//! The providers' tests rely on all of this, so a fault here shows there too.

mod datastores;
mod etcd;
mod kube_vip;
mod machines;
mod mirror;
mod server;
mod vms;
