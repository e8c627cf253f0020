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
fn vms_and_members_come_in_the_order_that_bpg_gives() {
    let site = Site::start();
    site.by_hand("POST", "/nodes/pve02/qemu", &[("vmid", "200")]);
    let project = site.project(
        r#"resource "proxmox_pool" "it" { pool_id = "lab" }
        data "proxmox_virtual_environment_vms" "it" { node_name = "" }
        data "proxmox_vms" "it" {}
        output "ids" {
          value = [data.proxmox_virtual_environment_vms.it.vms[*].vm_id, data.proxmox_vms.it.vms[*].vm_id]
        }"#,
    );
    project.apply();
    assert_eq!(project.output("ids"), json!([[9000, 200], [200, 9000]]));
    site.by_hand("POST", "/nodes/pve01/qemu", &[("vmid", "1000")]);
    site.by_hand("PUT", "/pools", &[("poolid", "lab"), ("vms", "200,1000")]);
    project.apply();
    assert_eq!(project.state("proxmox_pool.it")["members"][0]["id"], "qemu/1000");
}

#[test]
fn one_vm_is_looked_up_in_each_of_bpgs_forms() {
    let site = Site::start();
    let config = [
        ("vmid", "100"),
        ("cpu", "host,flags=+aes"),
        ("cores", "2"),
        ("vga", "qxl,memory=32"),
        ("ide0", "none,media=cdrom"),
    ];
    site.by_hand("POST", "/nodes/pve01/qemu", &config);
    let lookup = |kind: &str, arguments: &str| {
        block(&format!(r#"data "{kind}" "it""#), &format!(r#"node_name = "pve01"; {arguments}"#))
            + &format!(r#"output "it" {{ value = data.{kind}.it }}"#)
    };
    let project = site.project(&lookup("proxmox_vm", r#"id = 100; timeouts = { read = "1m" }"#));
    project.apply();
    let found = project.output("it");
    let picked =
        "/vm_id /description /cpu/type /cpu/flags /cpu/cores /cpu/sockets /vga/memory /rng /cdrom"
            .split(' ')
            .map(|path| found.pointer(path).unwrap().clone());
    let cdrom = json!({ "ide0": { "file_id": "none" } });
    let expected = json!([100, "", "host", ["+aes"], 2, null, 32, null, cdrom]);
    assert_eq!(serde_json::Value::from_iter(picked), expected);

    let long_name = "proxmox_virtual_environment_vm";
    project.write(&lookup(long_name, r#"vm_id = 100; template = true; status = "running""#));
    project.apply().says("have no effect");
    let found = project.output("it");
    assert_eq!((&found["template"], &found["status"]), (&json!(false), &json!("stopped")));
    for (arguments, phrase) in
        [("", "Set either"), ("id = 7.5", "not a VM's ID"), ("id = 101", "does not exist")]
    {
        project.write(&lookup("proxmox_vm", arguments));
        project.run(&["plan"]).fails_with(phrase);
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
