//! Machines and etcd, as far as quorum is concerned. It knows nothing of the planner's rules.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::prelude::*;
use slipway_kubernetes::{LeaseState, NodeSummary};
use slipway_membership::{DatastoreStatus, EtcdMember, MachineStatus, NodeRole, Presence};
use slipway_version::Version;

/// Hosts below it are control planes.
pub const FIRST_WORKER: usize = 10;
const HOSTS: usize = 40;
pub const NOBODY: [usize; 0] = [];
/// A host with these settings never becomes healthy.
pub const BAD_SETTINGS: u32 = 666;

/// What is installed on a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Software {
    pub version: Version,
    pub settings: u32,
}

#[derive(Debug, Clone, Default)]
pub struct Host {
    pub is_off: bool,
    /// Ticks until it answers again.
    pub boot: u8,
    pub installed: Option<Software>,
    /// It comes with this on its disk, and so an install gives it only its config.
    pub disk_image: Option<Software>,
    pub pull_time: Duration,
    /// The member whose data it holds.
    pub data: Option<u64>,
    /// It was told to bootstrap a cluster, and its data does not show yet.
    pub is_bootstrapping: bool,
    pub is_restoring: bool,
    /// It has left etcd, and tries to join again only after a restart.
    pub has_left: bool,
    /// A kubelet makes its Node only once after each start.
    pub has_registered: bool,
    /// It runs, but fails its health checks.
    pub is_ailing: bool,
    pub lacks_images: bool,
    pub refuses_changes: bool,
    pub fails_roll_back: bool,
    /// It belongs to another cluster.
    pub is_foreign: bool,
    pub node: Option<Registration>,
}

#[derive(Debug, Clone)]
pub struct Registration {
    pub kubelet: Version,
    pub is_cordoned: bool,
    /// A disruption budget forbids the eviction of one of its pods.
    pub has_protected_pod: bool,
    pub has_finalizer: bool,
    pub has_local_volume: bool,
}

#[derive(Debug, Clone)]
pub struct Seat {
    pub id: u64,
    pub host: usize,
    pub is_learner: bool,
}

/// What was done to the world through the executor.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Install,
    Bootstrap,
    PullImages,
    Apply,
    RollBack,
    Snapshot,
    HandOver,
    RemoveMember,
    Finish,
    FinishRestore,
    Wipe,
    Drain,
    Uncordon,
    DeleteNode,
}

/// What befalls one action.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    LostRequest,
    LostReply,
    /// The provider is killed just after the action.
    Kill,
    CtrlC,
}

pub struct World {
    pub random: StdRng,
    pub hosts: Vec<Host>,
    pub seats: Vec<Seat>,
    pub leader: Option<u64>,
    /// Until it ends, no member answers a read or a write.
    pub is_electing: bool,
    last_id: u64,
    pub leases: BTreeMap<String, LeaseState>,
    /// Whether etcd holds, or last held, what a user has stored.
    pub has_original_data: bool,
    pub snapshots_fail: bool,
    pub pulls_fail: bool,
    /// The user has asked for the end of the cluster.
    pub may_end: bool,
    /// Each time that the last copy of that data was taken unasked, or with no snapshot.
    pub losses: Vec<String>,
    pub boot_ticks: u8,
    /// A host that answers, but gets no further with anything.
    pub stalled_host: Option<usize>,
    pub is_kubernetes_stalled: bool,
    /// Each action, and the host whose job took it.
    pub actions: Vec<(usize, Action)>,
    /// The actions and the faults, for a person to read.
    pub log: Vec<String>,
    /// A fault, and how many actions go well before it.
    pub fault: Option<(usize, Fault)>,
    /// How many of the next looks at a job's own host get no reply.
    pub lost_looks: usize,
    /// How often a host has died or been rebuilt.
    pub accidents: usize,
    /// The most control planes, and workers, that were out of service after a change to one.
    pub most_down: (usize, usize),
}

impl Host {
    pub fn is_up(&self) -> bool {
        !self.is_off && self.boot == 0
    }
}

impl Registration {
    pub fn new(kubelet: Version) -> Self {
        Self {
            kubelet,
            is_cordoned: false,
            has_protected_pod: false,
            has_finalizer: false,
            has_local_volume: false,
        }
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        Self {
            random: StdRng::seed_from_u64(seed),
            hosts: vec![Host::default(); HOSTS],
            seats: Vec::new(),
            leader: None,
            is_electing: false,
            last_id: 0,
            leases: BTreeMap::new(),
            has_original_data: false,
            snapshots_fail: false,
            pulls_fail: false,
            may_end: false,
            losses: Vec::new(),
            boot_ticks: 2,
            stalled_host: None,
            is_kubernetes_stalled: false,
            actions: Vec::new(),
            log: Vec::new(),
            fault: None,
            lost_looks: 0,
            accidents: 0,
            most_down: (0, 0),
        }
    }

    pub fn restart(&mut self, at: usize) {
        let host = &mut self.hosts[at];
        (host.boot, host.has_left, host.has_registered) = (self.boot_ticks, false, false);
    }

    /// Its Node is in Kubernetes, not on its disk.
    pub fn wipe(&mut self, at: usize) {
        let host = &mut self.hosts[at];
        *host = Host { is_off: host.is_off, node: host.node.take(), ..Host::default() };
        self.restart(at);
    }

    pub fn replace_vm(&mut self, at: usize) {
        let had_data = self.has_data();
        self.wipe(at);
        self.hosts[at].is_off = false;
        if had_data && !self.has_data() {
            self.losses.push(format!("the VM of {at} was deleted"));
        }
    }

    /// Whether any disk has the user's data, running or not.
    pub fn has_data(&self) -> bool {
        self.has_original_data && self.voters().any(|it| self.hosts[it.host].data == Some(it.id))
    }

    pub fn can_leave(&self, at: usize) -> bool {
        self.votes(at) && self.voters().count() > 1
    }

    pub fn registration(&mut self, at: usize) -> &mut Registration {
        self.hosts[at].node.as_mut().expect("it has a Node")
    }

    pub fn runs(&self, seat: &Seat) -> bool {
        self.hosts[seat.host].is_up() && self.hosts[seat.host].data == Some(seat.id)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Seat> {
        self.seats.iter().filter(|seat| !seat.is_learner)
    }

    pub fn has_quorum(&self) -> bool {
        let running = self.voters().filter(|seat| self.runs(seat)).count();
        running > self.voters().count() / 2 && !self.is_electing
    }

    fn votes(&self, host: usize) -> bool {
        self.voters().any(|seat| seat.host == host && self.runs(seat)) && self.has_quorum()
    }

    pub fn seat(&mut self, host: usize, is_learner: bool) -> u64 {
        self.last_id += 1;
        self.seats.push(Seat { id: self.last_id, host, is_learner });
        self.last_id
    }

    /// Most machines do the next thing that they would do unaided.
    pub fn tick(&mut self) {
        for at in 0..HOSTS {
            let host = &self.hosts[at];
            let has_work = host.installed.is_some() || host.boot > 0;
            if has_work && self.stalled_host != Some(at) && self.random.random_bool(0.7) {
                self.advance(at);
            }
        }
        if !self.voters().any(|seat| Some(seat.id) == self.leader && self.runs(seat)) {
            let elected = self.voters().find(|seat| self.runs(seat)).map(|seat| seat.id);
            self.leader = elected;
        }
    }

    fn advance(&mut self, at: usize) {
        let host = self.hosts[at].clone();
        if !host.is_up() {
            self.hosts[at].boot = host.boot.saturating_sub((!host.is_off).into());
        } else if host.is_bootstrapping {
            let is_alone =
                self.seats.iter().all(|seat| self.hosts[seat.host].data != Some(seat.id));
            assert!(is_alone, "{at} bootstraps a second cluster");
            self.seats.clear();
            self.leases.clear();
            self.has_original_data = host.is_restoring;
            // A restored Node is as the snapshot has it until its kubelet restarts.
            for other in &mut self.hosts {
                (other.node, other.has_registered) =
                    (None, other.has_registered && host.is_restoring);
            }
            self.hosts[at].data = Some(self.seat(at, false));
            self.hosts[at].is_bootstrapping = false;
        } else if let Some(software) = host.installed
            && !host.has_left
            && self.has_quorum()
        {
            let is_worker = role(at) == NodeRole::Worker;
            let takes_members = || self.seats.iter().all(|it| !it.is_learner && self.runs(it));
            match self.seats.iter().position(|seat| seat.host == at) {
                None if !is_worker && host.data.is_none() && takes_members() => {
                    self.seat(at, true);
                }
                Some(own) if self.seats[own].is_learner => match host.data {
                    None => self.hosts[at].data = Some(self.seats[own].id),
                    Some(_) => self.seats[own].is_learner = false,
                },
                _ if !host.has_registered && (is_worker || self.votes(at)) => {
                    self.hosts[at].has_registered = true;
                    let kubelet = software.version;
                    self.hosts[at].node.get_or_insert(Registration::new(kubelet)).kubelet = kubelet;
                }
                _ => {}
            }
        }
    }

    pub fn machine(&self, at: usize) -> MachineStatus {
        let host = &self.hosts[at];
        let is_worker = role(at) == NodeRole::Worker;
        let presence = match host.installed {
            _ if host.is_off || host.boot > 1 => Presence::Silent("off".into()),
            _ if host.is_foreign => Presence::Foreign("it has another CA".into()),
            _ if host.boot > 0 => Presence::Starting("booting".into()),
            None => Presence::Blank,
            Some(_) if !is_worker && host.data.is_none() => Presence::Waiting,
            Some(software) => {
                let is_well = host.node.is_some()
                    && !host.is_ailing
                    && software.settings != BAD_SETTINGS
                    && (is_worker || self.votes(at));
                Presence::Installed { problem: (!is_well).then(|| "ailing".into()) }
            }
        };
        let kubernetes = host.installed.filter(|_| host.is_up()).map(|it| it.version);
        MachineStatus {
            address: address(at),
            name: kubernetes.map(|_| name(at)),
            presence,
            kubernetes,
        }
    }

    /// What the `declared` control planes say of etcd.
    pub fn datastore(&self, declared: &[usize]) -> DatastoreStatus {
        if !self.seats.iter().any(|seat| declared.contains(&seat.host) && self.runs(seat)) {
            return DatastoreStatus::Unknown;
        }
        let has_quorum = self.has_quorum();
        let member = |seat: &Seat| EtcdMember {
            id: seat.id,
            name: name(seat.host),
            address: declared.contains(&seat.host).then(|| address(seat.host)),
            is_learner: seat.is_learner,
            is_healthy: self.runs(seat) && has_quorum,
            is_leader: self.leader == Some(seat.id) && has_quorum,
        };
        DatastoreStatus::Etcd(self.seats.iter().map(member).collect())
    }

    pub fn node(&self, at: usize) -> Option<NodeSummary> {
        let host = &self.hosts[at];
        host.node.as_ref().map(|node| NodeSummary {
            is_ready: host.is_up() && host.installed.is_some(),
            addresses: vec![address(at)],
            is_cordoned_by_us: node.is_cordoned,
            kubelet: Some(node.kubelet),
        })
    }

    /// Whether the host is a healthy Node that takes pods.
    pub fn is_in_service(&self, at: usize) -> bool {
        self.machine(at).is_healthy()
            && self.hosts[at].node.as_ref().is_some_and(|node| !node.is_cordoned)
    }

    pub fn count_those_down(&mut self) {
        let is_down = |at: &usize| self.hosts[*at].node.is_some() && !self.is_in_service(*at);
        self.most_down = (
            self.most_down.0.max((0..FIRST_WORKER).filter(is_down).count()),
            self.most_down.1.max((FIRST_WORKER..HOSTS).filter(is_down).count()),
        );
    }

    /// The hosts of etcd's members, sorted.
    pub fn members(&self) -> Vec<usize> {
        let mut hosts: Vec<_> = self.seats.iter().map(|seat| seat.host).collect();
        hosts.sort_unstable();
        hosts
    }

    pub fn nodes(&self) -> Vec<usize> {
        (0..HOSTS).filter(|at| self.hosts[*at].node.is_some()).collect()
    }

    /// The hosts whose jobs took an action, in order.
    pub fn who_did(&self, action: Action) -> Vec<usize> {
        self.actions.iter().filter(|(_, it)| *it == action).map(|(host, _)| *host).collect()
    }

    pub fn actions_of(&self, host: usize) -> Vec<Action> {
        self.actions.iter().filter(|(it, _)| *it == host).map(|(_, action)| *action).collect()
    }
}

pub fn role(host: usize) -> NodeRole {
    if host < FIRST_WORKER { NodeRole::ControlPlane } else { NodeRole::Worker }
}

pub fn address(host: usize) -> String {
    format!("host-{host}")
}

pub fn host_at(address: &str) -> usize {
    address.trim_start_matches("host-").parse().unwrap()
}

pub fn name(host: usize) -> String {
    format!("node-{host}")
}
