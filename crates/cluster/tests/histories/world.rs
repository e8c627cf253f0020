//! All that exists, and the rules that no write may break.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use slipway_api::Result;
use slipway_cluster::{CONTROL_PLANE, Hardware, Mark};
use slipway_kubernetes::LeaseState;
use slipway_wait::CancellationToken;
use tokio::time::Instant;

pub const HOSTS: [&str; 3] = ["a", "b", "c"];
pub const ROOMY: u64 = 1 << 20;
const BOOT: Duration = Duration::from_millis(700);
/// For so long the Node of a machine that has died still reads Ready.
const GRACE: Duration = Duration::from_secs(40);

/// Which distribution the guests behave as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    Talos,
    K3s,
}

#[derive(Debug, Clone)]
pub struct Vm {
    pub mark: Mark,
    pub host: String,
    pub hardware: Hardware,
    /// What is on each extra disk: a number that no other disk has.
    pub data: BTreeMap<String, u32>,
    /// When it has booted, if it is on.
    pub up_at: Option<Instant>,
    pub boots: u32,
    pub has_image: bool,
    /// The one that its sshd shows. At first it is its user data.
    pub host_key: Option<String>,
    pub config: Option<String>,
    /// The member of etcd whose data it has.
    pub member: Option<u64>,
    /// Each until its next boot.
    pub has_left_etcd: bool,
    pub has_registered: bool,
}

#[derive(Debug, Clone)]
pub struct Seat {
    pub id: u64,
    pub name: String,
    pub address: Ipv4Addr,
}

#[derive(Debug, Clone)]
pub struct NodeObject {
    pub address: Ipv4Addr,
    pub is_cordoned: bool,
    pub boot: u32,
    pub reported_at: Instant,
    pub mark: Option<Mark>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    KillBefore,
    KillAfter,
    /// The write is refused.
    Failure,
    WorkerDies,
}

/// What the apply that is running has been allowed.
#[derive(Debug, Clone, Default)]
pub struct Limits {
    pub pool: String,
    pub most_running: usize,
    pub fewest_serving: usize,
}

pub struct World {
    pub style: Style,
    pub random: StdRng,
    pub vms: BTreeMap<u32, Vm>,
    pub memory: BTreeMap<String, u64>,
    pub dead_hosts: BTreeSet<String>,
    pub images: BTreeSet<(String, String)>,
    pub seats: Vec<Seat>,
    pub bootstraps: u32,
    pub nodes: BTreeMap<String, NodeObject>,
    pub claims: BTreeMap<String, String>,
    pub leases: BTreeMap<String, LeaseState>,
    /// The nodes whose machines were deleted with data on a disk named `data`.
    pub losses: Vec<String>,
    /// The steps that have begun, as their Events say.
    pub steps: Vec<String>,
    /// It strikes after so many more writes.
    pub fault: Option<(usize, Fault)>,
    pub kill: CancellationToken,
    pub limits: Limits,
    pub log: Vec<String>,
    pub counter: u32,
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<World>>);

pub fn one_time_key(uuid: &str) -> String {
    format!("one-time key of {uuid}")
}

impl Vm {
    pub fn is_up(&self) -> bool {
        self.up_at.is_some_and(|at| at <= Instant::now())
    }

    pub fn boot(&mut self) {
        (self.up_at, self.boots) = (Some(Instant::now() + BOOT), self.boots + 1);
        (self.has_left_etcd, self.has_registered) = (false, false);
    }

    pub fn is_control_plane(&self) -> bool {
        self.mark.pool == CONTROL_PLANE
    }
}

impl NodeObject {
    pub fn is_ready(&self) -> bool {
        self.reported_at.elapsed() < GRACE
    }
}

impl World {
    pub fn next_number(&mut self) -> u32 {
        self.counter += 1;
        self.counter
    }

    pub fn at(&self, address: Ipv4Addr) -> Option<(u32, &Vm)> {
        let found = self.vms.iter().find(|(_, vm)| vm.mark.address == Some(address) && vm.is_up());
        found.map(|(id, vm)| (*id, vm))
    }

    pub fn runs(&self, seat: &Seat) -> bool {
        self.vms.values().any(|vm| vm.member == Some(seat.id) && vm.is_up())
    }

    pub fn has_quorum(&self) -> bool {
        self.seats.iter().filter(|it| self.runs(it)).count() > self.seats.len() / 2
    }

    pub fn of_pool<'a>(&'a self, pool: &'a str) -> impl Iterator<Item = &'a Vm> {
        self.vms.values().filter(move |vm| vm.mark.pool == pool)
    }

    pub fn running(&self, pool: &str) -> usize {
        self.of_pool(pool).filter(|vm| vm.up_at.is_some()).count()
    }

    pub fn takes_pods(&self, vm: &Vm) -> bool {
        vm.is_up()
            && self
                .nodes
                .get(&vm.mark.name)
                .is_some_and(|it| !it.is_cordoned && it.boot == vm.boots)
    }

    pub fn serving(&self, pool: &str) -> usize {
        self.of_pool(pool).filter(|vm| self.takes_pods(vm)).count()
    }

    pub fn committed(&self, host: &str) -> u64 {
        let running = self.vms.values().filter(|vm| vm.host == host && vm.up_at.is_some());
        running.map(|vm| u64::from(vm.hardware.memory)).sum()
    }

    pub fn seat(&mut self, id: u32) {
        let (member, vm) = (self.next_number().into(), self.vms.get_mut(&id).unwrap());
        vm.member = Some(member);
        self.seats.push(Seat {
            id: member,
            name: vm.mark.name.clone(),
            address: vm.mark.address.unwrap(),
        });
    }

    /// What the machines do by themselves.
    pub fn tick(&mut self) {
        if !self.has_quorum() {
            return;
        }
        let configured = self.vms.iter().filter(|(_, vm)| vm.is_up() && vm.config.is_some());
        for id in Vec::from_iter(configured.map(|(id, _)| *id)) {
            let vm = &self.vms[&id];
            let may_join = vm.is_control_plane() && vm.member.is_none() && !vm.has_left_etcd;
            if may_join && self.seats.iter().all(|it| self.runs(it)) {
                self.seat(id);
            }
            let (vm, reported_at) = (self.vms.get_mut(&id).unwrap(), Instant::now());
            if !std::mem::replace(&mut vm.has_registered, true) {
                let new = NodeObject {
                    address: vm.mark.address.unwrap(),
                    is_cordoned: false,
                    boot: 0,
                    reported_at,
                    mark: None,
                };
                self.nodes.entry(vm.mark.name.clone()).or_insert(new);
            }
            if let Some(node) = self.nodes.get_mut(&vm.mark.name) {
                (node.boot, node.reported_at) = (vm.boots, reported_at);
            }
        }
    }

    fn kill_a_worker(&mut self) {
        let workers =
            self.vms.iter().filter(|(_, vm)| !vm.is_control_plane() && vm.up_at.is_some());
        let workers = Vec::from_iter(workers.map(|(id, _)| *id));
        if let Some(id) = workers.get(self.random.random_range(0..workers.len().max(1))) {
            self.log.push(format!("{} dies", self.vms[id].mark.name));
            self.vms.get_mut(id).unwrap().up_at = None;
            self.limits.fewest_serving = self.limits.fewest_serving.saturating_sub(1);
        }
    }
}

impl Shared {
    pub fn new(style: Style, seed: u64) -> Self {
        Self(Arc::new(Mutex::new(World {
            style,
            random: StdRng::seed_from_u64(seed),
            vms: BTreeMap::new(),
            memory: HOSTS.map(|it| (it.into(), ROOMY)).into(),
            dead_hosts: BTreeSet::new(),
            images: BTreeSet::new(),
            seats: Vec::new(),
            bootstraps: 0,
            nodes: BTreeMap::new(),
            claims: BTreeMap::new(),
            leases: BTreeMap::new(),
            losses: Vec::new(),
            steps: Vec::new(),
            fault: None,
            kill: CancellationToken::new(),
            limits: Limits::default(),
            log: Vec::new(),
            counter: 100,
        })))
    }

    pub fn now(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(|it| it.into_inner())
    }

    /// Every call takes time, so that the steps of a wave interleave.
    pub async fn request(&self) -> MutexGuard<'_, World> {
        let delay = self.now().random.random_range(1..40);
        tokio::time::sleep(Duration::from_millis(delay)).await;
        let mut world = self.now();
        world.tick();
        world
    }

    pub async fn write<T>(
        &self,
        what: String,
        effect: impl FnOnce(&mut World) -> Result<T>,
    ) -> Result<T> {
        let result = {
            let mut world = self.request().await;
            let fault = world.fault.take_if(|(after, _)| *after == 0).map(|(_, fault)| fault);
            world.fault.iter_mut().for_each(|(after, _)| *after -= 1);
            world.log.push(format!(
                "{what}{}",
                fault.map(|it| format!(" ({it:?})")).unwrap_or_default()
            ));
            if fault == Some(Fault::Failure) {
                return Err(slipway_api::Error::refused("it was refused"));
            }
            let is_dead = fault == Some(Fault::KillBefore) || world.kill.is_cancelled();
            let result = (!is_dead).then(|| checked(&mut world, &what, effect));
            match fault {
                Some(Fault::KillBefore | Fault::KillAfter) => world.kill.cancel(),
                Some(Fault::WorkerDies) => world.kill_a_worker(),
                _ => {}
            }
            result.filter(|_| !world.kill.is_cancelled())
        };
        match result {
            Some(result) => result,
            None => std::future::pending().await,
        }
    }
}

fn checked<T>(
    world: &mut World,
    what: &str,
    effect: impl FnOnce(&mut World) -> Result<T>,
) -> Result<T> {
    let Limits { pool, most_running, fewest_serving } = world.limits.clone();
    let holders = |world: &World| {
        world
            .vms
            .values()
            .filter(|vm| world.seats.iter().any(|it| vm.member == Some(it.id)))
            .count()
    };
    let (had_quorum, had_data) = (world.has_quorum(), holders(world) > 0);
    let (running, serving) = (world.running(&pool), world.serving(&pool));
    let result = effect(world);
    let is_finished = world.of_pool(CONTROL_PLANE).any(|vm| vm.mark.creator.is_none());
    // A lone member has no other way to restart, and nothing depends on an unfinished cluster.
    assert!(
        world.has_quorum() || !had_quorum || world.seats.len() == 1 || !is_finished,
        "{what} broke the quorum"
    );
    assert!(
        holders(world) > 0 || !had_data || !is_finished,
        "{what} took the last copy of the data"
    );
    assert!(world.running(&pool) <= most_running.max(running), "{what} went beyond the surge");
    assert!(world.serving(&pool) >= fewest_serving.min(serving), "{what} took one node too many");
    for vm in world.vms.values() {
        let Some(shown) = &vm.host_key else { continue };
        let known = vm.mark.host_key.clone().unwrap_or(one_time_key(&vm.mark.uuid));
        assert!(known.lines().any(|it| it == shown), "{what} locked us out of {}", vm.mark.name);
    }
    let addresses: BTreeSet<_> = world.vms.values().map(|vm| vm.mark.address).collect();
    assert_eq!(addresses.len(), world.vms.len(), "{what} gave two machines one address");
    result
}
