//! k3s reports that it is ready, and its old Node is still Ready, while a part of the server is broken.

use crate::cluster::{Cluster, NEW, OLD};
use crate::support::Cli;

/// This release exits with status 0 when a part of it fails.
#[test]
#[ignore = "needs root"]
fn a_server_needs_its_kubelet_and_controller_manager_but_no_cni() {
    let cluster = Cluster::planned(Cli::Terraform, &[11]);
    cluster.edit(OLD, NEW);
    cluster.add("cluster", "sqlite = true\ntoken = \"MARKER-of-the-servers\"");
    cluster.add("cluster", "config = yamlencode({ flannel-backend = \"none\" })");
    cluster.bootstrap();
    assert_eq!(cluster.nodes("status.conditions[?(@.type==\"Ready\")].status"), ["False"]);

    let mut config = "kubelet-arg = [\"max-pods=${nonsensitive(k3s_cluster.this.token)}\"]";
    cluster.add("server", &format!("config = yamlencode({{ {config} }})"));
    let failed = cluster.try_apply().fails_with("kubelet exited: failed to parse kubelet flag");
    let error = failed.stderr.split_once("Cannot update node").unwrap().1;
    assert!(error.contains("(hidden)") && !error.contains("MARKER"), "{error}");

    let mut change = |next| cluster.edit(std::mem::replace(&mut config, next), next);
    change("kube-controller-manager-arg = [\"no-such-flag=a\"]");
    cluster.try_apply().fails_with("controller-manager exited: unknown flag: --no-such-flag");

    change("disable-scheduler = true, kube-controller-manager-arg = [\"secure-port=10300\"]");
    cluster.apply();
}

mod soak {
    use super::*;
    use crate::by_hand::put;
    use crate::support::hosts::Shell;

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_wait_for_a_node_that_was_broken_already_ends_with_its_journals_line() {
        let cluster = Cluster::planned(Cli::Tofu, &[11]);
        cluster.add("cluster", "sqlite = true");
        cluster.add("server", "config = yamlencode({ disable-controller-manager = true })");
        cluster.bootstrap();

        let (server, setting) = (cluster.host(11), "container-runtime-endpoint: /run/absent.sock");
        put(&server, "/etc/rancher/k3s/config.yaml.d/own.yaml", setting);
        server.sh("systemctl restart k3s").ok();
        assert_eq!(cluster.nodes("status.conditions[?(@.type==\"Ready\")].status"), ["True"]);
        // As a controller manager does after most of a minute.
        let silent = r#"{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}"#;
        cluster.kubectl(&format!("patch node n11 --subresource=status --patch={silent}"));

        cluster.add("server", "labels = { a = \"b\" }");
        cluster.try_apply().fails_with("Waiting for CRI startup");
    }
}
