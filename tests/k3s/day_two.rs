//! Three servers that are upgraded, misconfigured, rebuilt and lost.

use crate::cluster::{Cluster, NEW, OLD, voters};
use crate::story::step;
use crate::support::Cli;
use crate::support::hosts::Shell;

const ALL: [u8; 4] = [11, 12, 13, 21];

#[test]
#[ignore = "needs root"]
fn three_servers_outlive_an_upgrade_and_the_failure_of_one() {
    let mut cluster = Cluster::running(Cli::Tofu, &ALL);
    cluster.set_env("TF_LOG_PROVIDER", "info");
    step(&cluster, a_skipped_release_a_downgrade_and_skew_are_refused);
    step(&cluster, replacing_every_server_is_refused);
    cluster.loses_no_write(|| {
        step(&cluster, an_upgrade_that_is_killed_at_each_step_is_finished_by_the_next_apply);
        step(&cluster, a_bad_config_stops_at_its_first_server);
        step(&cluster, the_server_that_bootstrapped_and_an_agent_rejoin_after_a_rebuild);
        step(&cluster, a_removal_that_would_break_quorum_is_refused);
        step(&cluster, a_dead_member_is_removed_through_another);
    });
    step(&cluster, a_cluster_without_quorum_can_be_destroyed);
}

fn a_skipped_release_a_downgrade_and_skew_are_refused(cluster: &Cluster) {
    for (version, refusal) in [
        ("\"v1.35.0+k3s1\"", "skips a minor release"),
        ("\"v1.33.1+k3s1\"", "is a downgrade"),
        ("each.key == \"21\" ? \"v1.34.3+k3s1\" : \"v1.33.4+k3s1\"", "Unsupported version skew"),
    ] {
        cluster.edit(&format!("{OLD:?}"), version);
        cluster.run(&["plan"]).fails().says(refusal);
        cluster.edit(version, &format!("{OLD:?}"));
    }
}

fn replacing_every_server_is_refused(cluster: &Cluster) {
    let plan = |rebuilt: &[&str]| cluster.run(&["plan", &format!("-var=rebuilt={rebuilt:?}")]);
    plan(&["11", "12", "13"]).fails().says("would destroy the cluster's data");
    plan(&["11", "12"]).ok().says("replaces several control planes");
}

fn an_upgrade_that_is_killed_at_each_step_is_finished_by_the_next_apply(cluster: &Cluster) {
    cluster.edit(OLD, NEW);
    let installed = ALL.map(|host| cluster.last_outage(host).1).into_iter().max().unwrap();
    cluster.apply_killed_at_every_step(&["saving", "draining", "applying", "uncordoning"]);
    cluster.assert_rolled(&ALL, installed);
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), [NEW; 4]);
    assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
    let mut snapshots = String::new();
    for server in [11, 12, 13].map(|host| cluster.host(host)) {
        server.sh("kubectl get --raw /version").says(r#""minor": "34""#);
        snapshots += &server.sh("k3s etcd-snapshot ls").stdout;
    }
    assert!(snapshots.contains("pre-upgrade"), "{snapshots}");
    cluster.exec("sh", &["-c", "ls etcd-snapshots/lab-*.snapshot"]).ok();
}

fn a_bad_config_stops_at_its_first_server(cluster: &Cluster) {
    let before = ALL.map(|host| cluster.last_outage(host));
    let broken = "config = yamlencode({ kube-apiserver-arg = [\"no-such-flag=a\"] })";
    cluster.add("cluster", broken);
    cluster.try_apply().fails().says("no-such-flag").says("the rollout stopped at");
    let touched = ALL.iter().zip(before).filter(|(host, old)| cluster.last_outage(**host) != *old);
    let [(&failed, _)] = touched.collect::<Vec<_>>()[..] else { panic!("not one was touched") };
    cluster.host(failed).until("k3s kubectl get --raw /readyz");
    cluster.edit(broken, "");
    cluster.apply();
    assert_eq!(voters(&cluster.host(11)), ["n11", "n12", "n13"]);
}

fn the_server_that_bootstrapped_and_an_agent_rejoin_after_a_rebuild(cluster: &Cluster) {
    let has_bootstrapped = |host: &u8| {
        cluster.host(*host).sh("journalctl -u k3s").stdout.contains("etcd cluster initializing")
    };
    let bootstrapped: Vec<u8> = (11..=13).filter(has_bootstrapped).collect();
    let [first] = bootstrapped[..] else { panic!("{bootstrapped:?} have bootstrapped a cluster") };
    for host in [first, 21] {
        cluster.world.wait(cluster.host(host).wipe()).unwrap();
    }
    cluster.put("rebuilt.auto.tfvars", &format!("rebuilt = [\"{first}\", \"21\"]"));
    cluster.apply().says("2 added, 0 changed, 2 destroyed");
    assert!(!has_bootstrapped(&first));
    assert_eq!(voters(&cluster.host(first)), ["n11", "n12", "n13"]);
    assert_eq!(cluster.node_names(), ["n11", "n12", "n13", "n21"]);
}

/// The leader dies, so the plan meets an election.
fn a_removal_that_would_break_quorum_is_refused(cluster: &Cluster) {
    cluster.make_leader(13, &[11, 12]);
    cluster.power_off(13);
    cluster.set_hosts(&[11, 13, 21]);
    cluster.try_apply().fails().says("would break etcd's quorum").says("or n13");
    assert_eq!(voters(&cluster.host(11)), ["n11", "n12", "n13"]);
}

fn a_dead_member_is_removed_through_another(cluster: &Cluster) {
    cluster.set_hosts(&[11, 12, 21]);
    cluster.apply().says("The machine was not wiped");
    assert_eq!(voters(&cluster.host(12)), ["n11", "n12"]);
    assert_eq!(cluster.node_names(), ["n11", "n12", "n21"]);
}

fn a_cluster_without_quorum_can_be_destroyed(cluster: &Cluster) {
    cluster.power_off(11);
    cluster.destroy().says("The machine was not wiped");
    assert_eq!([12, 21].map(|host| cluster.is_installed(host)), [false; 2]);
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn one_server_becomes_three_and_then_another_one() {
        let mut cluster = Cluster::running(Cli::Tofu, &[11]);
        cluster.set_env("TF_LOG_PROVIDER", "info");
        cluster.loses_no_write(|| {
            cluster.set_hosts(&[11, 12, 13, 21, 22]);
            cluster.apply();
            assert_eq!(voters(&cluster.host(13)), ["n11", "n12", "n13"]);
            assert_eq!(cluster.node_names(), ["n11", "n12", "n13", "n21", "n22"]);

            cluster.run_pod_on("n21");
            cluster.set_hosts(&[13, 22]);
            cluster.apply_killed_at_every_step(&["draining", "removing", "deleting", "wiping"]);
        });
        assert_eq!(voters(&cluster.host(13)), ["n13"]);
        assert_eq!(cluster.node_names(), ["n13", "n22"]);
        cluster.kubectl("get pods").says("No resources found");
        assert_eq!([11, 12, 21].map(|host| cluster.is_installed(host)), [false; 3]);

        cluster.destroy();
        assert_eq!([13, 22].map(|host| cluster.is_installed(host)), [false; 2]);
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_dead_member_is_replaced_in_one_apply() {
        let cluster = Cluster::running(Cli::Terraform, &ALL);
        cluster.loses_no_write(|| {
            cluster.power_off(13);
            cluster.set_hosts(&[11, 12, 14, 21]);
            cluster.apply().says("The machine was not wiped");
        });
        assert_eq!(voters(&cluster.host(14)), ["n11", "n12", "n14"]);
        assert_eq!(cluster.node_names(), ["n11", "n12", "n14", "n21"]);

        [11, 12].into_iter().for_each(|host| cluster.power_off(host));
        cluster.destroy().says("The machine was not wiped");
        assert_eq!([14, 21].map(|host| cluster.is_installed(host)), [false; 2]);
    }
}
