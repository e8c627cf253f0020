//! A data disk that one VM holds and another uses, so that it outlives the second.

use crate::site::Site;
use crate::support::Project;
use crate::{block, vm};

const DATA: &str = "local-lvm:vm-100-disk-0";

/// `size` is what the user's block says of the size.
fn holder_and_user(site: &Site, size: &str) -> Project {
    let held = block("disk", "interface = \"scsi0\"; size = 4");
    let path = "path_in_datastore = proxmox_vm.holder.disk[0].path_in_datastore";
    let used = block("disk", &format!("interface = \"scsi1\"; {path}; {size}"));
    let holder = vm("holder", &format!("started = false\n{held}"));
    let project =
        site.project(&(holder + &vm("user", &format!("delete_removed_disks = true\n{used}"))));
    project.apply();
    project
}

#[test]
fn the_disk_grows_through_the_vm_that_has_it_open() {
    for size in ["size = proxmox_vm.holder.disk[0].size", "size = 2 + 2", ""] {
        let site = Site::start();
        let project = holder_and_user(&site, size);
        project.edit("size = 4", "size = 6");
        project.edit("delete_removed_disks = true", "description = \"grown\"");
        let requests = site.requests_of(|| project.apply());
        let resized = requests.iter().filter(|request| request.path.ends_with("/resize"));
        assert!(resized.map(|request| request.path.contains("/101/")).eq([true]), "{size}");
        site.assert_config(100, &format!("scsi0: {DATA},size=6G"));
        site.assert_config(101, &format!("scsi1: {DATA},size=6G"));
    }
}

#[test]
fn the_disk_grows_while_neither_vm_runs() {
    let site = Site::start();
    let project = holder_and_user(&site, "size = proxmox_vm.holder.disk[0].size");
    project.edit("delete_removed_disks = true", "started = false");
    project.apply();
    project.edit("size = 4", "size = 6");
    project.apply();
    site.assert_config(101, "scsi1: size=6G");
}

#[test]
fn taking_it_from_its_user_threatens_no_data() {
    let site = Site::start();
    let project = holder_and_user(&site, "");
    let holder =
        vm("holder", &format!("started = false\n{}", block("disk", "interface = \"scsi0\"")));
    project.write(&(holder + &vm("user", "delete_removed_disks = true")));
    project
        .apply()
        .says("does not belong to this VM, so it is not deleted")
        .never_says("lost")
        .never_says("plan destroys");
    assert_eq!(site.new_volumes(), [DATA]);
}

#[test]
fn it_is_not_moved_from_under_a_vm_that_runs() {
    let site = Site::start();
    let project = holder_and_user(&site, "");
    project.edit("size = 4", "size = 4\ndatastore_id = \"shared\"");
    site.assert_refused(&project, &["plan"], "while VM 101 is running and uses");
}
