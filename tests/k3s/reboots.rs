//! A node that boots again.

use slipway_lab::hosts::{Image, Machine, Seed};

use crate::cluster::Cluster;
use crate::story::step;
use crate::support::Cli;
use crate::support::hosts::{Shell, SshKey};

#[test]
#[ignore = "needs root"]
fn a_node_is_still_managed_after_a_boot() {
    let cluster = Cluster::planned(Cli::Tofu, &[11]);
    cluster.add("cluster", "sqlite = true");
    cluster.apply();
    step(&cluster, a_k3s_that_holds_up_the_boot_is_repaired);
    step(&cluster, new_cloud_init_data_leaves_the_host_its_keys);
}

fn boot_again(cluster: &Cluster) {
    cluster.power_off(11);
    cluster.world.wait(cluster.host(11).power_on()).unwrap();
    cluster.host(11).until("systemctl is-active ssh");
}

fn a_k3s_that_holds_up_the_boot_is_repaired(cluster: &Cluster) {
    let host = cluster.host(11);
    host.sh("echo 'token-file: /absent' >/etc/rancher/k3s/config.yaml").ok();
    boot_again(cluster);
    host.until("journalctl -b -u k3s | grep 'Waiting for file'");
    host.sh("test ! -e /run/cloud-init/result.json").ok();
    cluster.apply().says("the service is not running");
}

/// Proxmox makes the instance ID from the data that it generates.
fn new_cloud_init_data_leaves_the_host_its_keys(cluster: &Cluster) {
    let (host, added) = (cluster.host(11), SshKey::generate());
    let seed = Seed::new("n11", &added.user_data("k3s")).with("meta-data", "instance-id: other");
    host.refit(Machine { address: host.address(), seed, image: Image::Template });
    boot_again(cluster);
    host.wait_for_cloud_init();
    host.sh("cat /home/k3s/.ssh/authorized_keys").says(&added.public);
    cluster.assert_settled().never_says("Warning");
}
