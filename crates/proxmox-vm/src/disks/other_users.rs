//! A volume that one VM holds while another runs on it. The server looks only at the VM that it is
//! asked about, and would grow, move or free the volume under the other's QEMU.

use std::collections::BTreeSet;

use slipway_api::{Kind, Result};
use slipway_proxmox::{Qemu, VolumeId};

use super::last_seen::key_of;
use crate::machine::Machine;

impl<'a> Machine<'a> {
    /// Another VM that runs on the volume, and the slot that has it there.
    pub async fn running_user(&self, volume: &VolumeId) -> Result<Option<(Qemu<'a>, String)>> {
        let (client, listing) = (&self.cluster.client, self.cluster.listing(false).await?);
        let mut nodes = BTreeSet::from([self.qemu.node.as_str()]);
        if listing.is_shared(&volume.storage) {
            let running = listing.guests.iter().filter(|guest| guest.is_running() == Some(true));
            nodes.extend(running.map(|guest| guest.node.as_str()));
        }
        for node in nodes {
            for guest in client.vms_on(node).await? {
                if guest.vmid == self.qemu.id || guest.is_running() != Some(true) {
                    continue;
                }
                let other = client.qemu(node, guest.vmid);
                let live = match other.snapshot().await {
                    Err(error) if error.kind == Kind::Missing => continue,
                    seen => seen?.live,
                };
                if let Some(slot) = key_of(&live, &volume.to_string()) {
                    return Ok(Some((other, slot.to_owned())));
                }
            }
        }
        Ok(None)
    }
}
