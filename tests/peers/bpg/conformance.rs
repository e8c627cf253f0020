//! bpg's schema, and states that it wrote.

use std::fs::{self, File};
use std::time::SystemTime;

use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::recorded_vms::{read_recorded, restore_vms};
use crate::schemas::{assert_differences, ours, recorded};
use crate::support::upstream::BPG;
use crate::support::web::Web;
use crate::support::{Cli, Project, World};

const RECORDED_ORIGIN: &str = "http://127.0.0.1:8080";

/// Each recorded file has this size, and some are to be images.
fn content() -> Vec<u8> {
    let mut image = [b"QFI\xfb", &[0; 20][..], &(1_u64 << 30).to_be_bytes()].concat();
    image.resize(4096, 0);
    image
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn the_schemas_differ_only_as_the_manual_says() {
    let mut theirs = recorded("bpg-0.111.1");
    // bpg's is an experiment with another schema. Ours has that of its long name.
    theirs["resource_schemas"].as_object_mut().unwrap().remove("proxmox_vm");
    let mut expected = [
        "provider.otp: sensitive",
        "proxmox_virtual_environment_file.source_raw.data: sensitive",
        "proxmox_virtual_environment_vm.rng: fewer blocks",
        "proxmox_virtual_environment_vm.usb: fewer blocks",
        "data.proxmox_vm.id: type",
        "data.proxmox_vm.tags: type",
    ]
    .map(String::from)
    .to_vec();
    let outputs = "active enabled id node_name shared space_available space_total space_used \
        space_used_fraction type";
    for name in ["data.proxmox_datastores", "data.proxmox_virtual_environment_datastores"] {
        expected.push(format!("{name}.datastores: read-only"));
        expected.extend(outputs.split(' ').map(|it| format!("{name}.datastores.{it}: read-only")));
    }
    assert_differences(
        &theirs,
        &ours(BPG),
        15,
        &expected.iter().map(|it| &**it).collect::<Vec<_>>(),
    );
}

/// A project with the recorded HCL and state, whose files come from `web`.
fn switched(world: &World, web: &Web, cli: Cli, release: &str) -> Project {
    let read = |file| read_recorded(release, file).replace(RECORDED_ORIGIN, &web.origin);
    let hcl = read("main.tf");
    // Its `provider` block names an address of the lab that it was recorded in.
    let project = world.project(cli, &hcl[hcl.find("resource ").unwrap()..]);
    project.put(
        "terraform.tfstate",
        &read("terraform.tfstate").replace("bpg/proxmox", "slipway/proxmox"),
    );

    for (_, instance) in project.instances() {
        let file = &instance["attributes"];
        if let Some(url) = file["url"].as_str() {
            web.publish(url.rsplit('/').next().unwrap(), &content());
        }
        if let Some(path) = file["source_file"][0]["path"].as_str() {
            let modified = file["file_modification_date"].as_str().unwrap();
            let modified = SystemTime::from(OffsetDateTime::parse(modified, &Rfc3339).unwrap());
            fs::write(project.path(path), content()).unwrap();
            File::open(project.path(path)).unwrap().set_modified(modified).unwrap();
        }
        if file["file_name"].is_string() {
            let bytes = file["source_raw"][0]["data"].as_str().map_or_else(content, Vec::from);
            world.lab().proxmox().add_file("pve01", file["id"].as_str().unwrap(), &bytes).unwrap();
        }
    }
    project
}

fn restore_stack(world: &World, configs: &str) {
    let pool = [("poolid", "team"), ("comment", "The team's machines")];
    world.wait(world.lab().proxmox().call("POST", "/pools", &pool)).unwrap();
    restore_vms(world, configs);
}

#[track_caller]
fn assert_nothing_written(world: &World) {
    let requests = world.lab().proxmox().requests();
    let writes: Vec<_> = requests.iter().filter(|request| request.method != "GET").collect();
    assert!(writes.is_empty(), "{writes:?}");
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn the_vms_of_an_old_release_stay_as_they_are_and_gain_no_boot_order() {
    let (world, web) = (World::start(), Web::start());
    let project = switched(&world, &web, Cli::Terraform, "bpg-0.85.1");
    // The same stack, but without Windows.
    let configs = read_recorded("bpg-0.111.1", "vm-configs.txt").replace("win11", "l26");
    restore_stack(&world, &configs.replace("106 machine: pc-q35-10.1\n", ""));
    // That release does not store this VM's `speed`, and so keeps planning it too.
    assert_eq!(project.plan().changes(), ["proxmox_virtual_environment_vm.many: update"]);
    project.apply();
    assert_nothing_written(&world);
    let order = project.state("proxmox_virtual_environment_vm.uefi")["boot_order"].take();
    assert!(order.as_array().is_none_or(Vec::is_empty), "{order}");
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn the_recorded_vms_stay_as_they_are_and_then_lose_what_the_hcl_loses() {
    let (world, web) = (World::start(), Web::start());
    let proxmox = world.lab().proxmox();
    let project = switched(&world, &web, Cli::Tofu, "bpg-0.111.1");
    restore_stack(&world, &read_recorded("bpg-0.111.1", "vm-configs.txt"));

    let blocks = |state: Value| {
        let lists = state.as_object().unwrap().iter().filter(|(_, value)| value[0].is_object());
        lists.map(|(name, _)| name.clone()).collect::<Vec<_>>()
    };
    let stored =
        || project.instances().into_iter().map(|(_, mut it)| blocks(it["attributes"].take()));
    let recorded: Vec<_> = stored().collect();
    project.try_apply().ok().says("0 added, 0 changed, 0 destroyed");
    assert_nothing_written(&world);
    assert_eq!(stored().collect::<Vec<_>>(), recorded);

    for line in ["vlan_id = 30", "on_boot       = false", "mtu        = 1400"] {
        project.edit(line, "");
    }
    project.edit(r#"tags        = ["db", "prod"]"#, "");
    project.edit(r#"description = "Made from an ISO.\nTwo lines.\n""#, "");
    project.apply().says("0 added, 4 changed, 0 destroyed");
    let config = |id, key| proxmox.vm(id).unwrap().config.get(key).cloned().unwrap_or_default();
    assert!(!config(104, "net0").contains("tag="));
    assert!(!config(107, "net1").contains("mtu="));
    assert_eq!([config(102, "tags"), config(106, "onboot")], ["", "1"]);

    project.edit("download_file.img.id", "download_file.installer.id");
    let plan = project.plan();
    assert_eq!(plan.changes(), ["proxmox_virtual_environment_vm.template: delete, create"]);
}
