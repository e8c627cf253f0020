//! Two applies of one cluster, as from two machines, which share nothing but its API.

use std::time::Duration;

use slipway_kubernetes::LeaseState;
use slipway_membership::{NodeChange, NodeRole};
use tokio::time::{Instant, sleep};

use crate::cluster::Cluster;
use crate::node::Style;
use crate::world::{Action, NOBODY};

const MINUTE: Duration = Duration::from_secs(60);
const LEASE: &str = "slipway-control-plane";

fn hold_lease(cluster: &Cluster, holder: Option<&str>) {
    let mut world = cluster.world();
    let version = Some(format!("{:?}", Instant::now()));
    world.leases.insert(LEASE.into(), LeaseState { holder: holder.map(Into::into), version });
}

#[tokio::test(start_paused = true)]
async fn two_applies_restart_one_node_of_a_role_at_a_time_and_leave_no_lease_held() {
    for (hosts, role) in [([1, 2], NodeRole::ControlPlane), ([11, 12], NodeRole::Worker)] {
        let [mut one, mut other] =
            [0, 1].map(|_| Cluster::running(Style::Talos, 0, &[1, 2, 3, 11, 12]));
        other.shared = one.shared.clone();
        one.world().boot_ticks = 200;
        (one.software.settings, one.target) = (1, Some(hosts[0]));
        (other.software.settings, other.target) = (1, Some(hosts[1]));
        let (first, second) = tokio::join!(one.try_apply(), other.try_apply());
        assert!(first.is_success() && second.is_success());
        assert_eq!(one.world().who_did(Action::Apply).len(), 2);
        assert_eq!(one.most_down(role), 1);
        assert!(one.world().leases.values().all(|lease| lease.holder.is_none()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_not_renewed_is_taken_over_and_one_that_is_ends_in_an_error() {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1]);
    cluster.software.settings = 1;
    let renewing = async {
        loop {
            hold_lease(&cluster, Some("another"));
            sleep(MINUTE / 6).await;
        }
    };
    let applied =
        tokio::select! { biased; () = renewing => unreachable!(), it = cluster.try_apply() => it };
    applied.assert_fails(1, "another apply holds the Lease kube-system/slipway-control-plane");
    assert_eq!(cluster.world().actions, []);
    cluster.apply().await;
}

#[tokio::test(start_paused = true)]
async fn a_change_needs_no_lease_while_the_api_is_down() {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1]);
    hold_lease(&cluster, Some("another"));
    cluster.world().is_kubernetes_stalled = true;
    cluster.software.settings = 1;
    cluster.apply().await.assert_warns(1, "Kubernetes did not answer");
}

/// Control plane 1 has a live change to make. Another apply holds the lock for half a minute, and
/// leaves control plane 2 ailing.
async fn change_after_a_long_wait(ailment: Duration) -> (Vec<(usize, String)>, Vec<usize>) {
    let mut cluster = Cluster::running(Style::Talos, 0, &[1, 2]);
    (cluster.software.settings, cluster.settings_change) = (1, NodeChange::Live);
    cluster.world().hosts[2].installed = Some(cluster.software);
    hold_lease(&cluster, Some("another"));
    let other_apply = async {
        sleep(MINUTE / 2).await;
        assert_eq!(cluster.world().actions, []);
        cluster.world().hosts[2].is_ailing = true;
        hold_lease(&cluster, None);
        sleep(ailment).await;
        cluster.world().hosts[2].is_ailing = false;
    };
    let (applied, ()) = tokio::join!(biased; cluster.try_apply(), other_apply);
    (applied.errors, cluster.world().who_did(Action::Apply))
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
