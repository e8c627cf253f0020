//! New clusters and new nodes.

use std::time::Duration;

use slipway_version::Version;
use tokio::time::Instant;

use crate::cluster::{Cluster, OLD};
use crate::node::{STYLES, Style};
use crate::world::{Action, Fault, NOBODY, Software};

#[tokio::test(start_paused = true)]
async fn nodes_that_join_in_parallel_bootstrap_one_cluster() {
    for (style, seed) in STYLES.into_iter().flat_map(|it| (0..10).map(move |seed| (it, seed))) {
        let cluster = Cluster::planned(style, seed, &[1, 2, 3, 11, 12]);
        cluster.apply().await;
        assert_eq!(cluster.world().who_did(Action::Bootstrap).len(), 1);
        assert_eq!(cluster.world().nodes(), [1, 2, 3, 11, 12]);
    }
}

#[tokio::test(start_paused = true)]
async fn one_control_plane_becomes_three_without_a_bootstrap() {
    for style in STYLES {
        let mut cluster = Cluster::running(style, 0, &[1]);
        cluster.hosts = vec![1, 2, 3, 11, 12];
        cluster.apply().await;
        assert_eq!(cluster.world().who_did(Action::Bootstrap), NOBODY);
    }
}

#[tokio::test(start_paused = true)]
async fn one_control_plane_becomes_three_though_the_new_ones_need_an_upgrade() {
    for seed in 0..5 {
        let mut cluster = Cluster::running(Style::Talos, seed, &[1]);
        cluster.hosts = vec![1, 2, 3];
        let older = Software { version: Version::new(OLD.minor, 0), ..cluster.software };
        for host in &mut cluster.world().hosts[2..=3] {
            (host.disk_image, host.lacks_images) = (Some(older), true);
            // It votes in etcd by the time that it has the installer.
            host.pull_time = Duration::from_secs(30);
        }
        cluster.apply().await;
        assert_eq!(cluster.world().who_did(Action::Apply).len(), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_control_plane_that_needs_an_upgrade_joins_and_gets_it_beside_a_third() {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1]);
    cluster.hosts = vec![1, 2];
    let older = Software { version: Version::new(OLD.minor, 0), ..cluster.software };
    cluster.world().hosts[2].disk_image = Some(older);
    let applied = cluster.try_apply().await;
    assert_eq!(applied.errors, []);
    applied.assert_warns(2, "the next plan shows its upgrade");
    assert_eq!(cluster.world().members(), [1, 2]);
    assert_eq!(cluster.world().who_did(Action::Apply), NOBODY);

    cluster.hosts.push(3);
    cluster.apply().await;
    assert_eq!(cluster.world().who_did(Action::Apply), [2]);
    assert_eq!(cluster.world().who_did(Action::Wipe), NOBODY);
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_has_the_only_slot_fails_at_once_and_the_next_apply_finishes() {
    for style in STYLES {
        let mut cluster = Cluster::planned(style, 0, &[11, 1, 2, 3, 12]);
        cluster.slots = 1;
        let (start, applied) = (Instant::now(), cluster.try_apply().await);
        applied.assert_fails(11, "With -parallelism=1");
        assert!(applied.errors.len() == 1 && start.elapsed() < Duration::from_secs(60));
        cluster.apply().await;
    }
}

#[tokio::test(start_paused = true)]
async fn workers_whose_control_planes_never_come_all_fail_the_apply() {
    let mut cluster = Cluster::planned(Style::Talos, 0, &[1, 11, 12, 13]);
    cluster.world().hosts[1].is_off = true;
    cluster.first = vec![11, 12, 13];
    let applied = cluster.try_apply().await;
    for at in [11, 12, 13] {
        applied.assert_fails(at, "no control plane runs the cluster yet");
    }
}

#[tokio::test(start_paused = true)]
async fn thirty_workers_that_come_before_their_control_planes_do_not_use_up_ten_slots() {
    let hosts: Vec<_> = (10..40).chain(1..=3).collect();
    let mut cluster = Cluster::planned(Style::Talos, 0, &hosts);
    cluster.apply().await;
    assert_eq!(cluster.world().nodes().len(), 33);
    cluster.hosts.clear();
    cluster.apply().await;
    assert_eq!(cluster.world().who_did(Action::Wipe).len(), 33);
}

#[tokio::test(start_paused = true)]
async fn no_cluster_is_bootstrapped_while_a_control_plane_is_silent() {
    for style in STYLES {
        let cluster = Cluster::planned(style, 0, &[1, 2, 3]);
        cluster.world().hosts[3].is_off = true;
        cluster.try_apply().await.assert_fails(
            1,
            "only when every control plane confirms that it holds no cluster data",
        );
        assert_eq!(cluster.world().who_did(Action::Bootstrap), NOBODY);
        cluster.world().hosts[3].is_off = false;
        cluster.apply().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_bootstrap_whose_data_does_not_show_yet_is_not_repeated_on_another_node() {
    for style in STYLES {
        let mut cluster = Cluster::planned(style, 0, &[1, 2, 3]);
        cluster.slots = 1;
        cluster.world().fault = Some((usize::from(style == Style::Talos), Fault::Kill));
        cluster.try_apply().await;
        assert!(cluster.world().hosts[1].is_bootstrapping);
        cluster.world().stalled_host = Some(1);
        (cluster.first, cluster.slots) = (vec![2], 10);
        let disk = async {
            tokio::time::sleep(Duration::from_secs(30)).await;
            assert!(cluster.world().seats.is_empty());
            cluster.world().stalled_host = None;
        };
        tokio::join!(biased; cluster.apply(), disk);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rebuilt_node_rejoins_in_place_of_its_old_member_and_node() {
    for style in STYLES {
        let cluster = Cluster::running(style, 0, &[1, 2, 3, 11]);
        [1, 11].into_iter().for_each(|at| cluster.world().wipe(at));
        cluster.wait(Duration::from_secs(5)).await;
        cluster.apply().await;
        let world = cluster.world();
        assert_eq!(
            world.actions_of(1),
            [Action::RemoveMember, Action::DeleteNode, Action::Install, Action::Finish]
        );
        assert_eq!(world.actions_of(11), [Action::DeleteNode, Action::Install]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_does_not_join_while_a_declared_member_is_down() {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1, 2, 3]);
    cluster.world().hosts[3].is_off = true;
    cluster.hosts.push(4);
    cluster.try_apply().await.assert_fails(4, "etcd accepts no new member while one is down");
    assert_eq!(cluster.world().actions, []);
}

#[tokio::test(start_paused = true)]
async fn the_only_control_plane_moves_to_a_host_that_is_told_of_no_other() {
    for style in STYLES {
        let mut cluster = Cluster::running(style, 0, &[1]);
        (cluster.hosts, cluster.target) = (vec![2], Some(2));
        cluster.try_apply().await;
        assert_eq!(cluster.world().members(), [1, 2]);
        cluster.target = None;
        cluster.apply().await;
        assert_eq!(cluster.world().who_did(Action::Bootstrap), NOBODY);
        assert_eq!(cluster.world().who_did(Action::Wipe), [1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_of_another_cluster_is_neither_installed_nor_wiped() {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1, 11]);
    [11, 12].into_iter().for_each(|at| cluster.world().hosts[at].is_foreign = true);
    cluster.hosts = vec![1, 12];
    let applied = cluster.try_apply().await;
    applied.assert_fails(12, "is not a node of this cluster");
    applied.assert_warns(11, "The machine was not wiped");
    assert_eq!(cluster.world().actions, [(11, Action::DeleteNode)]);
}
