//! Seeded histories: edits, and plans and applies with any options, among deaths, rebuilds and
//! interruptions. The world itself checks that no action breaks the quorum or bootstraps twice.
//!
//! `SLIPWAY_SOAK=1` plays them from a new seed. `SLIPWAY_SEED` plays one again.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rand::prelude::*;
use tokio::time::sleep;

use crate::apply::Applied;
use crate::cluster::{Cluster, NEW};
use crate::node::{STYLES, Style};
use crate::plan::{Action, SavedPlan};
use crate::world::{FIRST_WORKER, Fault};

const HISTORIES: u64 = 10_000;
const QUICK_HISTORIES: u64 = 500;
const MOST_APPLIES: usize = 4;

struct History {
    random: StdRng,
    cluster: Cluster,
    /// The hosts of the state and of the configuration.
    hosts: Vec<usize>,
    /// The control planes that it began with.
    original: Vec<usize>,
    /// A renamed resource may have been planned or applied by halves.
    has_renamed: bool,
}

/// How the histories ended, to show that they are not all refused at once.
#[derive(Default)]
struct Tally {
    converged: u64,
    refused: u64,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let original: Vec<_> = (0..*[0, 1, 1, 3, 3, 5].choose(&mut random).unwrap()).collect();
        let sizes = if original.is_empty() { &[1, 3, 3, 5][..] } else { &[0, 1, 1, 3, 3, 3, 5] };
        let size = *sizes.choose(&mut random).unwrap();
        let most_kept = original.len().min(size);
        let least_kept = if random.random_bool(0.1) { 0 } else { most_kept.min(1) };
        let kept = random.random_range(least_kept..=most_kept);
        let mut after: Vec<_> = original.choose_multiple(&mut random, kept).copied().collect();
        after.extend(original.len()..original.len() + size - kept);
        let mut before = original.clone();
        for worker in FIRST_WORKER..FIRST_WORKER + random.random_range(0..4) {
            before.extend((!before.is_empty() && random.random()).then_some(worker));
            after.extend((size > 0 && random.random()).then_some(worker));
        }
        let mut hosts = [&before[..], &after[..]].concat();
        hosts.sort_unstable();
        hosts.dedup();

        let style = *STYLES.choose(&mut random).unwrap();
        let mut cluster = Cluster::running(style, random.random(), &before);
        cluster.hosts = after;
        cluster.timeout = Duration::from_secs(60);
        cluster.max_unavailable = random.random_range(1..=2);
        if random.random() {
            cluster.software.version = NEW;
        }
        Self { random, cluster, hosts, original, has_renamed: false }
    }

    /// What a user may do between two applies, besides the first edit.
    fn edit(&mut self) {
        let Self { random, cluster, .. } = self;
        let Some(&at) = cluster.hosts.choose(random) else { return };
        match random.random_range(0..12) {
            0 => cluster.taint(at),
            1 => cluster.replace.push(at),
            2 => *cluster.machine_ids.entry(at).or_default() += 1,
            3 => {
                *cluster.renamed.entry(at).or_default() += 1;
                self.has_renamed = true;
            }
            _ => return,
        }
        let edits =
            format!("edits {at}: {:?}", (&cluster.replace, &cluster.machine_ids, &cluster.renamed));
        cluster.world().log.push(edits);
    }

    fn choose_options(&mut self) {
        let Self { random, cluster, hosts, original, .. } = self;
        cluster.slots = *[1, 2, 10, 10].choose(random).unwrap();
        cluster.refreshes = random.random_bool(0.8);
        cluster.has_unknown_addresses = random.random_bool(0.3);
        // A new control plane that is told of no old one, and is all that the plan shows, would be
        // a new cluster by all that anyone says.
        let is_told = original.iter().any(|it| cluster.hosts.contains(it));
        let target = hosts.choose(random).filter(|it| is_told || original.contains(it));
        cluster.target = target.copied().filter(|_| random.random_bool(0.15));
    }

    fn shuffle(&mut self) {
        self.cluster.first = self.hosts.clone();
        self.cluster.first.shuffle(&mut self.random);
        self.cluster.deletes_first = self.random.random();
    }

    /// One plan and its apply, among faults. The apply is killed if it outlasts them.
    async fn apply_among_faults(&mut self) {
        self.edit();
        self.choose_options();
        self.shuffle();
        let accidents = self.cluster.world().accidents;
        let Ok(plan) = self.cluster.plan().await else { return };
        if self.random.random_bool(0.1) {
            return self.cluster.world().log.push("the plan is abandoned".into());
        }
        self.shuffle();
        self.allow(&plan);
        let Self { random, cluster, hosts, .. } = self;
        if random.random_bool(0.2) {
            befall(cluster, hosts, random);
            cluster.wait(Duration::from_secs(2)).await;
        }
        let faults = async {
            for _ in 0..random.random_range(0..4) {
                sleep(Duration::from_millis(random.random_range(0..4000))).await;
                befall(cluster, hosts, random);
            }
            if random.random() {
                std::future::pending::<()>().await;
            }
        };
        let applied = tokio::select! {
            biased;
            applied = cluster.apply_plan(plan.clone()) => applied,
            () = faults => Applied { was_cut_short: true, ..Applied::default() },
        };
        cluster.replace.clear();
        cluster.world().log.push("the apply is over".into());
        self.judge(&plan, &applied, accidents);
    }

    /// A plan asks for the end of the cluster if it makes and keeps no control plane that it shows.
    fn allow(&self, plan: &SavedPlan) {
        let cluster = &self.cluster;
        let shown = cluster.keys().into_iter().filter(|key| key.host < FIRST_WORKER);
        let is_destroyed =
            |key| plan.changes.iter().any(|it| it.key == key && it.action == Action::Destroy);
        cluster.world().may_end = shown.into_iter().all(is_destroyed);
    }

    /// `accidents` is their number when the plan began.
    fn judge(&self, plan: &SavedPlan, applied: &Applied, accidents: usize) {
        let cluster = &self.cluster;
        let (losses, is_undisturbed) = {
            let world = cluster.world();
            (world.losses.clone(), world.accidents == accidents)
        };
        assert_eq!(losses, [""; 0], "data was lost");
        if !applied.is_success() || !is_undisturbed {
            return;
        }
        let ends = cluster.world().may_end;
        for change in &plan.changes {
            let (at, is_stored) =
                (change.key.host, cluster.state.borrow().contains_key(&change.key));
            let is_done = match change.action {
                Action::Destroy => !is_stored,
                Action::Record => is_stored,
                Action::Create | Action::Update | Action::Replace => {
                    is_stored && (cluster.is_settled(at) || ends)
                }
            };
            assert!(is_done, "exit 0, and {change:?} is not done");
        }
    }

    async fn play(&mut self, tally: &mut Tally) {
        for _ in 0..self.random.random_range(0..4) {
            self.apply_among_faults().await;
        }
        let cluster = &mut self.cluster;
        (cluster.target, cluster.refreshes) = (None, true);
        cluster.replace.clear();
        cluster.world().fault = None;
        // A machine that is to go may stay dead.
        for &at in &self.hosts {
            let may_stay_dead = !cluster.hosts.contains(&at) && self.random.random();
            cluster.world().hosts[at].is_off &= may_stay_dead;
        }
        for &at in &cluster.hosts {
            // It was removed while it was dead, and the error of its next create says to wipe it.
            let mut world = cluster.world();
            if world.hosts[at].data.is_some_and(|id| world.seats.iter().all(|seat| seat.id != id)) {
                world.wipe(at);
            }
        }
        self.cluster.wait(Duration::from_secs(3)).await;
        for _ in 0..MOST_APPLIES {
            self.shuffle();
            let plan = match self.cluster.plan().await {
                Ok(plan) => plan,
                Err(refusal) => {
                    assert!(self.may_be_refused(), "a safe plan is refused: {refusal:?}");
                    return tally.refused += 1;
                }
            };
            self.allow(&plan);
            let accidents = self.cluster.world().accidents;
            let applied = self.cluster.apply_plan(plan.clone()).await;
            self.judge(&plan, &applied, accidents);
            if applied.is_success() {
                self.cluster.assert_as_wanted();
                return tally.converged += 1;
            }
            // With few slots, a job may have failed for want of one that came after it.
            self.cluster.slots = self.hosts.len() * 2;
        }
        let is_stuck_safely = !self.cluster.hosts.is_empty() && self.may_be_refused();
        assert!(is_stuck_safely, "it does not end");
    }

    /// By the world's own knowledge: no healthy member of a working cluster is left alone by the plan.
    fn may_be_refused(&self) -> bool {
        let (cluster, state) = (&self.cluster, self.cluster.state.borrow());
        let stays = |at: usize| {
            let stored = state.get(&cluster.key(at)).filter(|_| cluster.hosts.contains(&at));
            stored
                .is_some_and(|it| !it.is_tainted && it.machine_id == cluster.declare(at).machine_id)
        };
        let world = cluster.world();
        let has_survivor = world.voters().any(|seat| world.runs(seat) && stays(seat.host));
        let has_twins =
            state.keys().any(|key| state.keys().any(|it| it != key && it.host == key.host));
        let is_new = world.seats.is_empty() && self.original.is_empty();
        let is_working = world.has_quorum() && has_survivor;
        (has_twins && self.has_renamed) || !(cluster.hosts.is_empty() || is_new || is_working)
    }
}

fn befall(cluster: &Cluster, hosts: &[usize], random: &mut StdRng) {
    let (at, mut world) = (*hosts.choose(random).unwrap(), cluster.world());
    let event = match random.random_range(0..7) {
        0 => {
            world.hosts[at].is_off = true;
            "dies"
        }
        1 => {
            world.wipe(at);
            "is rebuilt"
        }
        2 if world.hosts[at].is_off => {
            (world.hosts[at].is_off, world.hosts[at].boot) = (false, 2);
            "returns"
        }
        3 if cluster.style == Style::Talos && world.can_leave(at) => {
            world.seats.retain(|seat| seat.host != at);
            world.wipe(at);
            "is reset by hand"
        }
        _ => {
            let all = [Fault::LostRequest, Fault::LostReply, Fault::Kill, Fault::CtrlC];
            world.fault = Some((random.random_range(0..3), *all.choose(random).unwrap()));
            return;
        }
    };
    world.accidents += 1;
    world.log.push(format!("{at} {event}"));
}

fn seeds() -> Range<u64> {
    if let Ok(seed) = std::env::var("SLIPWAY_SEED") {
        let seed = seed.parse().expect("SLIPWAY_SEED is a number");
        return seed..seed + 1;
    }
    let is_soak = std::env::var("SLIPWAY_SOAK").is_ok_and(|it| it == "1");
    let first = if is_soak { rand::random::<u32>().into() } else { 0 };
    first..first + HISTORIES
}

fn play_all(seeds: Range<u64>) {
    let (mut tally, mut failed) = (Tally::default(), Vec::new());
    for seed in seeds.clone() {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let mut history = History::new(seed);
        if catch_unwind(AssertUnwindSafe(|| runtime.block_on(history.play(&mut tally)))).is_err() {
            eprintln!("SLIPWAY_SEED={seed}: {}", history.cluster.describe());
            failed.push(seed);
        }
    }
    assert!(failed.is_empty(), "these values of SLIPWAY_SEED fail: {failed:?}");
    let (Tally { converged, refused }, count) = (tally, seeds.count() as u64);
    println!("of {count} histories, {converged} converged and {refused} ended in a refused plan");
    assert!(converged >= count / 2, "only {converged} histories converged");
}

#[test]
fn no_history_loses_data_or_quorum_and_exit_0_means_converged() {
    let all = seeds();
    play_all(all.start..all.end.min(all.start + QUICK_HISTORIES));
}

#[test]
fn nor_does_any_of_ten_thousand() {
    play_all(seeds());
}
