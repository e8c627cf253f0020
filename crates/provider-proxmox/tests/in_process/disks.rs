//! Disks are known by their slots, and data is lost only when the user says so.

use slipway_lab_proxmox::{Effect, Fault};

use crate::site::Site;
use crate::{block, vm};

fn disk(slot: &str, size: u32) -> String {
    block("disk", &format!("interface = \"{slot}\"; size = {size}"))
}

/// As a CSI driver does it.
fn attach_foreign_volume(site: &Site, slot: &str) {
    let volume = [("vmid", "9999"), ("filename", "vm-9999-pvc-1"), ("size", "1G")];
    site.by_hand("POST", "/nodes/pve01/storage/local-lvm/content", &volume);
    site.set_by_hand(100, &[(slot, "local-lvm:vm-9999-pvc-1")]);
}

#[test]
fn removing_a_disk_touches_no_other_and_destroys_it_only_when_told() {
    let site = Site::start();
    let [a, b, c] = [disk("scsi0", 1), disk("scsi1", 2), disk("scsi2", 3)];
    let project = site.project(&vm("a", &format!("{a}{b}{c}")));
    project.apply();
    attach_foreign_volume(&site, "scsi5");
    project.write(&vm("a", &format!("{c}{a}{b}")));
    project.assert_settled();

    project.write(&vm("a", &format!("{c}{a}")));
    project.apply().says("detaches scsi1 of VM 100 (a)");
    site.assert_config(
        100,
        "scsi0: local-lvm:vm-100-disk-0,size=1G
         scsi1:
         scsi2: local-lvm:vm-100-disk-2,size=3G
         scsi5: local-lvm:vm-9999-pvc-1
         unused0: local-lvm:vm-100-disk-1",
    );
    assert_eq!(project.state("proxmox_vm.a")["unused_disks"]["unused0"], "local-lvm:vm-100-disk-1");

    let again = block("disk", r#"interface = "virtio3"; path_in_datastore = "vm-100-disk-1""#);
    project.write(&vm("a", &format!("delete_removed_disks = true\n{again}{a}")));
    project.apply().says("destroys scsi2 of VM 100 (a)");
    site.assert_config(100, "scsi2:\nunused0:\nvirtio3: local-lvm:vm-100-disk-1,size=2G");
    assert!(!site.new_volumes().contains(&"local-lvm:vm-100-disk-2".into()));
    assert_eq!(site.vm(100).unwrap().starts, 1);

    project.write(&vm("a", &format!("{again}{a}{}", disk("scsi5", 9))));
    site.assert_refused(&project, &["plan"], "which something else attached");
    project.write(&vm("a", &format!("{again}{a}")));
    project.destroy();
    assert_eq!(site.new_volumes(), ["local-lvm:vm-9999-pvc-1"]);
}

#[test]
fn a_volume_that_its_driver_took_away_after_the_plan_is_not_put_back() {
    let site = Site::start();
    let project = site.project(&vm("a", &disk("scsi0", 1)));
    project.apply();
    attach_foreign_volume(&site, "scsi1");
    project.run(&["state", "rm", "proxmox_vm.a"]).ok();
    project.run(&["import", "proxmox_vm.a", "100"]).ok();
    project.edit("size = 1", "size = 2");
    project.plan();
    site.set_by_hand(100, &[("delete", "scsi1")]);
    project.run(&["apply", "saved.plan"]);
    site.assert_config(100, "scsi0: size=2G\nscsi1:");
    project.assert_settled();
}

#[test]
fn volumes_move_grow_and_convert_in_place_though_every_reply_is_lost_once() {
    let site = Site::start();
    let body = |storage: &str, more: &str| {
        let on = format!("datastore_id = \"{storage}\"");
        block("disk", &format!("interface = \"scsi0\"; {on}; {more}"))
            + &["efi_disk", "tpm_state", "initialization"].map(|name| block(name, &on)).concat()
    };
    let project = site.project(&vm("a", &body("local-lvm", "size = 1")));
    project.apply();
    let faults = ["config", "move_disk", "resize", "status/shutdown", "status/start"].map(|call| {
        let method = if call == "resize" { "PUT" } else { "POST" };
        site.inject(Fault::on(method, &format!("/nodes/*/qemu/*/{call}"), Effect::LostReply))
    });
    project.write(&vm("a", &(body("shared", "size = 3") + &disk("scsi1", 1))));
    project.apply().says("0 added, 1 changed, 0 destroyed");
    assert!(faults.iter().all(|fault| fault.hits() == 1));
    let volumes = site.new_volumes();
    assert_eq!(volumes.iter().filter(|volume| volume.starts_with("shared:")).count(), 4);
    assert_eq!(volumes.len(), 5, "{volumes:?}");

    project.edit("size = 3", "size = 3\nfile_format = \"qcow2\"");
    project.apply();
    assert!(site.config(100)["scsi0"].ends_with(".qcow2,size=3G"));
    site.clean_up(&project);
}

#[test]
fn a_disk_that_cannot_be_hotplugged_is_imported_and_grown_during_a_restart() {
    let site = Site::start();
    site.add_file("pve01", "local:import/a.raw", &[1; 512]).unwrap();
    let project = site.project(&vm("a", ""));
    project.apply();
    let image = r#"interface = "sata0"; import_from = "local:import/a.raw"; size = 5"#;
    project.write(&vm("a", &block("disk", image)));
    project.apply().says("plan restarts");
    site.assert_config(100, "sata0: size=5G");
}

#[test]
fn a_new_medium_leaves_the_boot_order_alone_and_restarts_nothing() {
    let site = Site::start();
    let body = disk("scsi0", 1) + "boot_order = [\"scsi0\"]\ncdrom { file_id = \"none\" }";
    let project = site.project(&vm("a", &body));
    project.apply();
    project.edit("none", slipway_lab_proxmox::TALOS_ISO);
    project.apply();
    site.assert_config(100, "boot: order=scsi0\nide3: size=300M");
    let made = site.vm(100).unwrap();
    assert_eq!((made.starts, made.pending.len()), (1, 0));
}

#[test]
fn volumes_that_only_bear_the_id_are_kept_on_request() {
    let site = Site::start();
    let project = site.project(&vm("a", "delete_unreferenced_disks_on_destroy = false"));
    project.apply();
    let volume = [("vmid", "100"), ("filename", "vm-100-keep"), ("size", "1G")];
    site.by_hand("POST", "/nodes/pve01/storage/local-lvm/content", &volume);
    project.destroy();
    assert_eq!(site.new_volumes(), ["local-lvm:vm-100-keep"]);
    project.edit("= false", "= true");
    project.apply();
    site.clean_up(&project);
}

#[test]
fn a_disk_that_a_destroy_could_not_free_is_deleted_afterwards() {
    let site = Site::start();
    let project = site.project(&vm("a", &disk("scsi0", 1)));
    project.apply();
    let lock = site.world.wait(site.hold_storage_lock("local-lvm"));
    let destroy = project.start(&["destroy", "-auto-approve"]);
    site.world.wait(crate::until("the VM to go", || site.vm(100).is_none()));
    drop(lock);
    destroy.finish().ok();
    assert_eq!(site.new_volumes(), [""; 0]);
}

/// Generated configuration has every volume's name in it.
#[test]
fn a_written_name_of_a_volume_that_the_server_changes_is_pointed_out() {
    let ours = block("disk", r#"interface = "scsi0"; size = 1; datastore_id = "local-lvm""#);
    let telmates = block("disk", r#"type = "scsi"; size = "1G"; storage = "local-lvm""#);
    for (hcl, argument) in
        [(vm("a", &ours), "path_in_datastore"), (crate::fronts::telmate(&telmates), "file")]
    {
        let site = Site::start();
        let project = site.project(&hcl);
        project.apply();
        project.edit("\"local-lvm\"", &format!("\"local\"\n{argument} = \"vm-100-disk-0\""));
        let warning = format!("`disk[0].{argument}` has changed");
        project.run(&["apply", "-auto-approve"]).ok().says(&warning);
        site.assert_refused(&project, &["plan"], "The slot now holds local:100/vm-100-disk-0.raw");
        project.edit("vm-100-disk-0", "100/vm-100-disk-0.raw");
        project.assert_settled();
    }
}
