//! The edits that every cluster meets, one apply each.

use serde_json::json;

use crate::distribution::{Distribution, on_both};
use crate::site::{CLUSTER, POOL, Site, says_in_order};
use crate::story::step;
use crate::support::Cli;
use crate::support::hosts::Shell;

const MANIFEST: &str = r#"
    provider "kubernetes" {
      host                   = slipway_cluster.lab.endpoint
      cluster_ca_certificate = slipway_cluster.lab.ca_certificate
      client_certificate     = slipway_cluster.lab.client_certificate
      client_key             = slipway_cluster.lab.client_key
    }
    resource "kubernetes_manifest" "note" {
      manifest = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "note", namespace = "default" }, data = { a = "1" } }
    }"#;

on_both!(a_cluster_is_made_resized_replaced_repaired_and_destroyed, a_cluster_grows_and_shrinks);

fn a_cluster_is_made_resized_replaced_repaired_and_destroyed(on: Distribution) {
    let site = Site::planned(on, Cli::Tofu, 3, Some(2));
    step(&site, it_is_made);
    let site = site.deployed();
    step(&site, a_larger_machine_restarts_each_node_in_turn);
    step(&site, a_new_generation_replaces_each_machine_beside_a_manifest);
    step(&site, deleted_and_stopped_vms_are_repaired);
    step(&site, it_is_destroyed_only_once_it_is_unprotected);
}

fn a_cluster_grows_and_shrinks(on: Distribution) {
    let site = Site::planned(on, Cli::Terraform, 1, Some(2)).running().deployed();
    step(&site, a_single_control_plane_is_replaced_only_with_room_to_surge);
    step(&site, both_grow_and_nothing_else_restarts);
    step(&site, a_named_node_is_replaced_once);
    step(&site, the_least_healthy_nodes_go_first);
}

fn it_is_made(site: &Site) {
    let made = site.traced("apply");
    says_in_order(&made, &["Create lab-cp-1 on", "Join lab-cp-3"]);
    site.assert_settled().never_says("Warning");
    site.log_in();
    site.assert_whole();
    assert_eq!(site.hosts_of("cp"), ["pve01", "pve02", "pve03"]);
    if site.distribution == Distribution::Talos {
        let times =
            site.names("cp").into_iter().map(|it| site.machine(&it).clusters_bootstrapped());
        assert_eq!(times.sum::<u32>(), 1);
    }
    site.kubectl("config view").says(&format!("https://{}:6443", site.world.lab().address(10)));

    let (id, vm) = site.vm("lab-general-2");
    let node = &site.state(POOL)["nodes"]["lab-general-2"];
    let (address, uuid) = (site.address("lab-general-2"), site.uuid("lab-general-2"));
    let host_key = (site.distribution == Distribution::K3s).then(|| {
        let file = "cut -d' ' -f1,2 /etc/ssh/ssh_host_ed25519_key.pub";
        site.host("lab-general-2").sh(file).ok().stdout.trim().to_owned()
    });
    let expected = json!({ "address": address, "host": vm.node, "host_key": host_key, "machine_id": uuid, "vm_id": id });
    assert_eq!(*node, expected);
    assert_eq!(vm.config["tags"], "slipway.lab.general");
    let drives = vm.config.values().filter(|it| it.contains("media=cdrom"));
    assert!(drives.filter(|it| !it.contains("cloudinit")).eq(["none,media=cdrom"]), "{vm:?}");
    // The first steps were taken before there was an API to tell.
    site.kubectl("get events --field-selector involvedObject.name=lab-cp-1")
        .says("Create lab-cp-1 on");
    let system = site.distribution.either("v1.34.3 Talos (v1.12.6)", "v1.34.3+k3s1");
    says_in_order(
        &site.status(),
        &[&format!("lab-general-2 general {address} {system}"), "Ready -"],
    );
}

fn a_larger_machine_restarts_each_node_in_turn(site: &Site) {
    let before = site.vms();
    site.set("cluster.control_plane.machine", json!({ "cores": 4 }));
    site.set("pool.machine", json!({ "memory": 6144, "disk": 50 }));
    let plan = site.plan();
    let steps = ["Drain and restart lab-cp-1: cores from 2 to 4.", "Drain and restart lab-cp-3"];
    says_in_order(&plan.ran, &steps);
    plan.ran.says("lab-general-1: memory from 4096 to 6144 MiB, disk from 40 to 50 GiB");
    for change in plan.json["resource_changes"].as_array().unwrap() {
        assert_ne!(change["change"]["after_unknown"]["nodes"], true);
    }
    site.undisturbed_by(|| {
        assert_eq!(site.running_vms_during("cp", || drop(site.apply())), (2, 3))
    });
    for ((name, id, old), (_, new_id, new)) in before.iter().zip(site.vms()) {
        let (key, value) = if name.contains("-cp-") { ("cores", "4") } else { ("memory", "6144") };
        assert_eq!(
            (new_id, new.starts, &*new.config[key], new.pending.len()),
            (*id, old.starts + 1, value, 0)
        );
    }
    assert!(
        site.vm("lab-general-1").1.config[site.distribution.either("virtio0", "scsi0")]
            .contains("size=50G")
    );
}

fn a_new_generation_replaces_each_machine_beside_a_manifest(site: &Site) {
    site.put("manifest.tf", MANIFEST);
    site.init();
    site.apply();
    site.put("manifest.tf", &MANIFEST.replace("\"1\"", "\"2\""));
    site.set("cluster.control_plane.generation", "2");
    site.set("pool.generation", "2");
    let plan = site.plan();
    let steps = [
        "Create lab-cp-4 on pve01, to replace lab-cp-1",
        "Join lab-cp-4",
        "remove lab-cp-1",
        "machine of lab-cp-1",
        "Create lab-cp-5",
    ];
    says_in_order(&plan.ran, &steps);
    let changes = plan.json["resource_changes"].as_array().unwrap();
    let unknown =
        &changes.iter().find(|it| it["address"] == CLUSTER).unwrap()["change"]["after_unknown"];
    let unknown: Vec<_> = unknown
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, it)| **it == true)
        .map(|(name, _)| name)
        .collect();
    assert_eq!(unknown, ["nodes", "status"]);

    let watch = site.spawn(env!("CARGO_BIN_EXE_slipway"), &["status", "--watch"]);
    let apply = || drop(site.run(&["apply", "saved.plan"]).ok());
    site.undisturbed_by(|| assert_eq!(site.running_vms_during("cp", apply), (3, 4)));
    watch.signal("TERM");
    let watched = watch.finish().says("Joining since").says("Join lab-cp-5 to the cluster");
    watched.says("Ready, cordoned Draining since");
    site.assert_settled();
    assert_eq!(site.names("cp"), ["lab-cp-4", "lab-cp-5", "lab-cp-6"]);
    assert_eq!(site.names("general"), ["lab-general-3", "lab-general-4"]);
    assert_eq!(site.hosts_of("cp"), ["pve01", "pve02", "pve03"]);
    assert_eq!(site.kubectl("get configmap note -o jsonpath={.data.a}").stdout, "2");
    site.run(&["state", "rm", "kubernetes_manifest.note"]).ok();
    site.put("manifest.tf", "");
}

fn deleted_and_stopped_vms_are_repaired(site: &Site) {
    site.recovers_by(|| {
        site.delete_by_hand("lab-cp-5");
        site.by_hand("lab-general-3", "POST", "/status/stop", &[]);
        let applied = site.apply().says("Start lab-general-3, whose machine is off");
        says_in_order(
            &applied,
            &["Remove lab-cp-5, whose machine was deleted", "Create lab-cp-7 on pve02"],
        );
    });
    assert_eq!(site.names("cp"), ["lab-cp-4", "lab-cp-6", "lab-cp-7"]);
    assert!(site.vm("lab-general-3").1.running);
}

fn it_is_destroyed_only_once_it_is_unprotected(site: &Site) {
    site.run(&["destroy", "-auto-approve"]).fails_with("The cluster lab is protected");
    assert_eq!(site.vms().len(), 5);

    site.set("cluster.deletion_protection", false);
    site.set("cluster.drain_timeout", "3s");
    site.apply().never_says("The steps for");
    site.allow_unavailable(0);
    site.claim_volume_on("lab-general-3");
    let destroyed = site.destroy().says("removed with pods still on it");
    site.saved_snapshot(&destroyed, ".snapshot");
    site.assert_nothing_is_left();
}

fn a_single_control_plane_is_replaced_only_with_room_to_surge(site: &Site) {
    site.set("cluster.control_plane.generation", "2");
    site.set("cluster.network.addresses", "NET.11-NET.13");
    site.run(&["plan"])
        .fails_with("There is no room to surge (to add its replacement first): no address")
        .says("only control plane");
    site.set("cluster.network.addresses", "NET.11-NET.40");
    site.kubectl("create configmap settings --from-literal=a=1");
    let manifest = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "settings" }, "data": { "a": "2" } });
    site.set("cluster.manifests", json!({ "settings": manifest.to_string() }));
    site.undisturbed_by(|| {
        assert_eq!(site.running_vms_during("cp", || drop(site.apply())), (1, 2))
    });
    assert_eq!(site.names("cp"), ["lab-cp-2"]);
    assert_eq!(site.kubectl("get configmap settings -o jsonpath={.data.a}").stdout, "2");
}

fn both_grow_and_nothing_else_restarts(site: &Site) {
    let lives = site.lives();
    site.set("cluster.control_plane.size", 3);
    site.set("pool.size", 4);
    site.undisturbed_by(|| drop(site.apply()));
    assert_eq!(
        (site.hosts_of("cp"), site.names("general").len()),
        (["pve01", "pve02", "pve03"].map(String::from).into(), 4)
    );
    assert!(lives.iter().all(|it| site.lives().contains(it)));
}

fn a_named_node_is_replaced_once(site: &Site) {
    site.set("pool.replace", json!(["lab-general-9"]));
    site.run(&["plan"]).fails_with("It has lab-general-1, lab-general-2");
    site.set("pool.replace", json!(["lab-general-2"]));
    site.undisturbed_by(|| drop(site.apply().says("to replace lab-general-2")));
    assert_eq!(site.names("general"), [1, 3, 4, 5].map(|it| format!("lab-general-{it}")));
}

fn the_least_healthy_nodes_go_first(site: &Site) {
    site.by_hand("lab-general-1", "POST", "/status/stop", &[]);
    site.set("pool.size", 3);
    site.recovers_by(|| drop(site.apply().never_says("Start lab-general-1")));
    assert_eq!(site.names("general"), [3, 4, 5].map(|it| format!("lab-general-{it}")));

    site.set("cluster.control_plane.size", 1);
    site.set("pool.size", 2);
    site.undisturbed_by(|| drop(site.apply()));
    assert_eq!((site.names("cp").len(), site.names("general").len()), (1, 2));
}
