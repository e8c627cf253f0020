//! Finds the VM or template to clone.

use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_proxmox::{Config, Guest};
use slipway_wait::Deadline;

use crate::cluster::ProxmoxCluster;
use crate::model::CloneSpec;

impl ProxmoxCluster {
    /// Looks again for a while: the listed names are up to ten seconds old, so a template made a
    /// moment ago has none, or the one that it had while it was being made.
    pub(super) async fn find_source(
        &self,
        source: &CloneSpec,
        near: &str,
        deadline: &Deadline,
    ) -> Result<Guest> {
        if let (Some(vmid), Some(node)) = (source.id, &source.node) {
            let listing = self.listing(false).await.unwrap_or_default();
            let listed =
                listing.guests.iter().find(|guest| guest.vmid == vmid).cloned().unwrap_or_default();
            return Ok(Guest { vmid, node: node.clone(), ..listed });
        }
        let mut wait = deadline.within(Duration::from_secs(15)).waiting_for("the clone's source");
        let mut again = false;
        loop {
            let listing = slipway_proxmox::retry(deadline, "the list of VMs")
                .run(|| self.listing(again))
                .await?;
            if let Some(found) = source.pick(&listing.guests, near).map_err(Error::refused)? {
                return Ok(found.clone());
            }
            if again && (source.name.is_none() || wait.pause("not listed").await.is_err()) {
                let named =
                    source.name.clone().or(source.id.map(|id| id.to_string())).unwrap_or_default();
                return Err(Error::refused(format!(
                    "there is no VM {named} to clone, or the provider's credentials lack \
                     VM.Audit on it"
                )));
            }
            again = true;
        }
    }

    /// Its clones share one read, unless this run changes it in between.
    pub(crate) async fn source_config(&self, source: &Guest) -> Result<Config> {
        let mut known = self.source_configs.take(source.vmid.to_string()).await;
        let changes = self.activity.ended_operations(source.vmid);
        if let Some((_, config)) = known.as_ref().filter(|(then, _)| *then == changes) {
            return Ok(config.clone());
        }
        let seen = self.client.qemu(&source.node, source.vmid).snapshot().await?;
        if let Some(lock) = seen.lock {
            return Err(Error::new(Kind::Busy, format!("VM is locked ({lock})")));
        }
        Ok(known.insert((changes, seen.live)).1.clone())
    }
}

impl CloneSpec {
    /// Among namesakes, a template wins over a VM, and then the one on the node `near`.
    pub fn pick<'a>(&self, listing: &'a [Guest], near: &str) -> Result<Option<&'a Guest>, String> {
        let matches = |guest: &&Guest| match self.id {
            Some(id) => guest.vmid == id,
            None => {
                guest.name == self.name && self.node.as_ref().is_none_or(|node| guest.node == *node)
            }
        };
        let rank = |guest: &Guest| (guest.template, guest.node == near);
        let candidates: Vec<_> =
            listing.iter().filter(|guest| guest.is_vm()).filter(matches).collect();
        let best = candidates.iter().map(|guest| rank(guest)).max();
        match candidates.into_iter().filter(|guest| Some(rank(guest)) == best).collect::<Vec<_>>()[..]
        {
            [one, other, ..] => Err(format!(
                "VMs {} and {} both have the name of the clone's source. Rename one of them, \
                 or select the source by its ID",
                one.vmid, other.vmid
            )),
            ref found => Ok(found.first().copied()),
        }
    }
}
