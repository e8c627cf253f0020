//! A clone whose template differs from what is asked works, or the plan refuses it.

use slipway_lab_proxmox::{Storage, StorageKind, TALOS_ISO};

use crate::fronts::{clones, telmate, under_both_names};
use crate::site::Site;
use crate::{block, vm};

const PLAN: &[&str] = &["plan"];

/// Template 200 is on `pve01`, with these keys.
fn site_with(keys: &[(&str, &str)]) -> Site {
    let site = Site::with(|options| {
        let only = |id, kind, node| Storage::new(id, kind, &["images"]).only_on(&[node]);
        options.layout.storages.extend([
            only("only1", StorageKind::Directory, "pve01"),
            only("only2", StorageKind::Directory, "pve02"),
            only("thin2", StorageKind::LvmThin, "pve02"),
        ]);
    });
    let identity = [("vmid", "200"), ("name", "odd"), ("template", "1")];
    site.by_hand("POST", "/nodes/pve01/qemu", &[&identity, keys].concat());
    site
}

fn copy_on(node: &str, source: &str, body: &str) -> [String; 2] {
    let source = block("clone", &format!("vm_id = 200; {source}"));
    under_both_names(&vm("a", &(source + body)).replace("pve01", node))
}

fn disk(slot: &str, more: &str) -> String {
    block("disk", &format!(r#"interface = "{slot}"; {more}"#))
}

/// The clone has these lines in its config and no unused disk, and nothing outlives it.
#[track_caller]
fn assert_works(site: &Site, hcl: &str, lines: &str) {
    let volumes = site.volumes();
    let project = site.project(hcl);
    project.apply();
    site.assert_config(100, &format!("{lines}\nunused0:"));
    assert!(site.vm(100).unwrap().running);
    site.set_by_hand(100, &[("protection", "0")]);
    project.destroy();
    assert_eq!(site.volumes(), volumes);
}

#[test]
fn a_clone_reaches_a_node_whose_storage_has_another_name() {
    let site = site_with(&[("scsi0", "only1:1,format=qcow2"), ("ide2", "only1:cloudinit")]);
    for (storage, volume) in
        [("only2", "only2:100/vm-100-disk-0.qcow2"), ("thin2", "thin2:vm-100-disk-1")]
    {
        let there = format!(r#"datastore_id = "{storage}""#);
        let theirs =
            block("disk", &format!(r#"type = "scsi"; storage = "{storage}"; size = "1G""#));
        let theirs = telmate(&format!(r#"clone = "odd"; {theirs}"#)).replace("pve01", "pve02");
        let ours = [copy_on("pve02", &there, ""), copy_on("pve02", "", &disk("scsi0", &there))];
        for hcl in ours.concat().into_iter().chain([theirs]) {
            assert_works(&site, &hcl, &format!("scsi0: {volume}"));
        }
    }
    for hcl in copy_on("pve02", "", "") {
        site.assert_refused(&site.project(&hcl), PLAN, "not available on pve02");
    }
}

#[test]
fn a_clone_of_a_shared_template_ends_on_a_storage_that_only_its_node_has() {
    let site = site_with(&[("scsi0", "shared:1")]);
    for hcl in copy_on("pve02", r#"datastore_id = "thin2""#, "") {
        assert_works(&site, &hcl, "scsi0: thin2:vm-100-disk-0");
    }
}

#[test]
fn a_linked_clone_leaves_its_node_only_if_it_does_not_depend_on_its_base() {
    let on_files = site_with(&[("scsi0", "local:1,format=qcow2")]);
    let theirs = telmate(r#"clone = "odd"; full_clone = false"#).replace("pve01", "pve02");
    let all = || copy_on("pve02", "full = false", "").into_iter().chain([theirs.clone()]);
    for hcl in all() {
        on_files.assert_refused(&on_files.project(&hcl), PLAN, "a linked clone cannot leave pve01");
    }
    let on_thin_pool = site_with(&[("scsi0", "local-lvm:1")]);
    all().for_each(|hcl| assert_works(&on_thin_pool, &hcl, "scsi0: local-lvm:vm-100-disk-0"));
}

#[test]
fn a_linked_clone_of_a_vm_is_refused_unless_the_same_apply_makes_that_a_template() {
    let site = Site::start();
    let source = vm("odd", &format!("vm_id = 200\ntemplate = false\n{}", disk("scsi0", "")));
    let project = site.project(&source);
    project.apply();
    let [linked, _] = copy_on("pve01", "full = false", "");
    site.assert_refused(&site.project(&linked), PLAN, "is not a template");
    project
        .write(&(source.replace("false", "true") + &linked.replace("200", "proxmox_vm.odd.vm_id")));
    project.apply();
}

#[test]
fn a_local_iso_of_the_template_does_not_strand_its_clone() {
    let site =
        site_with(&[("scsi0", "local-lvm:1"), ("cdrom", TALOS_ISO), ("boot", "order=scsi0")]);
    let [own, _] = copy_on("pve02", "", "");
    assert_works(&site, &own, &format!("ide2: {TALOS_ISO}\nboot: order=scsi0"));

    site.by_hand("DELETE", &format!("/nodes/pve02/storage/local/content/{TALOS_ISO}"), &[]);
    site.assert_refused(&site.project(&own), PLAN, "which does not exist on pve02");
    for hcl in copy_on("pve02", "", &block("cdrom", r#"interface = "ide2"; file_id = "none""#)) {
        assert_works(&site, &hcl, "ide2: none");
    }
}

#[test]
fn nor_does_the_cdrom_drive_of_the_templates_node() {
    let site = site_with(&[("scsi0", "local-lvm:1"), ("ide2", "cdrom,media=cdrom")]);
    let [own, _] = copy_on("pve02", "", "");
    assert_works(&site, &own, "ide2: cdrom");
}

#[test]
fn a_clone_gets_the_firmware_that_it_asks_for_even_from_a_protected_template() {
    let site = site_with(&[
        ("bios", "ovmf"),
        ("efidisk0", "local:1,efitype=4m,pre-enrolled-keys=1"),
        ("tpmstate0", "local:1,version=v1.2"),
        ("ide2", "local:cloudinit"),
        ("protection", "1"),
    ]);
    for source in ["", "full = false"] {
        for (body, lines) in [
            (
                block("efi_disk", r#"type = "4m"; pre_enrolled_keys = false"#),
                "efidisk0: efitype=4m",
            ),
            (block("efi_disk", r#"type = "2m""#), ""),
            (block("tpm_state", r#"version = "v2.0""#), "tpmstate0: version=v2.0"),
            (block("initialization", r#"interface = "scsi1""#), "ide2:\nscsi1: media=cdrom"),
        ] {
            for hcl in copy_on("pve01", source, &body) {
                assert_works(&site, &hcl, &format!("{lines}\nprotection: 1"));
            }
        }
    }
    // Under bpg's name, a default does not displace the template's value.
    let [own, bpg] = copy_on("pve01", "", "bios = \"seabios\"\n");
    assert_works(&site, &own, "bios:");
    assert_works(&site, &bpg, "bios: ovmf");
    let [own, _] = copy_on("pve01", "", &block("tpm_state", r#"version = "v2.0""#));
    site.project(&own).run(PLAN).ok().says("does not inherit tpmstate0 from its source");
    for (argument, gone) in [("pre_enrolled_keys = false", "keys=1"), (r#"type = "2m""#, "=4m")] {
        let [own, _] = copy_on("pve01", "", &(block("efi_disk", argument) + "protection = false"));
        let project = site.project(&own);
        project.apply().says("does not inherit efidisk0 from its source");
        assert!(!site.config(100)["efidisk0"].contains(gone));
        project.destroy();
    }
}

#[test]
fn the_plan_refuses_what_the_template_is_in_the_way_of() {
    let site = site_with(&[
        ("scsi0", "local-lvm:1"),
        ("scsi1", "local-lvm:20"),
        ("ide3", "local-lvm:cloudinit"),
        ("ivshmem", "size=32"),
        ("cores", "4"),
        ("vcpus", "3"),
    ]);
    for (node, body, phrase) in [
        ("pve01", disk("scsi1", "size = 10"), "scsi1 of the source has 20 GiB"),
        (
            "pve01",
            disk("scsi0", r#"import_from = "local:import/a.raw""#),
            "an image cannot be imported there",
        ),
        ("pve01", disk("scsi0", r#"datastore_id = "only2""#), "not available on pve01"),
        ("pve01", disk("scsi2", r#"datastore_id = "locl""#), "which does not exist"),
        ("pve01", block("initialization", r#"interface = "scsi1""#), "which holds a disk"),
        ("pve01", block("cdrom", r#"interface = "ide3"; file_id = "none""#), "another drive"),
        ("pve02", String::new(), "ivshmem is a device of pve01"),
    ] {
        for hcl in copy_on(node, "", &body) {
            site.assert_refused(&site.project(&hcl), PLAN, phrase);
        }
    }
    let [fewer_cores, _] = copy_on("pve01", "", "cpu { cores = 2 }");
    site.assert_refused(&site.project(&fewer_cores), PLAN, "3 vCPUs are set to be plugged in");
    let small = block("disk", r#"type = "scsi"; slot = 1; storage = "local-lvm"; size = "10G""#);
    let theirs = site.project(&telmate(&format!(r#"clone = "odd"; {small}"#)));
    site.assert_refused(&theirs, PLAN, "scsi1 of the source has 20 GiB");
}

#[test]
fn a_clone_takes_another_storage_and_format_than_its_template() {
    let site = Site::start();
    let ours = disk("scsi0", r#"datastore_id = "shared"; file_format = "qcow2"; size = 5"#);
    let theirs =
        block("disk", r#"type = "scsi"; storage = "shared"; format = "qcow2"; size = "5G""#);
    for hcl in clones(&ours, &theirs) {
        let project = site.project(&hcl);
        project.apply();
        let entry = &site.config(100)["scsi0"];
        assert!(entry.starts_with("shared:") && entry.contains(".qcow2,"), "{entry}");
        site.clean_up(&project);
    }
}

#[test]
fn a_clone_is_not_judged_by_a_source_that_is_tainted() {
    let site = Site::start();
    let source = vm("source", "vm_id = 300\nstarted = false");
    let project = site.project(&source);
    project.apply();
    project.run(&["taint", "proxmox_vm.source"]).ok();
    let linked = block("clone", "vm_id = proxmox_vm.source.vm_id; full = false");
    project.write(&(source.replace("started = false", "template = true") + &vm("a", &linked)));
    project.apply();
}
