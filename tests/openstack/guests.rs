//! A lab with hosts boots the cloud's Debian servers.

use slipway_lab::cloud::Service::Nova;

use crate::support::cloud::Site;
use crate::support::hosts::{Shell, SshKey};
use crate::support::{Cli, until};
use crate::{in_process, server};

const AROUND: &str = r#"
    resource "openstack_compute_keypair_v2" "a" {
      name       = "a"
      public_key = "KEY"
    }
    resource "openstack_networking_floatingip_v2" "a" { pool = "public" }
    resource "openstack_compute_floatingip_associate_v2" "a" {
      floating_ip = openstack_networking_floatingip_v2.a.address
      instance_id = openstack_compute_instance_v2.web.id
    }
"#;

const WEB: &str = r##"
    key_pair    = openstack_compute_keypair_v2.a.name
    power_state = "active"
    user_data   = "#cloud-config\nruncmd: ['hostname >/var/www/html/name', systemctl enable --now nginx]""##;

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn a_server_runs_its_user_data_and_answers_at_its_fixed_and_floating_address() {
        let (site, key) = (Site::with_hosts(), SshKey::generate());
        let project =
            in_process(&site, &(AROUND.replace("KEY", &key.public) + &server("web", WEB)));
        project.apply();
        site.wait(until("the server's host", || !site.hosts().hosts().is_empty()));
        let host = site.hosts().hosts().remove(0);
        host.wait_for_cloud_init();
        host.sh("cat /home/debian/.ssh/authorized_keys").says(&key.public);

        let shown = site
            .member()
            .get(Nova, &format!("servers/{}", project.id("openstack_compute_instance_v2.web")));
        assert_eq!(shown["server"]["addresses"]["lab"][0]["addr"], host.address().to_string());
        let floating = project.state("openstack_networking_floatingip_v2.a")["address"].take();
        let floating = floating.as_str().unwrap();
        let client = site.empty_project(Cli::Tofu);
        for address in [&*host.address().to_string(), floating] {
            let url = format!("http://{address}/name");
            let fetch = ["-sS", "--max-time", "5", "--retry", "5", "--retry-all-errors", &url];
            client.exec("curl", &fetch).ok().says("web");
        }
        host.sh(&format!("curl -sS --max-time 5 http://{floating}/name")).ok().says("web");
        host.sh("ip address").ok().never_says(floating);

        project.edit("\"active\"", "\"shutoff\"");
        project.apply();
        site.wait(until("the power to go", || host.command("true").is_err()));
        project.destroy();
        site.wait(until("the host to go", || site.hosts().hosts().is_empty()));
    }
}
