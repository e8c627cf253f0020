//! Finding the control planes of a node whose cluster is not declared.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use slipway_membership::{NodeRole, Presence, Work};
use slipway_talos_config::MachineConfig;
use tokio::time::Instant;

use super::TalosDistribution;
use crate::control_planes::{member_addresses, running_etcd};
use crate::probe::Probe;
use crate::{Reached, TalosAddress};

/// A control plane that holds the data and is only rebooting answers again within this time.
const REBOOT_LIMIT: Duration = Duration::from_secs(180);

/// What one job has found, for when its node no longer answers.
#[derive(Default)]
pub(super) struct Found(Mutex<Memory>);

#[derive(Default, Clone)]
struct Memory {
    own_addresses: Vec<TalosAddress>,
    members: Vec<TalosAddress>,
    /// The control plane that listed them, and so reaches them.
    lister: Option<TalosAddress>,
    /// Of the control planes that only discovery lists.
    silent_since: HashMap<TalosAddress, Instant>,
}

impl Found {
    pub fn lister(&self) -> Option<TalosAddress> {
        self.with(|memory| memory.lister.clone())
    }

    pub fn warn_of_outwaited(&self, work: &Work) {
        let silent = self.with(|memory| memory.silent_since.clone()).into_iter();
        for (address, _) in silent.filter(|(_, since)| since.elapsed() >= REBOOT_LIMIT) {
            work.warn(format!(
                "Talos cluster discovery still lists {address} as a control plane. That machine \
                 was unreachable for {} minutes, so the bootstrap went ahead without it. If it \
                 holds the etcd data of an earlier cluster, keep it powered off.",
                REBOOT_LIMIT.as_secs() / 60
            ));
        }
    }

    fn with<T>(&self, work: impl FnOnce(&mut Memory) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl TalosDistribution {
    /// etcd's members, or else the machines that are to become them. The target is not among them.
    pub(super) async fn find_control_planes(&self, hints: &[TalosAddress]) -> Vec<TalosAddress> {
        let target = &self.target;
        let (mut own, mut discovered) = (target.address.resolve().await, Vec::new());
        let mut config = target.config.clone();
        if let Ok(Reached::Configured(node)) = self.route().reach().await {
            own.extend(node.addresses().await.unwrap_or_default());
            discovered = node.discovered_control_planes().await.unwrap_or_default();
            if config.is_none() {
                config = node.config(false).await.ok();
            }
        }
        let Memory { own_addresses, members, .. } = self.found.with(|memory| {
            let own = own.into_iter().map(TalosAddress::from).chain([target.address.clone()]);
            memory
                .own_addresses
                .extend(Vec::from_iter(own.filter(|it| !memory.own_addresses.contains(it))));
            memory.clone()
        });
        let mut machines = discovered;
        machines.extend(target.control_planes.iter().chain(hints).map(|it| vec![it.clone()]));
        machines.retain(|addresses| !addresses.iter().any(|it| own_addresses.contains(it)));

        let itself = (target.role == NodeRole::ControlPlane).then(|| target.address.clone());
        let mut listed = self.list_members(itself.into_iter().chain(members.clone())).await;
        if listed.is_none() {
            // A virtual address or a load balancer leads to some control plane.
            let endpoint = config.as_ref().and_then(MachineConfig::cluster_endpoint);
            let gateways = endpoint.and_then(TalosAddress::of_url).into_iter();
            let gateways = gateways.chain(target.route.endpoint.clone());
            let gateways = gateways.filter(|it| !own_addresses.contains(it));
            listed = self.list_members(machines.concat().into_iter().chain(gateways)).await;
        }
        match listed {
            Some(mut listed) => {
                listed.retain(|it| !own_addresses.contains(it));
                self.found.with(|memory| memory.members.clone_from(&listed));
                listed
            }
            None if members.is_empty() => self.those_that_count(&machines, hints).await,
            None => members,
        }
    }

    async fn list_members(
        &self,
        candidates: impl Iterator<Item = TalosAddress>,
    ) -> Option<Vec<TalosAddress>> {
        let list = async |address| {
            let connection = self.route_to(&address).configured().await.ok()?;
            running_etcd(&connection).await?;
            let members = member_addresses(&connection).await.ok()?;
            self.found.with(|memory| memory.lister.get_or_insert(address).clone());
            Some(members.into_iter().map(|(_, address)| address).collect())
        };
        join_all(candidates.map(list)).await.into_iter().flatten().next()
    }

    /// One address of each machine. Discovery lists a dead one for half an hour, so one that is
    /// silent counts only for a bootstrap, a removal, or a node that has just been installed.
    async fn those_that_count(
        &self,
        machines: &[Vec<TalosAddress>],
        hints: &[TalosAddress],
    ) -> Vec<TalosAddress> {
        let hear = async |address: &TalosAddress| {
            let probe = Probe::of(&self.route_to(address), NodeRole::ControlPlane).await;
            let is_declared =
                hints.contains(address) || self.target.control_planes.contains(address);
            if !is_declared && self.is_gone(address, &probe).await {
                return None;
            }
            let presence = probe.machine.presence;
            Some((matches!(presence, Presence::Silent(_) | Presence::Foreign(_)), address.clone()))
        };
        let best = async |addresses: &Vec<TalosAddress>| {
            let answers = join_all(addresses.iter().map(&hear)).await.into_iter().flatten();
            answers.min_by_key(|(is_unheard, _)| *is_unheard)
        };
        let keeps_unheard = self.target.config.is_none() || self.has_booted.load(Relaxed);
        let mut found = Vec::new();
        for (is_unheard, address) in join_all(machines.iter().map(best)).await.into_iter().flatten()
        {
            if (keeps_unheard || !is_unheard) && !found.contains(&address) {
                found.push(address);
            }
        }
        found
    }

    /// Whether the control plane that discovery lists at an address is no longer there.
    async fn is_gone(&self, address: &TalosAddress, probe: &Probe) -> bool {
        if matches!(probe.machine.presence, Presence::Silent(_)) {
            let since = |memory: &mut Memory| {
                *memory.silent_since.entry(address.clone()).or_insert_with(Instant::now)
            };
            return self.target.outwaits_discovered
                && self.found.with(since).elapsed() >= REBOOT_LIMIT;
        }
        self.found.with(|memory| memory.silent_since.remove(address));
        match (&probe.machine.presence, &probe.connection) {
            (Presence::Starting(_), Some(node)) => {
                node.role().await.is_ok_and(|role| role == NodeRole::Worker)
            }
            _ => false,
        }
    }
}
