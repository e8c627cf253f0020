//! Telmate's schemas, and states that its releases wrote.

use serde_json::Value;

use super::assert_takes_the_schema_of;
use crate::recorded_vms::{read_recorded, restore_vms};
use crate::schemas::{ours, recorded};
use crate::support::upstream::TELMATE;
use crate::support::{Cli, Project, World};

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn every_argument_of_the_last_release_is_there() {
    assert_takes_the_schema_of(recorded("telmate-2.9.14"));
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn every_setting_of_version_3_is_there() {
    let [theirs, ours] = [recorded("telmate-3.0.2-rc09"), ours(TELMATE)]
        .map(|mut schema| schema["provider"]["block"]["attributes"].take());
    for (name, setting) in theirs.as_object().unwrap() {
        assert_eq!(ours[name]["type"], setting["type"], "{name}");
    }
}

fn switched(world: &World, cli: Cli, release: &str, hcl: &str) -> Project {
    let project = world.project(cli, hcl);
    let state = read_recorded(release, "terraform.tfstate");
    project.put("terraform.tfstate", &state.replace("telmate/proxmox", "slipway/proxmox"));
    project
}

#[track_caller]
fn apply_without_a_write(world: &World, project: &Project) {
    let earlier = world.lab().proxmox().requests().len();
    project.try_apply().ok().says("0 added, 0 changed, 0 destroyed");
    let requests = world.lab().proxmox().requests().split_off(earlier);
    assert!(requests.iter().all(|request| request.method == "GET"), "{requests:#?}");
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn the_recorded_vms_stay_as_they_are_and_then_follow_the_hcl_in_place() {
    // 2.9.11 wrote the configs that 2.9.3 did, with other MAC addresses.
    for (release, configs, cli) in [
        ("telmate-2.9.3", "telmate-2.9.3", Cli::Tofu),
        ("telmate-2.9.11", "telmate-2.9.3", Cli::Terraform),
        ("telmate-2.9.14", "telmate-2.9.14", Cli::Tofu),
    ] {
        let world = World::start();
        restore_vms(&world, &read_recorded(configs, "vm-configs.txt"));
        let project = switched(&world, cli, release, &read_recorded(release, "main.tf"));
        let kept = |state: Value| {
            ["clone_wait", "additional_wait", "preprovision", "boot"].map(|it| state[it].clone())
        };
        let stored = kept(project.state("proxmox_vm_qemu.clone"));
        apply_without_a_write(&world, &project);

        let vm = |id| world.lab().proxmox().vm(id).unwrap();
        let untouched = [201, 204].map(|id| vm(id).config);
        for line in ["tag    = 30", "onboot      = true", r#"tags        = "k3s;server""#] {
            project.edit(line, "");
        }
        project.edit("192.0.2.202/24", "192.0.2.205/24");
        project.edit(r#"cache   = "writeback""#, "backup = false");
        project.apply().says("0 added, 2 changed, 0 destroyed");
        let config = vm(202).config;
        assert_eq!(config["ipconfig0"], "ip=192.0.2.205/24,gw=192.0.2.1");
        assert_eq!((&*config["onboot"], config.get("tags")), ("0", None));
        assert!(!config["net0"].contains("tag="));
        assert_eq!(vm(203).config["virtio1"], "local:203/vm-203-disk-0.qcow2,backup=0,size=4G");
        assert_eq!([201, 204].map(|id| vm(id).config), untouched);
        assert_eq!(kept(project.state("proxmox_vm_qemu.clone")), stored);
    }
}

/// `proxmox_vm.NAME`, in the place of `proxmox_vm_qemu.NAME`.
fn moved(name: &str, node: &str) -> String {
    format!(
        "resource \"proxmox_vm\" \"{name}\" {{ node_name = \"{node}\" }}
         moved {{\nfrom = proxmox_vm_qemu.{name}\nto = proxmox_vm.{name}\n}}\n"
    )
}

#[test]
#[ignore = "needs CONFORMANCE_DIR"]
fn the_recorded_vms_move_to_proxmox_vm() {
    let world = World::start();
    restore_vms(&world, &read_recorded("telmate-2.9.14", "vm-configs.txt"));
    let hcl = ["iso", "clone", "many", "plain"].map(|name| moved(name, "pve01")).concat();
    apply_without_a_write(&world, &switched(&world, Cli::Terraform, "telmate-2.9.14", &hcl));

    let proxmox = world.lab().proxmox();
    for (id, name, node) in [("301", "web", "pve01"), ("302", "uefi", "pve02")] {
        let path = format!("/nodes/{node}/qemu");
        world.wait(proxmox.call("POST", &path, &[("vmid", id), ("name", name)])).unwrap();
    }
    let hcl = moved("clone", "pve01") + &moved("uefi", "pve02");
    let project = switched(&world, Cli::Tofu, "telmate-3.0.2-rc09", &hcl);
    apply_without_a_write(&world, &project);
    assert_eq!(["proxmox_vm.clone", "proxmox_vm.uefi"].map(|it| project.id(it)), ["301", "302"]);
}
