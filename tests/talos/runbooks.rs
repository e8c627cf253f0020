//! `docs/runbooks` for `talos_machine_config`, word for word, each after the failure that it is about.

use crate::cluster::{CONTROL_PLANES, Cluster};
use crate::support::manual::Reader;
use crate::support::{Cli, World};

fn running_example() -> Cluster {
    let world = World::start();
    let project = world.example(Cli::Tofu, "talos-proxmox");
    let cluster = Cluster::of(world, project);
    cluster.apply();
    ["kubeconfig", "talosconfig"].into_iter().for_each(|name| cluster.save_output(name));
    cluster.kubectl("create secret generic kept --from-literal=a=b");
    cluster
}

#[track_caller]
fn assert_recovered(cluster: &Cluster) {
    cluster.kubectl("get secret kept -o jsonpath={.data.a}").says("Yg==");
    assert_eq!(cluster.members(12), ["cp1", "cp2", "cp3"]);
    cluster.assert_settled();
}

#[test]
fn a_dead_node_and_a_retired_hypervisor() {
    let cluster = running_example();
    let reader = Reader::new(&cluster.world, &cluster);
    cluster.power_off(12);
    reader.follow("docs/runbooks/dead-node.md", "With the node resources");
    assert_recovered(&cluster);

    let boots = cluster.boots();
    reader.follow("docs/runbooks/hypervisors.md", "With the node resources");
    let vm_id = cluster.id("proxmox_vm.node[\"cp3\"]").parse().unwrap();
    assert_eq!(cluster.world.lab().proxmox().vm(vm_id).unwrap().node, "pve02");
    assert_eq!(cluster.boots(), boots);
    assert_recovered(&cluster);
}

#[test]
fn a_lost_quorum_and_a_total_loss() {
    let cluster = running_example();
    let reader = Reader::new(&cluster.world, &cluster);
    [12, 13].into_iter().for_each(|host| cluster.power_off(host));
    reader.follow("docs/runbooks/lost-quorum.md", "Recover Talos from the survivor");
    assert_recovered(&cluster);

    cluster.talosctl(CONTROL_PLANES[0], &["etcd", "snapshot", "backup.snapshot"]).ok();
    let proxmox = cluster.world.lab().proxmox();
    for name in ["cp1", "cp2", "cp3"] {
        let vm = cluster.state(&format!("proxmox_vm.node[\"{name}\"]"));
        let path = format!("/nodes/{}/qemu/{}", vm["node_name"].as_str().unwrap(), vm["vm_id"]);
        cluster.world.wait(proxmox.call("POST", &format!("{path}/status/stop"), &[])).unwrap();
        cluster.world.wait(proxmox.call("DELETE", &path, &[])).unwrap();
    }
    reader.follow("docs/runbooks/total-loss.md", "Restore Talos");
    assert_recovered(&cluster);
}
