//! New releases, and changes that restart nodes.

use crate::cluster::{Cluster, NEW, OLD, voters};
use crate::lab::k3s::put;
use crate::support::Cli;
use crate::support::hosts::Shell;

const ALL: [u8; 4] = [11, 12, 13, 21];

/// Each node was ready again before the next one stopped, and the agent went last.
#[track_caller]
fn assert_rolled(cluster: &Cluster, since: u64) {
    let mut outages = ALL.map(|host| (cluster.last_outage(host), host));
    outages.sort();
    assert!(outages[0].0.0 > since && outages[3].1 == 21, "{outages:?}");
    assert!(outages.windows(2).all(|pair| pair[0].0.1 < pair[1].0.0), "{outages:?}");
}

/// Reports 2, 11 and 12.
#[test]
fn certificates_are_renewed_in_turn_and_a_bad_config_stops_at_its_first_server() {
    let Some(cluster) = Cluster::planned(Cli::Terraform, &ALL) else { return };
    for host in ALL.map(|host| cluster.host(host)) {
        put(&host, "/etc/default/k3s", "CATTLE_NEW_SIGNED_CERT_EXPIRATION_DAYS=30");
    }
    cluster.try_apply().ok();
    cluster.save_output("kubeconfig");
    ALL.into_iter().for_each(|host| drop(cluster.host(host).sh("rm /etc/default/k3s").ok()));
    let expiry = || cluster.state("k3s_agent.node[\"21\"]")["certificates_expire_at"].to_string();

    cluster.loses_no_write(|| {
        cluster.run(&["refresh"]).ok();
        let soon = expiry();
        cluster.apply().says("its certificates expire at");
        assert_rolled(&cluster, 0);
        assert!(expiry() > soon);

        let before = ALL.map(|host| cluster.last_outage(host));
        let broken = "config = yamlencode({ kube-apiserver-arg = [\"no-such-flag=a\"] })";
        cluster.add("cluster", broken);
        cluster.try_apply().says("no-such-flag").says("the rollout stopped at");
        let touched =
            ALL.iter().zip(before).filter(|(host, old)| cluster.last_outage(**host) != *old);
        let [(&failed, _)] = touched.collect::<Vec<_>>()[..] else { panic!("not one was touched") };
        cluster.host(failed).until("k3s kubectl get --raw /readyz");
        cluster.edit(broken, "");
        cluster.apply();
    });
    assert_eq!(voters(&cluster.host(11)), ["n11", "n12", "n13"]);
}

/// Report 2.
#[test]
fn an_upgrade_from_1_33_to_1_34_that_is_killed_at_each_step_is_finished_by_the_next_apply() {
    let Some(mut cluster) = Cluster::running(Cli::Tofu, &ALL) else { return };
    for (version, refusal) in [
        ("\"v1.35.0+k3s1\"", "skips a minor release"),
        ("\"v1.33.1+k3s1\"", "is a downgrade"),
        ("each.key == \"21\" ? \"v1.34.3+k3s1\" : \"v1.33.4+k3s1\"", "Unsupported version skew"),
    ] {
        cluster.edit(&format!("{OLD:?}"), version);
        assert_eq!(cluster.run(&["plan"]).says(refusal).code, Some(1));
        cluster.edit(version, &format!("{OLD:?}"));
    }

    cluster.edit(OLD, NEW);
    cluster.set_env("TF_LOG_PROVIDER", "info");
    let founded = ALL.map(|host| cluster.last_outage(host).1).into_iter().max().unwrap();
    cluster.loses_no_write(|| {
        cluster.apply_killed_at_every_step(&["saving", "draining", "applying", "uncordoning"]);
    });
    assert_rolled(&cluster, founded);
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), [NEW; 4]);
    assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0]);
    let mut snapshots = String::new();
    for server in [11, 12, 13].map(|host| cluster.host(host)) {
        server.sh("kubectl get --raw /version").says(r#""minor": "34""#);
        snapshots += &server.sh("k3s etcd-snapshot ls").stdout;
    }
    assert!(snapshots.contains("pre-upgrade"), "{snapshots}");
}
