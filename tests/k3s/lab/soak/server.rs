use crate::by_hand::{DATA, dies, has_condition, hosts, logs, put, shows, start, url};
use crate::support::World;
use crate::support::hosts::Shell;

const MANIFEST: &str = "
{apiVersion: v1, kind: ConfigMap, metadata: {name: note, namespace: default}, data: {word: first}}
---
{apiVersion: helm.cattle.io/v1, kind: HelmChartConfig, metadata: {name: a, namespace: default}}";

const GUARDED_POD: &str = "
apiVersion: v1
kind: Pod
metadata: {name: web, labels: {app: web}}
spec: {nodeName: n12, containers: [{name: web, image: none}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}";

#[test]
#[ignore = "long: run by make soak"]
fn a_server_follows_its_files_flags_and_the_cas_placed_beforehand() {
    let world = World::with_hosts();
    let [host] = hosts(&world, ["server --node-name named --tls-san flag.test"]);
    let placed = format!(
        r#"mkdir -p {DATA}/server/tls; cd {DATA}/server/tls
        new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=root -keyout /srv/root.key -out /srv/root.crt
        $new -subj /CN=middle -CA /srv/root.crt -CAkey /srv/root.key -keyout server-ca.key -out server-ca.crt
        cat /srv/root.crt >>server-ca.crt
        openssl x509 -in /srv/root.crt -outform DER | sha256sum | cut -c-64"#
    );
    let hash = host.sh(&placed).ok().stdout;
    put(&host, "/etc/k3s.env", "K3S_TOKEN=from-env\nCATTLE_NEW_SIGNED_CERT_EXPIRATION_DAYS=30");
    put(&host, "/etc/rancher/k3s/config.yaml.d/a.yaml", "tls-san+: more.test\nnode-label: [b=2]");
    put(&host, &format!("{DATA}/server/manifests/note.yaml"), MANIFEST);
    let config = "tls-san: [file.test]\nnode-label: [a=1]\nnode-name: lost\ntls_san: typo.test";
    start(&host, config);
    host.until("systemctl is-active k3s");
    host.sh("k3s kubectl get --raw /readyz").ok();
    logs(&host, "Unknown flag --tls_san found in config.yaml");
    let token = host.sh(&format!("cat {DATA}/server/node-token")).stdout;
    assert_eq!(token, format!("K10{}::server:from-env\n", hash.trim()));

    let curl = |name: &str, rest: &str| {
        let route = format!("--connect-to ::{}", host.address());
        host.sh(&format!("curl -sS --cacert /srv/root.crt {route} https://{name}:6443{rest}"))
    };
    for name in ["file.test", "more.test", "flag.test", "named"] {
        assert_eq!(curl(name, "/ping").stdout, "pong");
    }
    curl("typo.test", "/ping").says("no alternative certificate subject name matches");
    curl("named", &format!("/cacerts | cmp - {DATA}/server/tls/server-ca.crt")).ok();
    curl("named", "/readyz").says("401");
    curl("named", "/readyz -H 'X-Remote-User: a' -H 'X-Remote-Group: system:masters'").says("401");
    curl("named", "/v1-k3s/config -u node:wrong").says("not authorized");
    curl("named", "/v1-k3s/config -u node:from-env").says("\"FlannelBackend\": \"vxlan\"");
    host.sh("kubectl auth whoami").says("system:admin").says("system:masters");
    host.sh("kubectl version").says("Server Version: v1.33.4+k3s1");
    host.sh("kubectl get namespace default --watch --request-timeout=3s").says("Active");
    assert_eq!(host.sh("stat -c %a /etc/rancher/k3s/k3s.yaml").stdout, "600\n");

    has_condition(&host, "named", "Ready", "True");
    shows(&host, "node named", "{.metadata.labels.a}/{.metadata.labels.b}", "/2");
    shows(&host, "configmap note", "{.data.word}", "first");
    put(&host, &format!("{DATA}/server/manifests/note.yaml"), &MANIFEST.replace("first", "second"));
    shows(&host, "configmap note", "{.data.word}", "second");

    // A start renews what ends within 120 days. This one also moves from SQLite to etcd.
    host.sh("k3s certificate check").says("will expire within 120 days");
    put(&host, "/etc/k3s.env", "");
    start(&host, "cluster-init: true\nflannel-backend: none\ndisable: [note]");
    has_condition(&host, "named", "EtcdIsVoter", "True");
    has_condition(&host, "named", "Ready", "False");
    shows(&host, "node named", "{.metadata.labels.b}", "2");
    host.until("kubectl get configmap note 2>&1 | grep NotFound");
    host.sh("k3s certificate check").says("is ok").never_says("will expire");

    let admin = "grep client-key-data /etc/rancher/k3s/k3s.yaml";
    let before = host.sh(admin).ok().stdout;
    host.sh("systemctl stop k3s; ! pgrep 'etcd|kube-'").ok();
    host.sh("k3s certificate rotate; systemctl start k3s; kubectl get --raw /readyz").ok();
    assert_ne!(host.sh(admin).ok().stdout, before);
    dies(
        &host,
        "token: another",
        "bootstrap data already found and encrypted with different token",
    );
}

#[test]
#[ignore = "long: run by make soak"]
fn a_bad_setting_ends_in_a_fatal_line() {
    let world = World::with_hosts();
    let [host] = hosts(&world, ["server"]);
    for (config, wanted) in [
        ("a: [", "yaml: line"),
        ("cluster-init: maybe", "invalid boolean value"),
        ("cluster-cidr: 10.42.0.0", "invalid cluster-cidr"),
        ("cluster-cidr: 10.42.0.0/16, fd00:42::/56", "invalid cluster-cidr"),
        ("service-cidr: fd00:43::/112", "must share the same IP version"),
        ("node-label: ['a=$(b)']", "invalid node labels"),
        (
            "node-label: [node-role.kubernetes.io/worker=true]",
            "labels specified with --node-labels",
        ),
        ("node-taint: [a=b]", "invalid taint spec"),
        ("token: K10short", "failed to normalize server token"),
        ("token: abcdef.0123456789abcdef", "failed to normalize server token"),
        ("server: https://127.0.0.1:6443", "K3S_TOKEN is required"),
        ("datastore-endpoint: postgres://127.0.0.1/k3s", "has no driver for"),
        ("disable-etcd: true", "does not support --disable-etcd"),
        ("kube-apiserver-arg: [no-such=1]", "unknown flag: --no-such"),
    ] {
        dies(&host, config, wanted);
    }
    host.sh("k3s agent --token a").says("--server is required");
    host.sh("k3s agent --tls-san a").says("flag provided but not defined: -tls-san");
}

#[test]
#[ignore = "long: run by make soak"]
fn an_agent_proves_its_token_and_its_password_and_can_be_drained() {
    let world = World::with_hosts();
    let [server, agent] = hosts(&world, ["server", "agent"]);
    start(&server, "token: for-servers\nagent-token: for-agents");
    has_condition(&server, "n11", "Ready", "True");
    let join = |token: &str| format!("server: {}\ntoken: {token}\n", url(&server));

    start(&agent, &join("wrong"));
    logs(&agent, "not authorized");
    start(&agent, &join(&format!("K10{}::node:for-agents", "0".repeat(64))));
    logs(&agent, "token CA hash does not match");
    let token = server.sh(&format!("cat {DATA}/server/agent-token")).ok().stdout;
    start(&agent, &(join(token.trim()) + "node-taint: [a=b:PreferNoSchedule]"));
    agent.until("systemctl is-active k3s");
    shows(
        &server,
        "node n12",
        "{.spec.taints[*].key} {.status.nodeInfo.kubeletVersion}",
        "a v1.33.4+k3s1",
    );

    put(&server, "/srv/pod.yaml", GUARDED_POD);
    server.until("kubectl apply -f /srv/pod.yaml");
    shows(&server, "pdb web", "{.status.currentHealthy}", "1");
    server.sh("kubectl drain n12 --force --timeout=3s").says("disruption budget");
    server.sh("kubectl delete pdb web; kubectl drain n12 --force").ok().says("pod/web evicted");

    // A new disk has a new password, which only the deletion of the Node lets in.
    world.wait(agent.wipe()).unwrap();
    crate::by_hand::install(&world, &agent, "agent");
    let bootstrap = server.sh("k3s token create --ttl 1h").ok().stdout;
    start(&agent, &join(bootstrap.trim()));
    logs(&agent, "Node password rejected");
    has_condition(&server, "n12", "Ready", "Unknown");
    server.sh("kubectl delete node n12").ok();
    has_condition(&server, "n12", "Ready", "True");

    let identifier = &bootstrap.split("::").nth(1).unwrap()[..6];
    server.sh("k3s token list").says(identifier);
    server
        .sh(&format!("k3s token delete {identifier}; k3s token list"))
        .ok()
        .never_says(identifier);
    agent.sh("systemctl restart k3s").ok();
}
