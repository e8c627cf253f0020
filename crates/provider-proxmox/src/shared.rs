//! What the resources of one run share.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Instant;

use slipway_api::{Error, Kind, Result};
use slipway_proxmox::{ProxmoxClient, Resources};
use slipway_wait::Deadline;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Proxmox;

/// The cluster's list of guests and storages, fetched once a run unless someone finds it out of date.
#[derive(Default)]
pub struct Listing(Mutex<Option<(Instant, Arc<Resources>)>>);

impl Listing {
    /// Callers that want a fresh one at the same time share one request.
    pub async fn get(&self, client: &ProxmoxClient, fresh: bool) -> Result<Arc<Resources>> {
        let asked = Instant::now();
        let mut cached = self.0.lock().await;
        if let Some((_, listed)) = cached.as_ref().filter(|(fetched, _)| !fresh || *fetched > asked)
        {
            return Ok(Arc::clone(listed));
        }
        let fetched = Instant::now();
        let listed = Arc::new(client.resources().await?);
        *cached = Some((fetched, Arc::clone(&listed)));
        Ok(listed)
    }
}

/// Hands out VM IDs. The server reserves none, and would offer the same one to every caller.
pub struct Ids {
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
        proxmox: &Proxmox,
        deadline: &Deadline,
    ) -> Result<u32> {
        let mut taken = self.state.lock().await;
        let id = match chosen {
            Some(id) => id,
            None => self.pick(&mut taken, false, proxmox, deadline).await?,
        };
        taken.ids.insert(id);
        Ok(id)
    }

    /// Something else is making VMs too, so what we knew is out of date.
    pub async fn take_after_collision(
        &self,
        proxmox: &Proxmox,
        deadline: &Deadline,
    ) -> Result<u32> {
        let mut taken = self.state.lock().await;
        taken.lowest_free = None;
        let id = self.pick(&mut taken, true, proxmox, deadline).await?;
        taken.ids.insert(id);
        Ok(id)
    }

    async fn pick(
        &self,
        taken: &mut Taken,
        fresh: bool,
        proxmox: &Proxmox,
        deadline: &Deadline,
    ) -> Result<u32> {
        let (client, retry) =
            (&proxmox.client, || slipway_proxmox::retry(deadline, "a free VM ID"));
        let listing = retry().run(|| proxmox.listing.get(client, fresh)).await?;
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

/// A turn at something that one resource does at a time. What its holder leaves in it, the next
/// holder finds.
pub type Turn<T> = OwnedMutexGuard<T>;

#[derive(Default)]
pub struct Turns<T>(Mutex<HashMap<String, Arc<Mutex<T>>>>);

impl<T: Default> Turns<T> {
    pub async fn take(&self, name: String) -> Turn<T> {
        let queue = Arc::clone(self.0.lock().await.entry(name).or_default());
        queue.lock_owned().await
    }
}
