//! Snapshots that someone takes of a VM.

use slipway_lab_proxmox::TALOS_ISO;

use crate::fronts::under_both_names;
use crate::site::Site;
use crate::{block, vm};

fn on_snapshots(site: &Site, method: &str, below: &str, params: &[(&str, &str)]) {
    site.by_hand(method, &format!("/nodes/pve01/qemu/100/snapshot{below}"), params);
}

fn seeded() -> [String; 2] {
    let body =
        block("disk", r#"interface = "scsi0""#) + &block("initialization", r#"user_data = "one""#);
    under_both_names(&vm("a", &body))
}

#[test]
fn a_vm_starts_after_a_rollback_to_any_snapshot_with_no_apply() {
    for hcl in seeded() {
        let site = Site::start();
        let project = site.project(&hcl);
        project.apply();
        for (old, new) in [("one", "two"), ("two", "three")] {
            on_snapshots(&site, "POST", "", &[("snapname", old)]);
            project.edit(&format!("\"{old}\""), &format!("\"{new}\""));
            project.apply();
        }
        for name in ["two", "one"] {
            on_snapshots(&site, "POST", &format!("/{name}/rollback"), &[]);
            site.by_hand("POST", "/nodes/pve01/qemu/100/status/start", &[]);
        }
        project.apply().says("1 changed");
        assert_eq!(site.new_isos(), 3);

        // The VM now descends from no snapshot, and still has one.
        on_snapshots(&site, "DELETE", "/one", &[]);
        project.edit("\"three\"", "\"four\"");
        project.apply();
        assert_eq!(site.new_isos(), 2);
        on_snapshots(&site, "POST", "/two/rollback", &[]);
        site.by_hand("POST", "/nodes/pve01/qemu/100/status/start", &[]);
        site.clean_up(&project);
    }
}

#[test]
fn the_isos_of_its_snapshots_go_with_a_vm_that_was_imported() {
    let site = Site::start();
    let project = site.project(&seeded()[0]);
    project.apply();
    on_snapshots(&site, "POST", "", &[("snapname", "one"), ("vmstate", "1")]);
    project.edit("\"one\"", "\"two\"");
    project.apply();
    assert_eq!(site.new_isos(), 2);
    project.run(&["state", "rm", "proxmox_vm.a"]).ok();
    project.run(&["import", "proxmox_vm.a", "100"]).ok();
    site.clean_up(&project);
}

#[test]
fn a_disk_that_any_snapshot_holds_neither_moves_nor_migrates() {
    let site = Site::start();
    let project = site.project(&vm("a", &block("disk", r#"interface = "scsi0""#)));
    project.apply();
    on_snapshots(&site, "POST", "", &[("snapname", "first")]);
    on_snapshots(&site, "POST", "", &[("snapname", "later")]);
    // It now descends from no snapshot, and still has one.
    on_snapshots(&site, "POST", "/first/rollback", &[]);
    on_snapshots(&site, "DELETE", "/first", &[]);
    project.edit("\"scsi0\"", "\"scsi0\"\ndatastore_id = \"shared\"");
    site.assert_refused(&project, &["plan"], "while the snapshot \"later\" holds it");
    project.edit("\"shared\"", "\"local-lvm\"");
    project.edit("\"pve01\"", "\"pve02\"\nmigrate = true");
    site.assert_refused(&project, &["plan"], "the snapshot \"later\" holds the local disk scsi0");
}

#[test]
fn a_local_medium_that_only_a_snapshot_holds_keeps_the_vm_on_its_node() {
    for medium in [TALOS_ISO, "cdrom"] {
        let site = Site::start();
        let cdrom = block("cdrom", &format!("file_id = \"{medium}\""));
        let disk = r#"interface = "scsi0"; datastore_id = "shared"; file_format = "qcow2""#;
        let project = site.project(&vm("a", &(cdrom + &block("disk", disk))));
        project.apply();
        on_snapshots(&site, "POST", "", &[("snapname", "first")]);
        project.edit(&format!("\"{medium}\""), "\"none\"");
        project.edit("\"pve01\"", "\"pve02\"\nmigrate = true");
        site.assert_refused(
            &project,
            &["plan"],
            "the snapshot \"first\" holds the local cdrom ide3",
        );
    }
}
