//! Where the modules put their VMs. Only the VMs are applied, so no cluster runs.

use crate::support::hosts::SshKey;
use crate::support::{Cli, Project, World};

const VMS: &str = "-target=module.cluster.proxmox_vm.node";

#[test]
fn the_talos_module_keeps_its_vms_whatever_becomes_of_the_hosts() {
    let world = World::start();
    keeps_its_vms(&world, &world.example(Cli::Tofu, "talos-proxmox-module"), "worker1");
}

#[test]
fn the_k3s_module_keeps_its_vms_whatever_becomes_of_the_hosts() {
    let world = World::start();
    let project = world.example(Cli::Terraform, "k3s-proxmox");
    let key = SshKey::generate();
    project.put("key.auto.tfvars", &format!("ssh_key_file = {:?}", key.path()));
    keeps_its_vms(&world, &project, "agent1");
}

/// `worker` has the address that ends in 21.
fn keeps_its_vms(world: &World, project: &Project, worker: &str) {
    let proxmox = world.lab().proxmox();
    let vms = || proxmox.vm_ids().into_iter().map(|id| proxmox.vm(id).unwrap());
    let machines = || Vec::from_iter(vms().map(|vm| (vm.config["smbios1"].clone(), vm.starts)));
    let apply = |old: &str, new: &str| {
        project.edit(old, new);
        project.run(&["apply", "-auto-approve", VMS]).ok();
        vms().find(|vm| vm.config["name"].ends_with(worker)).unwrap().node
    };
    assert_eq!(apply(r#""pve02", "pve03"]"#, r#""pve02"]"#), "pve02");
    let first = machines();
    assert_eq!(apply(r#""pve02"]"#, r#""pve02", "pve03"]"#), "pve01");
    assert_eq!(apply(r#"["pve01", "pve02", "pve03"]"#, r#"["pve03", "pve02", "pve01"]"#), "pve03");
    assert_eq!(apply(r#"["pve03", "pve02", "pve01"]"#, r#"["pve02", "pve01"]"#), "pve01");
    assert_eq!(
        apply("gateway  ", &format!("hosts = {{ {worker} = \"pve03\" }}\ngateway")),
        "pve03"
    );
    assert_eq!(machines(), first);

    project.edit("20 + n", "31 + n");
    project.run(&["plan", VMS]).ok().says("0 to add, 2 to change, 0 to destroy");
    project.edit(&format!("{worker} ="), "nobody =");
    project.run(&["plan"]).fails_with("does not have: nobody");
}
