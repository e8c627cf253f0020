//! VMs that someone has changed by hand.

use crate::site::Site;
use crate::support::Project;
use crate::{block, clone, vm};

const VM: &str = "/nodes/pve01/qemu/100";
const BOOT_DISK: &str = "local-lvm:vm-100-disk-0";

fn disk(slot: &str, more: &str) -> String {
    block("disk", &format!("interface = \"{slot}\"; size = 1; {more}"))
}

fn made(site: &Site, hcl: &str) -> Project {
    let project = site.project(hcl);
    project.apply();
    project
}

fn power_off(site: &Site) {
    site.by_hand("POST", &format!("{VM}/status/stop"), &[]);
}

#[test]
fn a_vm_that_was_powered_off_is_started_though_its_hcl_is_silent() {
    let bpgs = vm("a", "").replace("proxmox_vm", "proxmox_virtual_environment_vm");
    for hcl in [vm("a", ""), clone("a", ""), bpgs] {
        let site = Site::start();
        let project = made(&site, &hcl);
        power_off(&site);
        project.run(&["apply", "-refresh-only", "-auto-approve"]).ok();
        assert_eq!(project.plan().changes().len(), 1, "{hcl}");
        project.apply();
        assert!(site.vm(100).unwrap().running, "{hcl}");
    }
}

#[test]
fn a_blank_vm_gets_its_defaults_back() {
    for blocks in ["", "cpu { cores = 1 }\nmemory { dedicated = 512 }"] {
        let site = Site::start();
        let project = made(&site, &vm("a", &(disk("scsi0", "") + blocks)));
        let cached = format!("{BOOT_DISK},cache=unsafe");
        let settings = [("onboot", "0"), ("bios", "ovmf"), ("sockets", "2"), ("balloon", "256")];
        site.set_by_hand(100, &[&settings[..], &[("scsi0", &cached)]].concat());
        project.apply();
        let made = site.vm(100).unwrap();
        assert!(made.pending.is_empty() && made.starts == 1, "{made:#?}");
        site.assert_config(100, "onboot: 1\nbios:\nsockets: 1\nballoon: 0");
    }
}

#[test]
fn putting_back_the_cores_leaves_the_affinity_that_root_set() {
    let site = Site::start();
    let project = made(&site, &vm("a", ""));
    site.set_by_hand(100, &[("cores", "4"), ("affinity", "0-3")]);
    project.run(&["apply", "-refresh-only", "-auto-approve"]).ok();
    project.apply();
    site.assert_config(100, "cores: 1");
    assert_eq!(site.vm(100).unwrap().pending["affinity"], "0-3");
}

#[test]
fn what_an_administrator_adds_to_a_blank_vm_stays() {
    let site = Site::start();
    let project = made(&site, &vm("a", &disk("scsi0", "")));
    let added = [("tags", "backup"), ("description", "ask ops"), ("protection", "1")];
    site.set_by_hand(100, &[&added[..], &[("scsi1", "shared:1")]].concat());
    let moved = [("disk", "scsi0"), ("storage", "shared"), ("delete", "1")];
    site.by_hand("POST", &format!("{VM}/move_disk"), &moved);
    project.assert_settled();
}

#[test]
fn a_clone_and_an_import_keep_what_is_changed_by_hand() {
    let site = Site::start();
    let project = made(&site, &clone("a", ""));
    site.set_by_hand(100, &[("bios", "ovmf"), ("sockets", "2")]);
    project.assert_settled();

    let imported = site.project(&vm("a", "description = \"ours now\""));
    imported.run(&["import", "proxmox_vm.a", "100"]).ok();
    imported.apply();
    site.set_by_hand(100, &[("acpi", "0")]);
    power_off(&site);
    imported.assert_settled();
}

#[test]
fn a_vm_that_was_made_a_template_by_hand_is_not_started() {
    let site = Site::start();
    let project = made(&site, &vm("a", ""));
    power_off(&site);
    site.by_hand("POST", &format!("{VM}/template"), &[]);
    project.assert_settled();
}

#[test]
fn a_boot_disk_that_was_detached_comes_back_with_its_data_and_its_place_in_the_order() {
    for is_stopped in [true, false] {
        let site = Site::start();
        let project = made(&site, &vm("a", &disk("scsi0", "ssd = true")));
        if is_stopped {
            power_off(&site);
        }
        // A running VM refuses, and keeps the removal pending.
        site.world.wait(site.call("POST", &format!("{VM}/config"), &[("delete", "scsi0")])).ok();
        project.run(&["apply", "-refresh-only", "-auto-approve"]).ok();
        project.apply().says("reattaches scsi0 of VM 100 (a)");
        site.assert_config(100, &format!("scsi0: {BOOT_DISK},ssd=1\nboot: order=scsi0\nunused0:"));
        assert_eq!(site.new_volumes(), [BOOT_DISK]);
        assert!(site.vm(100).unwrap().pending.is_empty());
    }
}

#[test]
fn a_tpm_and_an_efi_disk_that_were_detached_come_back_too() {
    let site = Site::start();
    let project = made(&site, &vm("a", "started = false\ntpm_state {}\nefi_disk {}"));
    let before = site.config(100);
    site.set_by_hand(100, &[("delete", "tpmstate0,efidisk0")]);
    project.apply();
    assert_eq!(site.config(100), before);
}

#[test]
fn a_disk_that_was_put_in_another_slot_is_not_replaced_by_a_blank_one() {
    let site = Site::start();
    let project = made(&site, &vm("a", &format!("started = false\n{}", disk("scsi0", ""))));
    site.set_by_hand(100, &[("delete", "scsi0")]);
    site.set_by_hand(100, &[("virtio0", BOOT_DISK)]);
    site.assert_refused(&project, &["plan"], "the volume of scsi0 is now attached as virtio0");
    project.edit("scsi0", "virtio0");
    project.apply();
    assert_eq!(site.new_volumes(), [BOOT_DISK]);
}

#[test]
fn a_disk_that_was_deleted_is_announced_as_blank_and_boots_again() {
    let site = Site::start();
    let project = made(&site, &vm("a", &format!("started = false\n{}", disk("scsi0", ""))));
    site.set_by_hand(100, &[("delete", "scsi0"), ("force", "1")]);
    project.apply().says("a new, empty disk as scsi0 of VM 100 (a)");
    site.assert_config(100, "boot: order=scsi0");
}

#[test]
fn a_disk_that_is_moved_or_detached_after_the_plan_stops_the_apply_before_any_write() {
    let moved = [("disk", "scsi1"), ("storage", "shared"), ("delete", "1")];
    for (call, params) in [("move_disk", &moved[..]), ("config", &[("delete", "scsi1")])] {
        let site = Site::start();
        let project = made(&site, &vm("a", &format!("started = false\n{}", disk("scsi1", ""))));
        project.edit("size = 1", "size = 2");
        project.plan();
        site.by_hand("POST", &format!("{VM}/{call}"), params);
        site.assert_refused(&project, &["apply", "saved.plan"], "after the plan was made");
        project.apply();
        site.assert_config(100, "scsi1: size=2G\nunused0:");
        assert_eq!(site.new_volumes().len(), 1);
    }
}

#[test]
fn a_disk_comes_back_though_its_removal_was_still_pending_at_a_refresh() {
    let site = Site::start();
    let project = made(&site, &vm("a", &disk("sata0", "")));
    site.set_by_hand(100, &[("delete", "sata0")]);
    project.run(&["apply", "-refresh-only", "-auto-approve"]).ok();
    power_off(&site);
    project.apply();
    site.assert_config(100, &format!("sata0: {BOOT_DISK}\nboot: order=sata0\nunused0:"));
}

#[test]
fn state_without_a_record_of_disks_or_defaults_gets_both_back() {
    let site = Site::start();
    let project = made(&site, &vm("a", &disk("scsi0", "")));
    project.keep_private_entries(&["configured"]);
    power_off(&site);
    site.set_by_hand(100, &[("delete", "scsi0"), ("onboot", "0")]);
    project.apply();
    site.assert_config(100, &format!("scsi0: {BOOT_DISK}\nboot: order=scsi0\nonboot: 1"));
    assert!(site.vm(100).unwrap().running);
}
