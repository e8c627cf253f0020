//! The arguments of `talos_machine_config`, on one node.

use slipway_lab::talos::{Hardware, Mode};

use crate::cluster::{Cluster, NEEDS_REBOOT, NODES, patch, resource};
use crate::story::step;
use crate::support::Cli;

#[test]
fn one_node_follows_its_arguments_and_keeps_its_keys() {
    let cluster = Cluster::planned(Cli::Terraform, NODES, &[11]);
    cluster.add("additional_sans = [\"api.example\"]");
    let cluster = cluster.bootstrapped();
    step(&cluster, the_keys_are_never_changed);
    step(&cluster, another_project_neither_configures_nor_resets_it);
    step(&cluster, a_reboot_shows_in_the_plan_and_follows_the_apply_mode);
    step(&cluster, any_argument_may_be_unknown_in_the_plan);
    step(&cluster, a_cluster_that_is_down_can_be_planned_and_destroyed);
}

fn the_keys_are_never_changed(cluster: &Cluster) {
    let replace = ["plan", "-replace=talos_machine_secrets.this"];
    cluster.run(&replace).fails_with("would change the keys");
    let key = "config_patches = [\"cluster: {secretboxEncryptionSecret: ${base64sha256(\"x\")}}\"]";
    cluster.add(key);
    cluster.run(&["plan"]).fails_with("would change the keys");
    cluster.edit(key, "");

    let config = cluster.config_of(11);
    cluster.edit("\"this\" {}", "\"this\" { talos_version = \"v1.8\" }");
    cluster.apply().says("0 added, 1 changed, 0 destroyed");
    assert_eq!(cluster.config_of(11), config);
}

fn another_project_neither_configures_nor_resets_it(theirs: &Cluster) {
    let config = theirs.config_of(11);
    let ours = theirs.world.project(Cli::Tofu, NODES);
    ours.put("terraform.tfvars", "hosts = [11]");
    ours.try_apply().fails_with("is not a node of this cluster");
    ours.destroy();
    assert_eq!((theirs.machine(11).mode(), theirs.config_of(11)), (Mode::Configured, config));
}

fn a_reboot_shows_in_the_plan_and_follows_the_apply_mode(cluster: &Cluster) {
    let boots = cluster.boots();
    cluster.add(&format!("{}\napply_mode = \"no_reboot\"", patch(NEEDS_REBOOT)));
    cluster.run(&["plan"]).fails_with("needs a reboot for this change");
    cluster.edit("no_reboot", "staged");
    cluster.apply().says("plan stages a config on node");
    assert_eq!(cluster.boots(), boots);
    assert!(!cluster.config_of(11).contains("GRPC_GO"));

    cluster.edit("\"staged\"", "\"auto\"");
    cluster.run(&["plan"]).ok().says("plan reboots node").says("machine.env");
    cluster.apply();
    assert_eq!(cluster.boots(), boots.iter().map(|it| it + 1).collect::<Vec<_>>());
    assert!(cluster.config_of(11).contains("GRPC_GO"));
}

fn any_argument_may_be_unknown_in_the_plan(cluster: &Cluster) {
    let boots = cluster.boots();
    cluster.add("endpoint = \"NET.11\"\ntalos_version = \"v1.12\"");
    cluster.apply();
    let original = std::fs::read_to_string(cluster.path("main.tf")).unwrap();
    let arguments = [
        "cluster_name",
        "cluster_endpoint",
        "machine_secrets",
        "control_plane_nodes",
        "hostname",
        "install_disk",
        "install_image",
        "kubernetes_version",
        "timeouts",
        "config_patches",
        "endpoint",
        "apply_mode",
        "talos_version",
        "additional_sans",
    ];
    for argument in arguments {
        let line = original.lines().find(|it| it.trim().starts_with(&format!("{argument} ")));
        let (name, value) = line.unwrap().split_once('=').unwrap();
        let unknown = format!("{name}= terraform_data.{argument}.id == \"\" ? null : {value}");
        let text = original.replacen(line.unwrap(), &unknown, 1);
        cluster.put("main.tf", &format!("{text}\nresource \"terraform_data\" \"{argument}\" {{}}"));
        cluster.try_apply().ok().says("1 added");
    }
    cluster.assert_settled();
    assert_eq!(cluster.boots(), boots);
}

fn a_cluster_that_is_down_can_be_planned_and_destroyed(cluster: &Cluster) {
    let state = cluster.state(&resource(11));
    cluster.power_off(11);
    cluster.assert_settled().says("did not answer a refresh");
    cluster.run(&["apply", "-refresh-only", "-auto-approve"]).ok();
    assert_eq!(cluster.state(&resource(11)), state);
    cluster.destroy().says("The machine was not wiped");
}

fn takes_a_host_name(release: &str, contract: &str, form: &str) {
    let cluster = Cluster::planned(Cli::Tofu, &NODES.replace("v1.12.6", release), &[]);
    cluster.add_machine(Hardware { iso: release.parse().ok(), ..cluster.hardware(11) });
    cluster.set_hosts(&[11]);
    cluster.add(&format!("talos_version = \"{contract}\""));
    cluster.add(r#"config_patches = [jsonencode([{ op = "add", path = "/machine/sysctls", value = { "vm.swappiness" = "7" } }])]"#);
    let cluster = cluster.bootstrapped();
    let config = cluster.config_of(11);
    assert!(config.contains(form) && config.contains("vm.swappiness"), "{release}");
    assert_eq!(config.contains("HostnameConfig"), contract == "v1.13");
    assert_eq!(cluster.state(&resource(11))["running_talos_version"], release);

    cluster.edit("\"n${each.key}\"", "\"renamed\"");
    cluster.apply().says("plan renames node");
    assert_eq!(cluster.node_names(), ["renamed"]);
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_host_name_is_a_document_of_its_own_in_talos_1_13() {
        takes_a_host_name("v1.13.9", "v1.13", "kind: HostnameConfig");
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_host_name_is_a_field_in_talos_1_11() {
        takes_a_host_name("v1.11.5", "v1.11", "hostname: n11");
    }
}
