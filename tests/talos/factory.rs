//! What the Image Factory builds, on the lab's Proxmox.

use slipway_lab::talos::Mode;

use crate::support::{Cli, World};

/// A schematic that this test never posts.
const WITH_AGENT: &str = "ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515";

#[test]
fn a_vm_boots_what_the_factory_built_and_installs_its_installer() {
    let hcl = r#"
        resource "talos_image_factory_schematic" "a" {
          schematic = "customization: {extraKernelArgs: [quiet]}"
        }
        data "talos_image_factory_urls" "a" {
          for_each      = toset(["v1.11.5", "v1.12.3", "v1.13.2"])
          talos_version = each.key
          schematic_id  = talos_image_factory_schematic.a.id
          platform      = "nocloud"
        }
        locals {
          urls = { for version, it in data.talos_image_factory_urls.a : version => it.urls }
          images = {
            11 = { name = "a.iso", url = local.urls["v1.11.5"].iso }
            12 = { name = "b.raw", url = local.urls["v1.13.2"].disk_image }
            13 = { name = "c.qcow2", url = replace(local.urls["v1.12.3"].disk_image, "raw.xz", "qcow2") }
            14 = { name = "d.raw", url = replace(local.urls["v1.11.5"].disk_image, ".xz", ".zst") }
          }
        }
        resource "proxmox_virtual_environment_download_file" "image" {
          for_each     = local.images
          node_name    = "pve01"
          datastore_id = "local"
          content_type = each.key == "11" ? "iso" : "import"
          file_name    = each.value.name
          url          = each.value.url
        }
        resource "proxmox_vm" "node" {
          for_each  = proxmox_virtual_environment_download_file.image
          node_name = "pve01"
          dynamic "cdrom" {
            for_each = each.key == "11" ? [each.value.id] : []
            content { file_id = cdrom.value }
          }
          disk {
            interface    = "scsi0"
            datastore_id = "local-lvm"
            size         = 10
            import_from  = each.key == "11" ? null : each.value.id
          }
          network_device { bridge = "vmbr0" }
          initialization {
            ip_config {
              ipv4 { address = "NET.${each.key}/24" }
            }
          }
        }
        output "installer" { value = local.urls["v1.12.3"].installer }"#;
    let world = World::start();
    let project = world.project(Cli::Tofu, hcl);
    project.apply();
    let node = |host| world.lab().talos().node(world.lab().address(host)).unwrap();
    let release = |host| node(host).installed_release().map(|release| release.to_string());
    assert_eq!([12, 13, 14].map(|host| release(host).unwrap()), ["v1.13.2", "v1.12.3", "v1.11.5"]);
    assert_eq!(node(11).hardware().iso.unwrap().to_string(), "v1.11.5");

    let install = |image: &str| {
        world.wait(node(11).wait_for(Mode::Maintenance));
        let script = format!(
            "talosctl gen config lab https://{0}:6443 --force --talos-version v1.11 \
               --kubernetes-version 1.33.4 --install-image {image} &&
             talosctl apply-config --insecure --nodes {0} --file controlplane.yaml",
            node(11).address()
        );
        project.exec("sh", &["-c", &script]).ok();
    };
    let installer = project.output("installer").as_str().unwrap().to_owned();
    let id = project.state("talos_image_factory_schematic.a")["id"].take();
    let boots = node(11).boots();
    install(&installer.replace(id.as_str().unwrap(), WITH_AGENT));
    world.wait(async {
        while node(11).boots() == boots {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    });
    assert!(node(11).console().concat().contains("not found"), "{:?}", node(11).console());
    install(&installer);
    world.wait(node(11).wait_for(Mode::Configured));
    assert_eq!(release(11).unwrap(), "v1.12.3");
    for host in [11, 12] {
        assert_eq!(node(host).schematic().unwrap().to_string(), id);
    }
}

#[test]
fn the_guest_agent_answers_only_in_an_image_that_has_its_extension() {
    let hcl = r#"
        resource "talos_image_factory_schematic" "a" {
          for_each  = { 11 = "qemu-guest-agent", 12 = "zfs" }
          schematic = "customization: {systemExtensions: {officialExtensions: [siderolabs/${each.value}]}}"
        }
        data "talos_image_factory_urls" "a" {
          for_each      = talos_image_factory_schematic.a
          talos_version = "v1.12.6"
          schematic_id  = each.value.id
          platform      = "nocloud"
        }
        resource "proxmox_download_file" "iso" {
          for_each     = talos_image_factory_schematic.a
          node_name    = "pve01"
          datastore_id = "local"
          content_type = "iso"
          file_name    = "${each.key}.iso"
          url          = data.talos_image_factory_urls.a[each.key].urls.iso
        }
        resource "proxmox_vm" "node" {
          for_each  = proxmox_download_file.iso
          node_name = "pve01"
          vm_id     = 100 + each.key
          agent {
            enabled = true
            wait_for_ip { disabled = true }
          }
          cdrom { file_id = each.value.id }
          network_device { bridge = "vmbr0" }
          initialization {
            ip_config {
              ipv4 { address = "NET.${each.key}/24" }
            }
          }
        }"#;
    let world = World::start();
    let project = world.project(Cli::Tofu, hcl);
    project.try_apply().ok();
    for machine in world.lab().talos().nodes() {
        world.wait(machine.wait_for(Mode::Maintenance));
    }
    let ask = |vm_id: u32| {
        let script = format!(
            "curl -sk -H \"Authorization: PVEAPIToken=$PROXMOX_VE_API_TOKEN\" \
             \"${{PROXMOX_VE_ENDPOINT%/}}/api2/json/nodes/pve01/qemu/{vm_id}/agent/network-get-interfaces\""
        );
        project.exec("sh", &["-c", &script]).ok()
    };
    ask(111).says("eth0");
    ask(112).never_says("eth0");
}
