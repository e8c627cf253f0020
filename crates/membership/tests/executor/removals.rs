//! Shrinking and destroying.

use std::time::Duration;

use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::node::Style;
use crate::world::Action::{DeleteNode, Drain, HandOver, RemoveMember, Wipe};
use crate::world::Fault;

fn shrinking(before: &[usize], after: &[usize]) -> Cluster {
    let mut cluster = Cluster::running(Style::Talos, 0, before);
    cluster.hosts = after.to_vec();
    cluster
}

#[tokio::test(start_paused = true)]
async fn three_control_planes_become_one_and_each_leaves_before_it_is_wiped() {
    let cluster = shrinking(&[1, 2, 3, 11, 12], &[3, 12]);
    cluster.apply().await;
    let world = cluster.world();
    assert_eq!(world.actions_of(1), [Drain, HandOver, RemoveMember, DeleteNode, Wipe]);
    assert_eq!(world.actions_of(11), [Drain, DeleteNode, Wipe]);
    assert_eq!(world.nodes(), [3, 12]);
}

#[tokio::test(start_paused = true)]
async fn a_removal_that_would_lose_quorum_is_refused() {
    let cluster = shrinking(&[1, 2, 3], &[1, 3]);
    cluster.world().hosts[3].is_off = true;
    let applied = cluster.try_apply().await;
    applied.assert_fails(2, "would break etcd's quorum");
    applied.assert_fails(2, "(node-3) is down");
    assert_eq!(cluster.world().actions, []);
}

#[tokio::test(start_paused = true)]
async fn a_dead_member_is_removed_through_another_and_replaced() {
    let cluster = shrinking(&[1, 2, 3], &[1, 2, 4]);
    cluster.world().hosts[3].is_off = true;
    cluster.apply().await.assert_warns(3, "It was not wiped");
    assert_eq!(cluster.world().members(), [1, 2, 4]);
    assert_eq!(cluster.world().nodes(), [1, 2, 4]);
}

#[tokio::test(start_paused = true)]
async fn the_only_holder_of_the_data_is_kept_while_its_successor_has_not_joined() {
    let mut cluster = shrinking(&[1, 2], &[2]);
    cluster.world().seats.retain(|seat| seat.host == 1);
    cluster.world().wipe(2);
    (cluster.first, cluster.slots) = (vec![1], 1);
    cluster.try_apply().await.assert_fails(1, "No other control plane holds the cluster's data");
    assert_eq!(cluster.world().actions_of(1), []);
    cluster.apply().await;
}

#[tokio::test(start_paused = true)]
async fn one_lost_reply_does_not_get_a_live_node_removed_as_a_dead_one() {
    let cluster = shrinking(&[1, 11], &[1]);
    cluster.world().lost_looks = 1;
    cluster.apply().await;
    assert_eq!(cluster.world().actions_of(11), [Drain, DeleteNode, Wipe]);
}

#[tokio::test(start_paused = true)]
async fn a_budget_only_delays_a_removal() {
    let cluster = shrinking(&[1, 11], &[1]);
    cluster.world().registration(11).has_protected_pod = true;
    let applied = cluster.apply().await;
    applied.assert_warns(11, "removed with pods still on it");
    applied.assert_warns(11, "a budget holds pod web");
    assert_eq!(cluster.world().actions_of(11), [DeleteNode, Wipe]);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_api_server_and_a_finalizer_only_delay_a_removal() {
    let cluster = shrinking(&[1, 11], &[1]);
    cluster.world().is_kubernetes_stalled = true;
    cluster.world().registration(11).has_finalizer = true;
    let recovery = async {
        sleep(Duration::from_secs(10)).await;
        cluster.world().is_kubernetes_stalled = false;
        sleep(Duration::from_secs(30)).await;
        assert_eq!(cluster.world().actions_of(11), [Drain]);
        cluster.world().registration(11).has_finalizer = false;
    };
    tokio::join!(biased; cluster.apply(), recovery);
    assert_eq!(cluster.world().actions_of(11), [Drain, DeleteNode, Wipe]);
}

#[tokio::test(start_paused = true)]
async fn a_node_is_wiped_with_a_warning_when_kubernetes_never_answers() {
    let cluster = shrinking(&[1, 11], &[1]);
    cluster.world().is_kubernetes_stalled = true;
    cluster.apply().await.assert_warns(11, "Kubernetes did not answer");
    assert_eq!(cluster.world().actions_of(11), [Wipe]);
}

#[tokio::test(start_paused = true)]
async fn a_destroy_only_wipes_at_any_parallelism() {
    for slots in [1, 10] {
        let mut cluster = shrinking(&[1, 2, 3, 11], &[]);
        cluster.slots = slots;
        cluster.apply().await;
        [1, 2, 3, 11].into_iter().for_each(|at| assert_eq!(cluster.world().actions_of(at), [Wipe]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_destroy_that_was_planned_elsewhere_ends_too() {
    let mut cluster = shrinking(&[1, 2, 3, 11], &[]);
    (cluster.slots, cluster.plans_elsewhere) = (1, true);
    cluster.apply().await;
    assert_eq!(cluster.world().who_did(Wipe), [1, 2, 3, 11]);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_without_quorum_can_be_destroyed() {
    let cluster = shrinking(&[1, 2, 3, 11], &[]);
    [1, 2].into_iter().for_each(|at| cluster.world().hosts[at].is_off = true);
    cluster.apply().await.assert_warns(1, "It was not wiped");
    [3, 11].into_iter().for_each(|at| assert_eq!(cluster.world().actions_of(at), [Wipe]));
}

#[tokio::test(start_paused = true)]
async fn the_rest_of_a_destroy_that_broke_the_quorum_is_refused() {
    let mut cluster = shrinking(&[1, 2, 3], &[]);
    cluster.slots = 1;
    cluster.world().fault = Some((1, Fault::CtrlC));
    cluster.try_apply().await;
    // A plan knows a destroy only by its removal of every declared control plane.
    cluster.try_apply().await.assert_fails(3, "no quorum");
}
