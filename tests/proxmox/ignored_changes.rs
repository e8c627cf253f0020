//! `ignore_changes` gives the provider a block's old values as if they were written, outputs too.

use crate::site::Site;
use crate::support::Cli;
use crate::{block, clone};

const NAMES: [&str; 2] = ["proxmox_vm", "proxmox_virtual_environment_vm"];

fn ignoring(names: &str) -> String {
    block("lifecycle", &format!("ignore_changes = [{names}]"))
}

#[test]
fn blocks_whose_changes_are_ignored_do_not_get_in_the_way_of_others() {
    for (cli, name) in Cli::BOTH.into_iter().flat_map(|cli| NAMES.map(|name| (cli, name))) {
        let site = Site::start();
        let body = block("disk", r#"interface = "scsi0"; size = 8"#)
            + &block("initialization", r#"user_data = "one""#)
            + &ignoring("disk, initialization, network_device")
            + "migrate = true\nnetwork_device {}";
        let project = site.project_for(cli, &clone("a", &body).replace("proxmox_vm", name));
        project.apply();
        project.edit("\"one\"", "\"two\"");
        project.assert_settled();
        project.edit("name = \"a\"", "name = \"b\"");
        project.edit("pve01", "pve02");
        project.apply().says("0 added, 1 changed, 0 destroyed");
        site.clean_up(&project);
    }
}

#[test]
fn a_new_name_gets_its_iso_though_the_block_of_inline_data_is_ignored() {
    for cli in Cli::BOTH {
        let site = Site::start();
        // A card in a list, whose address is not written, makes the CLI relax its checks.
        let body = block("initialization", r#"user_data = "one""#)
            + &ignoring("initialization")
            + "network_device { bridge = \"vmbr0\" }";
        let project = site.project_for(cli, &clone("a", &body).replace("proxmox_vm", NAMES[1]));
        project.apply();
        let iso = site.config(100)["ide2"].clone();
        project.edit("name = \"a\"", "name = \"b\"");
        project.edit("vmbr0", "vmbr1");
        project.apply().says("0 added, 1 changed, 0 destroyed");
        assert_ne!(site.config(100)["ide2"], iso);
        site.clean_up(&project);
    }
}

/// The VM's one disk is its second volume, so that a copy of it gets another name.
fn with_ignored_disk(hcl: &str, [old, new]: [&str; 2], config: &str) {
    for cli in Cli::BOTH {
        let site = Site::start();
        let project = site.project_for(cli, hcl);
        project.apply();
        for storage in ["local", "local-lvm"] {
            site.by_hand(
                "POST",
                "/nodes/pve01/qemu/100/move_disk",
                &[("disk", "scsi0"), ("storage", storage)],
            );
        }
        site.by_hand("PUT", "/nodes/pve01/qemu/100/config", &[("delete", "unused0,unused1")]);
        site.assert_config(100, "scsi0: local-lvm:vm-100-disk-1");
        project.assert_settled();
        project.edit(old, new);
        project.apply().says("0 added, 1 changed, 0 destroyed");
        site.assert_config(100, config);
        site.clean_up(&project);
    }
}

fn vm_with_ignored_disk(name: &str) -> String {
    let body = block("disk", r#"interface = "scsi0"; size = 1"#) + &ignoring("disk");
    crate::vm("a", &(body + "migrate = true")).replace("proxmox_vm", name)
}

#[test]
fn a_migration_may_rename_the_volume_of_an_ignored_disk() {
    let disk = block("disk", r#"type = "scsi"; storage = "local-lvm"; size = "1G""#);
    let body = format!(r#"name = "a"; target_node = "pve01"; {disk}{}"#, ignoring("disk"));
    let telmate = block(r#"resource "proxmox_vm_qemu" "a""#, &body);
    for hcl in NAMES.map(vm_with_ignored_disk).into_iter().chain([telmate]) {
        with_ignored_disk(&hcl, ["pve01", "pve02"], "scsi0: local-lvm:vm-100-disk-0");
    }
}

#[test]
fn so_may_becoming_a_template() {
    for hcl in NAMES.map(vm_with_ignored_disk) {
        let edit = ["migrate = true", "template = true"];
        with_ignored_disk(&hcl, edit, "scsi0: local-lvm:base-100-disk-1");
    }
}
