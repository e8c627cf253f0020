//! Which host takes a machine, and whether there is room for one at all.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::roster::Roster;
use crate::{Host, Machine, Member, PoolSpec, Power};

/// The hosts and addresses that are left, while the steps of one decision are chosen.
#[derive(Clone)]
pub(super) struct Room<'a> {
    spec: &'a PoolSpec,
    hosts: Vec<Host>,
    /// How many staying members each host has.
    crowds: HashMap<String, usize>,
    /// `None` with DHCP.
    addresses: Option<usize>,
}

pub(super) struct Placed {
    pub host: String,
    /// Says so, if a control plane has to share its host with another.
    pub caveat: Option<String>,
}

impl<'a> Room<'a> {
    pub fn new(roster: &Roster<'a>) -> Self {
        let (spec, observed) = (roster.spec, roster.observed);
        let mut crowds = HashMap::new();
        roster.staying().for_each(|it| *crowds.entry(it.machine.host.clone()).or_default() += 1);
        // No decision needs more.
        let free = spec.free_addresses(&observed.taken_addresses).take(spec.size.max(1));
        let addresses = spec.addresses.is_some().then(|| free.count());
        Self { spec, hosts: observed.hosts.clone(), crowds, addresses }
    }

    /// For a member that is going to leave its host, but runs until its heir does.
    pub fn discount(&mut self, member: &Member) {
        self.crowds.entry(member.machine.host.clone()).and_modify(|it| *it = it.saturating_sub(1));
    }

    /// For a member that goes before its heir comes. One that `is_kept` for its disks holds on to
    /// its address.
    pub fn vacate(&mut self, member: &Member, is_kept: bool) {
        self.discount(member);
        release(&mut self.hosts, &member.machine);
        let address = member.machine.mark.static_address();
        let is_usable =
            address.zip(self.spec.addresses.as_ref()).is_some_and(|(it, all)| all.contains(it));
        self.addresses = self.addresses.map(|free| free + usize::from(is_usable && !is_kept));
    }

    /// Takes a host and an address for a new machine. `only` is the host that has its disks.
    pub fn place_new(&mut self, node: &str, only: Option<&str>) -> Result<Placed, String> {
        if self.addresses == Some(0) {
            return Err("no address of `network.addresses` is free".into());
        }
        let placed = self.place(node, self.spec.hardware.memory, only)?;
        self.addresses = self.addresses.map(|free| free - 1);
        Ok(placed)
    }

    /// Control planes spread over the hosts first. After that, the most free memory wins.
    pub fn place(&mut self, node: &str, memory: u32, only: Option<&str>) -> Result<Placed, String> {
        let is_candidate =
            |host: &&Host| only.map_or(self.spec.allows_host(&host.name), |it| it == host.name);
        let candidates = || self.hosts.iter().filter(is_candidate);
        let crowd = |host: &Host| match self.spec.is_control_plane() {
            true => self.crowds.get(&host.name).copied().unwrap_or_default(),
            false => 0,
        };
        let free =
            |host: &Host| i128::from(host.memory.unwrap_or_default()) - i128::from(host.committed);
        let fitting = candidates().filter(|host| obstacle(host, memory).is_none());
        let Some(best) = fitting.min_by_key(|host| (crowd(host), Reverse(free(host)))) else {
            let obstacles: Vec<_> =
                candidates().filter_map(|host| obstacle(host, memory)).collect();
            return Err(match obstacles.is_empty() {
                true => "none of the hosts that it may run on exists in Proxmox".into(),
                false => obstacles.join("; "),
            });
        };
        let host = best.name.clone();
        let caveat = (crowd(best) > 0).then(|| {
            format!(
                "The control plane cannot be spread over separate hosts: {node} shares {host} \
                 with another control plane, so losing that host may take the cluster down."
            )
        });
        occupy(&mut self.hosts, &host, memory);
        *self.crowds.entry(host.clone()).or_default() += 1;
        Ok(Placed { host, caveat })
    }

    /// Takes the memory that a machine gains in place.
    pub fn grow(&mut self, machine: &Machine, memory: u32) -> Result<(), String> {
        let more = memory.saturating_sub(machine.hardware.memory);
        let host = self.hosts.iter_mut().find(|it| it.name == machine.host && more > 0);
        let Some(host) = host else { return Ok(()) };
        lack_of_memory(host, more).map_or(Ok(()), Err)?;
        host.committed += u64::from(more);
        Ok(())
    }
}

fn obstacle(host: &Host, memory: u32) -> Option<String> {
    match &host.unfit {
        Some(why) => Some(format!("{} {why}", host.name)),
        None if host.device_sets == Some(0) => {
            Some(format!("{} has no free PCI device", host.name))
        }
        None => lack_of_memory(host, memory),
    }
}

fn lack_of_memory(host: &Host, memory: u32) -> Option<String> {
    let free = host.memory?.saturating_sub(host.committed);
    (free < memory.into())
        .then(|| format!("{} has {free} MiB free, and the VM needs {memory} MiB", host.name))
}

pub(super) fn occupy(hosts: &mut [Host], name: &str, memory: u32) {
    for host in hosts.iter_mut().filter(|it| it.name == name) {
        host.committed += u64::from(memory);
        host.device_sets = host.device_sets.map(|sets| sets.saturating_sub(1));
    }
}

pub(super) fn release(hosts: &mut [Host], machine: &Machine) {
    for host in hosts.iter_mut().filter(|it| it.name == machine.host && machine.power == Power::On)
    {
        host.committed = host.committed.saturating_sub(machine.hardware.memory.into());
        host.device_sets =
            host.device_sets.map(|sets| sets + usize::from(machine.has_host_devices));
    }
}
