//! Disks that move or grow while one of their options waits for the next start.

use slipway_lab_proxmox::{Effect, Fault};

use crate::site::Site;
use crate::support::Project;
use crate::{block, vm};

const VM: &str = "/nodes/pve01/qemu/100";
const NO_RESTART: &str = "reboot_after_update = false\n";

fn disk(arguments: &str) -> String {
    block("disk", &format!("interface = \"scsi0\"; {arguments}"))
}

fn running(site: &Site, more: &str) -> Project {
    let project = site.project(&vm("a", &format!("{more}{}", disk("size = 1"))));
    project.apply();
    project
}

fn move_by_hand(site: &Site) {
    let params = [("disk", "scsi0"), ("storage", "local"), ("delete", "1")];
    site.by_hand("POST", &format!("{VM}/move_disk"), &params);
}

fn grow_by_hand(site: &Site) {
    site.by_hand("PUT", &format!("{VM}/resize"), &[("disk", "scsi0"), ("size", "2G")]);
}

#[track_caller]
fn restart(site: &Site) {
    for action in ["stop", "start"] {
        site.by_hand("POST", &format!("{VM}/status/{action}"), &[]);
    }
}

/// The VM runs on this one volume, and nothing is pending or left over.
#[track_caller]
fn assert_runs_on(site: &Site, volume: &str, options: &str) {
    site.assert_config(100, &format!("scsi0: {volume},{options}\nunused0:"));
    let made = site.vm(100).unwrap();
    assert!(made.running && made.pending.is_empty(), "{made:#?}");
    assert_eq!(site.new_volumes(), [volume]);
}

#[test]
fn a_disk_moves_or_converts_together_with_an_option_that_needs_a_restart() {
    let site = Site::start();
    let project = running(&site, "");
    project.write(&vm("a", &disk(r#"size = 1; datastore_id = "local"; discard = "on""#)));
    project.apply().says("plan restarts");
    assert_runs_on(&site, "local:100/vm-100-disk-0.raw", "discard=on");

    project.edit("size = 1", "size = 2\nfile_format = \"qcow2\"\ncache = \"writeback\"");
    project.apply();
    assert_runs_on(&site, "local:100/vm-100-disk-1.qcow2", "cache=writeback,size=2G");
    assert_eq!(site.vm(100).unwrap().starts, 3);
}

#[test]
fn a_disk_grows_together_with_an_option_that_needs_a_restart() {
    let site = Site::start();
    let project = running(&site, "");
    project.write(&vm("a", &disk(r#"size = 2; cache = "writeback""#)));
    project.apply();
    assert_runs_on(&site, "local-lvm:vm-100-disk-0", "cache=writeback,size=2G");
}

#[test]
fn a_telmate_disk_moves_and_grows_together_with_an_option() {
    let site = Site::start();
    let disk = block("disk", r#"type = "scsi"; storage = "local-lvm"; size = "1G""#);
    let body = format!("name = \"a\"; target_node = \"pve01\"; {disk}");
    let project = site.project(&block(r#"resource "proxmox_vm_qemu" "a""#, &body));
    project.apply();
    project.edit("local-lvm", "local");
    project.edit("\"1G\"", "\"2G\"\ndiscard = \"on\"");
    project.apply();
    assert_runs_on(&site, "local:100/vm-100-disk-0.raw", "discard=on,size=2G");
}

#[test]
fn options_that_were_already_pending_follow_the_disk_even_if_the_move_fails_once() {
    let site = Site::start();
    let project = running(&site, NO_RESTART);
    site.set_by_hand(100, &[("scsi0", "local-lvm:vm-100-disk-0,ro=1")]);
    project.edit("size = 1", "size = 1\nssd = true");
    project.apply().says("needs a restart");

    project.edit("size = 1", "size = 2\ndatastore_id = \"local\"");
    site.inject(Fault::on("POST", "/**/move_disk", Effect::FailTask("no space left".into())));
    project.try_apply().fails_with("no space left");
    assert!(site.vm(100).unwrap().pending["scsi0"].contains("ro=1"));
    project.apply();
    assert_eq!(site.vm(100).unwrap().starts, 1);
    restart(&site);
    assert_runs_on(&site, "local:100/vm-100-disk-0.raw", "ro=1,ssd=1,size=2G");
}

#[test]
fn a_pending_entry_that_names_a_deleted_volume_is_repaired_before_the_vm_is_stopped() {
    let site = Site::start();
    let project = running(&site, "");
    site.set_by_hand(100, &[("scsi0", "local-lvm:vm-100-disk-0,ssd=1")]);
    move_by_hand(&site);
    project.write(&vm("a", &disk(r#"size = 1; ssd = true; datastore_id = "local""#)));
    project.apply().says("repairs the pending change to scsi0 of VM 100 (a)");
    assert_eq!(site.vm(100).unwrap().starts, 1);
    restart(&site);
    assert_runs_on(&site, "local:100/vm-100-disk-0.raw", "ssd=1");
}

#[test]
fn a_pending_entry_with_an_old_size_is_repaired() {
    let site = Site::start();
    let project = running(&site, "");
    site.set_by_hand(100, &[("scsi0", "local-lvm:vm-100-disk-0,ssd=1")]);
    grow_by_hand(&site);
    project.write(&vm("a", &(disk("size = 2; ssd = true") + "cpu { cores = 2 }")));
    project.apply();
    assert_runs_on(&site, "local-lvm:vm-100-disk-0", "ssd=1,size=2G");
}

#[test]
fn a_size_that_a_restart_put_back_in_the_config_is_corrected() {
    let site = Site::start();
    let project = running(&site, "");
    site.set_by_hand(100, &[("scsi0", "local-lvm:vm-100-disk-0,ssd=1")]);
    grow_by_hand(&site);
    restart(&site);
    site.assert_config(100, "scsi0: size=1G");
    project.write(&vm("a", &disk("size = 2; ssd = true")));
    project.apply();
    assert_runs_on(&site, "local-lvm:vm-100-disk-0", "ssd=1,size=2G");
}

#[test]
fn a_vm_that_has_lost_its_disk_to_a_pending_entry_is_told_where_the_data_is() {
    let site = Site::start();
    let project = running(&site, "");
    site.set_by_hand(100, &[("scsi0", "local-lvm:vm-100-disk-0,ssd=1")]);
    move_by_hand(&site);
    site.by_hand("POST", &format!("{VM}/status/stop"), &[]);
    project.write(&vm("a", &disk(r#"size = 1; ssd = true; datastore_id = "local""#)));
    site.assert_refused(&project, &["plan"], "qm set 100 --scsi0 local:100/vm-100-disk-0.raw");
}

#[test]
fn a_volume_that_waits_to_be_attached_is_neither_repaired_away_nor_moved() {
    let site = Site::start();
    let project = running(&site, &format!("{NO_RESTART}hotplug = \"network\"\n"));
    site.set_by_hand(100, &[("scsi0", "local-lvm:1")]);
    project.assert_settled();
    project.edit("size = 1", "size = 1\ndatastore_id = \"local\"");
    site.assert_refused(&project, &["apply", "-auto-approve"], "attached only at the next start");
}
