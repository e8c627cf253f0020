//! A world, a configuration for it, and Terraform's state.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use slipway_membership::{NodeChange, NodeRole};
use slipway_version::Version;
use tokio::time::sleep;

use crate::apply::Applied;
use crate::node::Style;
use crate::resource::{Key, Resource};
use crate::world::{FIRST_WORKER, Registration, Software, World};

pub const OLD: Version = Version::new(33, 4);
pub const NEW: Version = Version::new(34, 3);
const TICK: Duration = Duration::from_millis(250);

pub struct Cluster {
    pub style: Style,
    pub hosts: Vec<usize>,
    /// Hosts whose resources have been renamed, with no `moved` block, so many times.
    pub renamed: BTreeMap<usize, u32>,
    /// A new number replaces the host's VM.
    pub machine_ids: BTreeMap<usize, u32>,
    pub software: Software,
    /// Hosts that are to have another version than the rest.
    pub versions: BTreeMap<usize, Version>,
    pub settings_change: NodeChange,
    pub max_unavailable: u32,
    pub timeout: Duration,
    pub may_rebuild: bool,
    pub restore_snapshot: Option<String>,
    pub is_forced: bool,
    pub saves_snapshots: bool,
    pub creates_before_destroying: bool,
    /// The plan does not know the addresses of new nodes.
    pub has_unknown_addresses: bool,

    /// Terraform's `-parallelism`, `-target`, `-replace` and `-refresh`.
    pub slots: usize,
    pub target: Option<usize>,
    pub replace: Vec<usize>,
    pub refreshes: bool,
    /// Hosts whose resources Terraform takes before the others.
    pub first: Vec<usize>,
    /// Of two resources of one host, Terraform takes the old one first.
    pub deletes_first: bool,

    pub shared: Arc<Mutex<World>>,
    pub state: RefCell<BTreeMap<Key, Resource>>,
}

impl Cluster {
    /// Blank hosts, and no state.
    pub fn planned(style: Style, seed: u64, hosts: &[usize]) -> Self {
        Self {
            style,
            hosts: hosts.to_vec(),
            renamed: BTreeMap::new(),
            machine_ids: BTreeMap::new(),
            software: Software { version: OLD, settings: 0 },
            versions: BTreeMap::new(),
            settings_change: NodeChange::Restart { drain: true },
            max_unavailable: 1,
            timeout: Duration::from_secs(300),
            may_rebuild: false,
            restore_snapshot: None,
            is_forced: false,
            saves_snapshots: true,
            creates_before_destroying: false,
            has_unknown_addresses: false,
            slots: 10,
            target: None,
            replace: Vec::new(),
            refreshes: true,
            first: Vec::new(),
            deletes_first: false,
            shared: Arc::new(Mutex::new(World::new(seed))),
            state: RefCell::default(),
        }
    }

    /// A healthy cluster that is as its configuration says.
    pub fn running(style: Style, seed: u64, hosts: &[usize]) -> Self {
        let cluster = Self::planned(style, seed, hosts);
        for &at in hosts {
            let mut world = cluster.world();
            world.hosts[at].installed = Some(cluster.software);
            world.hosts[at].has_registered = true;
            world.hosts[at].node = Some(Registration::new(OLD));
            world.hosts[at].data = (at < FIRST_WORKER).then(|| world.seat(at, false));
            world.has_original_data = true;
            let resource = Resource { has_joined: true, ..cluster.declare(at) };
            cluster.state.borrow_mut().insert(cluster.key(at), resource);
        }
        cluster.world().tick();
        cluster
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn control_planes(&self) -> Vec<usize> {
        self.hosts.iter().copied().filter(|at| *at < FIRST_WORKER).collect()
    }

    pub fn key(&self, host: usize) -> Key {
        Key { host, name: self.renamed.get(&host).copied().unwrap_or_default() }
    }

    /// What the configuration says of a host.
    pub fn declare(&self, host: usize) -> Resource {
        let version = self.versions.get(&host).copied().unwrap_or(self.software.version);
        Resource {
            host,
            declared: self.control_planes(),
            software: Software { version, ..self.software },
            machine_id: self.machine_ids.get(&host).copied().unwrap_or_default(),
            restore_snapshot: self.restore_snapshot.clone(),
            has_joined: false,
            is_unfinished: false,
            seems_empty: false,
            is_tainted: false,
        }
    }

    pub fn taint(&self, host: usize) {
        self.state.borrow_mut().entry(self.key(host)).and_modify(|it| it.is_tainted = true);
    }

    pub fn is_settled(&self, at: usize) -> bool {
        let (world, wanted) = (self.world(), self.declare(at).software);
        world.is_in_service(at)
            && world.hosts[at].installed == Some(wanted)
            && world.node(at).is_some_and(|node| node.kubelet == Some(wanted.version))
    }

    /// Whether the state and the nodes are as declared, and etcd has no other members.
    pub fn is_as_wanted(&self) -> bool {
        let (mut declared, state) = (self.control_planes(), self.state.borrow());
        declared.sort_unstable();
        let is_stored = |at: &usize| state.get(&self.key(*at)).is_some_and(|it| !it.is_tainted);
        self.hosts.iter().all(|at| is_stored(at) && self.is_settled(*at))
            && state.len() == self.hosts.len()
            && (declared.is_empty() || self.world().members() == declared)
    }

    #[track_caller]
    pub fn assert_as_wanted(&self) {
        assert!(self.is_as_wanted(), "{}", self.describe());
    }

    pub fn describe(&self) -> String {
        let (world, state) = (self.world(), self.state.borrow());
        let mut lines = world.log.clone();
        lines.dedup();
        lines.extend(state.values().map(|it| format!("{it:?}")));
        let hosts = world.hosts.iter().enumerate().filter(|(_, it)| it.installed.is_some());
        lines.extend(hosts.map(|(at, host)| format!("{at}: {host:?}")));
        format!("{:?} {:?}\n{}\n{:?}", self.style, self.hosts, lines.join("\n"), world.seats)
    }

    /// Plans and applies. Dropping the future kills the provider.
    pub async fn try_apply(&self) -> Applied {
        self.world().may_end = self.hosts.is_empty() || self.may_rebuild;
        match self.plan().await {
            Ok(plan) => self.apply_plan(plan).await,
            Err(refusal) => Applied::refused(&refusal),
        }
    }

    /// An apply that must succeed, and leave nothing to do.
    pub async fn apply(&self) -> Applied {
        let applied = self.try_apply().await;
        assert_eq!(applied.errors, [], "{}", self.describe());
        self.assert_as_wanted();
        applied
    }

    /// The plan must fail with this text, and so change nothing.
    pub async fn assert_refused(&self, text: &str) {
        let refusal = self.plan().await.expect_err("the plan passes");
        assert!(format!("{refusal:?}").contains(text), "{refusal:?}");
    }

    /// Lets the world go on by itself.
    pub async fn wait(&self, time: Duration) {
        for _ in 0..time.as_millis() / TICK.as_millis() {
            sleep(TICK).await;
            self.world().tick();
        }
    }

    /// The most nodes of a role that were out of service at once.
    pub fn most_down(&self, role: NodeRole) -> usize {
        let (control_planes, workers) = self.world().most_down;
        if role == NodeRole::ControlPlane { control_planes } else { workers }
    }
}
