//! Resource mappings, which give one name to a device of each of several nodes.

use serde::Deserialize;
use slipway_api::Result;

use crate::{Params, Properties, ProxmoxClient};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PciMapping {
    pub id: String,
    /// A property string for each device.
    map: Vec<String>,
}

impl PciMapping {
    pub fn devices_on(&self, node: &str) -> usize {
        self.map.iter().filter(|it| Properties::parse("map", it).get("node") == Some(node)).count()
    }
}

impl ProxmoxClient {
    /// Those that the caller may use or audit.
    pub async fn pci_mappings(&self) -> Result<Vec<PciMapping>> {
        self.get(&["cluster", "mapping", "pci"], Params::new()).await
    }
}
