//! The lab's hosts and its stand-in for k3s, judged by ssh, cloud-init, curl, kubectl and etcdctl.

mod confinement;
mod guests;
mod s3;
mod soak;
