//! What needs SSH, against OpenSSH's server. Its `pvesm`, `qm` and `sudo` are stand-ins.

use std::os::unix::fs::PermissionsExt;

use crate::site::Site;
use crate::sshd::{PASSWORD, Sshd};
use crate::{block, until, vm};

fn start_node(site: &Site) -> Sshd {
    let node = site.world.wait(Sshd::start(""));
    node.write("pvesm", "#!/bin/sh\necho \"$HOME/${2#*/}\"\n");
    node.write("sudo", "#!/bin/sh\ntouch \"$HOME/used-sudo\"; shift 2; exec \"$@\"\n");
    // The test reads the arguments, acts on the simulator, and then lets the command end.
    node.write(
        "qm",
        "#!/bin/sh\necho \"$*\" >asking && mv asking asked\n\
         for _ in $(seq 600); do [ -e done ] && exit; sleep 0.1; done; exit 1\n",
    );
    node.shell("chmod +x pvesm sudo qm");
    node
}

fn provider(node: &Sshd, login: &str) -> String {
    let address = format!(r#"name = "pve01"; address = "127.0.0.1"; port = {}"#, node.port);
    block(r#"provider "proxmox".ssh"#, &format!("{login}; {}", block("node", &address)))
}

#[test]
fn a_snippet_is_written_through_a_shell_or_by_sftp() {
    let site = Site::start();
    let node = start_node(&site);
    let with_key = format!("username = \"root\"; private_key = file({:?})", node.path("id"));
    let with_password = format!("username = \"tester\"; password = \"{PASSWORD}\"");
    let project = site.project(&vm("a", ""));
    for (login, more, mode, uses_sudo) in [
        (&with_key, "", 0o600, false),
        (&with_key, r#"upload_mode = "sftp"; file_mode = "0640""#, 0o640, false),
        (&with_password, r#"file_mode = "0755""#, 0o755, true),
    ] {
        let source = block("source_raw", r#"data = "a: '$(b)'\n"; file_name = "user.yaml""#);
        let file = format!(r#"node_name = "pve01"; datastore_id = "local"; {more}; {source}"#);
        project.write(&(provider(&node, login) + &block(r#"resource "proxmox_file" "a""#, &file)));
        project.try_apply().ok();
        assert_eq!(node.read("user.yaml"), "a: '$(b)'\n");
        assert_eq!(node.path("user.yaml").metadata().unwrap().permissions().mode() & 0o777, mode);
        assert_eq!(node.path("used-sudo").exists(), uses_sudo);
        assert_eq!(project.state("proxmox_file.a")["id"], "local:snippets/user.yaml");

        site.add_file("pve01", "local:snippets/user.yaml", b"").unwrap();
        project.assert_settled();
        site.clean_up(&project);
        node.shell("rm user.yaml");
    }

    node.shell("rm host host.pub; ssh-keygen -qN '' -t ed25519 -f host");
    project.try_apply().fails_with("host key").never_says(PASSWORD);
    assert!(!node.path("user.yaml").exists());
}

#[test]
fn a_disk_comes_from_an_iso_typed_image_by_a_command_on_the_node() {
    let site = Site::start();
    let node = start_node(&site);
    let login = format!("username = \"root\"; password = \"{PASSWORD}\"");
    let disk = r#"interface = "scsi0"; file_id = "local:iso/debian.img"; size = 20; ssd = true"#;
    let project = site.project(&(provider(&node, &login) + &vm("a", &block("disk", disk))));
    let apply = project.start_apply();
    site.world.wait(until("qm to be run", || node.path("asked").exists()));
    let image = node.path("debian.img").display().to_string();
    assert_eq!(
        node.read("asked"),
        format!("set 100 --scsi0 local-lvm:0,import-from={image},ssd=1\n")
    );
    site.set_by_hand(100, &[("scsi0", "local-lvm:2,ssd=1")]);
    node.write("done", "");
    apply.finish().ok();
    project.assert_settled();
    site.assert_config(100, "scsi0: size=20G,ssd=1\nboot: order=scsi0");
    site.clean_up(&project);
}

#[test]
fn provisioners_reach_a_telmate_vm_through_its_outputs() {
    let site = Site::start();
    let guest = site.world.wait(Sshd::start(""));
    guest.shell("ln -s \"$(command -v scp)\" scp");
    let (port, home) = (guest.port, guest.path("").display().to_string());
    let project = site.project(&format!(
        r#"resource "proxmox_vm_qemu" "a" {{
          name            = "a"
          target_node     = "pve01"
          clone           = "debian-template"
          ipconfig0       = "ip=127.78.0.5/24"
          ssh_forward_ip  = "127.0.0.1:{port}"
          ssh_user        = "tester"
          ssh_private_key = file("{home}id")
          connection {{
            host        = self.ssh_host
            port        = self.ssh_port
            user        = self.ssh_user
            private_key = self.ssh_private_key
            script_path = "{home}script"
            timeout     = "30s"
          }}
          provisioner "file" {{
            content     = self.default_ipv4_address
            destination = "{home}sent"
          }}
          provisioner "remote-exec" {{ inline = ["cp sent seen"] }}
        }}"#
    ));
    project.apply();
    assert_eq!(guest.read("seen"), "127.78.0.5");
}
