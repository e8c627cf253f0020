//! The model's guests, as a distribution. They behave as Talos or as k3s does.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use secrecy::SecretString;
use slipway_api::{Error, Kind, Result};
use slipway_cluster::{ClusterApi, Mark, NodeTask, PoolDistribution, PoolNode, PoolSpec};
use slipway_membership::{
    DatastoreStatus, Distribution, EtcdMember, Goal, Job, Joined, Lacks, MachineStatus, NodeApi,
    NodeChange, Presence, RemovalPlan, Restore, Survey, Wanted, Work,
};
use slipway_wait::Deadline;

use crate::kubernetes::ApiServer;
use crate::world::{Seat, Shared, Style, Vm, World, one_time_key};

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
    has_started: AtomicBool,
}

#[async_trait]
impl PoolDistribution for Guests {
    async fn prepare(&self, _: &Deadline) -> Result<()> {
        Ok(())
    }

    fn api(&self, _: &[Ipv4Addr]) -> Result<Arc<dyn ClusterApi>> {
        Ok(Arc::new(ApiServer(self.world.clone())))
    }

    fn user_data(&self, mark: &Mark) -> Result<Option<SecretString>> {
        Ok((self.world.now().style == Style::K3s).then(|| one_time_key(&mark.uuid).into()))
    }

    async fn next_host_key(
        &self,
        node: PoolNode<'_>,
        deadline: &Deadline,
    ) -> Result<Option<String>> {
        let own = format!("own key of {}", node.uuid);
        if self.world.now().style == Style::Talos || node.host_key == Some(&own) {
            return Ok(None);
        }
        let mut wait = deadline.waiting_for("sshd");
        while self.world.request().await.at(node.address).is_none() {
            wait.pause("it is down").await?;
        }
        if node.host_key.is_none() {
            return Ok(Some(format!("{}\n{own}", one_time_key(node.uuid))));
        }
        let switch = |world: &mut World| {
            let (id, _) = world
                .at(node.address)
                .ok_or_else(|| Error::new(Kind::Unavailable, "it is down"))?;
            world.vms.get_mut(&id).unwrap().host_key = Some(own.clone());
            Ok(Some(own.clone()))
        };
        self.world.write(format!("change the host key of {}", node.name), switch).await
    }

    async fn job(&self, task: NodeTask, node: PoolNode<'_>, deadline: Deadline) -> Result<Job> {
        let stays = !matches!(task, NodeTask::Remove { .. });
        let has_joined = !matches!(task, NodeTask::Join | NodeTask::Remove { has_joined: false });
        Ok(Job {
            distribution: Arc::new(Guest {
                api: ApiServer(self.world.clone()),
                address: node.address,
                control_planes: node.control_planes.iter().map(|it| it.address).collect(),
                has_started: AtomicBool::new(false),
                config: stays.then(|| self.spec.digests.node.clone()),
            }),
            wanted: Wanted {
                goal: if stays { Goal::Present } else { Goal::Absent },
                role: self.spec.name.role(),
                name: Some(node.name.into()),
                kubernetes: None,
                installs_before_bootstrap: self.world.now().style == Style::Talos,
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

fn status(world: &World, address: Ipv4Addr, is_starting: bool) -> MachineStatus {
    let vm = world.at(address).map(|(_, vm)| vm);
    let is_seated = |vm: &Vm| world.seats.iter().any(|it| vm.member == Some(it.id));
    let presence = match vm {
        None => Presence::Silent("it is down".into()),
        Some(vm) if vm.config.is_none() => Presence::Blank,
        Some(vm) if vm.is_control_plane() && vm.member.is_none() => match world.style {
            Style::Talos => Presence::Waiting,
            Style::K3s if vm.has_left_etcd => {
                Presence::Installed { problem: Some("its service has stopped".into()) }
            }
            Style::K3s if is_starting => Presence::Starting("it has no data yet".into()),
            Style::K3s => Presence::Blank,
        },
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

    fn start(&self, world: &mut World, id: u32) {
        let vm = world.vms.get_mut(&id).unwrap();
        let is_private = |key: &String| {
            *key != one_time_key(&vm.mark.uuid) && vm.mark.host_key.as_ref() == Some(key)
        };
        assert!(
            vm.host_key.iter().all(is_private),
            "it got secrets under a key that others may have"
        );
        vm.config.clone_from(&self.config);
        vm.boot();
        self.has_started.store(true, Ordering::Relaxed);
    }

    async fn configure(&self, verb: &str) -> Result<()> {
        self.act(verb, self.address, |world, id| self.start(world, id)).await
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
        let is_starting = self.has_started.load(Ordering::Relaxed) || self.config.is_none();
        let status = |address| status(&world, address, address != self.address || is_starting);
        let can_list = world
            .seats
            .iter()
            .any(|it| world.runs(it) && self.control_planes.contains(&it.address));
        let vm = world
            .at(self.address)
            .map(|(_, vm)| vm)
            .filter(|it| it.config.is_some() && self.config.is_some());
        Ok(Survey {
            target: status(self.address),
            change: match vm {
                Some(vm) if vm.config != self.config => NodeChange::Restart { drain: true },
                Some(vm) if vm.has_left_etcd => NodeChange::Restart { drain: false },
                _ => NodeChange::None,
            },
            lacks: Lacks::default(),
            control_planes: self.control_planes.iter().map(|it| status(*it)).collect(),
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
            if world.style == Style::K3s {
                self.start(world, id);
            }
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
