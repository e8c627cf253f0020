//! Taking over what exists. Other files import the type that they are about.

use std::fs;

use crate::arguments::{EVERY_ARGUMENT, project_as_root};
use crate::site::Site;
use crate::support::Cli;
use crate::{block, clone, vm};

#[test]
fn generated_configuration_plans_no_change() {
    for cli in Cli::BOTH {
        let site = Site::start();
        let made = project_as_root(&site, cli, &(clone("a", "") + EVERY_ARGUMENT));
        made.try_apply().ok();
        made.run(&["state", "rm", "proxmox_vm.a", "proxmox_vm.all"]).ok();
        site.by_hand("POST", "/nodes/pve01/qemu", &[("vmid", "200")]);

        let imports = [
            ("proxmox_vm.all", "300"),
            ("proxmox_vm.bare", "200"),
            ("proxmox_vm.template", "9000"),
            ("proxmox_virtual_environment_vm.clone", "pve01/100"),
            ("proxmox_vm_qemu.all", "pve01/qemu/300"),
            ("proxmox_vm_qemu.bare", "pve01/qemu/200"),
            ("proxmox_vm_qemu.clone", "pve01/qemu/100"),
            ("proxmox_pool.lab", "lab"),
        ];
        let blocks = imports.map(|(to, id)| format!("import {{\nto = {to}\nid = \"{id}\"\n}}\n"));
        made.write(&(blocks.concat() + "provider \"proxmox\" {}"));
        let generating = made.run(&["plan", "-generate-config-out=generated.tf"]);
        println!("{}", fs::read_to_string(made.path("generated.tf")).unwrap_or_default());
        generating.ok();
        made.apply().says("8 imported, 0 added, 0 changed, 0 destroyed");
    }
}

#[test]
fn an_uploaded_file_is_imported_and_not_uploaded_again() {
    let site = Site::start();
    site.add_file("pve01", "local:iso/a.iso", b"old").unwrap();
    let arguments = format!(
        r#"node_name = "pve01"; datastore_id = "local"; {}"#,
        block("source_file", r#"path = "a.iso""#)
    );
    let project = site.project(&block(r#"resource "proxmox_file" "a""#, &arguments));
    project.put("a.iso", "new");
    project.run(&["import", "proxmox_file.a", "pve01/local:iso/b.iso"]).fails_with("no such file");
    project.run(&["import", "proxmox_file.a", "pve01/local:iso/a.iso"]).ok();
    project.assert_settled();
    site.clean_up(&project);
}

/// The CLIs save nothing that a provider learns from a configuration until something is applied.
#[test]
fn removing_an_argument_resets_it_from_the_first_change_after_an_import() {
    let site = Site::start();
    let settings = [("vmid", "100"), ("name", "a"), ("tags", "x"), ("description", "y")];
    site.by_hand("POST", "/nodes/pve01/qemu", &settings);
    let project = site.project(&vm("a", "tags = [\"x\"]\ndescription = \"y\""));
    project.run(&["import", "proxmox_vm.a", "100"]).ok();
    project.edit("tags = [\"x\"]", "");
    project.assert_settled();
    project.write(&vm("a", "tags = []\ndescription = \"y\""));
    project.apply();
    project.edit("description = \"y\"", "");
    project.apply();
    site.assert_config(100, "tags:\ndescription:");
}
