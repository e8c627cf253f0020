//! What Terraform and a node's resource do around the executor: state, plan, slots and signals.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use slipway_membership::{
    Coordinator, Coordinators, Goal, Job, JobOutcome, Loss, NodeChange, NodeIntent, NodeRole,
    Wanted, run_job,
};
use slipway_version::Version;
use slipway_wait::Deadline;
use tempfile::TempDir;
use tokio::time::sleep;

use crate::node::{ModelNode, Signals, Style};
use crate::world::{FIRST_WORKER, Registration, Software, World, address, name, role};

pub const OLD: Version = Version::new(33, 4);
pub const NEW: Version = Version::new(34, 3);
const TICK: Duration = Duration::from_millis(250);
/// No apply of the model takes this long unless it is deadlocked.
const LONGEST_APPLY: Duration = Duration::from_secs(3600);

/// A node in Terraform's state.
#[derive(Clone)]
struct Resource {
    declared: Vec<usize>,
    has_joined: bool,
    is_unfinished: bool,
}

/// The world, a configuration for it in the public fields, and the state.
pub struct Cluster {
    pub style: Style,
    pub hosts: Vec<usize>,
    pub software: Software,
    /// Hosts that are to have another version than the rest.
    pub versions: BTreeMap<usize, Version>,
    pub settings_change: NodeChange,
    pub max_unavailable: u32,
    pub timeout: Duration,
    /// Terraform's `-parallelism`.
    pub slots: usize,
    /// Hosts whose jobs Terraform starts before the others.
    pub first: Vec<usize>,
    /// Terraform's `-target`.
    pub target: Option<usize>,
    /// The plan is made on another machine, so the apply finds no forecast.
    pub plans_elsewhere: bool,
    world: Arc<Mutex<World>>,
    state: RefCell<BTreeMap<usize, Resource>>,
    folder: TempDir,
}

/// The outcome of each job that ended.
pub struct Applied(pub BTreeMap<usize, JobOutcome>);

impl Cluster {
    /// Blank hosts, and no state.
    pub fn planned(style: Style, seed: u64, hosts: &[usize]) -> Self {
        Self {
            style,
            hosts: hosts.to_vec(),
            software: Software { version: OLD, settings: 0 },
            versions: BTreeMap::new(),
            settings_change: NodeChange::Restart { drain: true },
            max_unavailable: 1,
            timeout: Duration::from_secs(300),
            slots: 10,
            first: Vec::new(),
            target: None,
            plans_elsewhere: false,
            world: Arc::new(Mutex::new(World::new(seed))),
            state: RefCell::default(),
            folder: tempfile::tempdir().unwrap(),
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
            let declared = cluster.control_planes();
            let resource = Resource { declared, has_joined: true, is_unfinished: false };
            cluster.state.borrow_mut().insert(at, resource);
        }
        cluster.world().tick();
        cluster
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// That of a new run of a provider on this machine.
    pub fn coordinator(&self) -> Arc<Coordinator> {
        Coordinators::in_folder(self.folder.path().into()).get("the cluster's CA")
    }

    pub fn control_planes(&self) -> Vec<usize> {
        self.hosts.iter().copied().filter(|at| *at < FIRST_WORKER).collect()
    }

    /// Whether the state still has every control plane that it declares.
    pub fn has_all_control_planes_in_state(&self) -> bool {
        let state = self.state.borrow();
        state.values().flat_map(|it| &it.declared).all(|at| state.contains_key(at))
    }

    fn software_of(&self, at: usize) -> Software {
        let version = self.versions.get(&at).copied().unwrap_or(self.software.version);
        Software { version, ..self.software }
    }

    fn is_settled(&self, at: usize) -> bool {
        let (world, wanted) = (self.world(), self.software_of(at));
        world.is_in_service(at)
            && world.hosts[at].installed == Some(wanted)
            && world.node(at).is_some_and(|node| node.kubelet == Some(wanted.version))
    }

    /// Whether the next plan is empty, and etcd has the declared members and no others.
    pub fn is_as_wanted(&self) -> bool {
        let mut declared = self.control_planes();
        declared.sort_unstable();
        self.intents().iter().all(|(_, intent)| *intent == NodeIntent::Keep)
            && (declared.is_empty() || self.world().members() == declared)
    }

    #[track_caller]
    pub fn assert_as_wanted(&self) {
        assert!(self.is_as_wanted(), "{}", self.describe());
    }

    pub fn describe(&self) -> String {
        let intents = self.intents();
        let world = self.world();
        let hosts = intents.iter().map(|(at, it)| format!("{at} {it:?}: {:?}", world.hosts[*at]));
        let mut lines: Vec<_> = world.log.iter().cloned().chain(hosts).collect();
        lines.dedup();
        format!("{:?}\n{}\n{:?}", self.style, lines.join("\n"), world.seats)
    }

    /// What a plan has in store for each node, in the order in which Terraform takes them.
    fn intents(&self) -> Vec<(usize, NodeIntent)> {
        let state = self.state.borrow();
        let staying = self.hosts.iter().map(|&at| match state.contains_key(&at) {
            false => (at, NodeIntent::Create),
            true if self.is_settled(at) => (at, NodeIntent::Keep),
            true => (at, NodeIntent::Change),
        });
        let going = state.keys().filter(|at| !self.hosts.contains(at));
        let mut intents: Vec<_> =
            staying.chain(going.map(|at| (*at, NodeIntent::Destroy))).collect();
        intents
            .sort_by_key(|(at, _)| self.first.iter().position(|it| it == at).unwrap_or(usize::MAX));
        intents
    }

    fn declared_for(&self, at: usize) -> Vec<usize> {
        match self.hosts.contains(&at) {
            true => self.control_planes(),
            false => self.state.borrow()[&at].declared.clone(),
        }
    }

    fn record(&self, coordinator: &Coordinator, at: usize, intent: NodeIntent) {
        let declared: Vec<_> = self.declared_for(at).into_iter().map(address).collect();
        let loss = coordinator.forecast.record(&address(at), role(at), intent, &declared);
        assert_ne!(loss, Loss::Everything, "a provider refuses this plan");
    }

    /// Refreshes and plans. Returns the changes, and the plan's token.
    fn plan(&self) -> (Vec<(usize, NodeIntent)>, String) {
        let elsewhere = self.folder.path().join("elsewhere");
        let coordinator = match self.plans_elsewhere {
            true => Coordinators::in_folder(elsewhere).get("the cluster's CA"),
            false => self.coordinator(),
        };
        let mut intents = self.intents();
        for &(at, intent) in &intents {
            let has_joined = self.state.borrow_mut().get_mut(&at).is_some_and(|resource| {
                if intent == NodeIntent::Keep {
                    let declared = self.control_planes();
                    *resource = Resource { declared, has_joined: true, is_unfinished: false };
                }
                resource.has_joined
            });
            if has_joined {
                self.record(&coordinator, at, NodeIntent::Exists);
            }
        }
        intents.retain(|(at, intent)| {
            *intent != NodeIntent::Keep && self.target.is_none_or(|it| it == *at)
        });
        intents.iter().for_each(|&(at, intent)| self.record(&coordinator, at, intent));
        (intents, coordinator.forecast.plan_token())
    }

    fn job(&self, at: usize, plan_token: &str, signals: &Signals) -> Job {
        let (stays, declared) = (self.hosts.contains(&at), self.declared_for(at));
        let software = self.software_of(at);
        Job {
            wanted: Wanted {
                goal: if stays { Goal::Present } else { Goal::Absent },
                role: role(at),
                name: Some(name(at)),
                kubernetes: Some(software.version),
                installs_before_bootstrap: self.style == Style::Talos,
            },
            address: address(at),
            control_planes: declared.iter().copied().map(address).collect(),
            max_unavailable: self.max_unavailable,
            is_resumed: stays && self.state.borrow().get(&at).is_some_and(|it| it.is_unfinished),
            drain_limit: self.timeout / 4,
            deadline: Deadline::new(self.timeout, signals.ctrl_c.clone()),
            plan_token: (!stays).then(|| plan_token.to_owned()),
            distribution: Arc::new(ModelNode {
                world: self.world.clone(),
                signals: signals.clone(),
                style: self.style,
                at,
                declared,
                wanted: stays.then_some(software),
                settings_change: self.settings_change,
                before: self.world().hosts[at].installed,
                is_teardown: self.hosts.is_empty(),
                accidents_at_last_look: 0.into(),
                has_installed: false.into(),
            }),
        }
    }

    fn save(&self, coordinator: &Coordinator, at: usize, outcome: &JobOutcome) {
        let mut state = self.state.borrow_mut();
        let is_done = outcome.result.is_ok() && !outcome.deferred;
        if !self.hosts.contains(&at) {
            if is_done {
                state.remove(&at);
                coordinator.forecast.no_longer_exists(&address(at));
            }
        } else if outcome.result.is_ok() || outcome.installed {
            let has_joined = is_done || state.get(&at).is_some_and(|it| it.has_joined);
            let declared = self.control_planes();
            state.insert(at, Resource { declared, has_joined, is_unfinished: !is_done });
        }
    }

    /// Plans and applies, while the world goes on. Dropping the future kills the provider.
    pub async fn try_apply(&self) -> Applied {
        let (changes, plan_token) = self.plan();
        let (coordinator, signals) = (self.coordinator(), Signals::default());
        let outcomes = RefCell::new(BTreeMap::new());
        let jobs = stream::iter(changes).for_each_concurrent(self.slots, async |(at, intent)| {
            if !signals.ctrl_c.is_cancelled() {
                self.record(&coordinator, at, intent);
                let outcome = run_job(&coordinator, self.job(at, &plan_token, &signals)).await;
                self.save(&coordinator, at, &outcome);
                self.world().log.push(format!("{at} ends: {:?}", outcome.result));
                outcomes.borrow_mut().insert(at, outcome);
            }
        });
        tokio::select! {
            biased;
            () = signals.kill.cancelled() => {}
            () = jobs => {}
            () = self.wait(LONGEST_APPLY) => panic!("the apply does not end\n{}", self.describe()),
        }
        Applied(outcomes.into_inner())
    }

    /// An apply that must succeed, and leave nothing to do.
    pub async fn apply(&self) -> Applied {
        let applied = self.try_apply().await;
        assert_eq!(applied.errors(), [], "{}", self.describe());
        self.assert_as_wanted();
        applied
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

impl Applied {
    /// Each address that failed, and why, with the workers that a control plane failed to finish.
    pub fn errors(&self) -> Vec<(String, String)> {
        let mut errors = Vec::new();
        for (at, outcome) in &self.0 {
            errors.extend(outcome.result.as_ref().err().map(|it| (address(*at), it.to_string())));
            let workers = outcome.failed_workers.iter();
            errors.extend(workers.map(|(worker, why)| (worker.clone(), why.to_string())));
        }
        errors
    }

    #[track_caller]
    pub fn assert_fails(&self, at: usize, text: &str) {
        let errors = self.errors();
        let has = errors.iter().any(|(host, why)| *host == address(at) && why.contains(text));
        assert!(has, "{at} did not fail with {text:?}: {errors:#?}");
    }

    #[track_caller]
    pub fn assert_warns(&self, at: usize, text: &str) {
        let warnings = &self.0[&at].warnings;
        assert!(warnings.iter().any(|it| it.contains(text)), "no {text:?} in {warnings:#?}");
    }
}
