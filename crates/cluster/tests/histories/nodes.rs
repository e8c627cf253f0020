//! The model's guests, as a distribution. They behave as Talos does.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use slipway_api::{Error, Kind, Result};
use slipway_cluster::{ClusterApi, NodeTask, PoolDistribution, PoolNode, PoolSpec};
use slipway_membership::{
    DatastoreStatus, Distribution, EtcdMember, Goal, Job, Joined, Lacks, MachineStatus, NodeApi,
    NodeChange, Presence, RemovalPlan, Restore, Survey, Wanted, Work,
};
use slipway_wait::Deadline;

use crate::kubernetes::ApiServer;
use crate::world::{Seat, Shared, Vm, World};

pub struct Guests {
    pub world: Shared,
    pub spec: PoolSpec,
}

struct Guest {
    api: ApiServer,
    address: Ipv4Addr,
    control_planes: Vec<Ipv4Addr>,
    /// `None` for a node that is to go. Any change of it reboots the node.
    config: Option<String>,
}

#[async_trait]
impl PoolDistribution for Guests {
    async fn prepare(&self, _: &Deadline) -> Result<()> {
        Ok(())
    }

    fn api(&self, _: &[Ipv4Addr]) -> Result<Arc<dyn ClusterApi>> {
        Ok(Arc::new(ApiServer(self.world.clone())))
    }

    fn job(&self, task: NodeTask, node: PoolNode<'_>, deadline: Deadline) -> Result<Job> {
        let stays = !matches!(task, NodeTask::Remove { .. });
        let has_joined = !matches!(task, NodeTask::Join | NodeTask::Remove { has_joined: false });
        Ok(Job {
            distribution: Arc::new(Guest {
                api: ApiServer(self.world.clone()),
                address: node.address,
                control_planes: node.control_planes.into(),
                config: stays.then(|| self.spec.digests.node.clone()),
            }),
            wanted: Wanted {
                goal: if stays { Goal::Present } else { Goal::Absent },
                role: self.spec.name.role(),
                name: Some(node.name.into()),
                kubernetes: None,
                installs_before_bootstrap: true,
                joined: if has_joined { Joined::Yes } else { Joined::No },
                is_new: false,
                may_rebuild: false,
                restore: Restore::No,
                is_forced: false,
            },
            address: node.address.to_string(),
            former_name: None,
            max_unavailable: 1,
            is_resumed: task == NodeTask::Update { is_resumed: true },
            drain_limit: Duration::ZERO,
            snapshot_folder: None,
            deadline,
            removal: RemovalPlan::default(),
        })
    }
}

fn status(world: &World, address: Ipv4Addr) -> MachineStatus {
    let vm = world.at(address).map(|(_, vm)| vm);
    let is_seated = |vm: &Vm| world.seats.iter().any(|it| vm.member == Some(it.id));
    let presence = match vm {
        None => Presence::Silent("it is down".into()),
        Some(vm) if vm.config.is_none() => Presence::Blank,
        Some(vm) if vm.is_control_plane() && vm.member.is_none() => Presence::Waiting,
        Some(vm) => {
            let is_well = world.has_quorum()
                && world.nodes.contains_key(&vm.mark.name)
                && (!vm.is_control_plane() || is_seated(vm));
            Presence::Installed { problem: (!is_well).then(|| "it is unwell".into()) }
        }
    };
    let name = vm.filter(|it| it.config.is_some()).map(|it| it.mark.name.clone());
    MachineStatus { address: address.to_string(), name, presence, kubernetes: None }
}

impl Guest {
    async fn act(
        &self,
        verb: &str,
        at: Ipv4Addr,
        effect: impl FnOnce(&mut World, u32),
    ) -> Result<()> {
        let act = |world: &mut World| {
            let (id, _) =
                world.at(at).ok_or_else(|| Error::new(Kind::Unavailable, "it is down"))?;
            effect(world, id);
            Ok(())
        };
        self.api.0.write(format!("{verb} {at}"), act).await
    }

    async fn configure(&self, verb: &str) -> Result<()> {
        let configure = |world: &mut World, id| {
            let vm = world.vms.get_mut(&id).unwrap();
            vm.config.clone_from(&self.config);
            vm.boot();
        };
        self.act(verb, self.address, configure).await
    }
}

#[async_trait]
impl Distribution for Guest {
    async fn observe(&self, _: &[String]) -> Result<Survey> {
        let world = self.api.0.request().await;
        let member = |seat: &Seat| EtcdMember {
            id: seat.id,
            name: seat.name.clone(),
            address: self.control_planes.contains(&seat.address).then(|| seat.address.to_string()),
            is_learner: false,
            is_healthy: world.runs(seat) && world.has_quorum(),
            is_leader: false,
        };
        let can_list = world
            .seats
            .iter()
            .any(|it| world.runs(it) && self.control_planes.contains(&it.address));
        let vm = world
            .at(self.address)
            .map(|(_, vm)| vm)
            .filter(|it| it.config.is_some() && self.config.is_some());
        Ok(Survey {
            target: status(&world, self.address),
            change: match vm {
                Some(vm) if vm.config != self.config => NodeChange::Restart { drain: true },
                Some(vm) if vm.has_left_etcd => NodeChange::Restart { drain: false },
                _ => NodeChange::None,
            },
            lacks: Lacks::default(),
            control_planes: self.control_planes.iter().map(|it| status(&world, *it)).collect(),
            datastore: match can_list {
                true => DatastoreStatus::Etcd(world.seats.iter().map(member).collect()),
                false => DatastoreStatus::Unknown,
            },
        })
    }

    fn kubernetes(&self) -> Option<&dyn NodeApi> {
        Some(&self.api)
    }

    async fn install(&self, _: &Survey, _: &Work) -> Result<()> {
        self.configure("install").await
    }

    async fn apply(&self, _: &Survey, _: &Work) -> Result<()> {
        self.configure("apply").await
    }

    async fn bootstrap(&self, on: &str, _: &Work) -> Result<()> {
        let bootstrap = |world: &mut World, id| {
            assert!(
                world.vms.values().all(|vm| vm.member.is_none()),
                "a second cluster was bootstrapped"
            );
            (world.seats, world.nodes, world.claims, world.leases) = Default::default();
            world.bootstraps += 1;
            world.seat(id);
        };
        self.act("bootstrap", on.parse().unwrap(), bootstrap).await
    }

    async fn remove_member(&self, member: &EtcdMember, _: &Survey, _: &Work) -> Result<()> {
        let remove = |world: &mut World| {
            world
                .has_quorum()
                .then_some(())
                .ok_or_else(|| Error::new(Kind::Unavailable, "etcd has no quorum"))?;
            world.seats.retain(|it| it.id != member.id);
            for vm in world.vms.values_mut().filter(|vm| vm.member == Some(member.id) && vm.is_up())
            {
                (vm.member, vm.has_left_etcd) = (None, true);
            }
            Ok(())
        };
        self.api.0.write(format!("remove the member {}", member.name), remove).await
    }

    async fn snapshot(&self, _: &Path, _: &Work) -> Result<PathBuf> {
        unreachable!("no job has a folder for one")
    }

    async fn hand_over(&self, _: &Work) -> Result<()> {
        unreachable!("no member is the leader")
    }

    async fn wipe(&self, _: &Work) -> Result<()> {
        unreachable!("a machine that cannot be reached is down")
    }
}
