//! Plans and applies that would take the last copy of a cluster's data.

use std::time::Duration;

use crate::cluster::Cluster;
use crate::node::{STYLES, Style};
use crate::world::Action::{Bootstrap, Snapshot, Wipe};
use crate::world::NOBODY;

const DESTROYS: &str = "would destroy the cluster's data";
const IS_LAST: &str = "No other control plane is known to hold the cluster's data";

#[tokio::test(start_paused = true)]
async fn a_new_key_for_the_only_control_plane_is_refused_in_either_order_whatever_is_unknown() {
    for (has_unknown_addresses, deletes_first) in [(false, false), (true, false), (true, true)] {
        let mut cluster = Cluster::running(Style::Talos, 0, &[1, 11]);
        (cluster.has_unknown_addresses, cluster.deletes_first) =
            (has_unknown_addresses, deletes_first);
        cluster.hosts = vec![2, 11];
        cluster.assert_refused(DESTROYS).await;
    }
}

#[tokio::test(start_paused = true)]
async fn control_planes_whose_create_failed_are_no_survivors() {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1]);
    cluster.hosts = vec![1, 2, 3];
    [2, 3].into_iter().for_each(|at| cluster.world().hosts[at].is_off = true);
    assert!(!cluster.try_apply().await.is_success());
    [2, 3].into_iter().for_each(|at| cluster.world().hosts[at].is_off = false);
    cluster.machine_ids.insert(1, 1);
    cluster.assert_refused(DESTROYS).await;
}

#[tokio::test(start_paused = true)]
async fn the_last_holder_stays_whether_its_successor_was_emptied_before_the_plan_or_after() {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1, 2]);
    (cluster.hosts, cluster.first, cluster.slots) = (vec![2], vec![1], 1);
    let saved = cluster.plan().await.unwrap();
    cluster.world().seats.retain(|seat| seat.host == 1);
    cluster.world().wipe(2);
    cluster.wait(Duration::from_secs(3)).await;
    cluster.assert_refused(DESTROYS).await;
    cluster.apply_plan(saved).await.assert_fails(1, IS_LAST);
    assert_eq!(cluster.world().actions, []);
}

#[tokio::test(start_paused = true)]
async fn a_tainted_last_holder_is_kept_without_a_refresh_and_where_the_plan_cannot_tell() {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1]);
    cluster.taint(1);
    cluster.refreshes = false;
    cluster.assert_refused(DESTROYS).await;
    cluster.has_unknown_addresses = true;
    cluster.try_apply().await.assert_fails(1, IS_LAST);
    assert_eq!(cluster.world().actions, []);
}

#[tokio::test(start_paused = true)]
async fn the_vm_of_a_last_holder_that_is_only_switched_off_is_not_replaced() {
    let mut cluster = Cluster::running(Style::K3s, 0, &[1]);
    cluster.machine_ids.insert(1, 1);
    cluster.world().hosts[1].is_off = true;
    cluster.assert_refused(DESTROYS).await;
}

#[tokio::test(start_paused = true)]
async fn a_first_create_that_failed_is_made_again() {
    for style in STYLES {
        let cluster = Cluster::planned(style, 0, &[1]);
        cluster.world().hosts[1].is_ailing = true;
        assert!(!cluster.try_apply().await.is_success());
        cluster.apply().await;
        assert_eq!(cluster.world().who_did(Bootstrap), [1, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_needs_consent_and_then_a_snapshot_or_consent_to_do_without() {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1, 2, 3]);
    cluster.replace = vec![1, 2];
    assert!(
        cluster
            .plan()
            .await
            .unwrap()
            .warnings
            .contains(&"This plan replaces several control planes")
    );
    cluster.replace.push(3);
    cluster.assert_refused(DESTROYS).await;

    cluster.may_rebuild = true;
    assert!(
        cluster.plan().await.unwrap().warnings.contains(&"This plan makes a new, empty cluster")
    );
    cluster.world().snapshots_fail = true;
    cluster.try_apply().await.assert_fails(1, "no snapshot could be saved");
    assert_eq!(cluster.world().actions, []);
    cluster.saves_snapshots = false;
    cluster.apply().await;
    assert_eq!(cluster.world().who_did(Wipe).len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_destroy_saves_one_snapshot_before_the_last_copy_goes_or_warns() {
    for slots in [1, 10] {
        let mut cluster = Cluster::running(Style::Talos, 0, &[1, 2, 3, 11]);
        (cluster.hosts, cluster.slots) = (Vec::new(), slots);
        let applied = cluster.apply().await;
        let [saver] = cluster.world().who_did(Snapshot)[..] else { panic!("not one snapshot") };
        assert!(applied.outcomes[&saver].last_snapshot.is_some());
        assert!(cluster.world().actions_of(saver).ends_with(&[Snapshot, Wipe]));
    }
    let mut cluster = Cluster::running(Style::Talos, 0, &[1]);
    cluster.world().snapshots_fail = true;
    cluster.hosts.clear();
    cluster.apply().await.assert_warns(1, "No snapshot of the cluster's data could be saved");
}

#[tokio::test(start_paused = true)]
async fn a_new_control_plane_starts_no_empty_cluster_after_a_total_loss() {
    for style in STYLES {
        let mut cluster = Cluster::running(style, 0, &[1]);
        cluster.hosts = vec![1, 2];
        let saved = cluster.plan().await.unwrap();
        cluster.world().wipe(1);
        cluster.wait(Duration::from_secs(3)).await;
        for first in [1, 2] {
            cluster.first = vec![first];
            cluster.assert_refused("would start an empty cluster").await;
        }
        cluster
            .apply_plan(saved)
            .await
            .assert_fails(2, "No control plane holds the cluster's data");
        assert_eq!(cluster.world().who_did(Bootstrap), NOBODY);
    }
}

#[tokio::test(start_paused = true)]
async fn a_control_plane_that_has_left_the_state_is_taken_back_only_with_its_data() {
    for first in [1, 11] {
        let mut cluster = Cluster::running(Style::Talos, 0, &[1, 11]);
        cluster.first = vec![first];
        cluster.state.borrow_mut().remove(&cluster.key(1));
        cluster.plan().await.unwrap();
        cluster.world().wipe(1);
        cluster.assert_refused("would start an empty cluster").await;
    }
}
