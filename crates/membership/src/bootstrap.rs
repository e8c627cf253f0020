//! Which control plane was last told to bootstrap the cluster.

use slipway_api::Result;

use crate::folder::ClusterFolder;

/// Other releases read the file by this name.
const FILE: &str = "founder";

pub struct BootstrapRecord(ClusterFolder);

impl BootstrapRecord {
    pub(crate) fn new(folder: ClusterFolder) -> Self {
        Self(folder)
    }

    pub fn node(&self) -> Option<String> {
        self.0.read(FILE)
    }

    /// Called before a machine is told to bootstrap, since its data may show only much later.
    pub fn record(&self, address: &str) -> Result<()> {
        self.0.write(FILE, address)
    }
}
