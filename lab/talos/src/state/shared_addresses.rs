//! The addresses that move between control planes.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde_json::Value;

#[derive(Default)]
pub(crate) struct SharedAddresses {
    pub held: BTreeSet<Ipv4Addr>,
    /// Talos keeps in its certificates every address that it has had in this boot.
    pub ever_held: BTreeSet<Ipv4Addr>,
    /// The pod specs of the kube-vip DaemonSets that fit this node.
    pub kube_vip_pods: Vec<Value>,
}

impl SharedAddresses {
    pub fn take(&mut self, address: Ipv4Addr) {
        self.held.insert(address);
        self.ever_held.insert(address);
    }
}
