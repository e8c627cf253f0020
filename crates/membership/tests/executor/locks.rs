//! Two providers in one process, on one thread, that share a cluster's folder.

use std::time::Duration;

use slipway_api::Kind;
use slipway_membership::{Coordinators, NodeChange, NodeRole};
use slipway_wait::Deadline;
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::node::Style;
use crate::world::{Action, NOBODY};

const MINUTE: Duration = Duration::from_secs(60);
const CONTROL_PLANE: NodeRole = NodeRole::ControlPlane;

fn within(limit: Duration) -> Deadline {
    Deadline::new(limit, Default::default())
}

#[tokio::test(start_paused = true)]
async fn a_lock_keeps_out_another_provider_of_the_same_process_until_it_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let provider = |identity| Coordinators::in_folder(folder.path().into()).get(identity);
    let held = provider("a").lock(CONTROL_PLANE, &within(MINUTE)).await.unwrap();
    provider("a").lock(NodeRole::Worker, &within(MINUTE)).await.unwrap();
    provider("b").lock(CONTROL_PLANE, &within(MINUTE)).await.unwrap();
    let late = provider("a").lock(CONTROL_PLANE, &within(MINUTE)).await.err().unwrap();
    assert_eq!(late.kind, Kind::TimedOut);

    let start = Instant::now();
    let waiter = async {
        provider("a").lock(CONTROL_PLANE, &within(MINUTE)).await.unwrap();
        assert!(start.elapsed() >= MINUTE / 2);
    };
    let holder = async {
        sleep(MINUTE / 2).await;
        drop(held);
    };
    tokio::join!(waiter, holder);
}

#[tokio::test(start_paused = true)]
async fn a_queue_for_the_lock_that_moves_outlasts_the_deadline_and_a_halt_ends_it() {
    let folder = tempfile::tempdir().unwrap();
    let coordinator = Coordinators::in_folder(folder.path().into()).get("a");
    let hold = async |_| {
        let _lock = coordinator.lock(CONTROL_PLANE, &within(MINUTE)).await.unwrap();
        sleep(MINUTE / 2).await;
    };
    futures_util::future::join_all((0..5).map(hold)).await;

    coordinator.halt("host-1");
    let halted = coordinator.lock(CONTROL_PLANE, &within(MINUTE)).await.err().unwrap();
    assert_eq!(halted.to_string(), "It was left as it is, because the rollout stopped at host-1.");
}

#[tokio::test(start_paused = true)]
async fn a_folder_that_cannot_be_made_is_a_permanent_error() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let coordinator = Coordinators::in_folder(file.path().into()).get("a");
    let error = coordinator.lock(CONTROL_PLANE, &within(MINUTE)).await.err().unwrap();
    assert!(!error.is_transient() && error.message.contains("Set TMPDIR"), "{error}");
}

/// Control plane 1 has a live change to make. Another provider holds the lock for a minute, and
/// leaves control plane 2 ailing.
async fn change_after_a_long_wait(ailment: Duration) -> (Vec<(String, String)>, Vec<usize>) {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1, 2]);
    (cluster.software.settings, cluster.settings_change) = (1, NodeChange::Live);
    cluster.world().hosts[2].installed = Some(cluster.software);
    let lock = cluster.coordinator().lock(CONTROL_PLANE, &within(MINUTE)).await.unwrap();
    let other_provider = async {
        sleep(MINUTE).await;
        assert_eq!(cluster.world().actions, []);
        cluster.world().hosts[2].is_ailing = true;
        drop(lock);
        sleep(ailment).await;
        cluster.world().hosts[2].is_ailing = false;
    };
    let (applied, ()) = tokio::join!(biased; cluster.try_apply(), other_provider);
    (applied.errors(), cluster.world().who_did(Action::Apply))
}

#[tokio::test(start_paused = true)]
async fn a_node_that_waited_long_for_the_lock_still_outwaits_a_brief_refusal() {
    assert_eq!(change_after_a_long_wait(Duration::from_secs(8)).await, (vec![], vec![1]));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_that_lasts_is_an_error_and_changes_nothing() {
    let (errors, changed) = change_after_a_long_wait(Duration::from_secs(30)).await;
    assert!(errors[0].1.starts_with("Another control plane is not healthy."), "{errors:?}");
    assert_eq!(changed, NOBODY);
}
