//! Seeded histories: one edit, applied in any order, among deaths, rebuilds and interruptions.
//!
//! `SLIPWAY_SOAK=1` plays more of them, from a new seed. `SLIPWAY_SEED` plays one again.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rand::prelude::*;
use tokio::time::{sleep, timeout};

use crate::cluster::{Cluster, NEW};
use crate::node::STYLES;
use crate::world::{FIRST_WORKER, Fault};

const HISTORIES: u64 = 500;
const SOAK_HISTORIES: u64 = 10_000;
const MOST_APPLIES: usize = 3;

struct History {
    random: StdRng,
    cluster: Cluster,
    /// The hosts of the state and of the configuration.
    hosts: Vec<usize>,
    is_new: bool,
}

impl History {
    fn new(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(seed);
        let mut before: Vec<_> = (0..*[0, 1, 3, 3, 5].choose(&mut random).unwrap()).collect();
        let sizes = if before.is_empty() { &[1, 3, 3, 5][..] } else { &[0, 1, 1, 3, 3, 3, 5] };
        let size = *sizes.choose(&mut random).unwrap();
        let most_kept = before.len().min(size);
        let kept = random.random_range(most_kept.min(1)..=most_kept);
        let mut after: Vec<_> = before.choose_multiple(&mut random, kept).copied().collect();
        after.extend(before.len()..before.len() + size - kept);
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
        cluster.timeout = Duration::from_secs(30);
        cluster.max_unavailable = random.random_range(1..=2);
        cluster.slots = *[1, 2, 10, 10].choose(&mut random).unwrap();
        if random.random() {
            cluster.software.version = NEW;
        }
        Self { random, cluster, hosts, is_new: before.is_empty() }
    }

    fn shuffle(&mut self) {
        self.cluster.first = self.hosts.clone();
        self.cluster.first.shuffle(&mut self.random);
    }

    /// One apply among faults, which is killed if it outlasts them.
    async fn apply_among_faults(&mut self) {
        self.shuffle();
        let Self { random, cluster, hosts, .. } = self;
        let faults = async {
            for _ in 0..random.random_range(1..5) {
                sleep(Duration::from_millis(random.random_range(0..3000))).await;
                let (at, mut world) = (*hosts.choose(random).unwrap(), cluster.world());
                let event = match random.random_range(0..6) {
                    0 => {
                        (world.hosts[at].is_off, world.accidents) = (true, world.accidents + 1);
                        "dies"
                    }
                    1 => {
                        world.wipe(at);
                        world.accidents += 1;
                        "is rebuilt"
                    }
                    2 if world.hosts[at].is_off => {
                        (world.hosts[at].is_off, world.hosts[at].boot) = (false, 2);
                        "returns"
                    }
                    _ => {
                        let all = [Fault::LostRequest, Fault::LostReply, Fault::Kill, Fault::CtrlC];
                        world.fault =
                            Some((random.random_range(0..3), *all.choose(random).unwrap()));
                        continue;
                    }
                };
                world.log.push(format!("{at} {event}"));
            }
        };
        tokio::select! {
            biased;
            _ = cluster.try_apply() => {}
            () = faults => {}
        }
        cluster.world().log.push("the apply is over".into());
    }

    /// Returns whether a quorum survived the faults.
    async fn play(&mut self) -> bool {
        for _ in 0..self.random.random_range(0..4) {
            self.apply_among_faults().await;
        }
        self.cluster.world().fault = None;
        // A machine that is to go may stay dead.
        for &at in &self.hosts {
            let may_stay_dead = !self.cluster.hosts.contains(&at) && self.random.random();
            self.cluster.world().hosts[at].is_off &= may_stay_dead;
        }
        self.cluster.wait(Duration::from_secs(3)).await;
        let must_end = {
            let world = self.cluster.world();
            let is_new = self.is_new && world.seats.is_empty();
            // A plan knows a destroy only by its removal of every declared control plane.
            let is_destroy =
                self.cluster.hosts.is_empty() && self.cluster.has_all_control_planes_in_state();
            world.has_quorum() || is_new || is_destroy
        };
        if !must_end {
            timeout(Duration::from_secs(20), self.cluster.try_apply()).await.ok();
            return false;
        }
        for _ in 0..MOST_APPLIES {
            self.shuffle();
            self.cluster.try_apply().await;
            if self.cluster.is_as_wanted() {
                return true;
            }
            // With few slots, a job may have failed for want of one that came after it.
            self.cluster.slots = self.hosts.len();
        }
        panic!("it does not end");
    }
}

fn seeds() -> Range<u64> {
    if let Ok(seed) = std::env::var("SLIPWAY_SEED") {
        let seed = seed.parse().expect("SLIPWAY_SEED is a number");
        return seed..seed + 1;
    }
    if std::env::var("SLIPWAY_SOAK").is_ok_and(|it| it == "1") {
        let first = u64::from(rand::random::<u32>());
        return first..first + SOAK_HISTORIES;
    }
    0..HISTORIES
}

#[test]
fn no_history_loses_quorum_or_bootstraps_twice_and_each_with_a_quorum_ends() {
    let (seeds, mut ended, mut failed) = (seeds(), 0, Vec::new());
    for seed in seeds.clone() {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        let mut history = History::new(seed);
        match catch_unwind(AssertUnwindSafe(|| runtime.block_on(history.play()))) {
            Ok(had_to_end) => ended += usize::from(had_to_end),
            Err(_) => {
                eprintln!("SLIPWAY_SEED={seed}: {}", history.cluster.describe());
                failed.push(seed);
            }
        }
    }
    assert!(failed.is_empty(), "these values of SLIPWAY_SEED fail: {failed:?}");
    assert!(ended >= seeds.count() * 3 / 4, "only {ended} histories kept a quorum");
}
