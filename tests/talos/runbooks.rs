//! `docs/runbooks` for `talos_machine_config`, word for word, each after the failure that it is about.

use crate::cluster::Cluster;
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
fn a_dead_node_a_retired_hypervisor_and_a_dead_one() {
    let cluster = running_example();
    let reader = Reader::new(&cluster.world, &cluster);
    cluster.power_off(12);
    reader.follow("docs/runbooks/dead-node.md", "With the node resources");
    assert_recovered(&cluster);

    let (boots, proxmox) = (cluster.boots(), cluster.world.lab().proxmox());
    let host_of = |name| {
        let vm_id = cluster.id(&format!("proxmox_vm.node[\"{name}\"]")).parse().unwrap();
        proxmox.vm(vm_id).unwrap().node
    };
    reader.follow("docs/runbooks/hypervisors.md", "Move a VM off a host that works");
    assert_eq!((host_of("worker1"), cluster.boots()), ("pve02".into(), boots));

    cluster.world.wait(proxmox.kill_node("pve03")).unwrap();
    proxmox.refresh_statistics();
    reader.follow("docs/runbooks/hypervisors.md", "Rebuild the VMs of a dead host");
    assert_eq!(host_of("cp3"), "pve01");
    assert_recovered(&cluster);
}

#[test]
fn a_lost_quorum_and_a_total_loss() {
    let cluster = running_example();
    let reader = Reader::new(&cluster.world, &cluster);
    [12, 13].into_iter().for_each(|host| cluster.power_off(host));
    reader.follow("docs/runbooks/lost-quorum.md", "Recover Talos from the survivor");
    assert_recovered(&cluster);

    cluster.talosctl(11, &["etcd", "snapshot", "backup.snapshot"]).ok();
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
