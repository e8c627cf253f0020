//! Finding a pool's VMs: by one listing, and one request for each VM that may be among them.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use slipway_api::{Error, Kind, Result};
use slipway_cluster::{Freshness, Inventory, Machine, Mark, Power, Scope, Stage};
use slipway_proxmox::{Guest, Resources, Snapshot};
use slipway_proxmox_vm::is_mark;
use slipway_wait::Deadline;

use crate::config::{hardware_of, has_host_devices};
use crate::marks::{covers, has_uuid, mark_in, tagged_pool};
use crate::{ProxmoxPool, System};

const READS_AT_ONCE: usize = 8;
/// A create of ours takes seconds. One that takes longer is somebody's restore.
const CREATE_PATIENCE: Duration = Duration::from_secs(60);

/// What one listed VM turns out to be.
enum Sighting {
    Ours(Box<Machine>),
    /// It is being made, and has no config yet.
    Unborn,
    Unreadable(String),
    Another,
}

/// The listing has the name of a new VM only after ten seconds.
fn is_nameless(guest: &Guest) -> bool {
    guest.name.as_ref().is_none_or(|name| name.starts_with("VM "))
}

/// Tags can be edited by hand, and a create into a resource pool writes them late.
pub(crate) fn may_be_in(scope: Scope<'_>, guest: &Guest, freshness: Freshness) -> bool {
    if let Some(tagged) = tagged_pool(&guest.tags) {
        return covers(scope, tagged);
    }
    let pool = || {
        let (pool, number) = guest
            .name
            .as_ref()?
            .strip_prefix(scope.cluster)?
            .strip_prefix('-')?
            .rsplit_once('-')?;
        number.parse::<u32>().ok().map(|_| pool)
    };
    pool().is_some_and(|pool| covers(scope, (scope.cluster, pool)))
        || guest.name.as_deref().is_some_and(is_mark)
        || freshness != Freshness::Recent && is_nameless(guest)
}

fn status_of<'a>(listing: &'a Resources, host: &str) -> &'a str {
    listing.nodes.iter().find(|it| it.node == host).map_or("unknown", |it| &it.status)
}

impl ProxmoxPool {
    pub(crate) async fn inventory(
        &self,
        scope: Scope<'_>,
        known: &[Machine],
        freshness: Freshness,
        deadline: &Deadline,
    ) -> Result<Inventory> {
        let mut wait = deadline.waiting_for("a VM that is being created");
        let mut is_second_look = false;
        loop {
            let listing =
                self.proxmox.listing(freshness != Freshness::Recent || is_second_look).await?;
            match self.identify_all(&listing, scope, known, freshness).await {
                // A VM was deleted, made or moved since the listing.
                Err(error)
                    if matches!(error.kind, Kind::Missing | Kind::Denied) && !is_second_look =>
                {
                    is_second_look = true;
                }
                Err(error) if error.kind == Kind::Missing => {
                    return Err(error.with_kind(Kind::Stale));
                }
                Ok((_, Some(id)))
                    if freshness == Freshness::Settled && wait.elapsed() < CREATE_PATIENCE =>
                {
                    wait.pause(format!("VM {id} is locked")).await?;
                }
                found => return found.map(|(inventory, _)| inventory),
            }
        }
    }

    /// Also returns a VM that is being made, if there is one.
    async fn identify_all(
        &self,
        listing: &Resources,
        scope: Scope<'_>,
        known: &[Machine],
        freshness: Freshness,
    ) -> Result<(Inventory, Option<u32>)> {
        let mut by_id = HashMap::<_, Vec<_>>::new();
        known.iter().for_each(|it| by_id.entry(it.id.as_str()).or_default().push(it));
        let known_at = |guest: &Guest| {
            by_id.get(guest.vmid.to_string().as_str()).map_or(&[][..], Vec::as_slice)
        };
        let guests = listing.guests.iter().filter(|it| it.is_vm());
        let guests: Vec<_> = guests
            .filter(|it| may_be_in(scope, it, freshness) || !known_at(it).is_empty())
            .collect();
        let looks = guests
            .iter()
            .map(|guest| self.identify(guest, known_at(guest), listing, freshness).boxed());
        let mut sightings = stream::iter(Vec::from_iter(looks)).buffered(READS_AT_ONCE);
        let (mut inventory, mut unborn) = (Inventory::default(), None);
        for guest in &guests {
            match sightings.next().await.transpose()?.unwrap_or(Sighting::Another) {
                Sighting::Ours(it) if covers(scope, (&it.mark.cluster, &it.mark.pool)) => {
                    inventory.machines.push(*it)
                }
                Sighting::Unborn => unborn = Some(guest.vmid),
                // Another pool has taken the ID of one that we knew.
                Sighting::Unreadable(_)
                    if tagged_pool(&guest.tags).is_some_and(|it| !covers(scope, it)) => {}
                Sighting::Unreadable(why) => {
                    if known_at(guest).is_empty() && tagged_pool(&guest.tags).is_some() {
                        inventory.unidentified.push(format!("VM {}: {why}", guest.vmid));
                    }
                    // IDs are reused, so it may be any of the machines that had this one.
                    inventory.machines.extend(known_at(guest).iter().map(|&known| Machine {
                        host: guest.node.clone(),
                        power: Power::Unreachable(why.clone()),
                        ..known.clone()
                    }));
                }
                Sighting::Ours(_) | Sighting::Another => {}
            }
        }
        let found: BTreeSet<_> = inventory.machines.iter().map(|it| it.mark.uuid.clone()).collect();
        for machine in known.iter().filter(|it| !found.contains(&it.mark.uuid)) {
            let id = crate::marks::vm_id(machine)?;
            // The listing leaves out what we may not audit.
            if listing.guests.iter().all(|it| it.vmid != id)
                && !self.proxmox.client.is_id_free(id).await?
            {
                let why =
                    format!("VM {id} exists, but is not listed: VM.Audit on /vms/{id} is missing");
                return Err(Error::new(Kind::Denied, why));
            }
            inventory.machines.push(Machine { power: Power::Gone, ..machine.clone() });
        }
        Ok((inventory, unborn))
    }

    async fn identify(
        &self,
        guest: &Guest,
        known: &[&Machine],
        listing: &Resources,
        freshness: Freshness,
    ) -> Result<Sighting> {
        let (host, status) = (&guest.node, status_of(listing, &guest.node));
        if status == "offline" {
            return Ok(Sighting::Unreadable(format!("its host {host} is offline")));
        }
        match self.read_vm(guest, known, freshness).await {
            // An apply tries again, until the cluster has given the host up.
            Err(error)
                if error.is_transient()
                    && (status != "online" || freshness == Freshness::Recent) =>
            {
                Ok(Sighting::Unreadable(format!("its host {host} does not answer ({error})")))
            }
            sighting => sighting,
        }
    }

    async fn read_vm(
        &self,
        guest: &Guest,
        known: &[&Machine],
        freshness: Freshness,
    ) -> Result<Sighting> {
        let (qemu, id) = (self.proxmox.client.qemu(&guest.node, guest.vmid), guest.vmid);
        let Snapshot { config, live, lock, .. } = qemu.snapshot().await?;
        // Somebody has edited its notes. The next update writes the mark again.
        let restored = || {
            let mut mark: Mark = known.iter().find(|it| has_uuid(&config, &it.mark))?.mark.clone();
            mark.digests.machine.clear();
            Some(mark)
        };
        let is_unborn = matches!(lock.as_deref(), Some("create" | "clone"));
        let Some(mut mark) = mark_in(&config, id)?.or_else(restored) else {
            return Ok(if is_unborn { Sighting::Unborn } else { Sighting::Another });
        };
        let mut hardware = hardware_of(&config, id);
        // A clone takes many calls to finish, so one that was cut short is not used.
        if mark.id.is_none() && matches!(self.settings.system, System::Template { .. }) {
            mark.stage = Stage::Left;
            hardware.extra_disks.clear();
        }
        // The listing is up to ten seconds old, so only good news from it will do.
        let is_running = freshness == Freshness::Recent && guest.is_running() == Some(true)
            || qemu.is_running().await?;
        Ok(Sighting::Ours(Box::new(Machine {
            id: id.to_string(),
            host: guest.node.clone(),
            power: if is_running { Power::On } else { Power::Off },
            mark,
            hardware: if is_running { hardware_of(&live, id) } else { hardware },
            has_host_devices: has_host_devices(&live),
        })))
    }

    pub(crate) async fn list_marked_addresses(&self) -> Result<BTreeSet<Ipv4Addr>> {
        let listing = self.proxmox.listing(true).await?;
        let is_candidate = |it: &&Guest| {
            it.is_vm()
                && (tagged_pool(&it.tags).is_some()
                    || is_nameless(it)
                    || it.name.as_deref().is_some_and(is_mark))
        };
        let configs =
            self.configs_of(&listing, listing.guests.iter().filter(is_candidate).collect()).await?;
        let marks =
            configs.iter().filter_map(|(guest, seen)| mark_in(&seen.config, guest.vmid).ok()?);
        Ok(marks.filter_map(|it| it.static_address()).collect())
    }

    /// Of those that still exist, on hosts that are online.
    pub(crate) async fn configs_of<'g>(
        &self,
        listing: &Resources,
        guests: Vec<&'g Guest>,
    ) -> Result<Vec<(&'g Guest, Snapshot)>> {
        let online = guests.into_iter().filter(|it| status_of(listing, &it.node) == "online");
        let reads = online.map(|guest| {
            async move {
                    (guest, self.proxmox.client.qemu(&guest.node, guest.vmid).snapshot().await)
                }
                .boxed()
        });
        let mut reads = stream::iter(Vec::from_iter(reads)).buffered(READS_AT_ONCE);
        let mut configs = Vec::new();
        while let Some((guest, read)) = reads.next().await {
            match read {
                Err(error) if matches!(error.kind, Kind::Missing | Kind::Denied) => {}
                read => configs.push((guest, read?)),
            }
        }
        Ok(configs)
    }
}
