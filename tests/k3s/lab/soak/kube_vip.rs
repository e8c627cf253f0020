//! kube-vip's address on the servers.

use serde_json::json;
use slipway_lab::hosts::Host;

use crate::by_hand::{DATA, has_condition, hosts, logs, put, start, url};
use crate::support::hosts::Shell;
use crate::support::{Cli, World, until};

fn manifest(address: &str) -> String {
    let settings = [
        ("address", address),
        ("cp_enable", "true"),
        ("vip_arp", "true"),
        ("vip_leaseduration", "6"),
        ("vip_renewdeadline", "4"),
    ];
    let env = settings.map(|(name, value)| json!({"name": name, "value": value}));
    let container = json!({"name": "a", "image": "kube-vip", "args": ["manager"], "env": env});
    let pod =
        json!({"hostNetwork": true, "nodeSelector": {"vip": "yes"}, "containers": [container]});
    let metadata = json!({"name": "kube-vip", "namespace": "kube-system", "labels": {"a": "b"}});
    json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata, "spec": {
        "selector": {"matchLabels": {"a": "b"}}, "template": {"metadata": metadata, "spec": pod}}})
    .to_string()
}

#[test]
#[ignore = "long: run by make soak"]
fn the_address_is_on_one_live_server_whose_pod_may_hold_the_lease() {
    let world = World::with_hosts();
    let (vip, client) = (world.lab().address(10), world.empty_project(Cli::Tofu));
    let ping = format!("https://{vip}:6443/ping");
    let answers = || client.exec("curl", &["-ks", "--max-time", "2", &ping]).stdout == "pong";
    let holds = |host: &Host| host.added_addresses().contains(&vip);
    let [first, second] = hosts(&world, ["server", "server"]);
    start(&first, "token: secret\ncluster-init: true\nnode-label: vip=yes");
    put(&first, &format!("{DATA}/server/manifests/vip.json"), &manifest(&vip.to_string()));
    has_condition(&first, "n11", "Ready", "True");
    start(&second, &format!("token: secret\nnode-label: vip=yes\nserver: {}", url(&first)));
    logs(&first, "kube-vip: leases.* is forbidden");
    assert!(!answers());

    let grant = "kubectl create clusterrolebinding vip --clusterrole cluster-admin \
                 --serviceaccount kube-system:default";
    first.until(grant);
    world.wait(until("the address to answer", answers));
    let (holder, other) = if holds(&first) { (&first, &second) } else { (&second, &first) };
    assert!(!holds(other));

    holder.until("kubectl label node $(hostname) vip-");
    world.wait(until("the address to move", || holds(other) && answers()));
    assert!(!holds(holder));
    other.sh("systemctl stop k3s").ok();
    world.wait(until("the address to lapse", || !holds(other)));
}
