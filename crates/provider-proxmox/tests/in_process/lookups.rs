//! Pools and data sources.

use serde_json::json;
use slipway_lab_proxmox::{Effect, Fault, Version};

use crate::site::Site;
use crate::{block, vm};

#[test]
fn a_vm_goes_from_pool_to_pool() {
    let site = Site::start();
    let pools = r#"
        resource "proxmox_virtual_environment_pool" "outer" {
          pool_id = "lab"
          comment = "first"
        }
        resource "proxmox_pool" "inner" { pool_id = "${proxmox_virtual_environment_pool.outer.id}/k8s" }
    "#;
    let member = "pool_id = proxmox_pool.inner.id";
    let project = site.project(&(vm("a", member) + pools));
    for method in ["POST", "PUT", "DELETE"] {
        site.inject(Fault::on(method, "/pools", Effect::LostReply));
    }
    project.apply();
    assert_eq!(site.vm(100).unwrap().pool.as_deref(), Some("lab/k8s"));
    project.edit(member, "pool_id = proxmox_virtual_environment_pool.outer.id");
    project.apply();
    project.edit("first", "second\\n");
    project.apply();
    let outer = project.state("proxmox_virtual_environment_pool.outer");
    assert_eq!(
        (&outer["comment"], &outer["members"][0]["vm_id"]),
        (&json!("second\n"), &json!(100))
    );

    project.run(&["state", "rm", "proxmox_pool.inner"]).ok();
    project.run(&["import", "proxmox_pool.inner", "lab/k8s"]).ok();
    project.assert_settled();
    site.clean_up(&project);
    assert_eq!(site.by_hand("GET", "/pools", &[]), json!([]));
}

#[test]
fn the_cluster_is_looked_up_on_either_version() {
    let lookups = r#"
        data "proxmox_virtual_environment_version" "it" {}
        data "proxmox_virtual_environment_nodes" "it" {}
        data "proxmox_virtual_environment_node" "it" { node_name = "pve02" }
        data "proxmox_datastores" "it" {
          node_name = "pve01"
          filters   = { content_types = ["iso"] }
        }
        data "proxmox_virtual_environment_vms" "tagged" {
          tags       = ["k8s"]
          depends_on = [proxmox_vm.a]
        }
        data "proxmox_vms" "templates" {
          filter {
            name   = "name"
            values = ["^deb"]
            regex  = true
          }
          filter {
            name   = "template"
            values = [true]
          }
        }
        data "proxmox_virtual_environment_vm" "it" {
          node_name = "pve01"
          vm_id     = proxmox_vm.a.vm_id
        }
        output "all" {
          value = [
            data.proxmox_virtual_environment_version.it.release,
            data.proxmox_virtual_environment_nodes.it.names,
            data.proxmox_virtual_environment_node.it.cpu_model,
            data.proxmox_datastores.it.datastores[*].id,
            data.proxmox_virtual_environment_vms.tagged.vms[*].name,
            data.proxmox_vms.templates.vms[*].vm_id,
            data.proxmox_virtual_environment_vm.it.status,
          ]
        }"#;
    for (version, release) in [(Version::V8, "8.4"), (Version::V9, "9.1")] {
        let site = Site::with(|options| options.version = version);
        site.freeze_statistics(true);
        let project = site.project(&(vm("a", r#"tags = ["K8s", "x"]"#) + lookups));
        project.apply();
        let nodes = ["pve01", "pve02", "pve03"];
        let expected =
            json!([release, nodes, "Simulated CPU", ["local", "shared"], ["a"], [9000], "running"]);
        assert_eq!(project.output("all"), expected);
    }
}

#[test]
fn properties_that_the_provider_does_not_know_survive_an_update() {
    let site = Site::start();
    let body = block("disk", r#"interface = "scsi0"; ssd = false"#) + "cpu { type = \"host\" }";
    let project = site.project(&vm("a", &body));
    project.apply();
    let disk = site.config(100)["scsi0"].clone() + ",werror=stop";
    let spelled = [("scsi0", &*disk), ("cpu", "hidden=1,cputype=host"), ("memory", "current=512")];
    site.set_by_hand(100, &spelled);
    project.assert_settled();
    project.edit("ssd = false", "ssd = true");
    project.edit("host", "max");
    project.apply();
    site.assert_config(100, "scsi0: ssd=1,werror=stop\ncpu: max,hidden=1");
}
