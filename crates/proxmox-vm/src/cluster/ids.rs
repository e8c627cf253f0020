use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use slipway_api::{Error, Kind, Result};
use slipway_proxmox::ProxmoxClient;
use slipway_wait::Deadline;
use tokio::sync::Mutex;

use super::listing::Listing;

/// Hands out VM IDs. The server reserves none, and would offer the same one to every caller.
pub(super) struct Ids {
    random: Option<RangeInclusive<u32>>,
    state: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    lowest_free: Option<u32>,
    ids: BTreeSet<u32>,
}

impl Ids {
    pub fn new(random: Option<RangeInclusive<u32>>) -> Self {
        Self { random, state: Mutex::default() }
    }

    pub async fn take(
        &self,
        chosen: Option<u32>,
        client: &ProxmoxClient,
        listing: &Listing,
        deadline: &Deadline,
    ) -> Result<u32> {
        let mut taken = self.state.lock().await;
        let id = match chosen {
            Some(id) => id,
            None => self.pick(&mut taken, false, client, listing, deadline).await?,
        };
        taken.ids.insert(id);
        Ok(id)
    }

    /// Something else is making VMs too, so what we knew is out of date.
    pub async fn take_after_collision(
        &self,
        client: &ProxmoxClient,
        listing: &Listing,
        deadline: &Deadline,
    ) -> Result<u32> {
        let mut taken = self.state.lock().await;
        taken.lowest_free = None;
        let id = self.pick(&mut taken, true, client, listing, deadline).await?;
        taken.ids.insert(id);
        Ok(id)
    }

    async fn pick(
        &self,
        taken: &mut Taken,
        fresh: bool,
        client: &ProxmoxClient,
        listing: &Listing,
        deadline: &Deadline,
    ) -> Result<u32> {
        let retry = || slipway_proxmox::retry(deadline, "a free VM ID");
        let listing = retry().run(|| listing.get(client, fresh)).await?;
        let listed: BTreeSet<_> = listing.guests.iter().map(|guest| guest.vmid).collect();
        let (range, first) = match (&self.random, taken.lowest_free) {
            (Some(range), _) => (range.clone(), rand::random_range(range.clone())),
            (None, Some(lowest)) => (lowest..=999_999_999, lowest),
            (None, None) => {
                let lowest = *taken.lowest_free.insert(retry().run(|| client.next_id()).await?);
                // The server has just called it free, which outranks the listing.
                if !taken.ids.contains(&lowest) {
                    return Ok(lowest);
                }
                (lowest..=999_999_999, lowest)
            }
        };
        let mut candidates = (first..=*range.end()).chain(*range.start()..first);
        candidates.find(|id| !listed.contains(id) && !taken.ids.contains(id)).ok_or_else(|| {
            Error::new(
                Kind::Refused,
                format!("no VM ID from {} to {} is free", range.start(), range.end()),
            )
        })
    }
}
