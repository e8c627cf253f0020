//! From an empty Proxmox to a running cluster, and back.

use slipway_lab::faults::{Api, CallFault};

use crate::cluster::Cluster;
use crate::story::step;
use crate::support::{Cli, World};

const NAMES: [&str; 5] = ["cp1", "cp2", "cp3", "worker1", "worker2"];

#[test]
fn the_example_lives_and_leaves_nothing() {
    lives_and_leaves_nothing(Cli::Tofu);
}

fn lives_and_leaves_nothing(cli: Cli) {
    let world = World::start();
    let volumes = |world: &World| format!("{:?}", world.lab().proxmox().volumes());
    let before = volumes(&world);
    let project = world.example(cli, "talos-proxmox");
    let cluster = Cluster::of(world, project);
    step(&cluster, it_makes_a_cluster);
    step(&cluster, a_label_a_tag_and_an_import_reboot_nothing);
    step(&cluster, a_replaced_vm_rejoins);
    step(&cluster, replacing_every_control_plane_is_refused);
    step(&cluster, it_is_restored_after_two_vms_are_lost);

    cluster.traced("destroy");
    assert_eq!(cluster.world.lab().proxmox().vm_ids(), [9000]);
    assert_eq!(volumes(&cluster.world), before);
    assert!(cluster.world.lab().talos().nodes().is_empty());
}

fn it_makes_a_cluster(cluster: &Cluster) {
    cluster.traced("apply").never_says("Warning");
    cluster.assert_settled();
    ["kubeconfig", "talosconfig"].into_iter().for_each(|name| cluster.save_output(name));
    assert_eq!(cluster.node_names(), NAMES);
    cluster.kubectl("wait nodes --all --for=condition=Ready --timeout=60s");
    cluster.kubectl("config view").says(&format!("https://{}:6443", cluster.address(10)));
    assert_eq!(cluster.members(12), ["cp1", "cp2", "cp3"]);
    assert_eq!(cluster.times_bootstrapped(), 1);
    for host in [11, 21] {
        cluster.put("applied.yaml", &cluster.config_of(host));
        cluster
            .exec("talosctl", &["validate", "--strict", "-m", "cloud", "-c", "applied.yaml"])
            .ok();
    }
}

fn a_label_a_tag_and_an_import_reboot_nothing(cluster: &Cluster) {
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
}

fn a_replaced_vm_rejoins(cluster: &Cluster) {
    cluster.kubectl("create configmap kept");
    cluster.run(&["apply", "-auto-approve", "-replace=proxmox_vm.node[\"cp3\"]"]).ok();
    cluster.assert_settled();
    assert_eq!(cluster.members(13), NAMES[..3]);
    assert_eq!(cluster.node_names(), NAMES);
    cluster.kubectl("get configmap kept");
}

fn replacing_every_control_plane_is_refused(cluster: &Cluster) {
    let all = ["cp1", "cp2", "cp3"].map(|name| format!("-replace=proxmox_vm.node[\"{name}\"]"));
    cluster.run(&["plan", &all[0], &all[1]]).ok().says("replaces several control planes");
    cluster
        .run(&["plan", &all[0], &all[1], &all[2]])
        .fails()
        .says("would destroy the cluster's data");
}

fn it_is_restored_after_two_vms_are_lost(cluster: &Cluster) {
    cluster.talosctl(11, &["etcd", "snapshot", "saved.snapshot"]).ok();
    [12, 13].into_iter().for_each(|host| cluster.power_off(host));
    cluster.reset_by_hand(11, "--graceful=false");
    cluster.edit("  machine_id ", "restore_snapshot = \"saved.snapshot\"\nmachine_id ");
    let lost = ["cp2", "cp3"].map(|name| format!("-replace=proxmox_vm.node[\"{name}\"]"));
    let restored = cluster
        .run(&["apply", "-auto-approve", "-target=talos_machine_config.node", &lost[0], &lost[1]])
        .ok();
    restored.says("restores the cluster").never_says("empty cluster");
    cluster.kubectl("wait nodes --all --for=condition=Ready --timeout=60s");
    assert_eq!(cluster.members(13), NAMES[..3]);
    cluster.kubectl("get configmap kept");
    cluster.edit("restore_snapshot = \"saved.snapshot\"", "");
    cluster.apply().says("0 destroyed");
}

#[test]
fn the_example_makes_a_cluster_though_replies_are_lost() {
    let world = World::start();
    let project = world.example(Cli::Terraform, "talos-proxmox");
    let nodes = r#"nodes = {
        cp1     = { role = "controlplane", host = "pve01", number = 11 }
        worker1 = { role = "worker", host = "pve02", number = 21 }
    }"#;
    project.put("terraform.tfvars", nodes);
    outlives_lost_replies(&Cluster::of(world, project), &["cp1"], &["worker1"]);
}

fn outlives_lost_replies(cluster: &Cluster, control_planes: &[&str], workers: &[&str]) {
    let lost_replies = cluster.world.lose_proxmox_replies();
    cluster.world.lab().talos().inject(Api::Talos, 20, CallFault::LostReply);
    cluster.traced("apply").never_says("Warning");
    assert!(lost_replies.hits() > 0 && cluster.world.lab().talos().fault_has_struck());
    cluster.assert_settled();
    ["kubeconfig", "talosconfig"].into_iter().for_each(|name| cluster.save_output(name));
    assert_eq!(cluster.node_names(), [control_planes, workers].concat());
    assert_eq!(cluster.members(11), control_planes);
    cluster.traced("destroy");
    assert_eq!(cluster.world.lab().proxmox().vm_ids(), [9000]);
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn the_example_lives_with_terraform() {
        lives_and_leaves_nothing(Cli::Terraform);
    }
}

mod conformance {
    use super::*;
    use crate::cluster::TALOSCONFIG;
    use crate::support::conformance_dir;

    mod soak {
        use super::*;

        #[test]
        #[ignore = "long, and needs CONFORMANCE_DIR"]
        fn the_designs_own_hcl_applies_and_a_replaced_vm_rejoins() {
            let dir = conformance_dir();
            let design = std::fs::read_to_string(dir.join("design.md")).unwrap();
            let world = World::start();
            // That HCL leaves its endpoint to the user.
            world.balance(10);
            let project = world.empty_project(Cli::Tofu);
            project.put(
                "main.tf",
                design.split("```hcl").nth(1).unwrap().split("```").next().unwrap(),
            );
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
            let cluster = Cluster::of(world, project).bootstrapped();
            cluster.kubectl("create configmap kept");

            cluster.run(&["apply", "-auto-approve", "-replace=proxmox_vm.node[\"cp1\"]"]).ok();
            cluster.assert_settled();
            assert_eq!(cluster.members(11), ["cp1", "cp2", "cp3"]);
            assert_eq!(cluster.node_names(), ["cp1", "cp2", "cp3", "w1"]);
            cluster.kubectl("get configmap kept");
            replacing_every_control_plane_is_refused(&cluster);
            cluster.destroy();
        }
    }
}
