//! What needs no etcd.

use slipway_lab::talos::Hardware;

use crate::cluster::{Cluster, NODES, resource};
use crate::siderolabs::SIDEROLABS;
use crate::story::Refusal;
use crate::support::{Cli, World};

const SECRETS: &str = "talos_machine_secrets.this";
const STATIC_ADDRESS: &str = r#"config_patches = [yamlencode({ machine = { network = {
    interfaces = [{ interface = "eth0", addresses = ["NET.${each.key}/24"] }] } } })]"#;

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

#[test]
fn a_blank_control_plane_does_not_pass_for_the_worker_that_it_is_to_forward_to() {
    let hcl = NODES.replace("create = \"150s\"", "create = \"3s\"");
    let cluster = Cluster::planned(Cli::Tofu, &hcl, &[11]);
    cluster.await_maintenance(11);
    cluster.put("terraform.tfvars", "hosts = [11, 21]");
    cluster.add(&format!("endpoint = \"NET.11\"\n{STATIC_ADDRESS}"));
    cluster.run(&["apply", "-auto-approve", &format!("-target={}", resource(21))]);
    assert_eq!(cluster.calls("ApplyConfiguration"), [""; 0]);
    assert!(!cluster.calls("List").is_empty(), "it never looked at the endpoint");
}

#[test]
fn a_node_that_is_declared_at_its_lease_is_told_where_it_has_moved() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[]);
    cluster.add_machine(Hardware { leased: true, ..cluster.hardware(11) });
    cluster.put("terraform.tfvars", "hosts = [11]");
    cluster.add(&STATIC_ADDRESS.replace("NET.$", "NET.1$"));
    cluster.try_apply().fails_with(&format!("has moved it to {}", cluster.address(111)));
}

#[test]
fn a_wait_for_a_node_without_a_time_server_names_that() {
    let hcl = NODES.replace("create = \"150s\"", "create = \"15s\"");
    let cluster = Cluster::planned(Cli::Tofu, &hcl, &[]);
    let lab = cluster.world.lab();
    lab.talos().set_time_server_reachable(lab.address(11), false);
    cluster.set_hosts(&[11]);
    cluster.try_apply().fails_with("time is not synced");
}

#[test]
fn talosctls_secrets_come_in_and_go_back_out() {
    let world = World::start();
    let project = world.project(
        Cli::Tofu,
        r#"resource "talos_machine_secrets" "this" {}
        data "talos_machine_configuration" "this" {
          cluster_name       = "lab"
          cluster_endpoint   = "https://NET.10:6443"
          machine_type       = "controlplane"
          machine_secrets    = talos_machine_secrets.this.machine_secrets
          talos_version      = "v1.12"
          kubernetes_version = "1.34.3"
          config_patches     = ["machine: {install: {image: ghcr.io/siderolabs/installer:v1.12.6}}"]
        }
        output "config" { value = nonsensitive(data.talos_machine_configuration.this.machine_configuration) }"#,
    );
    project.run(&["import", SECRETS, "main.tf"]).fails_with("talosctl gen secrets");
    project.exec("talosctl", &["gen", "secrets"]).ok();
    let theirs = std::fs::read_to_string(project.path("secrets.yaml")).unwrap();
    project.put("windows.yaml", &format!("\u{feff}# ключи\r\n{}", theirs.replace('\n', "\r\n")));
    project.run(&["import", SECRETS, "windows.yaml"]).ok();
    project.apply().says("0 added, 0 changed");
    project.put("back.yaml", project.state(SECRETS)["secrets_yaml"].as_str().unwrap());

    for file in ["secrets.yaml", "back.yaml"] {
        let command = format!(
            "gen config lab https://{}:6443 --with-secrets {file} --kubernetes-version 1.34.3 \
             --with-docs=false --with-examples=false -t controlplane -o -",
            world.lab().address(10)
        );
        let made = project.exec("talosctl", &command.split(' ').collect::<Vec<_>>()).ok();
        assert_eq!(made.stdout.trim(), project.output("config").as_str().unwrap().trim());
    }
}

#[test]
fn the_peers_data_source_only_warns_of_what_the_node_may_still_accept() {
    let world = World::start();
    let project = world.project(
        Cli::Terraform,
        r#"resource "talos_machine_secrets" "this" {}
        data "talos_machine_configuration" "this" {
          cluster_name     = "lab"
          cluster_endpoint = "https://NET.10:6443"
          machine_type     = "worker"
          machine_secrets  = talos_machine_secrets.this.machine_secrets
          config_patches = [
            "apiVersion: v1alpha1\nkind: FutureConfig\nknob: 1",
            jsonencode([{ op = "replace", path = "/cluster/network/podSubnets", value = ["10.96.0.0/16"] }]),
          ]
        }
        output "config" { value = nonsensitive(data.talos_machine_configuration.this.machine_configuration) }"#,
    );
    project.apply().says("FutureConfig").says("overlap").says("knob: 1").says("kubelet:v1.36.0");
    project.put("provider.tf", "provider \"talos\" { siderolabs_defaults = \"0.9\" }");
    project.apply().says("kubelet:v1.34.0");
    project.edit("machine_type ", "docs = true\nmachine_type ");
    project.run(&["plan"]).fails_with("writes no comments");
}

#[test]
fn disks_are_listed_and_selected_before_and_after_the_install() {
    let disks = r#"
        data "talos_machine_disks" "this" {
          client_configuration = talos_machine_secrets.this.client_configuration
          node                 = "NET.11"
          selector             = "disk.size > 1u * GiB && !disk.cdrom && glob('/dev/sd*', disk.dev_path)"
        }
        output "disks" { value = data.talos_machine_disks.this.disks[*].dev_path }"#;
    let cluster = Cluster::planned(Cli::Tofu, &[SIDEROLABS, disks].concat(), &[11]);
    cluster.run(&["apply", "-auto-approve", "-target=data.talos_machine_disks.this"]).ok();
    assert_eq!(cluster.output("disks"), serde_json::json!(["/dev/sda"]));
    cluster.edit("1u * GiB", "1u * PiB");
    cluster.apply();
    assert_eq!(cluster.output("disks"), serde_json::json!([]));
    cluster.edit("disk.size >", "disk.size > >");
    cluster.run(&["plan"]).fails_with("selector");
}

#[test]
fn a_missing_image_of_etcd_ends_the_wait_with_the_error_of_its_pull() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[11, 12, 13]);
    cluster.world.lab().talos().remove_image("etcd");
    let failed = cluster.try_apply().fails_saying("etcd is Failed");
    failed.says("failed to pull image").never_says("gave up");
    assert_eq!(cluster.calls("Bootstrap").len(), 1);
}

#[test]
fn a_lease_and_a_container_take_a_config() {
    let cluster = Cluster::planned(Cli::Tofu, SIDEROLABS, &[]);
    let machine = cluster.add_machine(Hardware { leased: true, ..cluster.hardware(111) });
    cluster.put("terraform.tfvars", "hosts = [11]");
    cluster.add(&format!("endpoint = \"NET.111\"\n{STATIC_ADDRESS}"));
    cluster.apply();
    assert_eq!(machine.address().to_string(), cluster.address(11));

    let cluster = Cluster::planned(Cli::Tofu, SIDEROLABS, &[]);
    cluster.add_machine(Hardware::container(cluster.world.lab().address(11)));
    cluster.set_hosts(&[11]);
    cluster.apply();
}
