//! What the planner is told. A refresh stores it, so that a plan depends on nothing else.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use crate::{ClusterNode, Health, Host, Inventory, Machine, PoolSpec, Power, Stage};

/// A machine of the pool, and its Node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub machine: Machine,
    pub node: Option<ClusterNode>,
    pub health: Health,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ObservedPool {
    /// Oldest first.
    pub members: Vec<Member>,
    /// The UUIDs of machines that were taken out of the cluster while their marks could not be written.
    pub removed: BTreeSet<String>,
    /// Those of them that still cannot be reached. The others are members that are leaving.
    pub abandoned: Vec<Machine>,
    /// The UUIDs of imported machines whose marks are yet to be written.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unadopted: BTreeSet<String>,
    /// Describes each machine that may be the pool's, cannot be read, and has never been seen.
    pub unidentified: Vec<String>,
    pub hosts: Vec<Host>,
    pub taken_addresses: BTreeSet<Ipv4Addr>,
    /// The highest number that a node has had. None is given twice.
    pub last_number: u32,
    /// Why Kubernetes did not answer, if it did not.
    pub api_silence: Option<String>,
    /// The Nodes with the oldest Kubernetes: of the whole cluster, and of its control plane.
    pub oldest_node: Option<ClusterNode>,
    pub oldest_control_plane: Option<ClusterNode>,
}

impl Member {
    pub fn name(&self) -> &str {
        &self.machine.mark.name
    }

    /// A lease may have changed since the mark was written.
    pub fn address(&self) -> Option<Ipv4Addr> {
        let (mark, node) = (&self.machine.mark, self.node.as_ref());
        mark.static_address().or(node.and_then(|it| it.address)).or(mark.address)
    }

    /// Whether it counts towards the pool's size.
    pub fn is_in_service(&self) -> bool {
        matches!(self.stage(), Stage::New | Stage::Joined) && self.machine.power != Power::Gone
    }

    pub fn has_joined(&self) -> bool {
        self.stage() == Stage::Joined
    }

    pub(crate) fn stage(&self) -> Stage {
        self.machine.mark.stage
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.health == Health::Healthy
    }

    pub(crate) fn is_down(&self) -> bool {
        matches!(self.health, Health::Down(_))
    }

    /// Whether it is a worker that takes pods already, and may have an earlier config. A change of
    /// that must wait its turn, so it is no part of the join.
    pub(crate) fn joins_as_it_is(&self, spec: &PoolSpec) -> bool {
        let is_stale = self.machine.mark.digests.node != spec.digests.node;
        !spec.is_control_plane() && is_stale && self.takes_pods()
    }

    /// It may, though its join was not seen to end.
    pub(crate) fn takes_pods(&self) -> bool {
        self.node.is_some() && self.is_available()
    }

    /// A Node stays Ready for most of a minute after its host has died.
    pub(crate) fn is_available(&self) -> bool {
        self.is_healthy() && self.machine.is_reachable()
    }

    /// Whether its distribution has nothing to do.
    pub(crate) fn has_config_of(&self, spec: &PoolSpec) -> bool {
        let is_behind = |it: &ClusterNode| {
            it.kubernetes().is_some_and(|own| own < spec.versions.kubernetes)
                || it.system_version().is_some_and(|own| Some(own) < spec.versions.system)
        };
        self.machine.mark.digests.node == spec.digests.node
            && !self.is_interrupted()
            && !self.node.as_ref().is_some_and(is_behind)
    }

    /// Whether an apply was cut short while it had this node out of service.
    pub(crate) fn is_interrupted(&self) -> bool {
        self.machine.mark.is_changing() || self.node.as_ref().is_some_and(|it| it.is_cordoned_by_us)
    }
}

impl ObservedPool {
    /// Each machine's mark says what the import has found of it.
    pub fn of_import(machines: Vec<Machine>) -> Self {
        let unadopted = machines.iter().map(|it| it.mark.uuid.clone()).collect();
        let member = |machine| Member { machine, node: None, health: Health::Unseen };
        Self { unadopted, members: machines.into_iter().map(member).collect(), ..Self::default() }
    }

    pub fn is_unadopted(&self, member: &Member) -> bool {
        self.unadopted.contains(&member.machine.mark.uuid)
    }

    /// The member that has this address, and may still answer at it.
    pub fn holder_of(&self, address: Ipv4Addr) -> Option<&Member> {
        self.members.iter().find(|it| {
            let Machine { mark, power, .. } = &it.machine;
            let is_out = *power == Power::Gone || mark.stage == Stage::Left;
            mark.static_address() == Some(address) && !is_out && !self.removed.contains(&mark.uuid)
        })
    }

    pub fn member(&self, name: &str) -> Option<&Member> {
        self.members.iter().find(|it| it.name() == name)
    }

    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.members.iter().map(|it| &it.machine).chain(&self.abandoned)
    }

    /// The observation that follows this one. `nodes` are those of the whole cluster.
    pub(crate) fn succeeded_by(
        &self,
        spec: &PoolSpec,
        Inventory { mut machines, unidentified }: Inventory,
        nodes: Result<&[ClusterNode], String>,
    ) -> Self {
        let all = nodes.clone().unwrap_or_default();
        let by_name: HashMap<_, _> = all.iter().map(|it| (it.name.as_str(), it)).collect();
        let (name, has_cni) = (&spec.name, spec.installs_cni || ClusterNode::has_cni(all));
        let oldest = |is_wanted: fn(&&ClusterNode) -> bool| {
            let versioned = all.iter().filter(is_wanted).filter(|it| it.kubernetes().is_some());
            versioned.min_by_key(|it| it.kubernetes()).cloned()
        };
        let addresses = machines.iter().filter_map(|it| it.mark.static_address());
        let names = machines.iter().map(|it| &it.mark.name).chain(all.iter().map(|it| &it.name));
        let numbers = names.filter_map(|it| name.number_of(it));
        let mut next = Self {
            unidentified,
            taken_addresses: addresses.chain(all.iter().filter_map(|it| it.address)).collect(),
            last_number: numbers.fold(self.last_number, u32::max),
            api_silence: nodes.err(),
            oldest_node: oldest(|_| true),
            oldest_control_plane: oldest(|it| it.is_control_plane),
            ..Self::default()
        };
        machines.sort_by_cached_key(|it| {
            let is_unused =
                (it.power == Power::Gone, it.mark.stage == Stage::New, it.mark.id.is_none());
            (name.number_of(&it.mark.name), it.mark.name.clone(), is_unused)
        });
        for mut machine in machines {
            next.unadopted.extend(self.unadopted.get(&machine.mark.uuid).cloned());
            if self.removed.contains(&machine.mark.uuid) {
                next.removed.insert(machine.mark.uuid.clone());
                if matches!(machine.power, Power::Unreachable(_)) {
                    next.abandoned.push(machine);
                    continue;
                }
                machine.mark.stage = machine.mark.stage.max(Stage::Leaving);
            }
            // A killed apply has made one that the next could not see yet, and so made again.
            let is_twin = next
                .members
                .last()
                .is_some_and(|it| it.name().split('/').next() == Some(&machine.mark.name));
            if is_twin && (!machine.is_reachable() || machine.mark.stage != Stage::New) {
                let other = format!(
                    "VM {} has the same node name, {}, as another VM",
                    machine.id, machine.mark.name
                );
                next.unidentified.extend((machine.power != Power::Gone).then_some(other));
                continue;
            }
            if is_twin {
                machine.mark.name = format!("{}/{}", machine.mark.name, machine.id);
                machine.mark.stage = Stage::Left;
                machine.hardware.extra_disks.clear();
            }
            let node = by_name.get(machine.mark.name.as_str()).map(|it| (*it).clone());
            let health = match (&machine.power, &node) {
                (Power::Gone, _) => Health::Down("its VM was deleted".into()),
                (Power::Off, _) => Health::Down("its VM is off".into()),
                _ if next.api_silence.is_some() => Health::Unseen,
                (_, None) => Health::Down("it has no Node object in Kubernetes".into()),
                (_, Some(node)) => node.health_given(has_cni),
            };
            next.members.push(Member { machine, node, health });
        }
        next
    }
}
