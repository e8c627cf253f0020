//! A VM's entry among the cluster's HA resources.

use slipway_api::Result;
use slipway_proxmox::Params;
use slipway_wait::Deadline;

use super::handle::ProxmoxCluster;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct HaSettings {
    /// The state that HA is asked to keep, such as `started`. Without it, the VM is not under HA.
    pub state: Option<String>,
    pub group: Option<String>,
}

impl ProxmoxCluster {
    /// By the listing, which may be `fresh`.
    pub async fn is_under_ha(&self, id: u32, fresh: bool) -> Result<bool> {
        let listing = self.listing(fresh).await?;
        Ok(listing.guests.iter().any(|guest| guest.vmid == id && guest.hastate.is_some()))
    }

    /// The settings of a VM that is under HA.
    pub async fn read_ha(&self, id: u32) -> Result<HaSettings> {
        let (state, group) = self.client.ha_entry(id).await?;
        Ok(HaSettings { state: Some(state), group })
    }

    /// Joins, changes or leaves HA. What was not asked for `before` either is left alone.
    pub async fn change_ha(
        &self,
        id: u32,
        wanted: &HaSettings,
        before: &HaSettings,
        deadline: &Deadline,
    ) -> Result<()> {
        if wanted == before {
            return Ok(());
        }
        let change = || async {
            let is_member = self.is_under_ha(id, true).await?;
            let drops_group = is_member && wanted.group.is_none() && before.group.is_some();
            match &wanted.state {
                Some(state) => {
                    let params = Params::new()
                        .with("state", state)
                        .maybe("group", wanted.group.as_ref())
                        .maybe("delete", drops_group.then_some("group"));
                    self.client.join_ha(id, is_member, params).await
                }
                None if is_member => self.client.leave_ha(id).await,
                None => Ok(()),
            }
        };
        slipway_proxmox::retry(deadline, "HA").run(change).await
    }

    /// One try. It fails only if the VM is still under HA afterwards.
    pub(crate) async fn try_leave_ha(&self, id: u32) -> Result<()> {
        let left = self.client.leave_ha(id).await;
        if self.is_under_ha(id, true).await? { left } else { Ok(()) }
    }
}
