use serde_json::json;

use crate::lab::confinement::ssh;
use crate::support::hosts::{Shell, SshKey};
use crate::support::{Cli, World};

const CLONES: &str = r##"
resource "proxmox_vm" "drive" {
  name      = "drive"
  node_name = "pve01"
  started   = true
  clone { vm_id = 9000 }
  agent { enabled = true }
  initialization {
    user_account {
      username = "ops"
      keys     = ["KEY"]
    }
    ip_config {
      ipv4 { address = "NET.11/24" }
    }
  }
}

resource "proxmox_vm" "iso" {
  name      = "iso"
  node_name = "pve01"
  clone { vm_id = 9000 }
  agent { enabled = true }
  initialization {
    user_data = <<-EOT
      #cloud-config
      packages: [nginx, libnginx-mod-stream, mariadb-server]
      write_files: [{path: /var/www/html/word, content: "from the ISO"}]
      runcmd: [systemctl enable --now nginx]
    EOT
    ip_config {
      ipv4 { address = "NET.12/24" }
    }
  }
}
"##;

#[test]
#[ignore = "long: run by make soak"]
fn a_clone_of_the_template_is_a_host_that_follows_its_vm() {
    let world = World::with_hosts();
    let key = SshKey::generate();
    let project = world.project(Cli::Tofu, &CLONES.replace("KEY", &key.public));
    project.apply();
    let (drive, iso) = (world.host(11), world.host(12));
    for (name, host) in [("drive", &drive), ("iso", &iso)] {
        host.wait_for_cloud_init();
        assert_eq!(host.sh("hostname").stdout.trim(), name);
        let reported = &project.state(&format!("proxmox_vm.{name}"))["ipv4_addresses"];
        assert_eq!(reported[1], json!([host.address()]));
    }
    let fetch = format!("sudo curl -fsS -o /srv/word http://{}/word", iso.address());
    ssh(&world, &key, 11, &fetch).ok();

    project.edit("started   = true", "started = false");
    project.apply();
    assert!(!world.wait(drive.is_running()));
    project.edit("started = false", "started = true");
    project.apply();
    assert_eq!(drive.sh("cat /srv/word").stdout, "from the ISO");

    project.run(&["apply", "-auto-approve", "-replace=proxmox_vm.drive"]).ok();
    world.host(11).sh("test ! -e /srv/word").ok();
    project.destroy();
    assert!(world.hosts().hosts().is_empty() && !world.wait(iso.is_running()));
}
