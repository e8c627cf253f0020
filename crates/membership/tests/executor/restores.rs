//! Restoring a snapshot, by the steps of the manual.

use std::time::Duration;

use crate::cluster::Cluster;
use crate::node::Style;
use crate::world::Action::{Bootstrap, FinishRestore};

#[derive(Clone, Copy)]
enum Loss {
    Emptied,
    /// Its VM is gone, and the apply makes another.
    Vm,
    /// It is gone, and taken out of the configuration.
    ForGood,
}

#[tokio::test(start_paused = true)]
async fn every_mix_of_emptied_and_lost_control_planes_is_restored_in_one_apply() {
    let all = [Loss::Emptied, Loss::Vm, Loss::ForGood];
    let mixes = all.into_iter().flat_map(|second| all.map(|third| [second, third]));
    for (first, [second, third]) in mixes.flat_map(|rest| [(Loss::Emptied, rest), (Loss::Vm, rest)])
    {
        let mut cluster = Cluster::running(Style::Talos, 0, &[1, 2, 3, 11]);
        for (at, loss) in [(1, first), (2, second), (3, third)] {
            cluster.world().wipe(at);
            cluster.world().hosts[at].is_off = !matches!(loss, Loss::Emptied);
            match loss {
                Loss::Emptied => {}
                Loss::Vm => drop(cluster.machine_ids.insert(at, 1)),
                Loss::ForGood => cluster.hosts.retain(|it| *it != at),
            }
        }
        cluster.wait(Duration::from_secs(3)).await;
        cluster.restore_snapshot = Some("saved".into());
        let warnings = cluster.plan().await.unwrap().warnings;
        assert!(!warnings.contains(&"This plan makes a new, empty cluster"));
        cluster.try_apply().await;
        cluster.wait(Duration::from_secs(3)).await;
        cluster.assert_as_wanted();
        let world = cluster.world();
        assert!(world.has_original_data);
        assert_eq!(world.who_did(FinishRestore), world.who_did(Bootstrap));
    }
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_goes_unused_is_an_error() {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1]);
    (cluster.hosts, cluster.restore_snapshot) = (vec![1, 2], Some("saved".into()));
    let applied = cluster.try_apply().await;
    [1, 2].into_iter().for_each(|at| applied.assert_fails(at, "`restore_snapshot` was not used"));
    assert_eq!(cluster.world().actions, []);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_that_was_left_set_never_takes_the_place_of_newer_data() {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1]);
    cluster.world().wipe(1);
    cluster.wait(Duration::from_secs(3)).await;
    cluster.restore_snapshot = Some("saved".into());
    cluster.apply().await;
    cluster.machine_ids.insert(1, 1);
    for is_off in [false, true] {
        cluster.world().hosts[1].is_off = is_off;
        cluster.assert_refused("would destroy the cluster's data").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_goes_in_the_apply_of_a_restore_keeps_its_guards() {
    for replaces_worker in [false, true] {
        let mut cluster = Cluster::running(Style::Talos, 0, &[1, 11]);
        cluster.world().wipe(1);
        cluster.world().hosts[1].is_off = true;
        (cluster.restore_snapshot, cluster.slots) = (Some("saved".into()), 1);
        match replaces_worker {
            true => cluster.replace.push(11),
            false => cluster.hosts = vec![1],
        }
        cluster.machine_ids.insert(1, 1);
        cluster.try_apply().await.assert_fails(11, "SLIPWAY_FORCE_REMOVAL");
        assert_eq!(cluster.world().actions_of(11), []);
    }
    let mut cluster = Cluster::running(Style::Talos, 0, &[1, 11]);
    cluster.world().hosts[1].is_off = true;
    (cluster.hosts, cluster.restore_snapshot) = (vec![2], Some("saved".into()));
    cluster.assert_refused("removes a worker while it replaces every control plane").await;
}
