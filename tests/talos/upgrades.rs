//! Rollouts: new releases, and changes that restart nodes.

use std::os::unix::fs::PermissionsExt;

use crate::cluster::{Cluster, NODES};
use crate::node::NEEDS_REBOOT;
use crate::support::{Cli, is_soak};

const ALL: [u8; 5] = [11, 12, 13, 21, 22];

/// Report 1.
#[test]
fn kubernetes_goes_from_1_33_to_1_34_after_a_snapshot() {
    let mut cluster = Cluster::running(Cli::Tofu, &ALL);
    let boots = cluster.boots();
    for (version, refusal) in [("v1.35.0", "skips a minor release"), ("v1.33.1", "is a downgrade")]
    {
        cluster.edit("v1.33.4", version);
        cluster.run(&["plan"]).says(refusal);
        cluster.edit(version, "v1.33.4");
    }
    cluster.edit("\"v1.33.4\"", "each.key == \"21\" ? \"v1.34.3\" : \"v1.33.4\"");
    cluster.run(&["plan"]).says("Unsupported version skew");

    cluster.edit("v1.33.4", "v1.34.3");
    cluster.set_env("TF_LOG_PROVIDER", "info");
    cluster.loses_no_write(|| {
        let log = cluster.apply().stderr;
        let changed = |host| log.find(&format!("{}: applying the change", cluster.address(host)));
        let at = ALL.map(|host| changed(host).unwrap());
        assert!(log.find("saving an etcd snapshot").unwrap() < *at.iter().min().unwrap());
        assert!(at[..3].iter().max() < at[3..].iter().min(), "{log}");
    });
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), ["v1.34.3"; 5]);
    for host in 11..=13 {
        let server = format!("--server=https://{}:6443", cluster.address(host));
        cluster.kubectl(&format!("get --raw /version {server}")).says("v1.34.3");
    }
    cluster.kubectl("get -n kube-system daemonset kube-proxy -o yaml").says("kube-proxy:v1.34.3");
    assert_eq!(cluster.boots(), boots);

    let files = std::fs::read_dir(cluster.path("etcd-snapshots")).unwrap().map(Result::unwrap);
    let saved: Vec<_> = files.filter(|it| it.file_name() != ".gitignore").collect();
    assert_eq!(saved.len(), 1);
    assert_eq!(saved[0].metadata().unwrap().permissions().mode() & 0o077, 0);
    cluster.exec("etcdctl", &["snapshot", "status", saved[0].path().to_str().unwrap()]).ok();
}

/// Report 1.
#[test]
fn talos_is_upgraded_through_both_of_its_apis() {
    let hosts: &[u8] = if is_soak() { &ALL } else { &[11, 21] };
    let cluster = Cluster::running(Cli::Terraform, hosts);
    cluster.edit("v1.12.6", "v1.14.0");
    cluster.run(&["plan"]).says("skips a minor release");
    for (old, new) in [("v1.14.0", "v1.13.2"), ("v1.13.2", "v1.13.9")] {
        cluster.edit(old, new);
        cluster.loses_no_write(|| {
            let apply = || drop(cluster.apply().says("will reboot"));
            assert_eq!(cluster.most_down_during(hosts, apply), 1);
        });
        for &host in hosts {
            assert_eq!(cluster.machine(host).installed_release().unwrap().to_string(), new);
        }
        assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
    }
    assert_eq!(cluster.calls("Upgrade").len(), 2 * hosts.len());
    assert_eq!(cluster.calls("Pull").len(), hosts.len());
}

#[test]
fn workers_restart_up_to_max_unavailable_at_once() {
    let workers = [21, 22, 23, 24, 25];
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[&[11], &workers[..]].concat());
    cluster.add("max_unavailable = 2");
    let cluster = cluster.founded();
    for host in workers {
        let (lab, slow) = (cluster.world.lab(), std::time::Duration::from_secs(2));
        lab.talos().set_boot_time(lab.address(host), slow);
    }
    cluster.add(NEEDS_REBOOT);
    assert_eq!(cluster.most_down_during(&workers, || drop(cluster.apply())), 2);
}

#[test]
fn an_upgrade_and_a_removal_that_are_killed_at_each_step_are_finished_by_the_next_apply() {
    let mut cluster = Cluster::running(Cli::Tofu, &[11, 12, 13]);
    cluster.set_env("TF_LOG_PROVIDER", "info");
    cluster.loses_no_write(|| {
        cluster.edit("v1.12.6", "v1.12.7");
        cluster.edit("v1.33.4", "v1.34.3");
        let steps = ["saving", "draining", "applying", "uncordoning", "finishing"];
        cluster.apply_killed_at_every_step(&steps);
        assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), ["v1.34.3"; 3]);
        assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
        cluster.kubectl("get -n kube-system daemonset kube-proxy -o yaml").says("proxy:v1.34.3");

        cluster.set_hosts(&[13]);
        let steps = ["draining", "removing", "deleting", "wiping"];
        cluster.apply_killed_at_every_step(&steps);
    });
    assert_eq!(cluster.members(13), ["n13"]);
    assert_eq!(cluster.node_names(), ["n13"]);
    [11, 12].into_iter().for_each(|host| cluster.await_maintenance(host));
}
