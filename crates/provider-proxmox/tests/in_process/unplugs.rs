//! Changes that a running VM turns out not to take.

use slipway_lab_proxmox::{Effect, Fault};

use crate::site::Site;
use crate::support::Project;
use crate::{block, vm};

const CARD: &str = "network_device { mtu = 1500 }\n";

fn data_disk() -> String {
    block("disk", "interface = \"virtio1\"; size = 1")
}

fn clinging(site: &Site, more: &str) -> Project {
    site.guests.cling_to_devices();
    let project = site.project(&vm("a", &format!("{CARD}{}{more}", data_disk())));
    project.apply();
    project
}

#[test]
fn a_guest_that_ignores_an_unplug_is_restarted_by_the_same_apply() {
    let site = Site::start();
    let project = clinging(&site, "");
    for (starts, old, new) in [(2, &*data_disk(), ""), (3, "1500", "1400")] {
        project.edit(old, new);
        project.apply().says("may restart");
        let made = site.vm(100).unwrap();
        assert!(made.pending.is_empty() && made.pending_deletes.is_empty(), "{made:#?}");
        assert_eq!((made.running, made.starts), (true, starts));
    }
    site.assert_config(100, "net0: mtu=1400\nvirtio1:\nunused0: local-lvm:vm-100-disk-0");
}

#[test]
fn without_leave_to_restart_the_unplug_stays_pending() {
    let site = Site::start();
    let project = clinging(&site, "reboot_after_update = false");
    project.edit(&data_disk(), "");
    project.apply().says("needs a restart");
    let made = site.vm(100).unwrap();
    assert_eq!((made.starts, made.pending_deletes), (1, vec!["virtio1".to_owned()]));
}

#[test]
fn more_cpus_are_plugged_in_together_with_the_cores_that_they_need() {
    let site = Site::start();
    let project = site.project(&vm("a", "hotplug = \"cpu\"\ncpu {\ncores = 2\nhotplugged = 1\n}"));
    project.apply();
    project.edit("cores = 2\nhotplugged = 1", "cores = 4\nhotplugged = 3");
    project.apply().says("plan restarts");
    site.assert_config(100, "cores: 4\nvcpus: 3");
}

#[test]
fn a_value_that_fails_when_it_is_plugged_in_is_not_left_for_the_next_start() {
    let site = Site::start();
    let project = site.project(&vm("a", "network_device { bridge = \"vmbr0\" }"));
    project.apply();
    site.inject(
        Fault::on("GET", "/nodes/*/network", Effect::Status(403, "denied".into())).always(),
    );
    project.edit("vmbr0", "vmbr9");
    project.try_apply().fails_with("bridge 'vmbr9' does not exist");
    let made = site.vm(100).unwrap();
    assert!(made.pending.is_empty() && made.running && made.starts == 1, "{made:#?}");

    // The server took the card off its old bridge first.
    project.edit("vmbr9", "vmbr0");
    project.apply().says("plan restarts");
}

#[test]
fn a_cdrom_that_changes_slots_leaves_none_behind_in_the_boot_order() {
    let site = Site::start();
    let project = site.project(&vm("a", "cdrom {\nfile_id = \"none\"\ninterface = \"ide3\"\n}"));
    project.apply();
    project.edit("ide3", "sata1");
    project.apply();
    site.assert_config(100, "boot: order=sata1");
}

#[test]
fn a_new_serial_number_reaches_the_guest() {
    let site = Site::start();
    let project = site.project(&vm("a", &data_disk()));
    project.apply();
    project.edit("size = 1", "size = 1\nserial = \"data\"");
    project.apply().says("plan restarts");
    assert_eq!(site.vm(100).unwrap().starts, 2);
}

#[test]
fn the_hosts_own_drive_takes_a_restart_where_the_host_has_none() {
    let site = Site::start();
    let project = site.project(&vm("a", "cdrom { file_id = \"none\" }"));
    project.apply();
    project.edit("none", "cdrom");
    project.apply().says("may restart");
    site.assert_config(100, "ide3: cdrom");
}

#[test]
fn a_disk_is_added_live_though_the_boot_order_names_a_card_that_never_was() {
    let site = Site::start();
    let disks = block("disk", "interface = \"scsi0\"; size = 1");
    let hcl = |disks: &str| vm("a", disks).replace("proxmox_vm", "proxmox_virtual_environment_vm");
    let project = site.project(&hcl(&disks));
    project.apply();
    project.write(&hcl(&(disks + &data_disk())));
    project.apply().never_says("restart");
    let made = site.vm(100).unwrap();
    assert!(made.pending.is_empty() && made.starts == 1, "{made:#?}");
}
