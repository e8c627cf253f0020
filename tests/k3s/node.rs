//! One node's files, drift, releases and import.

use std::fs;

use serde_json::json;

use crate::cluster::{Cluster, NEW, OLD};
use crate::lab::k3s as by_hand;
use crate::support::Cli;
use crate::support::hosts::Shell;

const SERVER: &str = "k3s_server.node[\"11\"]";
const AWKWARD: &str = "it's \"$(touch /srv/injected)\" `id` \\ %s";

const SETTINGS: &str = r#"
    config      = yamlencode({ disable = ["traefik"] })
    registries  = yamlencode({ configs = { "mirror.test" = { auth = { password = "MARKER-of-the-registry" } } } })
    environment = { AWKWARD = file("awkward") }
    labels      = { zone = "a", "node-role.kubernetes.io/storage" = "true" }
    taints      = ["dedicated=db:NoSchedule"]
    manifests = {
      note = yamlencode({ apiVersion = "v1", kind = "ConfigMap", data = { text = "${file("awkward")}\n" }, metadata = { name = "note", namespace = "default" } })
    }"#;

/// Reports 10, 11 and 13.
#[test]
fn a_server_is_installed_privately_and_its_drift_is_mended() {
    let Some(mut cluster) = Cluster::planned(Cli::Tofu, &[11]) else { return };
    let host = cluster.host(11);
    cluster.put("awkward", AWKWARD);
    cluster.add("cluster", "sqlite = true\ntoken = \"MARKER-of-the-servers\"");
    cluster.add("server", SETTINGS);
    cluster.edit("wait    = \"0s\"", "depends_on = [k3s_server.node]");
    host.wait_for_cloud_init();
    cluster.set_env("TF_LOG", "trace");
    cluster.try_apply().ok().says("bootstrapping the cluster").never_says("MARKER");
    cluster.set_env("TF_LOG", "");
    assert_eq!(host.sh("journalctl -u ssh | grep -c Accepted").stdout, "1\n");
    cluster.assert_settled().never_says("Warning");

    cluster.save_output("kubeconfig");
    cluster.kubectl("config view").says("https://198.18.77.10:6443");
    cluster.kubectl("get node n11 --show-labels").says("storage").says("zone=a");
    assert_eq!(cluster.nodes("spec.taints[?(@.key==\"dedicated\")].value"), ["db"]);
    let note = host.until("kubectl get configmap note -o jsonpath={.data.text}");
    assert_eq!(note.stdout, format!("{AWKWARD}\n"));
    let variables = "tr '\\0' '\\n' </proc/$(systemctl show k3s --value -p MainPID)/environ";
    assert!(host.sh(variables).stdout.contains(&format!("AWKWARD={AWKWARD}\n")));
    host.sh("test ! -e /srv/injected; cd /usr/local/bin; ls k3s-uninstall.sh k3s-killall.sh").ok();
    let secrets =
        "grep -rl MARKER /etc /usr/local /var/lib/rancher /var/log /tmp /home 2>/dev/null";
    host.sh(secrets).says("/etc/rancher/k3s/registries.yaml");
    assert_eq!(
        host.sh(&format!("setpriv --reuid 65534 --regid 65534 --clear-groups {secrets}")).stdout,
        ""
    );
    host.sh("journalctl; ps -eo args").ok().says("COMMAND=").never_says("MARKER");

    let started = cluster.last_outage(11);
    cluster.kubectl("label node n11 zone=b others=kept --overwrite");
    cluster.edit("taints      = [\"dedicated=db:NoSchedule\"]", "");
    cluster.apply().never_says("restart");
    cluster.kubectl("get node n11 -o yaml").says("zone: a").says("others: kept");
    assert_eq!(cluster.nodes("spec.taints[?(@.key==\"dedicated\")].value"), [""; 0]);
    assert_eq!(cluster.last_outage(11), started);

    by_hand::download(&cluster.world, &host, NEW);
    cluster.edit(OLD, NEW);
    cluster.apply().says("will be upgraded");
    assert_eq!(cluster.nodes("status.nodeInfo.kubeletVersion"), [NEW]);

    host.sh("echo 'debug: true' >>/etc/rancher/k3s/config.yaml; systemctl stop k3s").ok();
    cluster.apply().says("debug: true").says("the service is not running");
    host.sh("cat /etc/rancher/k3s/config.yaml").never_says("debug");

    cluster.edit("disable =", "kube-apiserver-arg = [\"no-such-flag=a\"], disable =");
    cluster.try_apply().fails_with("no-such-flag").says("previous files were put back");
    host.until("kubectl get node n11");
    host.sh("cat /etc/rancher/k3s/config.yaml").never_says("no-such-flag");

    cluster.destroy();
    assert!(!cluster.is_installed(11));
}

#[test]
fn a_release_is_verified_however_it_reaches_the_host() {
    let Some(mut cluster) = Cluster::planned(Cli::Terraform, &[11]) else { return };
    let (host, mirror) = (cluster.host(11), cluster.world.hosts().release_url().to_owned());
    let binary = cluster.world.hosts().releases().join(OLD).join("k3s");
    let genuine = fs::read(&binary).unwrap();
    let downloaders = |cluster: &Cluster, file: &str| -> Vec<_> {
        let requests = cluster.world.requests().into_iter();
        let requests = requests.filter(|it| it["path"].as_str().unwrap().ends_with(file));
        requests.map(|mut it| it["client"].take()).collect()
    };
    cluster.add("cluster", "sqlite = true");
    cluster.edit(&format!("version    = \"{OLD}\""), "channel = \"stable\"");
    host.wait_for_cloud_init();

    by_hand::put(&host, "/usr/local/bin/uname", "#!/bin/sh\necho aarch64");
    fs::write(binary.with_file_name("k3s-arm64"), "tampered").unwrap();
    cluster.try_apply().fails_with("the SHA-256 checksum of k3s-arm64 is");
    by_hand::put(&host, "/usr/local/bin/uname", "#!/bin/sh\necho x86_64");

    // The mirror serves as the proxy, so only a download through that finds this name.
    fs::write(&binary, "tampered").unwrap();
    cluster.set_env("K3S_RELEASE_URL", "http://releases.invalid");
    cluster.add("server", &format!("proxy = {{ url = \"{mirror}\" }}"));
    cluster.try_apply().fails_with("the SHA-256 checksum of k3s is");
    cluster.set_env("K3S_RELEASE_URL", &mirror);
    cluster.add("server", "airgap = true");
    cluster.try_apply().fails_with("sha256");
    assert!(!cluster.is_installed(11));

    fs::write(&binary, genuine).unwrap();
    cluster.found();
    assert_eq!(downloaders(&cluster, "/k3s"), ["198.18.77.11", "198.18.77.1", "198.18.77.1"]);
    host.sh("ls /var/lib/rancher/k3s/agent/images").says("k3s-airgap-images-amd64.tar.zst");
    host.sh("cat /etc/systemd/system/k3s.service.env")
        .says("NO_PROXY=\"127.0.0.1,198.18.77.10,198.18.77.11,");
    assert_eq!(cluster.state(SERVER)["version"], OLD);
    let lookups = downloaders(&cluster, "/stable").len();
    cluster.assert_settled();
    assert_eq!(downloaders(&cluster, "/stable").len(), lookups);
}

/// Report 9.
#[test]
fn a_host_that_another_installer_set_up_is_imported_and_keeps_its_role() {
    let Some(cluster) = Cluster::planned(Cli::Terraform, &[11]) else { return };
    let host = cluster.host(11);
    by_hand::install(&cluster.world, &host, "server --cluster-init --disable traefik");
    by_hand::start(&host, "token: from-before\nnode-label: [zone=a]");
    host.until("kubectl get node n11 && kubectl create secret generic kept --from-literal a=b");

    cluster.add("server", "config = yamlencode({ disable = [\"traefik\"] })");
    cluster.try_apply().fails_with("another cluster's CA");
    cluster.run(&["state", "rm", "k3s_cluster.this", "k3s_kubeconfig.admin"]).ok();
    for address in ["k3s_cluster.this", SERVER] {
        cluster.run(&["import", address, "198.18.77.11"]).ok();
    }
    assert_eq!(cluster.state("k3s_cluster.this")["token"], json!("from-before"));
    cluster.found().says("1 added, 2 changed, 0 destroyed");
    cluster.kubectl("get secret kept");

    cluster.put("terraform.tfvars", "hosts = [11, 21]");
    cluster.edit("\"NET.${each.key}\"", "\"NET.11\"");
    cluster.try_apply().fails_with("it is a k3s server, and a host has one role");
    host.sh("test ! -e /etc/systemd/system/k3s-agent.service; systemctl is-active k3s").ok();
}
