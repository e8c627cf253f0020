//! When a job sets a worker's labels and taints.

use std::time::Duration;

use slipway_api::Result;
use slipway_membership::{NodeChange, NodeRole, Survey};
use slipway_talos_config::MachineConfig;
use tokio::time::Instant;

use super::TalosDistribution;
use crate::marks::MarkChange;
use crate::probe::Probe;

/// After this, the job warns that Kubernetes did not answer, and a later refresh finds the rest.
const PATIENCE: Duration = Duration::from_secs(15);

impl TalosDistribution {
    /// A control plane has an administrator's credentials, and needs no help.
    pub(super) async fn lacks_marks(
        &self,
        probe: &Probe,
        live: &MachineConfig,
        survey: &Survey,
    ) -> Result<bool> {
        let is_due = self.target.role == NodeRole::Worker && survey.change == NodeChange::None;
        let (true, Some(seen), Ok(client)) = (is_due, &probe.node, self.client()) else {
            return Ok(false);
        };
        match MarkChange::find(live, seen, client).await {
            Err(_) if self.unread_since.get_or_init(Instant::now).elapsed() >= PATIENCE => {
                Ok(false)
            }
            found => Ok(found?.is_some()),
        }
    }

    pub(super) async fn set_marks(&self) -> Result<()> {
        let (client, connection) = (self.client()?, self.route().configured().await?);
        let (live, seen) = tokio::try_join!(connection.config(false), connection.node_status())?;
        let Some(seen) = seen else { return Ok(()) };
        match MarkChange::find(&live, &seen, client).await? {
            Some(change) => change.apply(client).await,
            None => Ok(()),
        }
    }
}
