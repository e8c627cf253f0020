//! `talos_machine_config`, one node at a time.

use slipway_lab::talos::{Hardware, Mode};

use crate::cluster::{Cluster, NODES, resource};
use crate::support::Cli;

/// A change that Talos takes only with a reboot.
pub const NEEDS_REBOOT: &str =
    r#"config_patches = ["machine: {env: {GRPC_GO_LOG_SEVERITY_LEVEL: error}}"]"#;

#[test]
fn what_cannot_work_is_one_error_before_any_machine_is_touched() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[11]);
    let patch = |yaml: &str| format!("config_patches = [\"\", {yaml:?}]");
    let cases = [
        (
            patch("cluster: {network: {podSubnets: [10.244.0.0/33]}}"),
            "podSubnets[0]: expected a subnet",
        ),
        (patch("cluster: {network: {podSubnets: [10.96.0.0/16]}}"), "overlap"),
        (patch("machine:\n  instal: {}"), "config_patches[1]"),
        (
            patch("machine:\n  instal: {}"),
            "line 2: machine.instal: unknown key; did you mean `install`?",
        ),
        (patch("machine: {network: {hostname: other}}"), "hostname"),
        (patch("@missing.yaml"), "missing.yaml"),
        ("talos_version = \"v1.99\"".into(), "1.99"),
        ("restore_snapshot = \"main.tf\"".into(), "not a whole etcd snapshot"),
        ("endpoint = \"a b\"".into(), "a b"),
    ];
    for (argument, phrase) in cases {
        cluster.add(&argument);
        cluster.try_apply().fails_with(phrase);
        cluster.edit(&argument, "");
    }
    cluster.edit("v1.33.4", "v1.29.0");
    cluster.try_apply().fails_with("1.29");
    cluster.edit("v1.29.0", "v1.33.4");
    cluster.edit("= local.control_planes", "= [\"NET.12\"]");
    cluster.try_apply().fails_with("must be listed");
    assert_eq!(cluster.addresses(), [""; 0]);
    assert_eq!(cluster.calls("ApplyConfiguration"), [""; 0]);
}

/// Reports 7 and 12.
#[test]
fn drift_and_reboots_show_in_the_plan_and_follow_the_apply_mode() {
    let cluster = Cluster::running(Cli::Terraform, &[11, 21]);
    let boots = cluster.boots();
    let edit = "machine: {registries: {config: {r.example: {auth: {password: by-hand-7}}}}}";
    cluster.talosctl(21, &["patch", "machineconfig", "-p", edit]).ok();
    let plan = cluster.plan();
    assert_eq!(plan.changes(), [format!("{}: update", resource(21))]);
    plan.ran.says("without a reboot").says("machine.registries").never_says("by-hand-7");
    cluster.apply();
    assert!(!cluster.config_of(21).contains("by-hand-7"));

    cluster.add(&format!("{NEEDS_REBOOT}\napply_mode = \"no_reboot\""));
    cluster.run(&["plan"]).says("needs a reboot for this change");
    cluster.edit("no_reboot", "staged");
    cluster.apply().says("will get a config for its next boot");
    assert_eq!(cluster.boots(), boots);
    assert!(!cluster.config_of(11).contains("GRPC_GO"));

    cluster.edit("\"staged\"", "\"auto\"");
    cluster.plan().ran.says("will reboot").says("machine.env");
    cluster.apply();
    assert_eq!(cluster.boots(), boots.iter().map(|it| it + 1).collect::<Vec<_>>());
    assert!(cluster.config_of(11).contains("GRPC_GO"));
}

/// Reports 3, 5 and 7.
#[test]
fn keys_are_never_changed_and_a_cluster_that_is_down_can_be_planned_and_destroyed() {
    let cluster = Cluster::running(Cli::Tofu, &[11]);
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

    let state = cluster.state(&resource(11));
    cluster.power_off(11);
    cluster.assert_settled().says("was not refreshed");
    cluster.run(&["apply", "-refresh-only", "-auto-approve"]).ok();
    assert_eq!(cluster.state(&resource(11)), state);
    cluster.destroy().says("It was not wiped");
}

/// Reports 4 and 15.
#[test]
fn a_host_name_suits_the_contract_on_either_generation_of_the_api() {
    for (release, contract, form) in
        [("v1.11.5", "v1.11", "hostname: n11"), ("v1.13.9", "v1.13", "kind: HostnameConfig")]
    {
        let cluster = Cluster::planned(Cli::Tofu, &NODES.replace("v1.12.6", release), &[]);
        let hardware = Hardware::new(cluster.world.lab().address(11));
        let hardware = Hardware { iso: release.parse().ok(), ..hardware };
        cluster.world.wait(cluster.world.lab().talos().add(hardware)).unwrap();
        cluster.set_hosts(&[11]);
        cluster.add(&format!("talos_version = \"{contract}\""));
        cluster.add(r#"config_patches = [jsonencode([{ op = "add", path = "/machine/sysctls", value = { "vm.swappiness" = "7" } }])]"#);
        let cluster = cluster.founded();
        let config = cluster.config_of(11);
        assert!(config.contains(form) && config.contains("vm.swappiness"), "{release}");
        assert_eq!(config.contains("HostnameConfig"), contract == "v1.13");
        assert_eq!(cluster.state(&resource(11))["running_talos_version"], release);

        cluster.edit("\"n${each.key}\"", "\"renamed\"");
        cluster.apply().says("will be renamed");
        assert_eq!(cluster.node_names(), ["renamed"]);
    }
}

#[test]
fn a_worker_is_reached_through_a_control_plane() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[11, 21]);
    cluster.add("endpoint = \"NET.11\"");
    let cluster = cluster.founded();
    let before = cluster.calls("ApplyConfiguration").len();
    cluster.add("config_patches = [\"machine: {nodeLabels: {tier: a}}\"]");
    cluster.apply();
    assert!(cluster.config_of(21).contains("tier: a"));
    let dialled = cluster.calls("ApplyConfiguration").split_off(before);
    assert!(
        dialled.len() > 1 && dialled.iter().all(|it| *it == cluster.address(11)),
        "{dialled:?}"
    );
}

#[test]
fn a_node_that_talosctl_made_is_imported_without_a_reboot() {
    let cluster = Cluster::planned(Cli::Terraform, NODES, &[11]);
    cluster.await_maintenance(11);
    let script = format!(
        "talosctl gen secrets --talos-version v1.11 &&
         talosctl gen config lab https://{}:6443 --with-secrets secrets.yaml --talos-version v1.11 \
           --kubernetes-version 1.33.4 --config-patch 'machine: {{network: {{hostname: n11}}}}' &&
         talosctl apply-config --insecure -n {1} -f controlplane.yaml &&
         for try in $(seq 200); do talosctl -e {1} -n {1} bootstrap && exit; sleep 0.2; done; false",
        cluster.address(10),
        cluster.address(11),
    );
    cluster.exec("sh", &["-c", &script]).ok();
    // Talos accepts a Bootstrap well before etcd has any data.
    let machine = cluster.machine(11);
    cluster.world.wait(crate::support::until("the cluster", || machine.serves_kubernetes()));
    let (boots, config) = (cluster.boots(), cluster.config_of(11));

    cluster.run(&["import", "talos_machine_secrets.this", "secrets.yaml"]).ok();
    cluster.run(&["import", &resource(11), &cluster.address(11)]).ok();
    cluster.apply().never_says("These settings change");
    assert_eq!((cluster.boots(), cluster.config_of(11)), (boots, config));
    // The oldest contract that gives the same config.
    assert_eq!(cluster.state(&resource(11))["talos_version"], "v1.8");
    assert_eq!(cluster.times_founded(), 1);
}

#[test]
fn another_clusters_node_is_neither_configured_nor_reset() {
    let theirs = Cluster::running(Cli::Tofu, &[11]);
    let config = theirs.config_of(11);
    let ours = theirs.world.project(Cli::Tofu, NODES);
    ours.put("terraform.tfvars", "hosts = [11]");
    ours.try_apply().fails_with("is not a node of this cluster");
    ours.destroy();
    assert_eq!((theirs.machine(11).mode(), theirs.config_of(11)), (Mode::Configured, config));
}

/// Report 10.
#[test]
fn secrets_that_the_provider_is_given_stay_out_of_the_state() {
    let vault = Cluster::planned(
        Cli::Tofu,
        "variable \"hosts\" {}\nresource \"talos_machine_secrets\" \"this\" {}",
        &[11],
    );
    vault.apply();
    let secrets = vault.state("talos_machine_secrets.this")["machine_secrets"].take();
    let hcl = NODES
        .replace("resource \"talos_machine_secrets\" \"this\" {}", "")
        .replace("talos_machine_secrets.this.machine_secrets", "null")
        + r#"
        variable "secrets" {
          type      = any
          ephemeral = true
        }
        provider "talos" { machine_secrets = var.secrets }"#;
    let mut project = vault.world.project(Cli::Terraform, &hcl);
    project.put("terraform.tfvars", "hosts = [11]");
    project.set_env("TF_VAR_secrets", secrets.to_string());
    project.set_env("TF_LOG_PROVIDER", "trace");
    let applied = project.apply().says("bootstrapping the cluster");

    vault.save_output("talosconfig");
    vault.talosctl(11, &["patch", "machineconfig", "-p", "machine: {nodeLabels: {a: b}}"]).ok();
    let plan = project.plan();
    assert_eq!(plan.changes().len(), 1);
    let state = std::fs::read_to_string(project.path("terraform.tfstate")).unwrap();
    let written = [state, plan.json["planned_values"].to_string(), applied.text()].concat();
    for path in ["/certs/os/key", "/certs/k8s/key", "/trustdinfo/token", "/cluster/secret"] {
        assert!(!written.contains(secrets.pointer(path).unwrap().as_str().unwrap()), "{path}");
    }
    project.destroy();
    vault.await_maintenance(11);
}

/// Report 11.
#[test]
fn any_argument_may_be_unknown_in_the_plan_of_a_running_node() {
    let cluster = Cluster::running(Cli::Terraform, &[11]);
    let boots = cluster.boots();
    cluster.add("config_patches = [\"machine: {nodeLabels: {a: b}}\"]\nendpoint = \"NET.11\"");
    cluster.add(
        "apply_mode = \"auto\"\ntalos_version = \"v1.12\"\nadditional_sans = [\"api.example\"]",
    );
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
        cluster.apply().says("1 added");
    }
    assert_eq!(cluster.boots(), boots);
}
