//! Which image a machine is installed with, and what a plan knows of it.

use slipway_lab_talos::{Hardware, Node, SchematicId};

use crate::site::Site;
use crate::{install, siderolabs};

const OWN_INSTALLER: &str = "install_image       = \"ghcr.io/siderolabs/installer:v1.12.6\"";
const SCHEMATIC: &str = r#"
    resource "talos_image_factory_schematic" "this" {
      schematic = "customization: {systemExtensions: {officialExtensions: [siderolabs/i915-ucode]}}"
    }"#;

/// A machine whose ISO has an extension. `hcl` is yet to be applied.
fn booted_from_the_factory(hcl: &str) -> (Site, Node) {
    let site = Site::declaring(SCHEMATIC, &[11]);
    site.apply();
    let schematic = SchematicId::in_name(&site.id("talos_image_factory_schematic.this"));
    let machine = site.add_machine(Hardware { schematic, ..site.hardware(11) });
    assert!(machine.has_extension("i915"));
    site.put("nodes.tf", hcl);
    (site, machine)
}

#[test]
fn without_an_install_image_a_node_keeps_the_extensions_of_its_iso() {
    let (site, machine) = booted_from_the_factory(&install::NODES.replace(OWN_INSTALLER, ""));
    // The install is all that matters here.
    site.fleet.remove_image("etcd");
    let ran = site.try_apply().fails().says("etcd is Failed");
    assert!(machine.has_extension("i915"));
    ran.says("/nocloud-installer/");
    assert!(!site.config_of(11).contains("installer"), "it must end with the planned config");
}

#[test]
fn an_installer_that_drops_the_extensions_of_the_iso_is_warned_of() {
    let (site, _) = booted_from_the_factory(siderolabs::NODES);
    site.try_apply().ok().says("loses the extensions of its ISO: i915");
}

#[test]
fn a_plan_checks_what_it_can_while_other_values_are_unknown() {
    let site = Site::declaring(install::NODES, &[11]);
    site.put("late.tf", "resource \"terraform_data\" \"late\" { input = \"\" }");
    site.edit("\"n${each.key}\"", "\"n${terraform_data.late.output}\"");
    site.add("config_patches = [terraform_data.late.output, \"machine: {sysctl: {a: b}}\"]");
    site.run(&["plan"]).fails_with("Invalid patch config_patches[1]");

    site.edit("\"n${terraform_data.late.output}\"", "\"n11\"");
    site.edit("[terraform_data.late.output, ", "[");
    site.edit(OWN_INSTALLER, "install_image = terraform_data.late.output");
    site.edit("machine: {sysctl: {a: b}}", "cluster: {network: {podSubnets: [10.96.0.0/16]}}");
    site.run(&["plan"]).fails_with("overlap");
}

#[test]
fn the_patches_of_a_config_that_is_unknown_are_checked_too() {
    let site = Site::declaring(siderolabs::NODES, &[11]);
    site.add("config_patches = [\"machine: {sysctl: {a: b}}\"]");
    site.run(&["plan"]).fails_with("Invalid patch config_patches[0]");
}

#[test]
fn the_function_gives_the_urls_in_the_plan_that_makes_the_schematic() {
    let site = Site::new(SCHEMATIC);
    let call = format!(
        "provider::talos::image_factory_urls({:?}, talos_image_factory_schematic.this.id, \
         \"v1.12.6\", \"nocloud\", \"amd64\")",
        site.factory.url()
    );
    let nodes = install::NODES.replace("local.hosts", "toset([\"11\"])");
    site.put(
        "nodes.tf",
        &nodes.replace(OWN_INSTALLER, &format!("install_image = {call}.installer")),
    );
    site.run(&["plan"]).ok();
    site.put("nodes.tf", &site.read("nodes.tf").replace("v1.33.4", "v1.36.0"));
    site.run(&["plan"]).fails_with("1.36");

    let lookup = r#"data "talos_image_factory_urls" "this" {
          schematic_id  = talos_image_factory_schematic.this.id
          talos_version = "v1.12.6"
          platform      = "nocloud"
        }
        output "read" { value = data.talos_image_factory_urls.this.urls }"#;
    site.put("nodes.tf", &format!("{lookup}\noutput \"called\" {{ value = {call} }}"));
    site.apply();
    assert_eq!(site.output("called"), site.output("read"));
}
