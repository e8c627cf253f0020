//! From an empty Proxmox to a running cluster, and back.

use slipway_lab::faults::{Api, CallFault};

use crate::cluster::{Cluster, TALOSCONFIG};
use crate::support::{Cli, World, conformance_dir};

fn lives_and_leaves_nothing(cli: Cli) {
    let world = World::start();
    let volumes = |world: &World| format!("{:?}", world.lab().proxmox().volumes());
    let before = volumes(&world);
    let project = world.example(cli, "talos-proxmox");
    let cluster = Cluster::of(world, project);

    cluster.traced("apply").never_says("Warning");
    cluster.assert_settled();
    ["kubeconfig", "talosconfig"].into_iter().for_each(|name| cluster.save_output(name));
    assert_eq!(cluster.node_names(), ["cp1", "cp2", "cp3", "worker1", "worker2"]);
    cluster.kubectl("wait nodes --all --for=condition=Ready --timeout=60s");
    cluster.kubectl("config view").says(&format!("https://{}:6443", cluster.address(10)));
    assert_eq!(cluster.members(12), ["cp1", "cp2", "cp3"]);
    assert_eq!(cluster.times_founded(), 1);
    for host in [11, 21] {
        cluster.put("applied.yaml", &cluster.config_of(host));
        cluster
            .exec("talosctl", &["validate", "--strict", "-m", "cloud", "-c", "applied.yaml"])
            .ok();
    }

    let boots = cluster.boots();
    cluster.edit("config_patches = [", "config_patches = [\"machine: {nodeLabels: {tier: a}}\",");
    cluster.edit("reboot_group ", "tags = [\"talos\"]\nreboot_group ");
    cluster.apply();
    cluster.kubectl("wait nodes --all --for=jsonpath={.metadata.labels.tier}=a --timeout=60s");

    let (vm, node) = ("proxmox_vm.node[\"cp2\"]", "talos_machine_config.node[\"cp2\"]");
    let vm_id = format!("pve02/{}", cluster.state(vm)["vm_id"]);
    cluster.run(&["state", "rm", vm, node]).ok();
    cluster.run(&["import", vm, &vm_id]).ok();
    cluster.run(&["import", node, &cluster.address(12)]).ok();
    cluster.apply().says("0 added").says("0 destroyed");
    assert_eq!(cluster.boots(), boots);

    cluster.traced("destroy");
    assert_eq!(cluster.world.lab().proxmox().vm_ids(), [9000]);
    assert_eq!(volumes(&cluster.world), before);
    assert!(cluster.world.lab().talos().nodes().is_empty());
}

#[test]
fn the_module_makes_a_whole_cluster_from_25_lines() {
    assert!(include_str!("../../examples/talos-proxmox-module/main.tf").lines().count() <= 25);
    let world = World::start();
    let project = world.example(Cli::Tofu, "talos-proxmox-module");
    let cluster = Cluster::of(world, project);
    let lost_replies = cluster.world.lose_proxmox_replies();
    cluster.world.lab().talos().inject(Api::Talos, 20, CallFault::LostReply);
    cluster.traced("apply").never_says("Warning");
    assert!(lost_replies.hits() > 0 && cluster.world.lab().talos().fault_has_struck());
    cluster.assert_settled();
    ["kubeconfig", "talosconfig"].into_iter().for_each(|name| cluster.save_output(name));
    assert_eq!(cluster.node_names(), ["cp1", "cp2", "cp3", "worker1", "worker2"]);
    assert_eq!(cluster.members(11), ["cp1", "cp2", "cp3"]);
    cluster.traced("destroy");
    assert_eq!(cluster.world.lab().proxmox().vm_ids(), [9000]);
}

#[test]
fn the_example_lives_and_leaves_nothing_with_tofu() {
    lives_and_leaves_nothing(Cli::Tofu);
}

#[test]
fn the_example_lives_and_leaves_nothing_with_terraform() {
    lives_and_leaves_nothing(Cli::Terraform);
}

#[test]
fn the_designs_own_hcl_applies_and_a_replaced_vm_rejoins() {
    let Some(dir) = conformance_dir() else { return };
    let design = std::fs::read_to_string(dir.join("design.md")).unwrap();
    let world = World::start();
    let project = world.empty_project(Cli::Tofu);
    project.put("main.tf", design.split("```hcl").nth(1).unwrap().split("```").next().unwrap());
    project.put("talosconfig.tf", TALOSCONFIG);
    project.put(
        "locals.tf",
        r#"locals {
          vip               = "NET.10"
          control_plane_ips = ["NET.11", "NET.12", "NET.13"]
          nodes = {
            cp1 = { host = "pve01", ip = "NET.11", role = "controlplane" }
            cp2 = { host = "pve02", ip = "NET.12", role = "controlplane" }
            cp3 = { host = "pve03", ip = "NET.13", role = "controlplane" }
            w1  = { host = "pve01", ip = "NET.21", role = "worker" }
          }
        }"#,
    );
    project.init();
    let cluster = Cluster::of(world, project).founded();
    cluster.kubectl("create configmap kept");

    cluster.run(&["apply", "-auto-approve", "-replace=proxmox_vm.node[\"cp1\"]"]).ok();
    cluster.assert_settled();
    assert_eq!(cluster.members(11), ["cp1", "cp2", "cp3"]);
    assert_eq!(cluster.node_names(), ["cp1", "cp2", "cp3", "w1"]);
    cluster.kubectl("get configmap kept");

    let all = ["cp1", "cp2", "cp3"].map(|name| format!("-replace=proxmox_vm.node[\"{name}\"]"));
    cluster.run(&["plan", &all[0], &all[1]]).ok().says("replaces several control planes");
    cluster.run(&["plan", &all[0], &all[1], &all[2]]).says("would destroy the cluster's data");
    cluster.destroy();
}
