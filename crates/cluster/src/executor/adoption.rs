//! Making an imported machine the pool's.

use slipway_api::{Error, Result, Retry};
use slipway_wait::Deadline;

use super::run::Run;
use crate::addresses::claim_of;
use crate::{Mark, Member, PoolNode, Stage};

impl Run<'_> {
    /// The machine counts as having the pool's settings from now on, and nothing restarts.
    pub async fn adopt(&self, member: &Member, deadline: &Deadline) -> Result<()> {
        let (pool, machine, api) = (self.pool, &member.machine, self.api()?);
        let (found, address) = (&machine.mark, self.address_of(member, deadline).await?);
        match &member.node {
            Some(node) if node.is_control_plane == pool.spec.is_control_plane() => {}
            _ if self.observed.api_silence.is_some() => {
                return Err(Error::refused(
                    "The Kubernetes API does not answer, so Slipway cannot check the imported \
                     node. Bring the API back, then apply again.",
                ));
            }
            _ => {
                return Err(Error::refused(
                    "The cluster has no Node with this node's name and role. Check with `kubectl \
                     get nodes` that the imported VM belongs to this cluster.",
                ));
            }
        }
        let node = PoolNode::of(found, address, &self.control_planes);
        pool.distribution.adopt(node, deadline).await?;
        if let Some(address) = found.static_address() {
            let claim = claim_of(address, member.name());
            Retry::new(deadline, "Kubernetes").race(|| api.claim(&claim)).await?;
        }
        let mut adopted = Mark {
            id: Some(machine.id.clone()),
            uuid: found.uuid.clone(),
            uses_dhcp: found.uses_dhcp,
            host_key: found.host_key.clone(),
            own_settings: found.own_settings.clone(),
            stage: Stage::Joined,
            ..pool.spec.new_mark(member.name(), Some(address), None)
        };
        let settings = std::mem::take(&mut adopted.digests.machine);
        pool.infrastructure.edit_mark(machine, &|mark| mark.clone_from(&adopted), deadline).await?;
        pool.infrastructure.configure(machine, deadline).await?;
        let machine = crate::Machine { mark: adopted.clone(), ..machine.clone() };
        self.settle(&machine, &|mark| mark.digests.machine.clone_from(&settings)).await
    }
}
