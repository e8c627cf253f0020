//! Upgrades that are interrupted, or that get one of the CLI's slots.

use crate::cluster::{Cluster, NODES};
use crate::support::Cli;

#[test]
fn no_order_and_no_parallelism_deadlocks() {
    lives_in_single_file(&[11, 22]);
}

fn lives_in_single_file(hosts: &[u8]) {
    // `worker` sorts after `node`, and `a_worker` before it.
    let workers = NODES.split_once("resource \"talos_machine_config\"").unwrap().1;
    let workers =
        workers.replace("\"node\"", "\"a_worker\"").replace("var.hosts", "toset([\"21\"])");
    let hcl = format!("{NODES}\nresource \"talos_machine_config\"{workers}");
    let cluster = Cluster::planned(Cli::Terraform, &hcl, &[21]);
    cluster.set_hosts(hosts);
    cluster.apply_in_single_file();
    cluster.assert_settled();
    cluster.log_in();
    let boots = cluster.boots();
    cluster.edit("v1.33.4", "v1.34.3");
    cluster.apply_in_single_file();
    cluster.assert_settled();
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), vec!["v1.34.3"; hosts.len() + 1]);
    assert_eq!(cluster.boots(), boots, "Kubernetes is upgraded with no reboot");
    cluster.run(&["destroy", "-auto-approve", "-parallelism=1"]).ok();
    hosts.iter().chain(&[21]).for_each(|host| cluster.await_maintenance(*host));
}

#[test]
fn an_upgrade_that_is_killed_at_each_step_is_finished_by_the_next_apply() {
    outlives_a_killed_upgrade(&[11, 21]);
}

fn outlives_a_killed_upgrade(hosts: &[u8]) {
    let mut cluster = Cluster::running(Cli::Tofu, hosts);
    cluster.set_env("TF_LOG_PROVIDER", "info");
    cluster.edit("v1.12.6", "v1.12.7");
    cluster.edit("v1.33.4", "v1.34.3");
    let steps = ["pulling", "saving", "draining", "applying", "uncordoning", "finishing"];
    cluster.loses_no_write(|| cluster.apply_killed_at_every_step(&steps));
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), vec!["v1.34.3"; hosts.len()]);
    assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
    cluster.kubectl("get -n kube-system daemonset kube-proxy -o yaml").says("proxy:v1.34.3");
}

mod soak {
    use std::time::Duration;

    use super::*;
    use crate::cluster::{CONTROL_PLANES, NEEDS_REBOOT, patch};

    #[test]
    #[ignore = "long: run by make soak"]
    fn three_control_planes_do_not_deadlock() {
        lives_in_single_file(&[11, 12, 13, 22]);
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn three_control_planes_outlive_a_killed_upgrade() {
        outlives_a_killed_upgrade(&CONTROL_PLANES);
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn each_kind_of_change_restarts_one_api_server_at_a_time() {
        let cluster = Cluster::running(Cli::Tofu, &CONTROL_PLANES);
        cluster.world.lab().talos().set_pull_time("kube-apiserver", Duration::from_secs(3));
        let reboot = patch(NEEDS_REBOOT);
        let changes = [
            ("v1.33.4", "v1.34.3"),
            ("# more", &reboot),
            ("v1.12.6", "v1.13.2"),
            ("v1.13.2", "v1.13.9"),
        ];
        for (old, new) in changes {
            cluster.edit(old, new);
            cluster.loses_no_write(|| {
                let apply = || drop(cluster.try_apply().ok());
                assert_eq!(cluster.most_api_servers_down_during(&CONTROL_PLANES, apply), 1);
            });
            cluster.assert_settled();
        }
    }
}
