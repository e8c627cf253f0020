//! Files on a storage, with the retries that are safe for each call.

use slipway_api::{Kind, Result};
use slipway_proxmox::{Volume, VolumeId};
use slipway_wait::Deadline;

use super::handle::ProxmoxCluster;

impl ProxmoxCluster {
    pub async fn find_file(
        &self,
        node: &str,
        file: &VolumeId,
        deadline: &Deadline,
    ) -> Result<Option<Volume>> {
        let retry = slipway_proxmox::retry(deadline, format!("the listing of {}", file.storage));
        match retry.run(|| self.client.find_file(node, file)).await {
            Err(error) => Err(self.with_valid_names(node, error).await),
            found => found,
        }
    }

    /// A file that is already gone counts as deleted.
    pub async fn delete_file(
        &self,
        node: &str,
        file: &VolumeId,
        deadline: &Deadline,
    ) -> Result<()> {
        let delete = || self.try_delete_file(node, file, deadline);
        slipway_proxmox::retry(deadline, format!("{file} to be deleted")).run(delete).await
    }

    pub(crate) async fn try_delete_file(
        &self,
        node: &str,
        file: &VolumeId,
        deadline: &Deadline,
    ) -> Result<()> {
        let deleted = async { self.client.delete_file(node, file).await?.finish(deadline).await };
        let Err(error) = deleted.await else { return Ok(()) };
        // An earlier try, whose reply was lost, may have deleted it.
        match self.client.find_file(node, file).await {
            Ok(None) if error.kind != Kind::Denied => Ok(()),
            _ => Err(error),
        }
    }
}
