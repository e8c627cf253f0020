use slipway_lab::hosts::{Host, VERSIONS};

use crate::by_hand::{
    DATA, dies, download, has_condition, hosts, install, logs, shows, start, url,
};
use crate::support::World;
use crate::support::hosts::Shell;

/// Waits until etcdctl lists these voters, named without their random endings.
#[track_caller]
fn has_voters(server: &Host, wanted: &str) {
    server.until(&format!(
        r#"cd {DATA}/server/tls/etcd
        list=$(/opt/slipway-lab/tools/main/bin/etcdctl --endpoints https://127.0.0.1:2379 \
          --cacert server-ca.crt --cert client.crt --key client.key member list)
        echo "$list"
        test "$(sed -E 's/.*, (n[0-9]+)-[0-9a-f]{{8}}, .*, false$/\1/' <<<"$list" | sort | xargs)" = '{wanted}'"#
    ));
}

#[test]
#[ignore = "long: run by make soak"]
fn servers_join_upgrade_and_leave_as_etcd_members() {
    let world = World::with_hosts();
    let [first, second, third, agent] = hosts(&world, ["server", "server", "server", "agent"]);
    let common = "token: secret\nsecrets-encryption: true\n";
    let join = |peer: &Host| format!("{common}server: {}\n", url(peer));
    start(&first, &format!("{common}cluster-init: true"));
    first.until("kubectl create secret generic kept --from-literal a=b");

    dies(&second, &join(&first).replace(": secret\n", ": wrong\n"), "not authorized");
    let mismatch = join(&first) + "cluster-cidr: 10.44.0.0/16";
    dies(&second, &mismatch, "critical configuration value mismatch");
    start(&second, &join(&first));
    start(&third, &join(&first));
    start(&agent, &format!("token: secret\nserver: {}", url(&first)));
    for node in ["n11", "n12", "n13"] {
        has_condition(&third, node, "EtcdIsVoter", "True");
    }
    has_voters(&first, "n11 n12 n13");

    download(&world, &third, VERSIONS[1]);
    shows(&third, "node n13", "{.status.nodeInfo.kubeletVersion}", VERSIONS[0]);
    third.sh("systemctl restart k3s").ok();
    shows(&third, "node n13", "{.status.nodeInfo.kubeletVersion}", VERSIONS[1]);
    third.sh("kubectl get --raw /version").says(r#""minor": "34""#);
    shows(&third, "secret kept", "{.data.a}", "Yg==");

    // The agent has learnt of the other servers, so it starts without the one that it was given.
    agent.until(&format!("grep {} {DATA}/agent/etc/*.json", second.address()));
    world.wait(first.wipe()).unwrap();
    agent.sh("systemctl restart k3s").ok();
    has_condition(&second, "n11", "EtcdIsVoter", "False");
    install(&world, &first, "server");
    dies(&first, &join(&second), "duplicate node name found");
    second.sh("kubectl delete node n11").ok();
    has_voters(&second, "n12 n13");
    start(&first, &join(&second));
    has_voters(&second, "n11 n12 n13");
    has_condition(&first, "n11", "EtcdIsVoter", "True");

    first.sh("kubectl annotate node n13 etcd.k3s.cattle.io/remove=true").ok();
    first.until("kubectl get node n13 -o yaml | grep 'removed-node-name: n13-'");
    has_voters(&first, "n11 n12");
    third.until(&format!("systemctl is-failed k3s; test -e {DATA}/server/db/etcd/tombstone"));
    first.sh("kubectl delete node n13").ok();

    first.sh("k3s etcd-snapshot save --name before; kubectl delete secret kept").ok();
    world.wait(second.power_off());
    let write = first.sh("kubectl create configmap lost --request-timeout=3s");
    assert_ne!(write.code, Some(0), "one member of two has no quorum");
    let snapshot =
        first.sh("k3s etcd-snapshot ls | grep -o '/var/[^ ]*/before-n11-[0-9]*'").ok().stdout;
    first.sh("systemctl stop k3s; k3s server --cluster-reset").says("while server URL is set");
    let reset = "sed -i /^server/d /etc/rancher/k3s/config.yaml; k3s server --cluster-reset";
    first.sh(&format!("{reset} --cluster-reset-restore-path {snapshot}")).ok();
    first.sh("systemctl start k3s").ok();
    has_voters(&first, "n11");
    shows(&first, "secret kept", "{.data.a}", "Yg==");
}

#[test]
#[ignore = "long: run by make soak"]
fn a_member_takes_a_new_agent_token_once_and_a_new_address_never() {
    let world = World::with_hosts();
    let [host] = hosts(&world, ["server --cluster-init"]);
    let runs = |config| {
        start(&host, config);
        host.until("systemctl is-active k3s");
    };
    runs("agent-token: first");
    world.wait(host.add_address(world.lab().address(111))).unwrap();
    start(&host, "agent-token: first\nnode-ip: 198.18.77.111");
    logs(&host, "not a member of the etcd cluster");
    runs("agent-token: second");
    dies(&host, "agent-token: second", "cred/passwd newer than datastore");
}
