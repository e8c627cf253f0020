//! Shrinking and destroying.

use std::time::Duration;

use slipway_membership::NodeRole;
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::node::Style;
use crate::world::Action::{DeleteNode, Drain, HandOver, RemoveMember, Uncordon, Wipe};
use crate::world::{Fault, World};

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
    let saved = cluster.plan().await.unwrap();
    cluster.world().hosts[3].is_off = true;
    cluster.assert_refused("would break etcd's quorum").await;
    cluster.assert_refused("removes the healthy control plane node-2 at host-2").await;
    let applied = cluster.apply_plan(saved).await;
    applied.assert_fails(2, "would break etcd's quorum");
    applied.assert_fails(2, "(node-3) is down");
    assert_eq!(cluster.world().actions, []);
}

/// Plans just as the leader, host 3, has died.
async fn plan_during_election(cluster: &Cluster, length: Duration) -> Result<(), &'static str> {
    cluster.world().hosts[3].is_off = true;
    cluster.world().is_electing = true;
    let election = async {
        sleep(length).await;
        cluster.world().is_electing = false;
    };
    tokio::join!(cluster.plan(), election).0.map(drop).map_err(|refusal| refusal.summary)
}

#[tokio::test(start_paused = true)]
async fn a_plan_does_not_take_an_election_for_a_lost_quorum() {
    for seconds in [1, 10, 14] {
        let length = Duration::from_secs(seconds);
        let removes_the_dead = shrinking(&[1, 2, 3], &[1, 2]);
        assert_eq!(plan_during_election(&removes_the_dead, length).await, Ok(()));
        let removes_another = shrinking(&[1, 2, 3], &[1, 3]);
        let refusal = plan_during_election(&removes_another, length).await;
        assert_eq!(refusal, Err("This plan would break etcd's quorum"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_waits_neither_for_ever_nor_for_an_election_that_too_few_can_hold() {
    let lost = "This plan removes a control plane from a cluster without quorum";
    let cluster = shrinking(&[1, 2, 3], &[1, 2]);
    assert_eq!(plan_during_election(&cluster, Duration::from_secs(60)).await, Err(lost));

    cluster.world().hosts[2].is_off = true;
    let start = Instant::now();
    cluster.assert_refused(lost).await;
    assert!(start.elapsed() < Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_dead_member_is_removed_through_another_and_replaced() {
    let cluster = shrinking(&[1, 2, 3], &[1, 2, 4]);
    cluster.world().hosts[3].is_off = true;
    cluster.apply().await.assert_warns(3, "The machine was not wiped");
    assert_eq!(cluster.world().members(), [1, 2, 4]);
    assert_eq!(cluster.world().nodes(), [1, 2, 4]);
}

#[tokio::test(start_paused = true)]
async fn one_lost_reply_does_not_get_a_live_node_removed_as_a_dead_one() {
    let cluster = shrinking(&[1, 11], &[1]);
    cluster.world().lost_looks = 1;
    cluster.apply().await;
    assert_eq!(cluster.world().actions_of(11), [Drain, DeleteNode, Wipe]);
}

#[tokio::test(start_paused = true)]
async fn a_budget_a_volume_or_a_silent_api_stops_the_removal_of_a_live_node_unless_it_is_forced() {
    let obstacles: [(fn(&mut World), _); 3] = [
        (|world| world.registration(11).has_protected_pod = true, "a budget holds pod web"),
        (|world| world.registration(11).has_local_volume = true, "pv (claim shop/db)"),
        (|world| world.is_kubernetes_stalled = true, "The Kubernetes API does not answer"),
    ];
    for (obstruct, cause) in obstacles {
        let mut cluster = shrinking(&[1, 11], &[1]);
        obstruct(&mut cluster.world());
        let applied = cluster.try_apply().await;
        [cause, "SLIPWAY_FORCE_REMOVAL"]
            .into_iter()
            .for_each(|text| applied.assert_fails(11, text));
        assert!(cluster.world().is_in_service(11));
        cluster.is_forced = true;
        cluster.apply().await;
        assert_eq!(cluster.world().who_did(Wipe), [11]);

        let dead = shrinking(&[1, 11], &[1]);
        obstruct(&mut dead.world());
        dead.world().hosts[11].is_off = true;
        dead.apply().await.assert_warns(11, "The machine was not wiped");
    }
}

#[tokio::test(start_paused = true)]
async fn workers_are_removed_up_to_max_unavailable_at_once_and_none_after_one_is_stopped() {
    let all = [1, 11, 12, 13, 14];
    for most in [1, 2] {
        let mut cluster = shrinking(&all, &[1]);
        cluster.max_unavailable = most;
        cluster.apply().await;
        assert_eq!(cluster.most_down(NodeRole::Worker), most as usize);
    }
    let cluster = shrinking(&all, &[1]);
    all[1..].iter().for_each(|at| cluster.world().registration(*at).has_protected_pod = true);
    assert_eq!(cluster.try_apply().await.errors.len(), 4);
    assert_eq!(cluster.world().who_did(Uncordon).len(), 1);
    assert!(all.into_iter().all(|at| cluster.world().is_in_service(at)));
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
async fn a_destroy_that_is_seen_whole_drains_nothing_and_heeds_no_budget() {
    let cluster = shrinking(&[1, 2, 3, 11], &[]);
    cluster.world().registration(11).has_protected_pod = true;
    cluster.apply().await;
    assert_eq!(cluster.world().who_did(Wipe).len(), 4);
    assert_eq!(cluster.world().who_did(RemoveMember), [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_destroy_finishes_in_one_apply_in_any_order_however_many_are_dead() {
    let orders = [[1, 2, 3], [1, 3, 2], [3, 2, 1]];
    for (slots, dead) in [1, 2, 10].into_iter().flat_map(|it| (0..=3).map(move |dead| (it, dead))) {
        for (planned, applied) in orders.into_iter().flat_map(|it| orders.map(|other| (it, other)))
        {
            let mut cluster = shrinking(&[1, 2, 3], &[]);
            (1..=dead).for_each(|at| cluster.world().hosts[at].is_off = true);
            (cluster.slots, cluster.first) = (slots, planned.into());
            let saved = cluster.plan().await.unwrap();
            cluster.first = applied.into();
            cluster.world().may_end = true;
            assert_eq!(cluster.apply_plan(saved).await.errors, [], "{}", cluster.describe());
            assert_eq!(cluster.world().who_did(Wipe).len(), 3 - dead);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_destroy_that_was_interrupted_at_any_step_is_finished_by_the_next() {
    for nth in 0..5 {
        let cluster = shrinking(&[1, 2, 3, 11], &[]);
        cluster.world().fault = Some((nth, Fault::Kill));
        cluster.try_apply().await;
        cluster.wait(Duration::from_secs(3)).await;
        cluster.apply().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_down_and_hidden_by_target_stays_a_member() {
    let mut cluster = shrinking(&[1, 2, 3], &[2, 3]);
    cluster.world().hosts[3].is_off = true;
    cluster.target = Some(1);
    cluster.try_apply().await.assert_fails(1, "would break etcd's quorum");
    assert_eq!(cluster.world().actions, []);
}
