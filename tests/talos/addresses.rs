//! Nodes behind floating addresses, on leases, known by name, and in containers.

use slipway_lab::talos::{Hardware, Mode};

use crate::cluster::{Cluster, NODES, resource};
use crate::peer::PEER;
use crate::support::Cli;

/// Host 11 has the floating address, or the lease, of host 111.
const OTHER_ADDRESS: &str = r#"endpoint = "NET.1${each.key}""#;
const STATIC_ADDRESS: &str = r#"config_patches = [yamlencode({ machine = { network = {
    interfaces = [{ interface = "eth0", addresses = ["NET.${each.key}/24"] }] } } })]"#;

impl Cluster {
    fn hardware(&self, host: u8) -> Hardware {
        Hardware::new(self.world.lab().address(host))
    }

    /// Declares nodes whose machines are not at their addresses.
    fn declare(&self, hosts: &[u8]) {
        self.put("terraform.tfvars", &format!("hosts = {hosts:?}"));
    }

    /// Applies with a hosts file of its own, so that no name is asked of a DNS server.
    fn apply_knowing(&self, hosts: &[u8]) -> crate::support::Ran {
        let lines = hosts.iter().map(|host| format!("NET.{host} n{host}.lab.test\n"));
        self.put("hosts", &lines.collect::<String>());
        let script = "mount --bind hosts /etc/hosts && tofu apply -auto-approve";
        self.exec("unshare", &["--mount", "sh", "-c", script])
    }
}

fn behind_floating_addresses(hosts: &[u8]) -> Cluster {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[]);
    for host in hosts {
        let floating = Some(cluster.world.lab().address(host + 100));
        cluster.add_machine(Hardware { floating, ..cluster.hardware(*host) });
    }
    cluster.add(&format!("{OTHER_ADDRESS}\nadditional_sans = [\"NET.1${{each.key}}\"]"));
    cluster
}

#[test]
fn nodes_that_each_have_a_floating_address_make_a_cluster_and_a_worker_leaves_it_drained() {
    let mut cluster = behind_floating_addresses(&[11, 12, 13, 21]);
    cluster.set_hosts(&[11, 12, 13, 21]);
    cluster.apply();
    cluster.log_in_at(111);
    assert_eq!(cluster.members(111), ["n11", "n12", "n13"]);

    cluster.run_pod_on("n21");
    cluster.kubectl("wait pod/web --for=condition=Ready");
    cluster.set_hosts(&[11, 12, 13]);
    cluster.set_env("TF_LOG_PROVIDER", "info");
    cluster.apply().says("draining");
    assert_eq!(cluster.node_names(), ["n11", "n12", "n13"]);
}

#[test]
fn a_node_reaches_the_control_planes_at_the_endpoints_that_it_is_given() {
    let cluster = behind_floating_addresses(&[11, 12, 21]);
    cluster.set_hosts(&[11, 12, 21]);
    cluster.add(r#"control_plane_endpoints = { "NET.11" = "NET.111", "NET.19" = "NET.112" }"#);
    cluster.run(&["plan"]).says("is not in `control_plane_nodes`");
    cluster.edit("NET.19", "NET.12");
    // The first must hear from the second, which has no config yet.
    cluster.run(&["apply", "-auto-approve", "-parallelism=1"]).ok();
    cluster.assert_settled();
    cluster.log_in_at(111);
    assert_eq!(cluster.node_names(), ["n11", "n12", "n21"]);
}

#[test]
fn a_machine_is_installed_at_its_lease_and_found_at_its_static_address() {
    for hcl in [NODES, PEER] {
        let cluster = Cluster::planned(Cli::Tofu, hcl, &[]);
        let machine = cluster.add_machine(Hardware { leased: true, ..cluster.hardware(111) });
        cluster.declare(&[11]);
        cluster.add(&format!("{OTHER_ADDRESS}\n{STATIC_ADDRESS}"));
        cluster.apply();
        assert_eq!(machine.address().to_string(), cluster.address(11));
        if hcl == NODES {
            cluster.power_off(11);
            let next_tenant = cluster.add_machine(cluster.hardware(111));
            cluster.world.wait(next_tenant.wait_for(Mode::Maintenance));
            cluster.assert_settled().says("was not refreshed");
        }
    }
}

#[test]
fn a_blank_control_plane_does_not_pass_for_the_worker_that_it_is_to_forward_to() {
    let hcl = NODES.replace("create = \"150s\"", "create = \"3s\"");
    let cluster = Cluster::planned(Cli::Tofu, &hcl, &[11]);
    cluster.await_maintenance(11);
    cluster.declare(&[11, 21]);
    cluster.add(&format!("endpoint = \"NET.11\"\n{STATIC_ADDRESS}"));
    cluster.run(&["apply", "-auto-approve", &format!("-target={}", resource(21))]);
    assert_eq!(cluster.calls("ApplyConfiguration"), [""; 0]);
    assert!(!cluster.calls("List").is_empty(), "it never looked at the endpoint");
}

#[test]
fn a_node_that_is_declared_at_its_lease_is_told_where_it_has_moved() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[]);
    cluster.add_machine(Hardware { leased: true, ..cluster.hardware(11) });
    cluster.declare(&[11]);
    cluster.add(&STATIC_ADDRESS.replace("NET.$", "NET.1$"));
    cluster.try_apply().fails_with(&format!("has moved it to {}", cluster.address(111)));
}

#[test]
fn a_dead_control_plane_that_is_known_by_name_leaves_etcd() {
    if !crate::support::hosts::can_run_hosts() {
        return;
    }
    let by_name = NODES
        .replace("\"NET.${host}\"", "\"n${host}.lab.test\"")
        .replace("\"NET.${each.key}\"", "\"n${each.key}.lab.test\"");
    let all = [11, 12, 13];
    let cluster = Cluster::planned(Cli::Tofu, &by_name, &all);
    cluster.add("additional_sans = [\"n${each.key}.lab.test\"]");
    cluster.apply_knowing(&all).ok();
    cluster.log_in();

    cluster.power_off(13);
    cluster.set_hosts(&[11, 12]);
    cluster.apply_knowing(&all).ok();
    assert_eq!(cluster.members(11), ["n11", "n12"]);
    assert_eq!(cluster.node_names(), ["n11", "n12"]);
}

#[test]
fn talos_in_a_container_needs_no_install_disk_and_is_stopped_by_a_destroy() {
    let nodes = NODES.replace("install_disk        = \"/dev/sda\"", "");
    for hcl in [PEER, &nodes] {
        let cluster = Cluster::planned(Cli::Tofu, hcl, &[]);
        cluster.add_machine(Hardware::container(cluster.world.lab().address(11)));
        cluster.set_hosts(&[11]);
        cluster.apply();
        if hcl != PEER {
            cluster.add("config_patches = [\"machine: {nodeLabels: {a: b}}\"]");
            cluster.apply().never_says("no install disk");
            cluster.destroy().says("stopped and not wiped");
        }
    }
}
