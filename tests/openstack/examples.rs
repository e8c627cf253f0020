//! The examples, as far as a cloud that boots no guest allows.

use std::net::Ipv4Addr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use slipway_lab::cloud::Service::{Glance, Neutron, Nova};

use crate::support::Cli;
use crate::support::cloud::Site;
use crate::support::hosts::Shell;

#[test]
#[ignore = "needs root"]
fn the_k3s_example_plans_its_servers() {
    let site = Site::start();
    let changes = site.k3s_example(Cli::Terraform, "10.6.0.0/24").plan().changes();
    let servers = changes.iter().filter(|it| it.contains("openstack_compute_instance_v2."));
    assert_eq!(servers.count(), 4, "{changes:?}");
}

#[test]
#[ignore = "needs root"]
fn talos_gets_its_image_network_and_servers() {
    let site = Site::start();
    let before = site.inventory();
    let mut project = site.example(Cli::Tofu, "talos-openstack");
    project.set_env("TF_VAR_subnet", "10.5.0.0/24");
    project.set_env("TF_VAR_admin_cidr", "192.0.2.0/24");
    // No node answers at a floating IP, so none is ever created, and nothing is dialled.
    let target = "-target=openstack_compute_instance_v2.node";
    let traced = ["TF_LOG=trace", "tofu", "apply", "-auto-approve", target];
    project.keeping_secrets(|| project.exec("env", &traced)).ok();
    let image = site
        .member()
        .get(Glance, &format!("images/{}", project.id("openstack_images_image_v2.talos")));
    assert_eq!(image["size"], 1 << 20);
    let rest = project.plan().changes();
    assert!(rest.len() == 6 && rest.iter().all(|change| change.starts_with("talos_")), "{rest:?}");
    project.traced("destroy");
    assert_eq!(site.inventory(), before);
}

mod soak {
    use super::*;

    /// Each server's user data is booted on a host that has the address of the server's port.
    #[test]
    #[ignore = "long: run by make soak"]
    fn k3s_installs_itself_from_the_user_data_that_nova_holds() {
        let site = Site::with_hosts();
        let project = site.k3s_example(Cli::Terraform, &site.lab().subnet().to_string());
        let before = site.inventory();
        let mut running =
            project.spawn("env", &["TF_LOG=trace", "terraform", "apply", "-auto-approve"]);
        let active = || {
            site.member().get(Nova, "servers?status=ACTIVE")["servers"].as_array().unwrap().clone()
        };
        while active().len() < 4 && !running.has_ended() {
            std::thread::sleep(Duration::from_secs(1));
        }
        for listed in active() {
            let server = &site
                .admin()
                .get(Nova, &format!("servers/{}", listed["id"].as_str().unwrap()))["server"];
            let address: Ipv4Addr =
                server["addresses"]["lab"][0]["addr"].as_str().unwrap().parse().unwrap();
            let user_data =
                BASE64_STANDARD.decode(server["OS-EXT-SRV-ATTR:user_data"].as_str().unwrap());
            let name = server["name"].as_str().unwrap();
            // A host has no block devices, so a mount stands for the data volume.
            let volume = "bootcmd: ['mount --mkdir --bind /srv /var/lib/rancher']";
            let user_data = String::from_utf8(user_data.unwrap()).unwrap() + volume;
            let host = site.boot(address.octets()[3], name, &user_data);
            if name == "k3s-server1" {
                let floating = site.member().get(Neutron, "floatingips")["floatingips"][0].take();
                assert_eq!(floating["fixed_ip_address"], address.to_string());
                let floating = floating["floating_ip_address"].as_str().unwrap();
                host.sh(&format!("ip address add {floating}/32 dev lo")).ok();
                project.exec("ip", &["route", "add", floating, "via", &address.to_string()]).ok();
            }
        }
        project.keeping_secrets(|| running.finish()).ok().never_says("Warning");
        project.save_output("kubeconfig");
        for name in ["server1", "server2", "server3", "agent1"] {
            project.kubectl(&format!("wait node/{name} --for=create --timeout=240s"));
        }
        project.kubectl(
        "wait node/server1 node/server2 node/server3 --for=condition=EtcdIsVoter --timeout=240s",
    );
        project.assert_settled();

        let secrets =
            "get -n kube-system secrets --field-selector type=bootstrap.kubernetes.io/token";
        project.kubectl(&format!("{secrets} -o yaml")).says("expiration");
        assert!(project.output("setup_kubeconfig").is_string());
        // Once the token has expired, no plan uses it, and no server is replaced.
        project.edit("\"1h\"", "\"25h\"");
        assert_eq!(project.plan().changes(), [""; 0]);
        project.traced("destroy");
        assert_eq!(site.inventory(), before);
    }
}
