//! Hosts and servers that were changed by hand.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::tests::{agent, applied};
use crate::*;

const ENCRYPTED: &str = "secrets-encryption: true";
const OURS: (&str, &str) = ("50-slipway.yaml", "node-name: a");

fn server(own: &str, shared: &str) -> K3sNodeSpec {
    let role = RoleSpec::Server {
        address: None,
        manifests: Default::default(),
        allow_cluster_rebuild: false,
        snapshot_folder: None,
    };
    let mut spec = K3sNodeSpec { role, config: own.parse().unwrap(), ..agent() };
    spec.handle.cluster.config = shared.parse().unwrap();
    spec
}

/// What the plan says to a server with these files, whose cluster had `before` and gets `after`.
fn refusal(files: &[(&str, &str)], [before, after]: [&str; 2]) -> Option<String> {
    let mut output = "certificate=x\ndata=etcd\n".to_owned();
    for (name, text) in files {
        let key = match *name {
            "config" | "unit" => (*name).to_owned(),
            _ => format!("drop_in_name={name}\ndrop_in"),
        };
        output += &format!("{key}={}\n", BASE64_STANDARD.encode(text));
    }
    if files.iter().all(|(name, _)| *name != "unit") {
        output += "managed=yes";
    }
    let facts = HostFacts::of(&Probe::parse(&output), None, &before.parse().unwrap());
    let facts = serde_json::from_value(json!(facts)).unwrap();
    PriorNode { facts, ..applied(&server("", before)) }.obstacle_in_cluster(&server("", after))
}

#[test]
fn a_server_keeps_the_shared_settings_that_its_host_has() {
    for (yaml, flag) in [
        (ENCRYPTED, "--secrets-encryption"),
        ("flannel-backend: host-gw", "--flannel-backend=host-gw"),
        ("cluster-cidr: 10.9.0.0/16", "--cluster-cidr 10.9.0.0/16"),
    ] {
        let (key, unit) = (yaml.split_once(':').unwrap().0, format!("ExecStart=k3s server {flag}"));
        for files in [&[("config", yaml), OURS][..], &[("unit", &unit)]] {
            assert!(refusal(files, ["", ""]).unwrap().contains(key));
            assert_eq!(refusal(files, ["", yaml]), None);
        }
        assert!(refusal(&[OURS], ["", yaml]).unwrap().contains(key));
    }
}

#[test]
fn a_hosts_own_drop_in_and_the_return_of_a_lost_one_change_nothing() {
    let own = ("10-own.yaml", ENCRYPTED);
    assert_eq!(refusal(&[own, OURS], ["", ""]), None);
    assert!(refusal(&[own, OURS], ["", "secrets-encryption: false"]).is_some());
    assert_eq!(refusal(&[OURS, ("own.yaml", ENCRYPTED)], ["", "secrets-encryption: false"]), None);
    assert_eq!(refusal(&[], [ENCRYPTED; 2]), None);
    assert_eq!(refusal(&[(OURS.0, "")], [ENCRYPTED; 2]), None);
}

#[test]
fn an_emptied_config_file_gets_back_what_was_applied_and_nothing_else() {
    let keys = "kube-apiserver-arg: [encryption-provider-config=/keys]";
    for yaml in ["kubelet-arg: [root-dir=/x]", "flannel-iface: eth1", keys] {
        let prior = PriorNode { applied_config: yaml.parse().ok(), ..applied(&server("", "")) };
        assert_eq!(prior.obstacle_to(&server(yaml, "")), None);
        assert!(prior.obstacle_to(&server("", "")).is_some(), "{yaml}");
    }
    let by_hand = PriorNode { applied_config: "".parse().ok(), ..applied(&server(keys, "")) };
    assert!(by_hand.obstacle_to(&server("", "")).is_some());
}

fn node(flags: &str, keys: &str) -> NodeObject {
    let words = json!(Vec::from_iter(flags.split(' '))).to_string();
    let annotations = json!({ "k3s.io/node-args": words, "k3s.io/encryption-config-hash": keys });
    let node = json!({ "metadata": { "name": "s1", "annotations": annotations } });
    NodeObject(serde_json::from_value(node).unwrap())
}

#[test]
fn encryption_counts_as_switched_on_once_every_server_runs_with_the_same_keys() {
    let mut cluster = server("", ENCRYPTED).handle.cluster;
    cluster.servers.push("127.0.0.2".parse().unwrap());
    let on = |keys| node("server --secrets-encryption true", keys);
    assert!(cluster.is_run_by(&[on("a"), on("a")]));
    assert!(!cluster.is_run_by(&[on("a"), on("b")]));
    assert!(!cluster.is_run_by(&[on("a"), node("server", "a")]));
    assert!(!cluster.is_run_by(&[on("a")]));
}

#[test]
fn a_server_lags_only_in_a_setting_that_changes() {
    let [before, after] =
        ["", "disable-network-policy: true"].map(|it| server("", it).handle.cluster);
    let changed = || node("server --disable-network-policy true --disable-kube-proxy", "");
    assert_eq!(before.lags_behind(&after, &[changed()]), None);
    let why = before.lags_behind(&after, &[changed(), node("server", "")]).unwrap();
    assert_eq!(why, "s1 still runs with the old `disable-network-policy`");
}
