//! The types of siderolabs' provider, on nodes that nothing bootstraps.

use serde_json::json;
use slipway_lab_talos::{Hardware, Mode};

use crate::site::{STATIC_ADDRESS, Site};

pub const NODES: &str = r#"
    resource "talos_machine_secrets" "this" {}

    data "talos_machine_configuration" "this" {
      for_each           = local.hosts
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
      for_each                    = local.hosts
      client_configuration        = talos_machine_secrets.this.client_configuration
      machine_configuration_input = data.talos_machine_configuration.this[each.key].machine_configuration
      node                        = "NET.${each.key}"
      # more
    }"#;

/// With no bootstrap, nothing in the apply waits for the install.
#[track_caller]
pub fn install(site: &Site) {
    site.try_apply().ok();
    site.clock.wait(site.fleet.nodes()[0].wait_for(Mode::Configured));
    site.assert_settled();
}

#[test]
fn a_machine_is_installed_at_its_lease_and_found_at_its_static_address() {
    let site = Site::declaring(NODES, &[11]);
    let machine = site.add_machine(Hardware { leased: true, ..site.hardware(111) });
    site.add(&format!("endpoint = \"NET.111\"\n{STATIC_ADDRESS}"));
    install(&site);
    assert_eq!(machine.address(), site.address(11));
}

#[test]
fn talos_in_a_container_takes_a_config() {
    let site = Site::declaring(NODES, &[11]);
    site.add_machine(Hardware::container(site.address(11)));
    install(&site);
    assert!(site.config_of(11).contains("hostname: n11"));
}

#[test]
fn new_keys_are_refused_and_another_project_sends_no_secret() {
    let site = Site::with_machines(NODES, &[11]);
    install(&site);
    let (sent, config) = (site.calls("ApplyConfiguration"), site.config_of(11));
    site.other_project().try_apply().fails_with("Cannot configure").says("certificate");
    let key = "config_patches = [\"cluster: {secretboxEncryptionSecret: ${base64sha256(\"x\")}}\"]";
    site.add(key);
    site.run(&["plan"]).fails_with("would change the keys");
    assert_eq!((site.calls("ApplyConfiguration"), site.config_of(11)), (sent, config));
}

#[test]
fn inputs_may_be_unknown_whether_or_not_they_turn_out_to_change() {
    let site = Site::with_machines(NODES, &[11]);
    install(&site);
    site.put("late.tf", "resource \"terraform_data\" \"late\" { input = \"a\" }");
    site.add("config_patches = [\"machine: {nodeLabels: {late: ${terraform_data.late.output}}}\"]");
    site.add("apply_mode = terraform_data.late.id == \"\" ? null : \"auto\"");
    site.add("endpoint = terraform_data.late.id == \"\" ? null : \"NET.11\"");
    site.edit("= \"lab\"", "= terraform_data.late.id == \"\" ? null : \"lab\"");
    site.apply();
    assert!(site.config_of(11).contains("late: a"));
    site.run(&["apply", "-auto-approve", "-replace=terraform_data.late"]).ok();
    site.assert_settled();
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
    let (secrets, _) = NODES.split_once("data ").unwrap();
    let site = Site::with_machines(&[secrets, disks].concat(), &[11]);
    site.apply();
    assert_eq!(site.output("disks"), json!(["/dev/sda"]));

    site.edit(secrets, NODES);
    install(&site);
    assert_eq!(site.output("disks"), json!(["/dev/sda"]));
    site.edit("1u * GiB", "1u * PiB");
    site.apply();
    assert_eq!(site.output("disks"), json!([]));
    let mut last = "disk.size > 1u * PiB && !disk.cdrom && glob('/dev/sd*', disk.dev_path)";
    for (selector, count) in [("has(disk.serial)", 0), ("has( disk.size )", 1), ("", 1)] {
        site.edit(&format!("{last:?}"), &format!("{selector:?}"));
        site.apply();
        assert_eq!(site.output("disks").as_array().unwrap().len(), count, "{selector}");
        last = selector;
    }
    site.edit("= \"\"", "= \"disk.size > >\"");
    site.run(&["plan"]).fails_with("selector");
}
