//! Values that the server stores otherwise than they were sent.

use crate::site::Site;
use crate::{block, vm};

#[test]
fn a_windows_machine_with_an_option_keeps_its_pinned_version() {
    let site = Site::start();
    let project = site.project(&vm(
        "a",
        "machine = \"q35,viommu=virtio\"\noperating_system { type = \"win11\" }",
    ));
    project.apply();
    let pinned = site.config(100)["machine"].replace(",viommu=virtio", "");
    assert!(pinned.starts_with("pc-q35-"), "{pinned}");

    project.edit("q35,viommu=virtio", "viommu=intel,type=q35");
    project.apply();
    site.assert_config(100, &format!("machine: {pinned},viommu=intel"));
    project.edit("win11", "l26");
    project.apply();
    site.assert_config(100, "machine: q35,viommu=intel");
}

#[test]
fn the_default_machine_loses_its_pinned_version_with_windows() {
    let site = Site::start();
    let project = site.project(&vm("a", "machine = \"\"\noperating_system { type = \"win11\" }"));
    project.apply();
    assert!(site.config(100)["machine"].starts_with("pc-i440fx-"));
    project.edit("win11", "l26");
    project.apply();
    site.assert_config(100, "machine:");
}

#[test]
fn a_description_of_zero_is_kept() {
    let site = Site::start();
    let project = site.project(&vm("a", "description = \"0\""));
    project.apply();
    project.edit("description", "on_boot = false\ndescription");
    project.apply();
    assert_eq!(site.config(100)["description"].trim(), "0");
}

#[test]
fn an_imported_image_takes_the_only_format_of_its_storage() {
    let site = Site::start();
    let image = "import_from = \"local-lvm:base-9000-disk-0\"";
    let disk = block("disk", &format!("interface = \"scsi0\"; file_format = \"qcow2\"; {image}"));
    let hcl = vm("a", &disk).replace("proxmox_vm", "proxmox_virtual_environment_vm");
    site.project(&hcl).apply().says("\"local-lvm\" holds only `raw` disks");
    site.assert_config(100, "scsi0: local-lvm:vm-100-disk-0");
}

#[test]
fn a_disk_is_not_made_in_or_moved_to_a_format_that_its_storage_lacks() {
    let site = Site::start();
    let disk =
        block("disk", r#"interface = "scsi0"; datastore_id = "local"; file_format = "qcow2""#);
    let project = site.project(&vm("a", &disk));
    project.apply();
    project.edit("\"local\"", "\"local-lvm\"");
    let blank = site.project(&vm("b", &disk.replace("\"local\"", "\"local-lvm\"")));
    for project in [project, blank] {
        site.assert_refused(&project, &["plan"], "\"local-lvm\", which takes only `raw` disks");
    }
}
