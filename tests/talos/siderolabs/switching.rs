//! Coming from siderolabs' provider. Its state is made here from its schemas, not by running it.

use super::healthy;
use crate::cluster::{NODES, TALOSCONFIG, resource};
use crate::support::Cli;

const ONLY_OURS: &str = "secrets_yaml allow_identity_change ignore_drift control_plane_nodes";
const AFTER_0_9: &str = "client_configuration_wo machine_configuration_input_wo \
                         machine_configuration_hash resolved_apply_mode";

#[test]
fn its_state_plans_no_change_and_moves_to_whole_nodes() {
    switches(Cli::Tofu);
}

fn switches(cli: Cli) {
    let cluster = healthy(cli, &[11, 21]);
    let (boots, configs) = (cluster.boots(), [11, 21].map(|host| cluster.config_of(host)));
    for lacking in ["", AFTER_0_9] {
        cluster.edit_state(|_, attributes| {
            let absent = ONLY_OURS.split(' ').chain(lacking.split_whitespace());
            absent.for_each(|name| drop(attributes.as_object_mut().unwrap().remove(name)));
        });
        for (from, to) in
            [("slipway/talos", "siderolabs/talos"), ("siderolabs/talos", "slipway/talos")]
        {
            cluster.run(&["state", "replace-provider", "-auto-approve", from, to]).ok();
        }
        cluster.assert_settled();
    }

    let moved =
        "moved {\nfrom = talos_machine_configuration_apply.this\nto = talos_machine_config.node\n}";
    cluster.write(&[NODES, TALOSCONFIG, moved].join("\n"));
    cluster.apply().says("0 added").never_says("These settings change");
    assert_eq!(cluster.state(&resource(21))["status"], "joined");
    assert_eq!((cluster.boots(), [11, 21].map(|host| cluster.config_of(host))), (boots, configs));
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn it_does_with_terraform_too() {
        switches(Cli::Terraform);
    }
}

mod conformance {
    use serde_json::json;
    use slipway_lab::talos::Mode;

    use crate::cluster::Cluster;
    use crate::support::{Cli, World, conformance_dir, until};

    mod soak {
        use super::*;

        #[test]
        #[ignore = "long, and needs CONFORMANCE_DIR"]
        fn a_real_users_cluster_applies_with_its_provisioners() {
            let dir = conformance_dir();
            let world = World::start();
            let project = world.empty_project(Cli::Terraform);
            let theirs = std::fs::read_to_string(dir.join("reference/talos-cluster.tf")).unwrap();
            // The lab has no Helm, so each chart is a string.
            project.put("talos.tf", &theirs.replace("data.helm_template.", "local.charts."));
            project.put("main.tf", include_str!("../reference/main.tf"));
            project.put(
                "templates/controlplane.yaml.tpl",
                include_str!("../reference/controlplane.yaml.tpl"),
            );
            project.put("templates/worker.yaml.tpl", include_str!("../reference/worker.yaml.tpl"));
            project.put("deploy-key", "first line\nsecond line\n");
            project.init();
            let cluster = Cluster::of(world, project);
            cluster.apply();

            std::fs::copy(cluster.path("kubeconfig.yaml"), cluster.path("kubeconfig")).unwrap();
            cluster.world.wait(until("every Node has registered", || {
                cluster.exec("kubectl", &["get", "nodes", "-o", "name"]).stdout.lines().count() == 4
            }));
            cluster.kubectl("wait -n kube-system --for=create configmap/cilium --timeout=60s");
            let state = cluster.state("talos_machine_bootstrap.this");
            assert_eq!(state["endpoint"], json!(cluster.address(11)));

            cluster.put(
                "talosconfig",
                &std::fs::read_to_string(cluster.path("talosconfig.yaml")).unwrap(),
            );
            cluster.talosctl(21, &["reboot", "--timeout", "1m"]).ok();

            // Node by node, since in one destroy the talosconfig goes before its users have read it.
            for (name, host) in
                [("worker-0", 21), ("control-2", 13), ("control-1", 12), ("control-0", 11)]
            {
                let target =
                    format!("-target=talos_machine_configuration_apply.this[\"lab-{name}\"]");
                cluster
                    .run(&["destroy", "-auto-approve", &target])
                    .ok()
                    .says("events check condition met");
                cluster.world.wait(cluster.machine(host).wait_for(Mode::Off));
            }
            cluster.destroy();
            assert_eq!(cluster.world.lab().proxmox().vm_ids(), [9000]);
        }
    }
}
