//! Random edits, accidents and faults. `SLIPWAY_SEED` plays one history, and prints it if it fails.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use slipway_cluster::CONTROL_PLANE;

use crate::user::{Resource, WORKERS, run};
use crate::world::{Fault, HOSTS, ROOMY, Shared, Style, World};

on_both!(
    no_history_breaks_the_quorum_exceeds_the_surge_or_leaves_an_orphan,
    nor_does_any_of_ten_thousand
);

fn no_history_breaks_the_quorum_exceeds_the_surge_or_leaves_an_orphan(style: Style) {
    play(style, 0..300);
}

fn nor_does_any_of_ten_thousand(style: Style) {
    play(style, 300..10_300);
}

fn play(style: Style, seeds: Range<u64>) {
    let only = std::env::var("SLIPWAY_SEED").ok().map(|it| it.parse().unwrap());
    let failure = |seed| {
        let world = Shared::new(style, seed);
        let failed = catch_unwind(AssertUnwindSafe(|| run(history(&world, seed)))).is_err();
        failed.then(|| (seed, world.now().log.join("\n")))
    };
    let failures: Vec<_> = only.map_or(seeds, |seed| seed..seed + 1).filter_map(failure).collect();
    if let Some((seed, log)) = failures.first() {
        let all = Vec::from_iter(failures.iter().map(|(seed, _)| seed));
        panic!("{log}\nSLIPWAY_SEED={seed} fails. All that fail: {all:?}");
    }
}

fn fault(random: &mut StdRng) -> Option<(usize, Fault)> {
    let faults =
        [Fault::KillBefore, Fault::KillAfter, Fault::KillAfter, Fault::Failure, Fault::WorkerDies];
    random.random_bool(0.7).then(|| (random.random_range(0..45), *faults.choose(random).unwrap()))
}

async fn history(world: &Shared, seed: u64) {
    let random = &mut StdRng::seed_from_u64(seed);
    let control_plane = Resource::new(world, CONTROL_PLANE, *[1, 3, 3].choose(random).unwrap());
    let workers = Resource::new(world, WORKERS, random.random_range(1..=3));
    let mut resources =
        [control_plane, if random.random() { workers.keeping_disks() } else { workers }];
    for resource in &mut resources {
        // The last writes of a create finish its marks, and a kill after those needs an import.
        let early = fault(random).map(|(after, fault)| (after % (8 * resource.spec.size), fault));
        resource.apply(early).await;
        resource.converge().await;
    }
    let bootstraps = world.now().bootstraps;
    for _ in 0..random.random_range(2..=4) {
        let resource = &mut resources[random.random_range(0..2)];
        if random.random_bool(0.5) {
            accident(&mut world.now(), random);
            pass(world, *[1, 60].choose(random).unwrap()).await;
        }
        (0..random.random_range(0..=2)).for_each(|_| edit(resource, random));
        resource.apply(fault(random)).await;
    }
    world.now().dead_hosts.clear();
    world.now().memory.values_mut().for_each(|it| *it = ROOMY);
    for resource in &mut resources {
        pass(world, 60).await;
        resource.spec.max_surge = resource.spec.max_surge.max(1);
        resource.converge().await;
    }
    assert_eq!(world.now().bootstraps, bootstraps);
}

async fn pass(world: &Shared, seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
    world.now().tick();
}

fn edit(resource: &mut Resource, random: &mut StdRng) {
    let (spec, flip) = (&mut resource.spec, ["1", "2"].choose(random).unwrap().to_string());
    let is_control_plane = spec.name.pool == CONTROL_PLANE;
    match random.random_range(0..11) {
        0 | 1 if is_control_plane => spec.size = *[1, 3, 5].choose(random).unwrap(),
        0 | 1 => spec.size = random.random_range(0..=4),
        2 | 3 => spec.generation = ["", "2"].choose(random).unwrap().to_string(),
        4 => spec.hardware.memory = *[2048, 4096, 8192].choose(random).unwrap(),
        5 => spec.hardware.disk = *[30, 40, 50].choose(random).unwrap(),
        6 => spec.digests.node = flip,
        7 => {
            *[&mut spec.digests.shape, &mut spec.digests.machine][random.random_range(0..2)] = flip
        }
        8 => {
            let count = random.random_range(2..=3);
            spec.hosts =
                Some(HOSTS.choose_multiple(random, count).map(|it| it.to_string()).collect());
        }
        9 => {
            let members = &resource.state.as_ref().unwrap().members;
            spec.replace =
                members.choose(random).map(|it| it.name().to_owned()).into_iter().collect();
        }
        _ => {
            let most = if is_control_plane { 1 } else { 2 };
            spec.max_surge = random.random_range(0..=most);
            spec.max_unavailable = random.random_range(usize::from(spec.max_surge == 0)..=most);
        }
    }
}

/// None deletes so many members that no restart could bring the quorum back.
fn accident(world: &mut World, random: &mut StdRng) {
    let host = HOSTS.choose(random).unwrap().to_string();
    let Some(id) = Vec::from_iter(world.vms.keys().copied()).choose(random).copied() else {
        return;
    };
    let name = world.vms[&id].mark.name.clone();
    let what = match random.random_range(0..5) {
        0 => {
            world.vms.get_mut(&id).unwrap().up_at = None;
            format!("{name} is switched off")
        }
        1 | 2 => {
            let others = world.vms.iter().filter(|(other, _)| **other != id);
            let holders = others
                .filter(|(_, vm)| world.seats.iter().any(|it| vm.member == Some(it.id)))
                .count();
            if holders <= world.seats.len() / 2 {
                return;
            }
            world.vms.remove(&id);
            format!("{name} is deleted")
        }
        3 => {
            world.vms.values_mut().filter(|vm| vm.host == host).for_each(|vm| vm.up_at = None);
            world.dead_hosts.insert(host.clone());
            format!("{host} dies")
        }
        _ => {
            let spare = random.random_range(0..2) * 4096;
            let full = HOSTS.map(|it| {
                (it.to_owned(), world.committed(it) + if it == host { spare } else { 0 })
            });
            world.memory = full.into();
            format!("the hosts are full, but for {spare} MiB on {host}")
        }
    };
    world.log.push(format!("== {what}"));
}
