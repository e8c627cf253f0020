//! What a clone inherits, and what happens when cloning goes badly.

use slipway_lab_proxmox::{Effect, Fault, Gate};

use crate::site::Site;
use crate::{block, clone, until, vm};

const CLONE: &str = "/nodes/*/qemu/*/clone";

#[test]
fn a_clone_keeps_all_that_its_configuration_does_not_mention() {
    let site = Site::start();
    let extras =
        [("cpu", "cputype=host"), ("tags", "b;a"), ("serial0", "socket"), ("balloon", "512")];
    site.set_by_hand(9000, &extras);
    let data_disk = block("disk", r#"interface = "scsi1""#);
    let telmate = r#"resource "proxmox_vm_qemu" "b" {
        name        = "b"
        vmid        = 200
        target_node = "pve01"
        clone       = "debian-template"
        disk {
          type    = "virtio"
          storage = "local-lvm"
          size    = "1G"
        }
    }"#;
    let project = site.project(&(clone("a", &(data_disk + "cpu { cores = 2 }")) + telmate));
    project.apply();
    project.edit("cores = 2", "cores = 3");
    project.edit("\"1G\"", "\"2G\"");
    project.apply();
    for id in [100, 200] {
        let inherited = format!(
            "scsi0: local-lvm:vm-{id}-disk-0,size=4G
             ide2: local-lvm:vm-{id}-cloudinit
             net0: bridge=vmbr0
             serial0: socket
             tags: a;b
             boot: order=scsi0"
        );
        site.assert_config(id, &inherited);
    }
    site.assert_config(100, "cpu: cputype=host\nmemory: 1024\nballoon: 512\nagent: 1\nonboot:");
    let requests = site.requests_of(|| project.apply().says("0 added, 0 changed"));
    assert!(requests.iter().all(|request| request.method == "GET"));
}

#[test]
fn a_source_that_is_still_listed_under_an_old_name_is_waited_for() {
    let site = Site::start();
    site.freeze_statistics(true);
    let rename = site.call("POST", "/nodes/pve01/qemu/9000/config", &[("name", "renamed")]);
    site.world.wait(rename).unwrap();
    let project = site.project(&vm("a", r#"clone { name = "renamed" }"#));
    let apply = project.start_apply();
    let looks = || site.requests().iter().filter(|it| it.path == "/cluster/resources").count();
    site.world.wait(until("several looks", || looks() > 8 || apply.has_ended()));
    site.refresh_statistics();
    apply.finish().ok();
}

#[test]
fn a_template_is_made_and_cloned_in_one_apply() {
    let site = Site::start();
    let disk = block("disk", r#"interface = "scsi0"; datastore_id = "shared"; size = 2"#);
    let child = |name, source| vm(name, &block("clone", source)).replacen("pve01", "pve03", 1);
    let hcl = vm("base", &format!("vm_id = 500\ntemplate = true\n{disk}"))
        + &child("linked", "name = proxmox_vm.base.id != \"\" ? \"base\" : null; full = false")
        + &child(
            "full",
            r#"vm_id = proxmox_vm.base.vm_id; node_name = "pve01"; datastore_id = "local""#,
        );
    let project = site.project(&hcl);
    project.apply();
    let disk_of = |name| {
        let id = project.state(&format!("proxmox_vm.{name}"))["vm_id"].as_u64().unwrap();
        let made = site.vm(id as u32).unwrap();
        assert_eq!((&*made.node, made.running), ("pve03", true));
        made.config["scsi0"].clone()
    };
    assert!(disk_of("linked").starts_with("shared:500/base-500-disk-0.raw/"));
    assert!(disk_of("full").starts_with("local:"));
    site.clean_up(&project);
}

#[test]
fn a_running_vm_becomes_a_template_in_place() {
    let site = Site::start();
    let disk = block("disk", r#"interface = "scsi0""#);
    let project = site.project(&vm("a", &format!("template = false\n{disk}")));
    project.apply();
    project.edit("template = false", "template = true");
    project.apply();
    site.assert_config(100, "template: 1\nscsi0: local-lvm:base-100-disk-0");
    project.edit("template = true", "template = false");
    project.run(&["plan"]).fails_with("cannot become a VM again");
}

#[test]
fn an_import_block_replaces_nothing_though_the_source_and_image_are_unrecorded() {
    let site = Site::start();
    site.add_file("pve01", "local:import/a.raw", &[1; 512]).unwrap();
    let disk = |slot, key| {
        block("disk", &format!(r#"interface = "{slot}"; {key} = "local:import/a.raw""#))
    };
    let hcl = clone("a", &(disk("scsi2", "import_from") + &disk("scsi1", "file_id")));
    let project = site.project(&hcl);
    project.apply();
    project.run(&["state", "rm", "proxmox_vm.a"]).ok();
    project.put("import.tf", &block("import", r#"to = proxmox_vm.a; id = "pve01/100""#));
    project.apply().says("1 imported, 0 added, 0 changed, 0 destroyed");

    project.edit("name = \"a\"", "name = \"b\"");
    project.apply().says("0 added, 1 changed, 0 destroyed");
    project.edit("vm_id = 9000", "vm_id = 9001");
    assert_eq!(project.plan().changes(), ["proxmox_vm.a: delete, create"]);
}

#[test]
fn a_clone_that_outlasts_its_timeout_or_ctrl_c_is_in_the_state() {
    for is_interrupted in [false, true] {
        let site = Site::start();
        let project =
            site.project(&clone("a", if is_interrupted { "" } else { "timeout_clone = 2" }));
        let gate = Gate::new();
        site.inject(Fault::on("POST", CLONE, Effect::HoldTask(gate.clone())));
        let apply = project.start_apply();
        site.world.wait(gate.reached());
        if is_interrupted {
            apply.interrupt();
        }
        apply.finish().fails_with(if is_interrupted { "interrupted" } else { "gave up after 2s" });
        assert_eq!(project.instance("proxmox_vm.a")["status"], "tainted");

        gate.release();
        site.world.wait(site.settle());
        project.write(&clone("a", ""));
        project.apply();
        assert_eq!(site.vm_ids(), [100, 9000]);
        site.clean_up(&project);
    }
}

#[test]
fn a_tainted_clone_that_never_came_to_be_does_not_destroy_the_next_holder_of_its_id() {
    let site = Site::start();
    let project = site.project(&clone("a", "timeout_clone = 1"));
    site.inject(
        Fault::on("POST", CLONE, Effect::Status(596, "Connection timed out".into())).always(),
    );
    project.try_apply().fails_with("gave up");
    assert_eq!(project.state("proxmox_vm.a")["vm_id"], 100);
    site.clear_faults();
    site.by_hand("POST", "/nodes/pve01/qemu", &[("vmid", "100"), ("name", "other")]);
    project.write(&clone("a", ""));
    project.run(&["apply", "-auto-approve", "-refresh=false"]).ok();
    site.assert_config(100, "name: other");
    site.assert_config(101, "name: a");
}

#[test]
fn a_failed_clone_is_retried_as_told_and_a_failed_start_keeps_the_vm_in_the_state() {
    let site = Site::start();
    let project = site.project(&clone("a", ""));
    let fail = || site.inject(Fault::on("POST", CLONE, Effect::FailTask("I/O error".into())));
    fail();
    project.try_apply().fails_with("I/O error");
    assert_eq!((project.addresses(), site.vm_ids()), (vec![], vec![9000]));

    fail();
    let source = block("clone", "vm_id = 9000; retries = 2");
    project.write(&vm("a", &(source + r#"network_device { bridge = "vmbr7" }"#)));
    project.try_apply().fails_with("bridge 'vmbr7' does not exist");
    site.clean_up(&project);
}

#[test]
fn a_clone_without_a_name_is_named_as_the_server_would_name_it() {
    let site = Site::start();
    site.by_hand("POST", "/nodes/pve01/qemu", &[("vmid", "200"), ("template", "1")]);
    site.freeze_statistics(true);
    let renamed = site.call("PUT", "/nodes/pve01/qemu/9000/config", &[("name", "renamed")]);
    site.world.wait(renamed).unwrap();
    let copy = |source: u32| {
        let body =
            format!("node_name = \"pve01\"; vm_id = {}; clone {{ vm_id = {source} }}", source + 1);
        block(&format!("resource \"proxmox_vm\" \"of_{source}\""), &body)
    };
    site.project(&(copy(200) + &copy(9000))).apply();
    site.assert_config(201, "name: Copy-of-VM-200");
    site.assert_config(9001, "name: Copy-of-VM-renamed");
}

#[test]
fn a_clone_gets_both_its_cdrom_and_its_inline_data() {
    let site = Site::start();
    let iso = slipway_lab_proxmox::TALOS_ISO;
    let drives =
        format!("cdrom {{ file_id = \"{iso}\" }}\ninitialization {{ user_data = \"text\" }}");
    site.project(&clone("a", &drives)).apply();
    site.assert_config(100, &format!("ide3: {iso}"));
    assert!(site.config(100)["ide2"].starts_with("local:iso/slipway-vm-100-"));
}
