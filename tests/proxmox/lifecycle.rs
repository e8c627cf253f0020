//! A VM from its creation to its end.

use slipway_lab::proxmox::Version;

use crate::site::Site;
use crate::support::Cli;
use crate::support::web::Web;

const BLANK: &str = r#"
resource "proxmox_vm" "a" {
  name         = "a"
  node_name    = "pve02"
  reboot_group = "lab"
  cpu { cores = 4 }
  memory { dedicated = 4096 }
  cdrom { file_id = "local:iso/talos-v1.12.6-nocloud-amd64-secureboot.iso" }
  disk {
    interface    = "virtio0"
    datastore_id = "local-lvm"
    size         = 40
  }
  network_device { bridge = "vmbr0" }
  initialization {
    ip_config {
      ipv4 { address = "127.78.0.11/24" }
    }
  }
}"#;

const CLONES: &str = r#"
resource "proxmox_vm" "a" {
  name      = "a"
  node_name = "pve02"
  vm_id     = 201
  clone { name = "debian-template" }
  disk {
    interface = "scsi0"
    size      = 10
  }
  initialization {
    user_account {
      username = "ops"
      password = "first secret"
      keys     = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA ops+1@lab\n"]
    }
    ip_config {
      ipv4 {
        address = "127.78.0.11/24"
        gateway = "127.78.0.1"
      }
    }
  }
}

resource "proxmox_vm_qemu" "b" {
  name        = "b"
  target_node = "pve01"
  vmid        = 202
  clone       = "debian-template"
  agent       = 1
  memory      = 2048
  os_type     = "cloud-init"
  ciuser      = "ops"
  ipconfig0   = "ip=127.78.0.12/24,gw=127.78.0.1"
  disk {
    type    = "scsi"
    storage = "local-lvm"
    size    = "20G"
  }
  network {
    model  = "virtio"
    bridge = "vmbr1"
  }
}"#;

const EVERY_PAIR: [(Cli, Version); 2] = [(Cli::Tofu, Version::V9), (Cli::Terraform, Version::V8)];

#[test]
fn a_blank_vm_is_created_updated_imported_and_destroyed() {
    for (cli, version) in EVERY_PAIR {
        let site = Site::with(|options| options.version = version);
        let project = site.project_for(cli, BLANK);
        project.apply();
        let uuid = project.state("proxmox_vm.a")["uuid"].clone();
        site.assert_config(100, &format!("smbios1: uuid={}", uuid.as_str().unwrap()));

        project.edit("cores = 4", "cores = 2");
        project.edit("size         = 40", "size = 50");
        let plan = project.plan();
        assert_eq!(plan.changes(), ["proxmox_vm.a: update"]);
        plan.ran.says("Applying this plan restarts VM 100 (a)");
        project.apply();
        site.assert_config(100, "cores: 2\nvirtio0: local-lvm:vm-100-disk-0,size=50G");
        assert_eq!(site.vm(100).unwrap().starts, 2);

        project.run(&["state", "rm", "proxmox_vm.a"]).ok();
        project.run(&["import", "proxmox_vm.a", "pve02/100"]).ok();
        project.assert_settled();
        assert_eq!(project.state("proxmox_vm.a")["uuid"], uuid);
        site.clean_up(&project);
    }
}

#[test]
fn clones_get_their_cloud_init_settings_and_are_imported() {
    for (cli, version) in EVERY_PAIR {
        let site = Site::with(|options| options.version = version);
        let project = site.project_for(cli, CLONES);
        project.apply();
        assert_eq!(site.vm(201).unwrap().node, "pve02");
        site.assert_config(
            201,
            "name: a
             ciuser: ops
             scsi0: size=10G
             ipconfig0: ip=127.78.0.11/24,gw=127.78.0.1",
        );
        assert!(site.config(201)["sshkeys"].ends_with("%20ops%2B1%40lab"));
        site.assert_config(202, "memory: 2048\nscsi0: size=20G\nnet0: bridge=vmbr1\nciuser: ops");
        assert_eq!(project.state("proxmox_vm.a")["ipv4_address"], "127.78.0.11");
        assert_eq!(project.state("proxmox_vm_qemu.b")["ssh_host"], "127.78.0.12");

        let hash = site.config(201)["cipassword"].clone();
        project.edit("first secret", "second secret");
        project.edit("2048", "4096");
        project.apply().never_says("second secret");
        assert_ne!(site.config(201)["cipassword"], hash);
        site.assert_config(202, "memory: 4096");

        project.run(&["state", "rm", "proxmox_vm.a", "proxmox_vm_qemu.b"]).ok();
        project.run(&["import", "proxmox_vm.a", "201"]).ok();
        project.run(&["import", "proxmox_vm_qemu.b", "pve01/qemu/202"]).ok();
        // The server hides the password, so it is written again with the first change, without a restart.
        let starts = site.vm(201).unwrap().starts;
        project.edit("vm_id     = 201", "vm_id = 201\ntags = [\"new\"]");
        project.apply().says("0 added, 1 changed, 0 destroyed").never_says("restart");
        assert_eq!(site.vm(201).unwrap().starts, starts);
        site.clean_up(&project);
    }
}

#[test]
fn a_vm_boots_from_a_downloaded_iso_with_inline_user_data() {
    let (site, web) = (Site::start(), Web::start());
    let url = web.publish("talos-nocloud-amd64.iso", &[7; 4096]);
    let project = site.project(&format!(
        r#"
        resource "proxmox_virtual_environment_download_file" "iso" {{
          node_name    = "pve01"
          datastore_id = "shared"
          content_type = "iso"
          url          = "{url}"
        }}
        resource "proxmox_vm" "a" {{
          node_name  = "pve03"
          boot_order = ["scsi0", "ide3"]
          cdrom {{ file_id = proxmox_virtual_environment_download_file.iso.id }}
          disk {{ interface = "scsi0" }}
          network_device {{}}
          initialization {{ user_data = "version: v1alpha1\n" }}
        }}"#
    ));
    project.apply();
    assert_eq!(site.bytes_of("shared:iso/talos-nocloud-amd64.iso"), [7; 4096]);
    let seed = project.state("proxmox_vm.a")["initialization"][0]["iso_file_id"].clone();
    site.assert_config(
        100,
        &format!(
            "ide2: {}
             ide3: shared:iso/talos-nocloud-amd64.iso
             boot: order=scsi0;ide3",
            seed.as_str().unwrap()
        ),
    );
    site.clean_up(&project);
}
