//! VMs that change nodes, on purpose or not.

use slipway_lab_proxmox::{Effect, Fault, TALOS_ISO};

use crate::site::Site;
use crate::{block, clone};

fn put_under_ha(site: &Site) {
    site.by_hand("POST", "/cluster/ha/resources", &[("sid", "vm:100")]);
}

#[test]
fn a_vm_that_failed_over_is_updated_and_destroyed_where_it_is() {
    let site = Site::start();
    let project = site.project(&clone("a", "cpu { cores = 1 }").replace("pve01", "pve02"));
    project.apply();
    put_under_ha(&site);
    site.world.wait(site.kill_node("pve02")).unwrap();
    site.world.wait(site.fail_over(100, "pve03")).unwrap();
    project.assert_settled();

    project.edit("cores = 1", "cores = 2");
    project.apply();
    let made = site.vm(100).unwrap();
    assert_eq!((&*made.node, &*made.config["cores"], made.running), ("pve03", "2", true));
    assert_eq!(project.state("proxmox_vm.a")["current_node"], "pve03");
    project.edit("pve02", "pve03");
    project.apply().says("0 added, 1 changed, 0 destroyed");
    site.clean_up(&project);
}

#[test]
fn a_migration_keeps_the_vm_running_and_ends_once_it_has_arrived() {
    let site = Site::start();
    let disk = block("disk", r#"interface = "scsi0"; datastore_id = "local-lvm""#);
    let project = site.project(&clone("a", &format!("migrate = false\n{disk}")));
    project.apply();
    project.edit("pve01", "pve02");
    let plan = project.plan();
    assert_eq!(plan.changes(), ["proxmox_vm.a: delete, create"]);
    plan.ran.says("Replacing the VM deletes its disks");

    let arrives_on = |node: &str| {
        project.try_apply().ok();
        let moved = site.vm(100).unwrap();
        assert_eq!((&*moved.node, moved.starts, moved.config.get("lock")), (node, 1, None));
        project.assert_settled();
    };
    project.edit("migrate = false", "migrate = true");
    let slow = Effect::SlowTask(std::time::Duration::from_millis(300));
    for effect in [slow, Effect::LostReply] {
        site.inject(Fault::on("POST", "/nodes/*/qemu/*/migrate", effect));
    }
    arrives_on("pve02");

    project.edit("pve02", "pve03");
    project.edit("local-lvm", "local");
    arrives_on("pve03");
    assert!(site.config(100)["scsi0"].starts_with("local:"));

    put_under_ha(&site);
    project.edit("pve03", "pve01");
    arrives_on("pve01");
    site.clean_up(&project);
}

#[test]
fn a_local_iso_is_put_back_after_a_migration_unless_it_is_not_ours_to_eject() {
    let site = Site::start();
    let cdrom = format!("cdrom {{ file_id = \"{TALOS_ISO}\" }}");
    let project = site.project(&clone("a", &format!("migrate = true\n{cdrom}")));
    project.apply();
    site.set_by_hand(100, &[("sata0", &format!("{TALOS_ISO},media=cdrom"))]);
    project.edit("pve01", "pve02");
    project.try_apply().fails_with("local cdrom image");
    assert_eq!(project.state("proxmox_vm.a")["node_name"], "pve01");
    site.set_by_hand(100, &[("sata0", "none,media=cdrom")]);
    project.apply();
    site.assert_config(100, &format!("ide3: {TALOS_ISO}"));
    assert_eq!(site.vm(100).unwrap().node, "pve02");
}

#[test]
fn a_vm_leaves_ha_before_it_is_stopped_for_a_destroy() {
    let site = Site::start();
    let project = site.project(&clone("a", "purge_on_destroy = false"));
    project.apply();
    put_under_ha(&site);
    project.run(&["destroy", "-auto-approve"]).fails_with("the VM is managed by HA");
    assert!(site.vm(100).unwrap().running);
    project.edit("= false", "= true");
    project.apply();
    let requests = site.requests_of(|| site.clean_up(&project));
    let first_write = requests.iter().find(|request| request.method != "GET").unwrap();
    assert_eq!(first_write.path, "/cluster/ha/resources/vm:100");
}

#[test]
fn the_hosts_own_drive_keeps_a_vm_on_its_node_until_an_edit_takes_it_away() {
    let site = Site::start();
    let project = site.project(&clone("a", "migrate = true\ncdrom { file_id = \"cdrom\" }"));
    project.apply();
    project.edit("pve01", "pve02");
    site.assert_refused(&project, &["plan"], "ide3 is the physical CD-ROM drive");
    project.edit("\"cdrom\"", "\"none\"");
    project.apply();
    project.assert_settled();
    assert_eq!(site.vm(100).unwrap().node, "pve02");
}

#[test]
fn a_local_iso_counts_while_its_coming_or_its_going_is_pending() {
    let site = Site::start();
    let body = format!("migrate = true\ncdrom {{ file_id = \"{TALOS_ISO}\" }}");
    let project = site.project(&clone("a", &body));
    project.apply();
    project.edit("pve01", "pve02");
    site.set_by_hand(100, &[("sata0", &format!("{TALOS_ISO},media=cdrom"))]);
    site.assert_refused(&project, &["plan"], "sata0 holds the local cdrom image");
    site.set_by_hand(100, &[("delete", "sata0,ide3")]);
    site.assert_refused(&project, &["plan"], "until the VM restarts");
}
