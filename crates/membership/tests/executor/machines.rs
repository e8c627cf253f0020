//! Two resources and one machine.

use std::time::Duration;

use slipway_membership::{NextNode, NodeProposal, NodeRole};
use tokio::time::sleep;

use crate::cluster::Cluster;
use crate::node::{STYLES, Style};
use crate::resource::Key;
use crate::world::Action;

#[tokio::test(start_paused = true)]
async fn a_renamed_worker_ends_up_joined_whichever_resource_comes_first() {
    for (style, slots) in STYLES.into_iter().flat_map(|it| [(it, 1), (it, 10)]) {
        for deletes_first in [false, true] {
            let mut cluster = Cluster::running(style, 0, &[1, 11]);
            (cluster.slots, cluster.deletes_first) = (slots, deletes_first);
            cluster.renamed.insert(11, 1);
            let applied = cluster.apply().await;
            if !deletes_first {
                applied.assert_warns(11, "has taken it over");
            }
            assert_eq!(cluster.world().who_did(Action::Wipe).len(), usize::from(deletes_first));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn create_before_destroy_keeps_a_node_on_its_machine_and_fails_for_another_at_its_address() {
    let mut cluster = Cluster::running(Style::K3s, 0, &[1, 11]);
    (cluster.replace, cluster.creates_before_destroying) = (vec![11], true);
    cluster.apply().await.assert_warns(11, "has taken it over");
    assert_eq!(cluster.world().actions, []);

    cluster.machine_ids.insert(11, 1);
    cluster.try_apply().await.assert_fails(11, "not on its new machine yet");
    assert_eq!(cluster.world().actions_of(11), [Action::Drain, Action::DeleteNode, Action::Wipe]);
}

#[tokio::test(start_paused = true)]
async fn a_second_name_for_one_machine_is_refused_in_the_plan() {
    let cluster = Cluster::running(Style::Talos, 0, &[1, 11]);
    let (coordinator, first) = (cluster.coordinator(), cluster.next_node(11, true));
    let second = NextNode { name: Some("second".into()), ..first.clone() };
    let plan =
        |next| coordinator.plan(NodeProposal::Create { next, earlier: None }, async { None });
    plan(&first).await.unwrap();
    assert_eq!(plan(&second).await.unwrap_err().summary, "Two nodes have one machine");
}

/// By itself, the second looks like the replacement of a tainted first.
#[tokio::test(start_paused = true)]
async fn a_second_name_for_the_only_control_plane_is_not_blamed_for_a_loss_of_data() {
    let cluster = Cluster::running(Style::K3s, 0, &[1]);
    let (coordinator, stored) = (cluster.coordinator(), cluster.declare(1));
    let (prior, first) = (&stored.record(), &cluster.next_node(1, true));
    let second = &NextNode { name: Some("second".into()), role: NodeRole::Worker, ..first.clone() };
    coordinator.meet(prior);
    let slow_look = async {
        sleep(Duration::from_secs(1)).await;
        cluster.survey(&coordinator, &stored).await
    };
    let keep = NodeProposal::Keep { prior, next: first, seems_empty: false };
    let (created, kept) = tokio::join!(
        biased;
        coordinator.plan(NodeProposal::Create { next: second, earlier: None }, slow_look),
        coordinator.plan(keep, async { None }),
    );
    assert_eq!(
        [created, kept].map(|it| it.unwrap_err().summary),
        ["Two nodes have one machine"; 2]
    );
}

#[tokio::test(start_paused = true)]
async fn a_resource_is_not_destroyed_while_another_keeps_its_machine() {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1, 11]);
    let twin = cluster.state.borrow()[&cluster.key(11)].clone();
    cluster.state.borrow_mut().insert(Key { host: 11, name: 1 }, twin);
    for deletes_first in [false, true] {
        cluster.deletes_first = deletes_first;
        cluster.assert_refused("would wipe a node that it keeps").await;
    }
}
