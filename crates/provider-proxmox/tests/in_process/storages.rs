//! Storages that are offline, or that only some nodes have.

use slipway_lab_proxmox::{Grant, Storage, StorageKind};

use crate::site::Site;
use crate::{block, vm};

const PLAN: &[&str] = &["plan"];
const DESTROY: &[&str] = &["destroy", "-auto-approve"];

fn site() -> Site {
    Site::with(|options| {
        let directory = |id, content| Storage::new(id, StorageKind::Directory, &[content]);
        options.layout.storages.extend([
            directory("only1", "images").only_on(&["pve01"]),
            directory("only2", "images").only_on(&["pve02"]),
            directory("isos", "iso"),
            Storage::new("thin2", StorageKind::LvmThin, &["images"]).only_on(&["pve02"]),
        ]);
    })
}

fn on(name: &str, storage: &str) -> String {
    let slot = if name == "disk" { "interface = \"scsi0\"; size = 1; " } else { "" };
    block(name, &format!("{slot}datastore_id = \"{storage}\""))
}

#[test]
fn a_destroy_ends_though_a_storage_that_the_vm_does_not_use_is_offline() {
    for (is_listed_as_offline, is_visible) in [(true, true), (false, true), (false, false)] {
        let site = site();
        let mut project = site.project(&vm("a", &on("disk", "local-lvm")));
        if !is_visible {
            let grants = [Grant::all("/"), Grant::new("/storage/shared", &[])];
            project.set_env("PROXMOX_VE_API_TOKEN", site.add_token("ops@pve!a", &grants));
        }
        project.apply();
        let stray = [("vmid", "100"), ("filename", "vm-100-stray"), ("size", "1G")];
        site.by_hand("POST", "/nodes/pve01/storage/local-lvm/content", &stray);
        site.freeze_statistics(true);
        site.set_storage_online("shared", false);
        if is_listed_as_offline {
            site.refresh_statistics();
        }
        project.destroy().says("A storage was not searched for disks of VM 100").says("shared");
        assert_eq!((site.vm_ids(), site.new_volumes()), (vec![9000], vec![]));
    }
}

#[test]
fn a_vm_with_a_disk_on_an_offline_storage_is_not_half_destroyed() {
    let site = site();
    let project = site.project(&vm("a", &(on("disk", "local-lvm") + &on("efi_disk", "shared"))));
    project.apply();
    site.set_storage_online("shared", false);
    site.refresh_statistics();
    site.assert_refused(&project, DESTROY, "is on a storage that is offline");
    site.set_storage_online("shared", true);
    site.clean_up(&project);
}

#[test]
fn a_vm_is_not_stopped_or_replaced_for_a_storage_that_cannot_take_its_volumes() {
    let site = site();
    let body = |tpm, cloud_init| on("tpm_state", tpm) + &on("initialization", cloud_init);
    let project = site.project(&vm("a", &body("local", "local")));
    project.apply();
    project.write(&vm("a", &body("shared", "local")));
    project.plan();
    site.set_storage_online("shared", false);
    site.assert_refused(&project, &["apply", "saved.plan"], "which is offline on pve01");
    for (body, phrase) in [
        (body("only2", "local"), "not available on pve01"),
        (body("local", "locl"), "which does not exist"),
        (body("local", "locl"), "Usable storages for `images`: local, local-lvm"),
        (body("local", "isos"), "does not allow the content type `images`"),
        (body("only2", "local") + "vm_id = 101", "not available on pve01"),
    ] {
        project.write(&vm("a", &body));
        site.assert_refused(&project, PLAN, phrase);
    }
}

#[test]
fn a_vm_keeps_its_iso_unless_the_other_node_can_take_its_disks() {
    let site = site();
    let data = block("initialization", "user_data = \"text\"");
    let project = site.project(&vm("a", &format!("migrate = true\n{data}{}", on("disk", "only1"))));
    project.apply();
    project.edit("pve01", "pve02");
    site.assert_refused(&project, &["apply", "-auto-approve"], "not available on pve02");
    project.edit("only1", "only2");
    project.apply();
    site.assert_config(100, "scsi0: only2:100/vm-100-disk-0.raw");
    site.clean_up(&project);
}

#[test]
fn a_stopped_vm_does_not_migrate_into_a_storage_that_lacks_its_format() {
    let site = site();
    let disk = on("disk", "only1").replace("size", "file_format = \"qcow2\"\nsize");
    let project = site.project(&vm("a", &format!("started = false\nmigrate = true\n{disk}")));
    project.apply();
    for (old, new) in [("pve01", "pve02"), ("only1", "thin2"), ("qcow2", "raw")] {
        project.edit(old, new);
    }
    site.assert_refused(&project, PLAN, "Convert it first");
    project.edit("started = false", "started = true");
    site.by_hand("POST", "/nodes/pve01/qemu/100/status/start", &[]);
    project.apply();
    site.assert_config(100, "scsi0: thin2:vm-100-disk-0");
}
