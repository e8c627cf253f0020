//! Nodes behind floating addresses, on leases, known by name, and in containers.

use slipway_lab::talos::{Hardware, Mode};

use crate::cluster::{Cluster, NODES};
use crate::story::step;
use crate::support::Cli;

/// Host 11 has the floating address, or the lease, of host 111.
const OTHER_ADDRESS: &str = r#"endpoint = "NET.1${each.key}""#;
const STATIC_ADDRESS: &str = r#"config_patches = [yamlencode({ machine = { network = {
    interfaces = [{ interface = "eth0", addresses = ["NET.${each.key}/24"] }] } } })]"#;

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
fn nodes_behind_floating_addresses_make_a_cluster() {
    let mut cluster = behind_floating_addresses(&[11, 12, 21]);
    cluster.set_hosts(&[11, 12, 21]);
    cluster.set_env("TF_LOG_PROVIDER", "info");
    step(&cluster, a_node_reaches_the_control_planes_at_the_endpoints_that_it_is_given);

    cluster.edit("control_plane_endpoints", "# control_plane_endpoints");
    cluster.apply();
    a_worker_leaves_drained(&cluster, &[11, 12]);
}

fn a_node_reaches_the_control_planes_at_the_endpoints_that_it_is_given(cluster: &Cluster) {
    cluster.add(r#"control_plane_endpoints = { "NET.11" = "NET.111", "NET.19" = "NET.112" }"#);
    cluster.run(&["plan"]).fails().says("is not in `control_plane_nodes`");
    cluster.edit("NET.19", "NET.12");
    // The first must hear from the second, which has no config yet.
    cluster.apply_in_single_file();
    cluster.assert_settled();
    cluster.log_in_at(111);
    assert_eq!(cluster.node_names(), ["n11", "n12", "n21"]);
}

fn a_worker_leaves_drained(cluster: &Cluster, control_planes: &[u8]) {
    cluster.run_pod_on("n21");
    cluster.kubectl("wait pod/web --for=condition=Ready");
    cluster.set_hosts(control_planes);
    cluster.apply().says("draining");
    let names: Vec<_> = control_planes.iter().map(|host| format!("n{host}")).collect();
    assert_eq!(cluster.node_names(), names);
}

#[test]
fn a_machine_is_installed_at_its_lease_and_found_at_its_static_address() {
    let cluster = Cluster::planned(Cli::Tofu, NODES, &[]);
    let machine = cluster.add_machine(Hardware { leased: true, ..cluster.hardware(111) });
    cluster.put("terraform.tfvars", "hosts = [11]");
    cluster.add(&format!("{OTHER_ADDRESS}\n{STATIC_ADDRESS}"));
    cluster.apply();
    assert_eq!(machine.address().to_string(), cluster.address(11));

    cluster.power_off(11);
    let next_tenant = cluster.add_machine(cluster.hardware(111));
    cluster.world.wait(next_tenant.wait_for(Mode::Maintenance));
    cluster.assert_settled().says("did not answer a refresh");
}

#[test]
fn talos_in_a_container_needs_no_install_disk_and_is_stopped_by_a_destroy() {
    let nodes = NODES.replace("install_disk        = \"/dev/sda\"", "");
    let cluster = Cluster::planned(Cli::Tofu, &nodes, &[]);
    cluster.add_machine(Hardware::container(cluster.world.lab().address(11)));
    cluster.set_hosts(&[11]);
    cluster.apply();
    cluster.add("config_patches = [\"machine: {nodeLabels: {a: b}}\"]");
    cluster.apply().never_says("no install disk");
    cluster.destroy().says("stopped and not wiped");
}

mod soak {
    use super::*;
    use crate::support::Ran;

    #[test]
    #[ignore = "long: run by make soak"]
    fn three_control_planes_need_only_their_own_floating_addresses() {
        let mut cluster = behind_floating_addresses(&[11, 12, 13, 21]);
        cluster.set_hosts(&[11, 12, 13, 21]);
        cluster.apply();
        cluster.log_in_at(111);
        assert_eq!(cluster.members(111), ["n11", "n12", "n13"]);
        cluster.set_env("TF_LOG_PROVIDER", "info");
        a_worker_leaves_drained(&cluster, &[11, 12, 13]);
    }

    /// Applies with a hosts file of its own, so that no name is asked of a DNS server. That needs root.
    fn apply_knowing(cluster: &Cluster, hosts: &[u8]) -> Ran {
        let lines = hosts.iter().map(|host| format!("NET.{host} n{host}.lab.test\n"));
        cluster.put("hosts", &lines.collect::<String>());
        let script = "mount --bind hosts /etc/hosts && tofu apply -auto-approve";
        cluster.exec("unshare", &["--mount", "sh", "-c", script])
    }

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_dead_control_plane_that_is_known_by_name_leaves_etcd() {
        let by_name = NODES
            .replace("\"NET.${host}\"", "\"n${host}.lab.test\"")
            .replace("\"NET.${each.key}\"", "\"n${each.key}.lab.test\"");
        let all = [11, 12, 13];
        let cluster = Cluster::planned(Cli::Tofu, &by_name, &all);
        cluster.add("additional_sans = [\"n${each.key}.lab.test\"]");
        apply_knowing(&cluster, &all).ok();
        cluster.log_in();

        cluster.power_off(13);
        cluster.set_hosts(&[11, 12]);
        apply_knowing(&cluster, &all).ok();
        assert_eq!(cluster.members(11), ["n11", "n12"]);
        assert_eq!(cluster.node_names(), ["n11", "n12"]);
    }
}
