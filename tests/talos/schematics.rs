//! A node runs the schematic that its `install_image` names, whatever its config has recorded.

use slipway_lab::talos::{Hardware, InstallerFault, Mode, Release};

use crate::cluster::{Cluster, NODES, patch_of};
use crate::story::step;
use crate::support::Cli;

const OWN_INSTALLER: &str = "\"ghcr.io/siderolabs/installer:v1.12.6\"";
const IMAGES: &str = r#"
    resource "talos_image_factory_schematic" "this" {
      for_each  = toset(["zfs", "drbd"])
      schematic = "customization: {systemExtensions: {officialExtensions: [siderolabs/${each.key}]}}"
    }
    locals { schematics = { for name, it in talos_image_factory_schematic.this : name => it.id } }
    data "talos_image_factory_urls" "this" {
      for_each      = toset(["zfs", "drbd"])
      schematic_id  = local.schematics[each.key]
      talos_version = "v1.12.6"
      platform      = "nocloud"
    }
    locals {
      images = merge(
        { for name, it in data.talos_image_factory_urls.this : name => it.urls.installer },
        { custom = "registry.invalid/custom:v1.12.6" },
      )
    }
    output "images" { value = local.images }"#;

#[test]
fn a_node_is_upgraded_exactly_when_it_runs_another_schematic() {
    let image = format!("each.key == \"21\" ? local.images[\"zfs\"] : {OWN_INSTALLER}");
    let hcl = NODES.replace(OWN_INSTALLER, &image) + IMAGES;
    let cluster = Cluster::planned(Cli::Tofu, &hcl, &[]);
    let disk_image = Some(Release::default());
    cluster.add_machine(Hardware { iso: None, disk_image, ..cluster.hardware(21) });
    cluster.set_hosts(&[11, 21]);
    let cluster = cluster.bootstrapped();
    step(&cluster, a_machine_from_a_disk_image_gets_the_extensions_of_its_installer);
    step(&cluster, an_installer_that_fails_or_rolls_back_fails_the_apply);
    step(&cluster, another_schematic_is_undone_only_after_a_plan_that_shows_it);
    step(&cluster, a_staged_config_does_not_repeat_the_upgrade);
    step(&cluster, an_unknown_installer_leaves_the_plan_its_checks);
}

fn image(cluster: &Cluster, name: &str) -> String {
    cluster.output("images")[name].as_str().unwrap().into()
}

fn a_machine_from_a_disk_image_gets_the_extensions_of_its_installer(cluster: &Cluster) {
    assert!(cluster.machine(21).has_extension("zfs"));
    cluster.talosctl(21, &["get", "extensions"]).ok().says("zfs").says("schematic");
}

fn an_installer_that_fails_or_rolls_back_fails_the_apply(cluster: &Cluster) {
    let (talos, broken) = (cluster.world.lab().talos(), image(cluster, "drbd"));
    cluster.edit("images[\"zfs\"]", "images[\"drbd\"]");
    for fault in [InstallerFault::Fails, InstallerFault::RollsBack] {
        talos.set_installer_fault(&broken, Some(fault));
        cluster.fails_early_with("came back with");
        assert!(cluster.machine(21).has_extension("zfs"));
        assert_eq!(cluster.nodes("spec.unschedulable"), [""; 0], "{fault:?}");
    }
    talos.set_installer_fault(&broken, None);
    cluster.apply().says("plan reboots node");
    assert!(cluster.machine(21).has_extension("drbd"));
}

fn another_schematic_is_undone_only_after_a_plan_that_shows_it(cluster: &Cluster) {
    let machine = cluster.machine(21);
    cluster.talosctl(21, &["upgrade", "--wait=false", "--image", &image(cluster, "zfs")]).ok();
    cluster.world.wait(async {
        while !(machine.has_extension("zfs") && machine.mode() == Mode::Configured) {
            machine.changed().await;
        }
    });
    // As in the state of a release that recorded no schematic.
    cluster.forget_private_state();
    cluster.add(&patch_of(&[21], "machine: {nodeLabels: {tier: a}}"));
    let boots = cluster.boots();
    cluster.run(&["apply", "-auto-approve", "-refresh=false"]).ok().never_says("plan reboots node");
    assert_eq!(cluster.boots(), boots);

    cluster.apply().says("plan reboots node").says("replaces the node's schematic");
    assert!(machine.has_extension("drbd"));
}

fn a_staged_config_does_not_repeat_the_upgrade(cluster: &Cluster) {
    cluster.add("apply_mode = \"staged\"");
    cluster.edit("images[\"drbd\"]", "images[\"custom\"]");
    cluster.apply().says("plan reboots node");
    let boots = cluster.boots();
    cluster.edit("tier: a", "tier: b");
    cluster.apply().never_says("plan reboots node");
    assert_eq!(cluster.boots(), boots);
}

fn an_unknown_installer_leaves_the_plan_its_checks(cluster: &Cluster) {
    cluster.put("late.tf", "resource \"terraform_data\" \"late\" { input = local.images.zfs }");
    cluster.edit("local.images[\"custom\"]", "terraform_data.late.output");
    cluster.run(&["plan"]).ok().says("may reboot");
    cluster.edit("\"v1.33.4\"", "each.key == \"21\" ? \"v1.32.0\" : \"v1.33.4\"");
    cluster.run(&["plan"]).fails().says("downgrade");
}
