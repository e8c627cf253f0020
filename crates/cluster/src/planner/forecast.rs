//! All the steps of an apply, as they would go if each succeeded.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use super::placement::{occupy, release};
use super::{Decision, Step, next};
use crate::{Health, Host, Machine, Member, ObservedPool, PoolSpec, Power, Stage};

/// Far more than any node takes.
const MOST_DECISIONS_PER_NODE: usize = 32;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Forecast {
    pub steps: Vec<Step>,
    /// What the user should know of them.
    pub caveats: Vec<String>,
    /// Why the apply would stop after them.
    pub refusal: Option<String>,
    /// The hosts and the addresses that are taken, once they have ended.
    pub hosts: Vec<Host>,
    pub taken_addresses: BTreeSet<Ipv4Addr>,
}

impl Forecast {
    pub fn has_work(&self) -> bool {
        !self.steps.is_empty() || self.refusal.is_some()
    }

    /// After a refusal, any step may follow once its cause is gone.
    pub fn changes_machines(&self) -> bool {
        self.refusal.is_some() || self.steps.iter().any(Step::changes_machines)
    }

    /// The nodes that would go with the data that is on them.
    pub fn removed_nodes(&self) -> Vec<&str> {
        self.steps
            .iter()
            .filter(|it| matches!(it, Step::Remove { .. } | Step::Abandon { .. }))
            .map(Step::node)
            .collect()
    }

    fn note(&mut self, caveat: String) {
        if !self.caveats.contains(&caveat) {
            self.caveats.push(caveat);
        }
    }
}

pub fn forecast(spec: &PoolSpec, observed: &ObservedPool) -> Forecast {
    let (mut world, mut forecast) = (observed.clone(), Forecast::default());
    for _ in 0..MOST_DECISIONS_PER_NODE * (spec.size + observed.members.len() + 1) {
        match next(spec, &world) {
            Decision::Done => {
                return Forecast {
                    hosts: world.hosts,
                    taken_addresses: world.taken_addresses,
                    ..forecast
                };
            }
            Decision::Refuse(why) => return Forecast { refusal: Some(why), ..forecast },
            Decision::Wait(why) => {
                forecast.note(format!(
                    "Applying this plan waits while {why}. If that node does not recover, the \
                     apply times out. See docs/runbooks/dead-node.md in Slipway's manual."
                ));
                world.members.iter_mut().for_each(|it| it.health = Health::Healthy);
            }
            Decision::Take { steps, caveats, .. } => {
                caveats.into_iter().for_each(|it| forecast.note(it));
                steps.iter().for_each(|step| suppose(step, spec, &mut world));
                // The control planes that were off are why Kubernetes is silent.
                if spec.has_external_datastore
                    && matches!(steps[0], Step::Start { .. } | Step::Join { .. })
                {
                    world.api_silence = None;
                }
                if spec.is_control_plane() && matches!(steps[0], Step::Start { .. }) {
                    let unseen = world.members.iter_mut().filter(|it| it.health == Health::Unseen);
                    unseen.for_each(|it| it.health = Health::Healthy);
                }
                forecast.steps.extend(steps);
            }
        }
    }
    let why = "Slipway cannot work out a finite list of steps for this change. This is a bug in \
        Slipway; please report it.";
    Forecast { refusal: Some(why.into()), ..Forecast::default() }
}

fn suppose(step: &Step, spec: &PoolSpec, world: &mut ObservedPool) {
    if let Step::Create { node, host, hardware, replaces } = step {
        let address = spec.free_addresses(&world.taken_addresses).next();
        let mark = spec.new_mark(node, address, replaces.clone());
        let has_host_devices = world.hosts.iter().any(|it| it.device_sets.is_some());
        let machine = Machine {
            host: host.clone(),
            hardware: hardware.clone(),
            has_host_devices,
            ..Machine::of_mark(mark, Power::On)
        };
        occupy(&mut world.hosts, host, hardware.memory);
        world.taken_addresses.extend(address);
        world.last_number += 1;
        return world.members.push(Member { machine, node: None, health: Health::Healthy });
    }
    let Some(at) = world.members.iter().position(|it| it.name() == step.node()) else { return };
    let (member, hosts) = (&mut world.members[at], &mut world.hosts);
    let joins_as_it_is = member.joins_as_it_is(spec);
    let machine = &mut member.machine;
    release(hosts, machine);
    match step {
        Step::Create { .. } => {}
        Step::Adopt { .. } => {
            world.unadopted.remove(&machine.mark.uuid);
            machine.mark.generation.clone_from(&spec.generation);
            machine.mark.digests.clone_from(&spec.digests);
            machine.mark.hardware.clone_from(&spec.hardware);
        }
        Step::Start { hardware, .. } => {
            (machine.power, machine.hardware) = (Power::On, hardware.clone())
        }
        Step::Join { .. } if joins_as_it_is => {
            machine.mark.stage = Stage::Joined;
            machine.mark.digests.node.clear();
        }
        Step::Join { .. } => {
            machine.mark.stage = Stage::Joined;
            machine.mark.digests.node.clone_from(&spec.digests.node);
            member.node = None;
        }
        Step::Update { resize, .. } => {
            machine.hardware = resize.clone().unwrap_or(machine.hardware.clone());
            machine.mark.digests.node.clone_from(&spec.digests.node);
            machine.mark.record_settings(spec);
            member.node = None;
        }
        Step::Migrate { host, .. } => machine.host.clone_from(host),
        Step::Remove { .. } => (machine.power, machine.mark.stage) = (Power::Off, Stage::Left),
        Step::Abandon { .. } => return drop(world.members.remove(at)),
        Step::Forget { .. } | Step::Delete { .. } => {
            let old = world.members.remove(at).machine;
            world.taken_addresses.retain(|it| Some(*it) != old.mark.static_address());
            if let Step::Delete { heir: Some(heir), kept_disks, .. } = step
                && let Some(heir) = world.members.iter_mut().find(|it| it.name() == heir)
            {
                let moved =
                    old.hardware.extra_disks.into_iter().filter(|(it, _)| kept_disks.contains(it));
                heir.machine.hardware.extra_disks.extend(moved);
            }
            return;
        }
    }
    if machine.power == Power::On {
        occupy(hosts, &machine.host, machine.hardware.memory);
        member.health = Health::Healthy;
    }
}
