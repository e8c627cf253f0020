//! Gives each of the project's OpenStack servers that boots Debian a real host.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::cloud::{Guest, ServerList};
use crate::hosts::{Host, HostFleet, Image, Machine, Seed};

const POLL: Duration = Duration::from_secs(1);

pub(crate) struct CloudGuests {
    servers: ServerList,
    fleet: Arc<HostFleet>,
    /// By the server's ID, with the server as it was when the host last followed it.
    hosts: HashMap<String, (Guest, Host)>,
    floating: BTreeMap<Ipv4Addr, Ipv4Addr>,
}

impl CloudGuests {
    pub fn new(servers: ServerList, fleet: Arc<HostFleet>) -> Self {
        Self { servers, fleet, hosts: HashMap::new(), floating: BTreeMap::new() }
    }

    pub async fn run(mut self) {
        let mut reported = String::new();
        loop {
            tokio::time::sleep(POLL).await;
            let mut outcome = self.follow().await;
            if outcome.is_err() && self.servers.log_in_again().await.is_ok() {
                outcome = self.follow().await;
            }
            let failure = outcome.err().map(|error| format!("{error:#}")).unwrap_or_default();
            if !failure.is_empty() && failure != reported {
                tracing::warn!("the hosts cannot follow OpenStack's servers: {failure}");
            }
            reported = failure;
        }
    }

    async fn follow(&mut self) -> Result<()> {
        let floating = self.servers.floating_addresses().await?;
        if floating != self.floating {
            self.fleet.translate(&floating).await?;
            self.floating = floating;
        }
        let mut guests = self.servers.guests().await?;
        guests.retain(|_, guest| Image::named(&guest.image).is_some());
        let has_lost_its_disk = |id: &String, (old, _): &mut (Guest, Host)| {
            guests.get(id).is_none_or(|new| new.rebuilds != old.rebuilds)
        };
        for (_, (_, host)) in self.hosts.extract_if(has_lost_its_disk).collect::<Vec<_>>() {
            self.fleet.remove(&host).await?;
        }
        let mut outcome = Ok(());
        for (id, guest) in guests {
            outcome = outcome.and(self.follow_one(id, guest).await);
        }
        outcome
    }

    async fn follow_one(&mut self, id: String, guest: Guest) -> Result<()> {
        let Some((old, host)) = self.hosts.get_mut(&id) else {
            if let Some(machine) = machine(&id, &guest).filter(|_| guest.is_on) {
                let host = self.fleet.add(machine).await?;
                self.hosts.insert(id, (guest, host));
            }
            return Ok(());
        };
        if (guest.is_on, guest.reboots) != (old.is_on, old.reboots) {
            host.power_off().await;
            if let Some(machine) = machine(&id, &guest).filter(|_| guest.is_on) {
                host.refit(machine);
                host.power_on().await?;
            }
        }
        *old = guest;
        Ok(())
    }
}

/// What the metadata service would offer reaches cloud-init as NoCloud's files.
fn machine(id: &str, guest: &Guest) -> Option<Machine> {
    let meta_data = json!({
        "instance-id": id,
        "local-hostname": guest.hostname,
        "public-keys": guest.public_key.as_slice(),
    });
    let seed = Seed::default()
        .with("user-data", &guest.user_data)
        .with("meta-data", meta_data.to_string());
    Some(Machine { address: guest.address?, seed, image: Image::named(&guest.image)? })
}
