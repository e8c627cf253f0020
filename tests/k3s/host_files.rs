//! What the scripts do to a host, on an agent that has no cluster to join.

use slipway_lab::hosts::{Host, Image, Machine, Seed};

use crate::by_hand::put;
use crate::story::step;
use crate::support::hosts::Shell;
use crate::support::{Cli, World};

const VOLUME: &str = "0a1b2c3d-0000-4000-8000-0123456789ab";

const HCL: &str = r#"
resource "k3s_cluster" "this" {
  name     = "lab"
  endpoint = "https://NET.11:6443"
}

data "k3s_cloud_init" "agent" {
  cluster = k3s_cluster.this.handle
  role    = "agent"
  version = "v1.34.3+k3s1"
}

output "script" {
  value     = data.k3s_cloud_init.agent.script
  sensitive = true
}"#;

#[test]
#[ignore = "needs root"]
fn a_host_is_prepared_for_k3s_and_loses_nothing_else_with_it() {
    let world = World::with_hosts();
    let (address, seed) = (world.lab().address(21), Seed::new("n21", "").with("volumes", VOLUME));
    let machine = Machine { address, seed, image: Image::Template };
    let host = world.wait(world.hosts().add(machine)).unwrap();
    let project = world.project(Cli::Tofu, HCL);
    project.try_apply().ok();
    host.wait_for_cloud_init();
    put(&host, "/usr/local/sbin/restorecon", "#!/bin/sh\necho \"$@\" >>/srv/labelled");
    put(&host, "/srv/install.sh", project.output("script").as_str().unwrap());
    host.sh("sh /srv/install.sh").ok();

    step(&host, new_folders_are_labelled_for_selinux);
    step(&host, k3s_does_not_start_without_its_data_volume);
    step(&host, the_links_and_rules_of_a_cni_go_with_it);
    step(&host, an_uninstall_spares_a_linked_disk_and_a_mount_with_a_space);
    step(&host, the_example_finds_a_scsi_volume_and_fails_without_it);
}

fn new_folders_are_labelled_for_selinux(host: &Host) {
    host.sh("cat /srv/labelled").says("-R /var/lib/rancher/k3s /var/lib/cni /var/lib/kubelet");
}

fn k3s_does_not_start_without_its_data_volume(host: &Host) {
    put(host, "/etc/fstab", "none /var/lib/rancher nosuchfs nofail");
    let start = "systemctl stop k3s-agent; systemctl daemon-reload
                 timeout 10 systemctl start k3s-agent";
    host.sh(start).says("A dependency job for k3s-agent.service failed");
    host.sh(": >/etc/fstab; systemctl daemon-reload").ok();
}

fn the_links_and_rules_of_a_cni_go_with_it(host: &Host) {
    let script = "ip link add cilium_host type veth peer name cilium_net
        iptables -N CILIUM_INPUT; iptables -A INPUT -j CILIUM_INPUT; iptables -N OWN
        k3s-killall.sh; ip link; iptables-save";
    host.sh(script).ok().says(":OWN").never_says("cilium").never_says("CILIUM");
}

fn an_uninstall_spares_a_linked_disk_and_a_mount_with_a_space(host: &Host) {
    let script = r#"cd /srv
        mkdir -p share disk/{photos,pods/a} '/var/lib/rancher/k3s/storage/my 1st share'
        touch share/kept disk/photos/kept disk/pods/a/gone
        mount --bind share '/var/lib/rancher/k3s/storage/my 1st share'
        rm -rf /var/lib/kubelet; ln -s /srv/disk /var/lib/kubelet
        k3s-agent-uninstall.sh
        find share disk -type f | sort; ls /var/lib/rancher/k3s"#;
    assert_eq!(host.sh(script).ok().stdout, "disk/photos/kept\nshare/kept\nstorage\n");
}

fn the_example_finds_a_scsi_volume_and_fails_without_it(host: &Host) {
    put(host, "/srv/mount.sh", include_str!("../../examples/k3s-openstack/mount-volume.sh"));
    let missing = host.sh("sleep() { :; }; set -- another; . /srv/mount.sh");
    missing.fails().says("no disk has the serial another");
    host.sh(&format!("sh /srv/mount.sh {VOLUME}; findmnt /var/lib/rancher")).ok().says(VOLUME);
}
