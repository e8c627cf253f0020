//! The types of siderolabs' provider that act on nodes.

use slipway_lab::talos::Mode;

use crate::cluster::Cluster;
use crate::node::NEEDS_REBOOT;
use crate::support::Cli;

/// A cluster as users of that provider write it.
pub const PEER: &str = r#"
    variable "hosts" { type = set(string) }
    resource "talos_machine_secrets" "this" {}

    data "talos_machine_configuration" "this" {
      for_each           = var.hosts
      cluster_name       = "lab"
      cluster_endpoint   = "https://NET.10:6443"
      machine_type       = tonumber(each.key) < 20 ? "controlplane" : "worker"
      machine_secrets    = talos_machine_secrets.this.machine_secrets
      talos_version      = "v1.11"
      kubernetes_version = "v1.33.4"
      config_patches = [yamlencode({ machine = {
        install = { image = "ghcr.io/siderolabs/installer:v1.12.6" }
        network = { hostname = "n${each.key}" }
      } })]
    }
    resource "talos_machine_configuration_apply" "this" {
      for_each                    = var.hosts
      client_configuration        = talos_machine_secrets.this.client_configuration
      machine_configuration_input = data.talos_machine_configuration.this[each.key].machine_configuration
      node                        = "NET.${each.key}"
      # more
    }
    resource "talos_machine_bootstrap" "this" {
      client_configuration = talos_machine_secrets.this.client_configuration
      node                 = "NET.11"
      depends_on           = [talos_machine_configuration_apply.this]
    }
    resource "talos_cluster_kubeconfig" "this" {
      client_configuration = talos_machine_secrets.this.client_configuration
      node                 = talos_machine_bootstrap.this.node
    }"#;

pub const HEALTH: &str = r#"
    data "talos_cluster_health" "this" {
      client_configuration = talos_machine_secrets.this.client_configuration
      endpoints            = ["NET.11"]
      control_plane_nodes  = [for host in var.hosts : "NET.${host}" if tonumber(host) < 20]
      worker_nodes         = [for host in var.hosts : "NET.${host}" if tonumber(host) >= 20]
      timeouts             = { read = "150s" }
      depends_on           = [talos_machine_bootstrap.this, talos_machine_configuration_apply.this]
    }"#;

pub fn healthy(cli: Cli, hosts: &[u8]) -> Cluster {
    Cluster::planned(cli, &[PEER, HEALTH].concat(), hosts).founded()
}

fn applied(host: u8) -> String {
    format!("talos_machine_configuration_apply.this[\"{host}\"]")
}

/// Reports 5 and 7.
#[test]
fn drift_and_a_rebuilt_machine_are_mended_and_health_blocks_no_plan() {
    let cluster = healthy(Cli::Terraform, &[11, 21]);
    let config = cluster.config_of(21);
    cluster.talosctl(21, &["patch", "machineconfig", "-p", "machine: {sysctls: {a.b: c}}"]).ok();
    cluster.plan().ran.says("machine.sysctls");
    cluster.apply().says("0 added, 1 changed");
    assert_eq!(cluster.config_of(21), config);

    cluster.rebuild(21);
    cluster.apply().says("is in maintenance mode");
    assert_eq!(cluster.config_of(21), config);

    cluster.set_hosts(&[11, 21, 22]);
    cluster.apply();
    assert_eq!(cluster.node_names(), ["n11", "n21", "n22"]);

    [11, 21].into_iter().for_each(|host| cluster.power_off(host));
    cluster.assert_settled().says("was not refreshed").says("The cluster is not healthy");
    cluster.destroy();
    assert_eq!(cluster.machine(22).mode(), Mode::Configured);
}

/// Report 6.
#[test]
fn health_allows_for_a_later_cni_obeys_its_timeout_and_names_what_fails() {
    let cluster = Cluster::planned(Cli::Tofu, &[PEER, HEALTH].concat(), &[11, 21]);
    cluster.add("config_patches = [\"cluster: {network: {cni: {name: none}}}\"]");
    cluster.apply().says("until you install a CNI");

    let watcher = cluster.world.project(Cli::Tofu, "provider \"talos\" {}");
    let client = cluster.state("talos_machine_secrets.this")["client_configuration"].take();
    watcher.write(&format!(
        r#"data "talos_cluster_health" "this" {{
          client_configuration = {client}
          endpoints            = ["NET.11"]
          control_plane_nodes  = ["NET.11"]
          worker_nodes         = ["NET.21"]
          timeouts             = {{ read = "3s" }}
        }}"#
    ));
    watcher.apply();
    cluster.power_off(21);
    let failed = watcher.run(&["plan"]).fails_with("3s");
    failed.says(&format!("{} does not answer", cluster.address(21)));
}

/// Report 13.
#[test]
fn bootstrap_is_repeatable_and_never_founds_a_second_cluster() {
    let racing = r#"
        resource "talos_machine_bootstrap" "racing" {
          for_each             = var.hosts
          client_configuration = talos_machine_secrets.this.client_configuration
          node                 = "NET.${each.key}"
        }"#;
    let cluster = Cluster::planned(Cli::Tofu, &[PEER, HEALTH, racing].concat(), &[11, 12, 13]);
    let cluster = cluster.founded();
    assert_eq!(cluster.times_founded(), 1);
    cluster.kubectl("create configmap kept");

    let again = ["apply", "-auto-approve", "-replace=talos_machine_bootstrap.this"];
    cluster.run(&again).ok();
    cluster.rebuild(11);
    let before = cluster.times_founded();
    cluster.run(&again).ok();
    assert_eq!(cluster.times_founded(), before);
    assert_eq!(cluster.members(11), ["n11", "n12", "n13"]);
    cluster.kubectl("get configmap kept");
}

/// Reports 2, 12 and 14.
#[test]
fn reboots_take_turns_and_a_graceful_reset_works_down_to_the_last_node() {
    let cluster = healthy(Cli::Tofu, &[11, 12, 13]);
    let boots = cluster.boots();
    cluster.add(&format!("{NEEDS_REBOOT}\napply_mode = \"staged_if_needing_reboot\""));
    cluster.apply().says("for its next boot");
    assert_eq!(cluster.state(&applied(11))["resolved_apply_mode"], "staged");
    assert_eq!(cluster.boots(), boots);

    cluster.edit("\"staged_if_needing_reboot\"", "\"auto\"");
    cluster.plan().ran.says("will reboot");
    let most_down = cluster.most_down_during(&[11, 12, 13], || drop(cluster.apply()));
    assert_eq!(most_down, 1);
    assert_eq!(cluster.boots(), boots.iter().map(|it| it + 1).collect::<Vec<_>>());

    cluster.add("on_destroy = { reset = true, reboot = true }");
    cluster.apply();
    cluster.destroy().says("That wipes its config and /var");
    [11, 12, 13].into_iter().for_each(|host| cluster.await_maintenance(host));
}

/// Report 3.
#[test]
fn new_keys_are_refused_and_a_stranger_gets_no_secret() {
    let cluster = healthy(Cli::Tofu, &[11]);
    let config = cluster.config_of(11);
    let key = "config_patches = [\"cluster: {secretboxEncryptionSecret: ${base64sha256(\"x\")}}\"]";
    cluster.add(key);
    cluster.run(&["plan"]).fails_with("would change the keys");

    let stranger = cluster.world.project(Cli::Tofu, PEER);
    stranger.put("terraform.tfvars", "hosts = [11]");
    let sent = cluster.calls("ApplyConfiguration").len();
    stranger.try_apply().fails_with("Cannot configure").says("certificate");
    assert_eq!((cluster.calls("ApplyConfiguration").len(), cluster.config_of(11)), (sent, config));
}

/// Reports 10 and 11.
#[test]
fn write_only_arguments_keep_secrets_out_and_still_see_drift() {
    let hcl = PEER
        .replace(
            "data \"talos_machine_configuration\"",
            "ephemeral \"talos_machine_configuration\"",
        )
        .replace("_input = data.", "_input_wo = ephemeral.")
        .replacen("client_configuration   ", "client_configuration_wo", 1)
        .replacen("client_configuration = ", "client_configuration_wo = ", 1);
    for cli in Cli::BOTH {
        let cluster = Cluster::planned(cli, &[&hcl, HEALTH].concat(), &[11]).founded();
        for address in [&applied(11), "talos_machine_bootstrap.this"] {
            let state = cluster.state(address).to_string();
            assert!(!state.contains("LS0tLS1") && !state.contains("token"), "{state}");
        }
        let config = cluster.config_of(11);
        cluster
            .talosctl(11, &["patch", "machineconfig", "-p", "machine: {sysctls: {a.b: c}}"])
            .ok();
        cluster.apply().says("machine.sysctls");
        assert_eq!(cluster.config_of(11), config);
    }
}

/// Report 11.
#[test]
fn inputs_may_be_unknown_whether_or_not_they_turn_out_to_change() {
    let cluster = healthy(Cli::Terraform, &[11]);
    cluster.put("late.tf", "resource \"terraform_data\" \"late\" { input = \"a\" }");
    cluster
        .add("config_patches = [\"machine: {nodeLabels: {late: ${terraform_data.late.output}}}\"]");
    cluster.add("apply_mode = terraform_data.late.id == \"\" ? null : \"auto\"");
    cluster.add("endpoint = terraform_data.late.id == \"\" ? null : \"NET.11\"");
    cluster.edit("= \"lab\"", "= terraform_data.late.id == \"\" ? null : \"lab\"");
    cluster.apply();
    assert!(cluster.config_of(11).contains("late: a"));
    cluster.run(&["apply", "-auto-approve", "-replace=terraform_data.late"]).ok();
    cluster.assert_settled();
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
    let cluster = Cluster::planned(Cli::Tofu, &[PEER, disks].concat(), &[11]);
    cluster.run(&["apply", "-auto-approve", "-target=data.talos_machine_disks.this"]).ok();
    assert_eq!(cluster.output("disks"), serde_json::json!(["/dev/sda"]));
    cluster.edit("1u * GiB", "1u * PiB");
    cluster.apply();
    assert_eq!(cluster.output("disks"), serde_json::json!([]));
    cluster.edit("disk.size >", "disk.size > >");
    cluster.run(&["plan"]).fails_with("selector");
}
