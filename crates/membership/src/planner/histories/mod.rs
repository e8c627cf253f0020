//! Seeded histories: one edit, applied in any order, among deaths, rebuilds and interruptions.

mod world;

use rand::prelude::*;
use slipway_version::Version;

use self::world::{Host, Registration, World, name};
use crate::{
    Decision, Goal, NodeChange, NodeRole, Observed, PendingChanges, Presence, Progress, Step,
    Survey, Wanted, next,
};

const HISTORIES: u64 = 10_000;
const OLD: Version = Version::new(33, 4);
const NEW: Version = Version::new(34, 3);

/// One node's resource, during one apply.
#[derive(Default, Clone)]
struct Job {
    progress: Progress,
    has_turn: bool,
    is_done: bool,
}

struct History {
    random: StdRng,
    world: World,
    /// The control planes that the state declares, and that the configuration does.
    before: Vec<usize>,
    after: Vec<usize>,
    goals: Vec<Goal>,
    /// Nodes whose removal has reached the state.
    removed: Vec<usize>,
    version: Version,
    installs_before_bootstrap: bool,
    jobs: Vec<Job>,
    bootstrap_node: Option<usize>,
    has_snapshot: bool,
    log: Vec<String>,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let before: Vec<_> = (0..*[0, 1, 3, 3, 5].choose(&mut random).unwrap()).collect();
        let size = *[0, 1, 1, 3, 3, 3, 5].choose(&mut random).unwrap();
        let most_kept = before.len().min(size);
        let kept = random.random_range(most_kept.min(1)..=most_kept);
        let mut after: Vec<_> = before.choose_multiple(&mut random, kept).copied().collect();
        after.extend(before.len()..before.len() + size - kept);

        let mut world = World::default();
        world.hosts = vec![Host::blank(NodeRole::ControlPlane); before.len() + size - kept];
        world.hosts.extend(vec![Host::blank(NodeRole::Worker); random.random_range(0..3)]);
        let mut goals = Vec::new();
        for at in 0..world.hosts.len() {
            let (exists, stays) = match world.hosts[at].role {
                NodeRole::ControlPlane => (before.contains(&at), after.contains(&at)),
                NodeRole::Worker => {
                    (!before.is_empty() && random.random(), size > 0 && random.random())
                }
            };
            goals.push(if stays { Goal::Present } else { Goal::Absent });
            if exists {
                world.hosts[at].installed = Some(OLD);
                world.hosts[at].node = Some(Registration { kubelet: OLD, is_cordoned: false });
                world.hosts[at].data = before.contains(&at).then(|| world.seat(at, false));
            }
        }
        Self {
            jobs: vec![Job::default(); goals.len()],
            removed: Vec::new(),
            version: if random.random() { NEW } else { OLD },
            installs_before_bootstrap: random.random(),
            bootstrap_node: None,
            has_snapshot: false,
            log: Vec::new(),
            random,
            world,
            before,
            after,
            goals,
        }
    }

    fn observe(&self, at: usize) -> Observed {
        let (world, host) = (&self.world, &self.world.hosts[at]);
        let stays = self.goals[at] == Goal::Present;
        let mut declared = if stays { &self.after } else { &self.before }.clone();
        if !declared.iter().any(|it| world.machine(*it).is_installed()) {
            let outgoing = self.before.iter().filter(|it| !self.removed.contains(it));
            declared.extend(outgoing.filter(|it| stays && !self.after.contains(it)));
        }
        let change = match host.installed {
            Some(version) if stays && version != self.version => {
                NodeChange::Upgrade { drain: true }
            }
            Some(_) if stays && host.has_left => NodeChange::Restart { drain: false },
            _ => NodeChange::None,
        };
        let is_changing = self.after.iter().any(|it| !self.jobs[*it].is_done);
        Observed {
            survey: Survey {
                target: world.machine(at),
                change,
                control_planes: declared.iter().map(|it| world.machine(*it)).collect(),
                datastore: world.datastore(&declared),
            },
            node: world.node(at),
            kubernetes_answers: world.has_quorum(),
            pending_changes: if is_changing {
                PendingChanges::ControlPlanes
            } else {
                PendingChanges::None
            },
            bootstrap_node: self.bootstrap_node.map(|it| it.to_string()),
            everything_goes: self.after.is_empty(),
            another_stays: !self.after.is_empty(),
            has_snapshot: self.has_snapshot,
        }
    }

    /// What the executor does with one decision.
    fn advance(&mut self, at: usize) {
        if self.jobs[at].is_done || self.removed.contains(&at) {
            return;
        }
        let role = self.world.hosts[at].role;
        let wanted = Wanted {
            goal: self.goals[at],
            role,
            name: Some(name(at)),
            kubernetes: Some(self.version),
            installs_before_bootstrap: self.installs_before_bootstrap,
        };
        let mut peers = self.jobs.iter().zip(&self.world.hosts);
        let is_turn_free = !peers.any(|(job, host)| job.has_turn && host.role == role);
        let decision = next(&self.observe(at), &wanted, &self.jobs[at].progress);
        let job = &mut self.jobs[at];
        match decision {
            Decision::Done => {
                (job.is_done, job.has_turn) = (true, false);
                self.removed.extend((wanted.goal == Goal::Absent).then_some(at));
            }
            Decision::Refuse(_) | Decision::AfterControlPlanes(_) => {
                job.has_turn &= job.progress.applied || job.progress.installed;
            }
            Decision::Wait(_) => {}
            Decision::TakeLocked(_) if !job.has_turn => job.has_turn = is_turn_free,
            Decision::Take(step) | Decision::TakeLocked(step) => {
                let had_quorum = self.world.has_quorum();
                let restarts_alone = step == Step::Apply && self.world.voters().count() == 1;
                self.log.push(format!("{at}: {step:?}"));
                self.take(at, &step);
                let may_lose_it = !had_quorum || restarts_alone || self.after.is_empty();
                assert!(may_lose_it || self.world.has_quorum(), "the step broke the quorum");
            }
        }
    }

    fn take(&mut self, at: usize, step: &Step) {
        let (world, progress) = (&mut self.world, &mut self.jobs[at].progress);
        let has_quorum = world.has_quorum();
        let host = &mut world.hosts[at];
        match step {
            Step::Install => (host.installed, progress.installed) = (Some(self.version), true),
            Step::Bootstrap { on } => {
                let on: usize = on.parse().unwrap();
                progress.installed |= host.installed.is_none();
                self.bootstrap_node = Some(on);
                world.hosts[on].installed.get_or_insert(self.version);
                world.hosts[on].is_founding = true;
            }
            Step::RemoveMember(member) if has_quorum => {
                world.seats.retain(|seat| seat.id != member.id);
                progress.left_etcd = true;
                if host.data == Some(member.id) && host.is_up() {
                    (host.data, host.has_left) = (None, true);
                }
            }
            Step::RemoveMember(_) => {}
            Step::DeleteNode => host.node = None,
            Step::Snapshot => self.has_snapshot = true,
            Step::Drain | Step::Uncordon => {
                progress.drained |= *step == Step::Drain;
                host.node.as_mut().unwrap().is_cordoned = *step == Step::Drain;
            }
            Step::HandOver => {
                progress.handed_over = true;
                world.leader = world.seats.iter().find(|seat| seat.host != at).map(|seat| seat.id);
            }
            Step::Apply => {
                (host.installed, progress.applied) = (Some(self.version), true);
                host.restart();
            }
            Step::Finish => progress.finished = true,
            Step::Wipe => {
                progress.wiped = true;
                host.wipe();
            }
        }
    }

    fn interrupt(&mut self) {
        self.jobs.fill(Job::default());
        self.has_snapshot = false;
    }

    fn run(&mut self, moves: usize, fault_rate: f64) {
        for _ in 0..moves {
            let at = self.random.random_range(0..self.world.hosts.len());
            if self.random.random_bool(fault_rate) {
                let fault = *["dies", "returns", "is rebuilt", "is interrupted"]
                    .choose(&mut self.random)
                    .unwrap();
                self.log.push(format!("{at} {fault}"));
                let host = &mut self.world.hosts[at];
                match fault {
                    "dies" => host.has_power = false,
                    "returns" if !host.has_power => (host.has_power, host.boot) = (true, 2),
                    "is rebuilt" => host.wipe(),
                    _ => self.interrupt(),
                }
            } else if self.random.random() {
                self.world.tick(at);
            } else {
                self.advance(at);
            }
        }
    }

    fn is_as_wanted(&self) -> bool {
        let is_right = |at: usize| match self.goals[at] {
            Goal::Absent => self.removed.contains(&at),
            Goal::Present => {
                let node = self.world.node(at);
                self.world.machine(at).presence == Presence::Installed { problem: None }
                    && node
                        .is_some_and(|it| !it.is_cordoned_by_us && it.kubelet == Some(self.version))
            }
        };
        let seated = |at: &usize| self.world.voters().any(|seat| seat.host == *at);
        (0..self.goals.len()).all(is_right)
            && (self.after.is_empty()
                || self.after.iter().all(seated) && self.world.seats.len() == self.after.len())
    }

    /// Returns whether a quorum survived the faults.
    fn play(&mut self) -> bool {
        let moves = self.random.random_range(0..60) * self.goals.len();
        self.run(moves, 0.02);
        // A machine that is to go may stay dead.
        for (host, goal) in self.world.hosts.iter_mut().zip(&self.goals) {
            host.has_power |= *goal == Goal::Present || self.random.random();
        }
        (0..3 * self.goals.len()).for_each(|it| self.world.tick(it % self.goals.len()));
        let is_new = self.before.is_empty() && self.world.seats.is_empty();
        let must_end = self.world.has_quorum() || is_new || self.after.is_empty();
        for round in 0..if must_end { 60 } else { 10 } {
            if round % 20 == 0 {
                self.interrupt();
            }
            self.run(10 * self.goals.len(), 0.0);
            if self.is_as_wanted() {
                return must_end;
            }
        }
        assert!(!must_end, "it does not end");
        false
    }
}

#[test]
fn no_history_loses_quorum_or_founds_twice_and_each_with_a_quorum_ends() {
    let mut ended = 0;
    let histories = (0..).map(|seed| (seed, History::new(seed)));
    for (seed, mut history) in
        histories.filter(|(_, it)| !it.goals.is_empty()).take(HISTORIES as usize)
    {
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| history.play())) {
            Ok(had_to_end) => ended += u64::from(had_to_end),
            Err(_) => {
                let History { before, after, world, log, removed, .. } = &history;
                let hosts: Vec<_> = world.hosts.iter().map(|it| format!("{it:?}")).collect();
                let (seats, log, hosts) = (&world.seats, log.join("\n"), hosts.join("\n"));
                panic!(
                    "seed {seed}: {before:?} to {after:?}, {removed:?} gone\n{log}\n{hosts}\n{seats:?}"
                );
            }
        }
    }
    assert!(ended > HISTORIES * 3 / 4, "only {ended} histories kept a quorum");
}
