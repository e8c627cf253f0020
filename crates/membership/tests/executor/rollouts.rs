//! Upgrades and changes of settings.

use std::time::Duration;

use slipway_membership::{NodeChange, NodeRole};
use slipway_version::Version;
use tokio::time::sleep;

use crate::cluster::{Cluster, NEW, OLD};
use crate::node::Style;
use crate::world::{Action, BAD_SETTINGS, FIRST_WORKER, NOBODY, address, name};

fn running(hosts: &[usize]) -> Cluster {
    let cluster = Cluster::running(Style::Talos, 0, hosts);
    cluster.world().boot_ticks = 20;
    cluster
}

#[track_caller]
fn assert_workers_went_last(cluster: &Cluster) {
    let changed = cluster.world().who_did(Action::Apply);
    assert!(changed.is_sorted_by_key(|at| *at >= FIRST_WORKER), "{changed:?}");
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_takes_one_snapshot_then_control_planes_one_at_a_time_then_workers() {
    let mut cluster = running(&[11, 12, 1, 2, 3]);
    cluster.software.version = NEW;
    cluster.apply().await;
    assert_workers_went_last(&cluster);
    assert_eq!(cluster.most_down(NodeRole::ControlPlane), 1);
    assert_eq!(cluster.most_down(NodeRole::Worker), 1);
    let world = cluster.world();
    assert_eq!(world.actions[0].1, Action::Snapshot);
    assert_eq!(world.who_did(Action::Snapshot).len(), 1);
    assert_eq!(world.who_did(Action::Finish), [world.who_did(Action::Apply)[2]]);
    assert_eq!(world.actions_of(11), [Action::Drain, Action::Apply, Action::Uncordon]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_saved_drained_or_changed_until_the_images_are_there() {
    let mut cluster = running(&[1, 2, 3, 11]);
    cluster.software.version = NEW;
    cluster.world().hosts.iter_mut().for_each(|host| host.lacks_images = true);
    cluster.world().pulls_fail = true;
    assert!(!cluster.try_apply().await.is_success());
    assert_eq!(cluster.world().actions, []);
    cluster.world().pulls_fail = false;
    cluster.apply().await;
    for at in [1, 2, 3, 11] {
        assert_eq!(cluster.world().actions_of(at)[0], Action::PullImages);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_refuses_its_upgrade_after_the_drain_is_uncordoned() {
    let mut cluster = running(&[1]);
    cluster.software.version = NEW;
    cluster.world().hosts[1].refuses_changes = true;
    assert!(!cluster.try_apply().await.is_success());
    assert_eq!(cluster.world().who_did(Action::Drain), [1]);
    assert!(!cluster.world().registration(1).is_cordoned);
}

#[tokio::test(start_paused = true)]
async fn a_failed_change_says_that_it_leaves_its_node_cordoned() {
    let mut cluster = running(&[1, 11]);
    (cluster.software.version, cluster.target) = (Version::new(OLD.minor, 9), Some(11));
    cluster.software.settings = BAD_SETTINGS;
    cluster.world().hosts[11].fails_roll_back = true;
    cluster.try_apply().await.assert_warns(11, "stays cordoned");
    assert!(cluster.world().registration(11).is_cordoned);
}

#[tokio::test(start_paused = true)]
async fn an_upgrade_is_finished_also_if_a_control_plane_joins_in_the_same_apply() {
    let mut cluster = running(&[1]);
    cluster.software.version = NEW;
    cluster.hosts = vec![1, 2, 3];
    cluster.apply().await;
    assert_ne!(cluster.world().who_did(Action::Finish), NOBODY);
}

#[tokio::test(start_paused = true)]
async fn the_leader_hands_over_before_it_restarts() {
    let mut cluster = running(&[1, 2, 3]);
    (cluster.software.settings, cluster.slots) = (1, 1);
    cluster.apply().await;
    assert_eq!(
        cluster.world().actions_of(1)[..3],
        [Action::Drain, Action::HandOver, Action::Apply]
    );
}

#[tokio::test(start_paused = true)]
async fn workers_restart_up_to_max_unavailable_at_once() {
    for most in [1, 2, 3] {
        let mut cluster = running(&[1, 11, 12, 13, 14, 15]);
        (cluster.software.settings, cluster.max_unavailable) = (1, most);
        cluster.apply().await;
        assert_eq!(cluster.most_down(NodeRole::Worker), most as usize);
    }
}

#[tokio::test(start_paused = true)]
async fn thirty_workers_go_after_their_control_planes_in_one_apply_whatever_the_change() {
    for (slots, is_upgrade) in [(2, true), (10, true), (2, false), (10, false)] {
        let mut cluster = running(&Vec::from_iter((10..40).chain(1..=3)));
        cluster.slots = slots;
        match is_upgrade {
            true => cluster.software.version = NEW,
            false => cluster.software.settings = 1,
        }
        cluster.apply().await;
        assert_workers_went_last(&cluster);
        assert_eq!(cluster.most_down(NodeRole::Worker), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deferred_worker_that_fails_is_reported_by_the_worker_that_stayed() {
    let mut cluster = running(&[11, 12, 1]);
    (cluster.software.version, cluster.slots) = (NEW, 2);
    let deferred = [11, 12];
    deferred.into_iter().for_each(|at| cluster.world().registration(at).has_protected_pod = true);
    let applied = cluster.try_apply().await;
    let [left] =
        Vec::from_iter(deferred.into_iter().filter(|at| applied.outcomes[at].deferred))[..]
    else {
        panic!("not one was deferred")
    };
    let (label, _) = &applied.outcomes[&(23 - left)].failed_workers[0];
    assert!(label.ends_with(&format!(" at {}", address(left))), "{label}");
}

#[tokio::test(start_paused = true)]
async fn a_saved_plan_for_a_worker_is_carried_out_whatever_was_planned_since() {
    let mut cluster = running(&[1, 11]);
    (cluster.software.settings, cluster.target) = (1, Some(11));
    let saved = cluster.plan().await.unwrap();
    cluster.target = None;
    cluster.plan().await.unwrap();
    assert!(cluster.apply_plan(saved).await.is_success() && cluster.is_settled(11));
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_the_lock_does_not_count_against_a_timeout() {
    let mut cluster = running(&[1, 2, 3, 4, 5, 11, 12, 13, 14]);
    (cluster.software.settings, cluster.timeout) = (1, Duration::from_secs(15));
    cluster.apply().await;
}

#[tokio::test(start_paused = true)]
async fn a_live_change_drains_and_restarts_nothing() {
    let mut cluster = running(&[1, 2, 11]);
    (cluster.software.settings, cluster.settings_change) = (1, NodeChange::Live);
    cluster.apply().await;
    assert_eq!(cluster.world().who_did(Action::Drain), NOBODY);
    assert_eq!(cluster.world().most_down, (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_restart_that_would_lose_quorum_is_refused() {
    let mut cluster = running(&[1, 2, 3]);
    cluster.world().hosts[3].is_off = true;
    cluster.software.settings = 1;
    cluster
        .try_apply()
        .await
        .assert_fails(1, "Restarting this control plane would break etcd's quorum");
    assert_eq!(cluster.world().actions, []);

    let mut cluster = running(&[1, 2]);
    cluster.software.settings = 1;
    cluster.try_apply().await.assert_fails(1, "etcd has two members");
    assert_eq!(cluster.world().actions, []);
}

#[tokio::test(start_paused = true)]
async fn bad_settings_stop_the_rollout_at_the_first_node_and_are_rolled_back() {
    let mut cluster = running(&[1, 2, 3, 11]);
    cluster.software.settings = BAD_SETTINGS;
    let applied = cluster.try_apply().await;
    let [failed] = cluster.world().who_did(Action::Apply)[..] else {
        panic!("not one was changed")
    };
    assert_eq!(cluster.world().who_did(Action::RollBack), [failed]);
    applied.assert_fails(failed, &format!(" at {} is not healthy", address(failed)));
    applied.assert_fails(failed, "docs/runbooks/failed-upgrade.md");
    for other in [1, 2, 3, 11].into_iter().filter(|it| *it != failed) {
        let stop = format!("the rollout stopped at {} ({})", name(failed), address(failed));
        applied.assert_fails(other, &stop);
    }
    cluster.software.settings = 0;
    cluster.apply().await;
}

#[tokio::test(start_paused = true)]
async fn a_budget_stops_an_upgrade_and_the_node_is_uncordoned() {
    let mut cluster = running(&[1, 11]);
    cluster.world().registration(11).has_protected_pod = true;
    cluster.software.version = NEW;
    let applied = cluster.try_apply().await;
    applied.assert_fails(11, "a budget holds pod web");
    applied.assert_fails(11, "docs/runbooks/stuck-drain.md");
    assert_eq!(cluster.world().actions_of(11), [Action::Uncordon]);
    assert!(cluster.world().is_in_service(11));
}

#[tokio::test(start_paused = true)]
async fn a_drain_goes_on_once_its_budget_allows() {
    let mut cluster = running(&[1, 11]);
    cluster.world().registration(11).has_protected_pod = true;
    cluster.software.version = NEW;
    let budget = async {
        sleep(Duration::from_secs(60)).await;
        assert_eq!(cluster.world().actions_of(11), []);
        cluster.world().registration(11).has_protected_pod = false;
    };
    tokio::join!(biased; cluster.apply(), budget);
}

#[tokio::test(start_paused = true)]
async fn a_worker_is_not_upgraded_past_its_api_servers() {
    let mut cluster = running(&[1, 11]);
    cluster.versions.insert(11, NEW);
    cluster.try_apply().await.assert_fails(11, "upgrade the control planes first");
    assert_eq!(cluster.world().actions, []);
}

#[tokio::test(start_paused = true)]
async fn an_api_server_is_not_upgraded_two_minor_releases_past_another() {
    let mut cluster = running(&[1, 2, 3]);
    cluster.versions.insert(1, Version::new(OLD.minor + 2, 0));
    let applied = cluster.try_apply().await;
    applied.assert_fails(1, &format!("{} cannot move to v1.35.0 while control plane", address(1)));
    applied.assert_fails(1, "runs v1.33.4. API servers may differ by only one minor release");
    assert_eq!(cluster.world().actions, []);
}
