//! A VM's life on the user's own cluster: `make acceptance`.

use crate::site::Site;
use crate::support::acceptance::{self, Tidy};
use crate::support::{Cli, Project, World};

/// The cards are unplugged and the disks are empty, so nothing runs and nothing reaches a network.
const HCL: &str = r#"
variable "node" { default = null }
variable "storage" { default = "local-lvm" }
variable "iso_storage" { default = "local" }
variable "bridge" { default = "vmbr0" }

data "proxmox_nodes" "all" {}
locals {
  online = [for index, name in data.proxmox_nodes.all.names : name if data.proxmox_nodes.all.online[index]]
  node   = coalesce(var.node, sort(local.online)[0])
}

resource "proxmox_vm" "template" {
  name      = "NAME-template"
  node_name = local.node
  template  = true
  disk {
    interface    = "scsi0"
    datastore_id = var.storage
    size         = 1
  }
  network_device {
    bridge       = var.bridge
    disconnected = true
  }
  delete_unreferenced_disks_on_destroy = false
}

resource "proxmox_vm" "copy" {
  name      = "NAME"
  node_name = local.node
  on_boot   = false
  clone { vm_id = proxmox_vm.template.vm_id }
  cpu { cores = 1 }
  disk {
    interface = "scsi0"
    size      = 2
  }
  initialization {
    user_data        = "first"
    iso_datastore_id = var.iso_storage
  }
  timeout_shutdown_vm                  = 2
  delete_unreferenced_disks_on_destroy = false
}"#;

fn project(world: &World, cli: Cli, hcl: &str) -> Project {
    let mut project = world.project(cli, hcl);
    for name in ["PROXMOX_VE_API_TOKEN", "PROXMOX_VE_INSECURE"] {
        project.set_env(name, "");
    }
    acceptance::pass_on(&mut project, &["PROXMOX_VE_", "PM_"]);
    project
}

#[test]
#[ignore = "makes VMs on a real cluster; see `make acceptance`"]
fn on_your_own_cluster() {
    if !acceptance::may_run(&["PROXMOX_VE_ENDPOINT"]) {
        return;
    }
    let world = World::start();
    for cli in Cli::BOTH {
        let hcl = HCL.replace("NAME", &acceptance::name());
        let Tidy(made) = &Tidy(project(&world, cli, &hcl));
        made.apply();
        for (old, new) in
            [("cores = 1", "cores = 2"), ("size      = 2", "size = 3"), ("first", "second")]
        {
            made.edit(old, new);
        }
        made.apply().says("will restart").says("0 added, 1 changed, 0 destroyed");

        let id = &made.state("proxmox_vm.copy")["vm_id"];
        let import =
            format!("provider \"proxmox\" {{}}\nimport {{\nto = proxmox_vm.a\nid = \"{id}\"\n}}");
        let reader = project(&world, cli, &import);
        reader
            .run(&["plan", "-generate-config-out=a.tf"])
            .ok()
            .says("1 to import, 0 to add, 0 to change");
        made.destroy();
    }
}

#[test]
fn it_needs_an_endpoint_and_consent_and_touches_only_what_it_made() {
    let site = Site::start();
    site.by_hand("POST", "/nodes/pve01/qemu", &[("vmid", "100")]);
    let run = |consent: &str, endpoint: &str| {
        let variables = [
            ("PROXMOX_VE_ENDPOINT", endpoint.into()),
            ("PROXMOX_VE_API_TOKEN", site.api_token()),
            ("PROXMOX_VE_CA_CERTIFICATE", site.ca_pem()),
        ];
        acceptance::run("acceptance::on_your_own_cluster", consent, &variables);
    };
    run("", &site.endpoint());
    run("1", "");
    assert!(site.requests().is_empty());

    run("1", &site.endpoint());
    let writes: Vec<_> = site.requests().into_iter().filter(|it| it.method != "GET").collect();
    let is_of_others = |path: &str| path.split('/').any(|part| ["100", "9000"].contains(&part));
    assert!(!writes.is_empty() && !writes.iter().any(|it| is_of_others(&it.path)), "{writes:#?}");
    assert_eq!((site.vm_ids(), site.new_volumes()), (vec![100, 9000], vec![]));
}
