//! A machine that gets its address or its name only with its config.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, PoisonError};

use slipway_api::Result;
use slipway_talos_config::MachineConfig;

use crate::address::short_name;
use crate::{TalosAddress, TalosConnection};

/// The `node` of every machine that this process has heard of.
#[derive(Clone, Default)]
pub(crate) struct KnownNodes(Arc<Mutex<HashSet<TalosAddress>>>);

impl KnownNodes {
    pub fn add(&self, node: &TalosAddress) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(node.clone());
    }

    fn contains(&self, address: &TalosAddress) -> bool {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).contains(address)
    }
}

/// What lets a blank machine at a node's endpoint, such as a DHCP lease, pass for the node.
pub(crate) struct ExpectedMachine {
    addresses: Vec<IpAddr>,
    hostname: Option<String>,
    /// Of a node that has been installed before. Its old lease may be another machine's by now.
    machine_uuid: Option<String>,
    known: KnownNodes,
}

impl ExpectedMachine {
    pub fn new(config: &MachineConfig, machine_uuid: Option<String>, known: &KnownNodes) -> Self {
        let (addresses, hostname) = (config.static_addresses(), config.hostname().map(short_name));
        Self { addresses, hostname, machine_uuid, known: known.clone() }
    }

    /// Whether the config makes this machine the node. An endpoint that is another node does not
    /// pass, since a control plane that is to forward is blank at first too.
    pub(crate) async fn is(
        &self,
        machine: &TalosConnection,
        endpoint: &TalosAddress,
        node: &TalosAddress,
    ) -> Result<bool> {
        let has_name = node.ip().is_none() && self.hostname == Some(short_name(&node.host));
        let is_made_so =
            has_name || node.resolve().await.iter().any(|ip| self.addresses.contains(ip));
        let mut addresses = machine.addresses().await?.into_iter().map(TalosAddress::from);
        let is_another =
            self.known.contains(endpoint) || addresses.any(|it| self.known.contains(&it));
        let is_same =
            self.machine_uuid.is_none() || machine.machine_uuid().await? == self.machine_uuid;
        Ok(is_made_so && !is_another && is_same)
    }
}
