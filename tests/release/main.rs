//! What a release is, and what every later one must still do.

#[path = "../support/mod.rs"]
mod support;

mod compatibility;
mod installing;
mod manual;

const PROVIDERS: [&str; 5] = ["k3s", "k8sbootstrap", "openstack", "proxmox", "talos"];

/// A block for each provider.
fn every_provider() -> String {
    PROVIDERS.map(|name| format!("provider \"{name}\" {{}}\n")).concat()
}
