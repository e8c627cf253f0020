//! Three control planes, of which one is misconfigured, rebuilt or dead.

use crate::admission;
use crate::cluster::Cluster;
use crate::story::step;
use crate::support::Cli;

#[test]
fn three_control_planes_outlive_the_failure_of_one() {
    let cluster = Cluster::running(Cli::Terraform, &[11, 12, 13, 21]);
    let bootstraps = cluster.calls("Bootstrap");
    step(&cluster, admission::a_typo_stops_at_the_first_api_server);
    step(&cluster, admission::the_corrected_typo_reaches_one_api_server_at_a_time);
    cluster.loses_no_write(|| {
        step(&cluster, the_node_that_was_bootstrapped_rejoins_after_a_rebuild);
        step(&cluster, a_removal_that_would_break_quorum_is_refused);
        step(&cluster, a_dead_member_is_removed_through_another);
    });
    assert_eq!(cluster.calls("Bootstrap"), bootstraps);
    step(&cluster, a_cluster_without_quorum_can_be_destroyed);
}

fn the_node_that_was_bootstrapped_rejoins_after_a_rebuild(cluster: &Cluster) {
    let first = (11..=13).find(|host| cluster.machine(*host).clusters_bootstrapped() == 1).unwrap();
    cluster.rebuild(first);
    cluster.rebuild(21);
    cluster.apply().says("is in maintenance mode");
    assert_eq!(cluster.members(first), ["n11", "n12", "n13"]);
    assert_eq!(cluster.node_names(), ["n11", "n12", "n13", "n21"]);
}

fn a_removal_that_would_break_quorum_is_refused(cluster: &Cluster) {
    cluster.power_off(13);
    cluster.set_hosts(&[11, 13, 21]);
    cluster.try_apply().fails().says("would break etcd's quorum").says("or n13");
    assert_eq!(cluster.members(11), ["n11", "n12", "n13"]);
}

fn a_dead_member_is_removed_through_another(cluster: &Cluster) {
    cluster.set_hosts(&[11, 12, 21]);
    cluster.apply().says("The machine was not wiped");
    assert_eq!(cluster.members(12), ["n11", "n12"]);
    assert_eq!(cluster.node_names(), ["n11", "n12", "n21"]);
}

fn a_cluster_without_quorum_can_be_destroyed(cluster: &Cluster) {
    cluster.power_off(11);
    cluster.destroy();
    [12, 21].into_iter().for_each(|host| cluster.await_maintenance(host));
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_dead_member_is_replaced_in_one_apply() {
        let cluster = Cluster::running(Cli::Terraform, &[11, 12, 13, 21]);
        cluster.loses_no_write(|| {
            cluster.power_off(13);
            cluster.set_hosts(&[11, 12, 14, 21]);
            cluster.apply().says("The machine was not wiped");
        });
        assert_eq!(cluster.members(14), ["n11", "n12", "n14"]);
        assert_eq!(cluster.node_names(), ["n11", "n12", "n14", "n21"]);
        assert_eq!(cluster.calls("Bootstrap").len(), 1);

        [11, 12].into_iter().for_each(|host| cluster.power_off(host));
        cluster.destroy();
        [14, 21].into_iter().for_each(|host| cluster.await_maintenance(host));
    }
}
