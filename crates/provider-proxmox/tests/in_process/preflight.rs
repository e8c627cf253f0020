//! Nothing is stopped, detached or deleted for a change that is bound to fail.

use slipway_lab_proxmox::{Grant, TALOS_ISO};

use crate::site::Site;
use crate::{block, clone, vm};

const PLAN: &[&str] = &["plan"];
const APPLY: &[&str] = &["apply", "-auto-approve"];
const APPLY_SAVED: &[&str] = &["apply", "saved.plan"];
const PROTECTED: &str = "protection = true\n";

fn disk(slot: &str) -> String {
    block("disk", &format!("interface = \"{slot}\"; size = 1"))
}

fn cloud_init(storage: &str) -> String {
    block("initialization", &format!("datastore_id = \"{storage}\""))
}

#[test]
fn a_protected_vm_keeps_running_when_the_change_would_remove_a_drive() {
    let site = Site::start();
    let drives = [
        cloud_init("local-lvm"),
        disk("scsi0"),
        block("cdrom", "file_id = \"none\""),
        block("efi_disk", ""),
        block("tpm_state", ""),
    ];
    let all = format!("{PROTECTED}{}", drives.concat());
    let project = site.project(&vm("a", &all));
    project.apply();
    project.write(&vm("a", &all.replace("local-lvm", "local")));
    site.assert_refused(
        &project,
        APPLY,
        "the VM is protected, and the change removes or replaces the drive ide2",
    );
    for drive in &drives[1..] {
        project.write(&vm("a", &all.replace(drive, "")));
        site.assert_refused(&project, PLAN, "VM is protected");
    }
}

#[test]
fn a_protected_vm_is_neither_destroyed_nor_replaced_and_the_plan_says_so() {
    let site = Site::start();
    let project = site.project(&vm("a", PROTECTED));
    project.apply();
    site.assert_refused(&project, &["plan", "-destroy"], "Cannot destroy VM 100 (a)");
    site.assert_refused(
        &project,
        &["apply", "-auto-approve", "-replace=proxmox_vm.a"],
        "VM is protected",
    );
    project.write(&vm("a", "protection = false\nvm_id = 101"));
    site.assert_refused(&project, PLAN, "Cannot replace VM 100 (a)");
}

#[test]
fn a_telmate_vm_that_was_protected_by_hand_is_refused_in_the_plan() {
    let site = Site::start();
    let disk = block("disk", r#"type = "scsi"; storage = "local-lvm"; size = "1G""#);
    let qemu = |body: &str| {
        let body = format!("name = \"a\"; target_node = \"pve01\"; boot = \"order=scsi0\"; {body}");
        block(r#"resource "proxmox_vm_qemu" "a""#, &body)
    };
    let project = site.project(&qemu(&disk.repeat(2)));
    project.apply();
    project.write(&qemu(""));
    site.assert_refused(&project, PLAN, "the boot order names scsi0");
    site.set_by_hand(100, &[("protection", "1")]);
    project.write(&qemu(&disk));
    site.assert_refused(&project, PLAN, "VM is protected");
    project.write(&qemu(&disk.repeat(2)));
    site.assert_refused(&project, &["plan", "-destroy"], "VM is protected");
}

#[test]
fn protection_goes_off_or_on_in_the_apply_that_removes_a_drive() {
    let site = Site::start();
    let project =
        site.project(&vm("a", &format!("{PROTECTED}{}{}", cloud_init("local-lvm"), disk("scsi0"))));
    project.apply();
    project.write(&vm("a", &(cloud_init("local") + &disk("scsi0"))));
    project.apply();
    site.assert_config(100, "protection:\nide2: local:100/vm-100-cloudinit.qcow2");
    project.write(&vm("a", &format!("{PROTECTED}{}", cloud_init("local"))));
    project.apply();
    site.assert_config(100, "protection: 1\nscsi0:");
    assert!(site.vm(100).unwrap().running);
}

#[test]
fn protection_that_was_set_after_the_plan_holds() {
    let site = Site::start();
    let project = site.project(&vm("a", &cloud_init("local-lvm")));
    project.apply();
    project.edit("local-lvm", "local");
    project.plan();
    site.set_by_hand(100, &[("protection", "1")]);
    site.assert_refused(&project, APPLY_SAVED, "VM is protected");
}

#[test]
fn a_clone_of_a_protected_template_gets_its_own_cloud_init_drive_and_stays_protected() {
    let site = Site::start();
    site.set_by_hand(9000, &[("protection", "1")]);
    site.project(&clone("a", &cloud_init("local"))).apply();
    site.assert_config(100, "protection: 1\nide2: local:100/vm-100-cloudinit.qcow2");
}

#[test]
fn a_device_that_the_boot_order_names_is_not_removed() {
    let site = Site::start();
    let devices = [disk("scsi0"), block("network_device", "")];
    let all = format!("boot_order = [\"scsi0\", \"net0\"]\n{}{}", devices.concat(), disk("scsi1"));
    let project = site.project(&vm("a", &all));
    project.apply();
    for (device, slot) in devices.iter().zip(["scsi0", "net0"]) {
        project.write(&vm("a", &all.replace(device, "")));
        site.assert_refused(&project, APPLY, &format!("the boot order names {slot}"));
    }
    project.write(&vm("a", &format!("boot_order = [\"scsi1\"]\n{}", disk("scsi1"))));
    project.apply();
    site.assert_config(100, "boot: order=scsi1\nscsi0:\nnet0:");
}

#[test]
fn a_boot_disk_is_taken_out_only_while_the_vm_is_stopped() {
    let site = Site::start();
    let project = site.project(&vm("a", &(disk("scsi0") + &disk("scsi1"))));
    project.apply();
    project.write(&vm("a", &format!("reboot_after_update = false\n{}", disk("scsi1"))));
    site.assert_refused(&project, PLAN, "must be stopped for removing the boot disk scsi0");
    project.edit("= false", "= true");
    project.apply().says("plan restarts");
    site.assert_config(100, "scsi0:\nunused0: local-lvm:vm-100-disk-0");
}

#[test]
fn a_disk_whose_removal_is_pending_stays_if_its_block_does() {
    let site = Site::start();
    let project = site.project(&vm("a", &format!("boot_order = [\"scsi0\"]\n{}", disk("scsi0"))));
    project.apply();
    let removal = site.call("PUT", "/nodes/pve01/qemu/100/config", &[("delete", "scsi0")]);
    assert!(site.world.wait(removal).is_err());
    project.apply();
    assert_eq!(site.new_volumes(), ["local-lvm:vm-100-disk-0"]);
    site.assert_config(100, "scsi0: local-lvm:vm-100-disk-0\nboot: order=scsi0\nunused0:");
    assert!(site.vm(100).unwrap().pending_deletes.is_empty());
}

#[test]
fn the_boot_order_of_a_clone_may_name_what_it_inherits_and_nothing_else() {
    let site = Site::start();
    let project = site.project(&clone("a", r#"boot_order = ["virtio0"]"#));
    site.assert_refused(&project, PLAN, "the boot order names virtio0");
    project.write(&clone("a", &format!("boot_order = [\"scsi0\"]\n{}", disk("scsi1"))));
    project.apply();
    project.write(&clone("a", r#"boot_order = ["scsi0", "net1"]"#));
    site.assert_refused(&project, PLAN, "the boot order names net1");
    project.edit("net1", "net0");
    project.apply();
    site.assert_config(100, "boot: order=scsi0;net0\nscsi1:");
}

#[test]
fn no_disk_is_destroyed_for_a_config_that_the_server_will_not_take() {
    let site = Site::start();
    let destroys = "delete_removed_disks = true\n";
    let mut project = site.project(&vm("a", &format!("{destroys}{}", disk("scsi0"))));
    let token = site.add_token("ops@pve!a", &[Grant::all_except("/", &["Sys.Modify"])]);
    project.set_env("PROXMOX_VE_API_TOKEN", token);
    project.apply();
    for (instead, phrase) in [
        (block("startup", "order = 1"), "Sys.Modify"),
        (block("cdrom", r#"file_id = "local:iso/a.iso""#), "local:iso/a.iso"),
        (
            block("disk", r#"interface = "scsi1"; import_from = "local:import/a.raw""#),
            "import/a.raw",
        ),
        (block("disk", r#"interface = "scsi1"; file_format = "qcow2""#), "qcow2"),
    ] {
        project.write(&vm("a", &format!("{destroys}{instead}")));
        site.assert_refused(&project, APPLY, phrase);
    }
}

#[test]
fn a_vm_is_not_restarted_once_its_iso_is_gone() {
    let site = Site::start();
    let project = site
        .project(&vm("a", &format!("cdrom {{ file_id = \"{TALOS_ISO}\" }}\ncpu {{ cores = 1 }}")));
    project.apply();
    site.by_hand(
        "DELETE",
        &format!("/nodes/pve01/storage/local/content/{}", TALOS_ISO.replace('/', "%2F")),
        &[],
    );
    project.edit("cores = 1", "cores = 2");
    site.assert_refused(&project, APPLY, "does not exist on pve01");
}

#[test]
fn an_unknown_node_is_a_warning_for_a_new_vm_and_an_error_for_a_move() {
    let site = Site::start();
    let nodes = "has no node \"pve1\". Its nodes are pve01, pve02, pve03";
    let misplaced = |hcl: String| hcl.replace("pve01", "pve1");
    for new in [vm("a", ""), clone("a", "")] {
        site.project(&misplaced(new)).run(PLAN).ok().says(nodes).says("in the same apply");
    }
    let project = site.project(&vm("a", ""));
    project.apply();
    for replaces_or_migrates in ["", "migrate = true"] {
        project.write(&misplaced(vm("a", replaces_or_migrates)));
        site.assert_refused(&project, PLAN, nodes);
        project.run(PLAN).fails().says("let it join first");
    }
}

#[test]
fn a_node_that_the_listing_lacks_is_looked_for_in_a_fresh_one() {
    let site = Site::start();
    let listings = |node: &str| {
        let project = site.project(&vm("a", "").replace("pve01", node));
        let requests = site.requests_of(|| drop(project.run(PLAN).ok()));
        requests.iter().filter(|it| it.path.ends_with("/cluster/resources")).count()
    };
    assert!(listings("pve04") > listings("pve01"));
}

#[test]
fn a_create_that_fails_for_a_storage_or_a_bridge_lists_the_valid_ones() {
    let site = Site::start();
    for (body, list, valid) in [
        (cloud_init("locl"), "Storages on pve01: ", "local-lvm"),
        (block("network_device", "bridge = \"vmbr7\""), "Bridges on pve01: ", "vmbr0"),
    ] {
        let project = site.project(&vm("a", &body));
        project.try_apply().fails_with(list).says(valid);
        site.clean_up(&project);
    }
}

#[test]
fn the_warning_about_a_cdroms_enabled_does_not_advise_dropping_the_iso() {
    let site = Site::start();
    let cdrom = block("cdrom", &format!("enabled = true; file_id = \"{TALOS_ISO}\""));
    site.project(&vm("a", &cdrom))
        .run(PLAN)
        .ok()
        .says("Remove `enabled`")
        .never_says("`none`")
        .never_says("physical drive");
}

#[test]
fn a_disabled_cdrom_without_a_file_is_told_how_to_stay_empty() {
    const ADVICE: &str = "set `file_id = \"none\"`";
    let site = Site::start();
    let plan = |body| site.project(&vm("a", &block("cdrom", body))).run(PLAN).ok();
    plan("enabled = false").says("the host's physical drive").says(ADVICE).never_says("keep the");
    plan("enabled = false; file_id = \"none\"").never_says(ADVICE);
}
