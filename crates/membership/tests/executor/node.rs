//! One host of the model as a distribution. Every call takes time, so jobs interleave.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use async_trait::async_trait;
use rand::Rng;
use slipway_api::{Error, Kind, Result};
use slipway_kubernetes::{Drain, LeaseState, NodeSummary};
use slipway_membership::{
    Distribution, EtcdMember, Lacks, MachineStatus, NodeApi, NodeChange, Presence, Survey, Work,
};
use slipway_wait::CancellationToken;

use crate::world::{Action, Fault, Software, World, address, host_at};

/// How a distribution starts a cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// Control planes are installed, and then one is told to bootstrap.
    Talos,
    /// The install of the first control plane is the bootstrap.
    K3s,
}

pub const STYLES: [Style; 2] = [Style::Talos, Style::K3s];

/// The signals that one run of the provider can get.
#[derive(Clone, Default)]
pub struct Signals {
    pub kill: CancellationToken,
    pub ctrl_c: CancellationToken,
}

pub struct ModelNode {
    pub world: Arc<Mutex<World>>,
    pub signals: Signals,
    pub style: Style,
    pub at: usize,
    pub declared: Vec<usize>,
    /// `None` for a node that is to go.
    pub wanted: Option<Software>,
    /// What it takes to change the settings.
    pub settings_change: NodeChange,
    pub before: Option<Software>,
    pub restores: bool,
    pub accidents_at_last_look: AtomicUsize,
    pub has_installed: AtomicBool,
}

fn unavailable(why: &str) -> Error {
    Error::new(Kind::Unavailable, why)
}

fn reach_host(world: &World, at: usize) -> Result<()> {
    world.hosts[at].is_up().then_some(()).ok_or_else(|| unavailable("the host does not answer"))
}

fn reach_kubernetes(world: &World) -> Result<()> {
    let answers = world.has_quorum() && !world.is_kubernetes_stalled;
    answers.then_some(()).ok_or_else(|| unavailable("the Kubernetes API does not answer"))
}

impl ModelNode {
    async fn request(&self) -> MutexGuard<'_, World> {
        let delay = self.world.lock().unwrap().random.random_range(1..40);
        tokio::time::sleep(Duration::from_millis(delay)).await;
        self.world.lock().unwrap()
    }

    /// Takes an action, unless a fault prevents it, and checks that it keeps the quorum.
    async fn act(
        &self,
        action: Action,
        effect: impl FnOnce(&mut World) -> Result<()>,
    ) -> Result<()> {
        let (result, fault) = {
            let mut world = self.request().await;
            let fault = world.fault.take_if(|(after, _)| *after == 0).map(|(_, fault)| fault);
            world.fault.iter_mut().for_each(|(after, _)| *after -= 1);
            world.log.push(format!("{}: {action:?}, fault: {fault:?}", self.at));
            if fault == Some(Fault::LostRequest) {
                return Err(Error::new(Kind::Unreachable, "the request was lost"));
            }
            let may_lose_quorum = !world.has_quorum()
                || world.may_end
                || (action == Action::Wipe && !world.has_original_data)
                || (matches!(action, Action::Apply | Action::RollBack)
                    && world.voters().count() == 1)
                || world.accidents != self.accidents_at_last_look.load(Relaxed);
            let had_data = world.has_data();
            let result = effect(&mut world);
            let is_saved = !world.who_did(Action::Snapshot).is_empty() || world.snapshots_fail;
            let is_accident = world.accidents != self.accidents_at_last_look.load(Relaxed);
            let is_excused = (world.may_end && is_saved) || is_accident;
            if had_data && !world.has_data() && !is_excused {
                world.losses.push(format!("{action:?} on {}", self.at));
            }
            assert!(
                may_lose_quorum || world.has_quorum(),
                "{action:?} on {} broke the quorum",
                self.at
            );
            world.actions.extend(result.is_ok().then_some((self.at, action)));
            (result, fault)
        };
        match fault {
            Some(Fault::LostReply) => {
                return Err(Error::new(Kind::Uncertain, "the reply was lost"));
            }
            Some(Fault::Kill) => {
                self.signals.kill.cancel();
                std::future::pending().await
            }
            Some(Fault::CtrlC) => self.signals.ctrl_c.cancel(),
            Some(Fault::LostRequest) | None => {}
        }
        result
    }

    async fn act_on_host(&self, action: Action, effect: impl FnOnce(&mut World)) -> Result<()> {
        self.act(action, |world| reach_host(world, self.at).map(|()| effect(world))).await
    }

    fn machine(&self, world: &World, at: usize) -> MachineStatus {
        let mut machine = world.machine(at);
        // A server of k3s never waits for a cluster, and an install that was cut short is made again.
        if self.style == Style::K3s && machine.presence == Presence::Waiting {
            let is_cut_short =
                at == self.at && self.wanted.is_some() && !self.has_installed.load(Relaxed);
            machine.presence =
                if is_cut_short { Presence::Blank } else { Presence::Starting("no data".into()) };
        }
        machine
    }

    fn change(&self, world: &World) -> NodeChange {
        let host = &world.hosts[self.at];
        match host.installed.zip(self.wanted) {
            // A machine from a disk image is upgraded only once it has joined.
            Some(_) if host.disk_image.is_some() && host.data.is_none() => NodeChange::None,
            Some((old, new)) if old.version != new.version => NodeChange::Upgrade { drain: true },
            Some((old, new)) if old.settings != new.settings => self.settings_change,
            Some(_) if host.has_left || (host.has_registered && host.node.is_none()) => {
                NodeChange::Restart { drain: false }
            }
            _ => NodeChange::None,
        }
    }
}

#[async_trait]
impl Distribution for ModelNode {
    async fn observe(&self, others: &[String]) -> Result<Survey> {
        let mut world = self.request().await;
        self.accidents_at_last_look.store(world.accidents, Relaxed);
        let mut asked = self.declared.clone();
        asked.extend(others.iter().map(|it| host_at(it)));
        let mut target = self.machine(&world, self.at);
        if world.lost_looks > 0 {
            world.lost_looks -= 1;
            target.presence = Presence::Silent("the reply was lost".into());
        }
        Ok(Survey {
            target,
            change: self.change(&world),
            lacks: Lacks { images: world.hosts[self.at].lacks_images, marks: false },
            control_planes: asked.iter().map(|it| self.machine(&world, *it)).collect(),
            datastore: world.datastore(&asked),
        })
    }

    fn kubernetes(&self) -> Option<&dyn NodeApi> {
        Some(self)
    }

    async fn bootstrapping(&self, survey: &Survey) -> Result<Option<String>> {
        let world = self.request().await;
        let mut asked = survey.control_planes.iter().map(|it| host_at(&it.address));
        Ok(asked.find(|at| world.hosts[*at].is_bootstrapping).map(address))
    }

    async fn install(&self, _: &Survey, _: &Work) -> Result<()> {
        self.act_on_host(Action::Install, |world| {
            self.has_installed.store(true, Relaxed);
            let host = &mut world.hosts[self.at];
            (host.installed, host.has_left) = (host.disk_image.or(self.wanted), false);
        })
        .await
    }

    async fn bootstrap(&self, on: &str, work: &Work) -> Result<()> {
        let on = host_at(on);
        let begin = |world: &mut World| {
            reach_host(world, on)?;
            self.has_installed.store(true, Relaxed);
            let host = &mut world.hosts[on];
            host.installed = host.installed.or(self.wanted);
            // One that has data by now says so, and does nothing.
            (host.is_bootstrapping, host.is_restoring) = (host.data.is_none(), self.restores);
            Ok(())
        };
        self.act(Action::Bootstrap, begin).await?;
        let mut wait = work.deadline.waiting_for("etcd's data");
        loop {
            let host = self.request().await.hosts[on].clone();
            match host.data {
                Some(_) => return Ok(()),
                None if host.is_bootstrapping => wait.pause("it has none").await?,
                None => return Err(unavailable("it was rebuilt")),
            }
        }
    }

    async fn pull_images(&self, _: &Survey, _: &Work) -> Result<()> {
        let time = self.world.lock().unwrap().hosts[self.at].pull_time;
        tokio::time::sleep(time).await;
        self.act(Action::PullImages, |world| {
            world.hosts[self.at].lacks_images = world.pulls_fail;
            if world.pulls_fail { Err(Error::refused("no such image")) } else { Ok(()) }
        })
        .await
    }

    async fn apply(&self, survey: &Survey, _: &Work) -> Result<()> {
        if self.world.lock().unwrap().hosts[self.at].refuses_changes {
            return Err(Error::refused("the upgrade is refused"));
        }
        self.act_on_host(Action::Apply, |world| {
            world.hosts[self.at].installed = self.wanted;
            if survey.change != NodeChange::Live {
                world.restart(self.at);
            }
            world.count_those_down();
        })
        .await
    }

    /// As on k3s, the settings go back and the version stays.
    async fn roll_back(&self, _: &Work) -> Result<()> {
        if self.world.lock().unwrap().hosts[self.at].fails_roll_back {
            return Err(Error::refused("the old settings are gone"));
        }
        self.act_on_host(Action::RollBack, |world| {
            if let Some((now, before)) = world.hosts[self.at].installed.as_mut().zip(self.before) {
                now.settings = before.settings;
            }
        })
        .await
    }

    async fn snapshot(&self, folder: &Path, _: &Work) -> Result<PathBuf> {
        let save =
            |world: &mut World| match world.snapshots_fail || world.hosts[self.at].data.is_none() {
                true => Err(unavailable("etcd gives no snapshot")),
                false => reach_host(world, self.at),
            };
        self.act(Action::Snapshot, save).await.map(|()| folder.join("saved"))
    }

    async fn finish_restore(&self, _: &Work) -> Result<()> {
        let restart =
            |world: &mut World| world.hosts.iter_mut().for_each(|it| it.has_registered = false);
        self.act_on_host(Action::FinishRestore, restart).await
    }

    async fn hand_over(&self, _: &Work) -> Result<()> {
        self.act_on_host(Action::HandOver, |world| {
            world.leader = world.seats.iter().find(|seat| seat.host != self.at).map(|seat| seat.id);
        })
        .await
    }

    async fn remove_member(&self, member: &EtcdMember, _: &Survey, _: &Work) -> Result<()> {
        self.act(Action::RemoveMember, |world| {
            if !world.has_quorum() {
                return Err(unavailable("etcd has no quorum"));
            }
            world.seats.retain(|seat| seat.id != member.id);
            let host = &mut world.hosts[self.at];
            if host.data == Some(member.id) && host.is_up() {
                (host.data, host.has_left) = (None, true);
            }
            Ok(())
        })
        .await
    }

    async fn finish(&self, _: &Work) -> Result<()> {
        self.act_on_host(Action::Finish, |_| {}).await
    }

    async fn wipe(&self, _: &Work) -> Result<()> {
        self.act_on_host(Action::Wipe, |world| world.wipe(self.at)).await
    }
}

#[async_trait]
impl NodeApi for ModelNode {
    async fn node(&self, _: &str) -> Result<Option<NodeSummary>> {
        let world = self.request().await;
        reach_kubernetes(&world).map(|()| world.node(self.at))
    }

    async fn evict_pods(&self, _: &str, _: &mut Drain) -> Result<()> {
        self.act(Action::Drain, |world| {
            reach_kubernetes(world)?;
            let Some(node) = &mut world.hosts[self.at].node else { return Ok(()) };
            node.is_cordoned = true;
            let is_held = node.has_protected_pod;
            world.count_those_down();
            if is_held { Err(unavailable("a budget holds pod web")) } else { Ok(()) }
        })
        .await
    }

    async fn local_volumes(&self, _: &str) -> Result<Vec<String>> {
        let world = self.request().await;
        let has_one = world.hosts[self.at].node.as_ref().is_some_and(|it| it.has_local_volume);
        reach_kubernetes(&world)
            .map(|()| Vec::from_iter(has_one.then(|| "pv (claim shop/db)".into())))
    }

    async fn lease(&self, name: &str) -> Result<LeaseState> {
        let world = self.request().await;
        reach_kubernetes(&world).map(|()| world.leases.get(name).cloned().unwrap_or_default())
    }

    async fn write_lease(&self, name: &str, next: LeaseState) -> Result<bool> {
        let mut world = self.request().await;
        reach_kubernetes(&world)?;
        let version = Some(world.random.random::<u64>().to_string());
        let lease = world.leases.entry(name.into()).or_default();
        let is_current = lease.version == next.version;
        if is_current {
            *lease = LeaseState { version, ..next };
        }
        Ok(is_current)
    }

    async fn uncordon(&self, _: &str) -> Result<()> {
        self.act(Action::Uncordon, |world| {
            reach_kubernetes(world)?;
            world.hosts[self.at].node.iter_mut().for_each(|node| node.is_cordoned = false);
            Ok(())
        })
        .await
    }

    async fn delete_node(&self, _: &str) -> Result<()> {
        self.act(Action::DeleteNode, |world| {
            reach_kubernetes(world)?;
            let node = &mut world.hosts[self.at].node;
            node.take_if(|node| !node.has_finalizer);
            if node.is_some() { Err(unavailable("it waits for its finalizers")) } else { Ok(()) }
        })
        .await
    }
}
