//! The VM under bpg's name. `make peers` checks the same against bpg's own binary.

use serde_json::{Value, json};

use crate::site::Site;
use crate::support::Project;
use crate::{block, clone, vm};

const ADDRESS: &str = "proxmox_virtual_environment_vm.a";

fn as_bpg(hcl: String) -> String {
    hcl.replace("\"proxmox_vm\"", "\"proxmox_virtual_environment_vm\"")
}

/// Takes out of the state what only Slipway writes there.
fn disown(project: &Project) {
    project.forget_private_state();
    project.edit_state(|_, vm| {
        for name in ["current_node", "uuid", "pending_changes", "unused_disks", "ipv4_address"] {
            vm.as_object_mut().unwrap().remove(name);
        }
    });
}

fn made_by_bpg(site: &Site, body: &str) -> Project {
    let project = site.project(&as_bpg(vm("a", body)));
    project.apply();
    disown(&project);
    project
}

#[test]
fn what_leaves_the_hcl_after_the_switch_leaves_the_vm() {
    let card = |arguments| block("network_device", arguments);
    let ipv4 = |arguments| block("initialization.ip_config.ipv4", arguments);
    let disk = |number| block("disk", &format!("interface = \"scsi{number}\""));
    let memory = |arguments| block("memory", arguments);
    let two_cards = card("vlan_id = 10") + &card(r#"bridge = "vmbr1""#);
    let cases: [(String, String, &str); _] = [
        (two_cards.clone(), card("vlan_id = 10"), "net1:"),
        (two_cards, card(r#"bridge = "vmbr1""#), "net0: bridge=vmbr1\nnet1:"),
        (disk(0) + &disk(1), disk(0), "scsi0: size=8G\nscsi1:"),
        (block("cdrom", r#"file_id = "none""#), "".into(), "ide3:"),
        ("tags = [\"a\"]\ndescription = \"b\"".into(), "".into(), "tags:\ndescription:"),
        ("protection = true\non_boot = false".into(), "".into(), "protection: 0\nonboot: 1"),
        (memory("dedicated = 4096; floating = 4096"), memory("dedicated = 2048"), "balloon: 0"),
        (
            ipv4(r#"address = "127.78.0.5/24"; gateway = "127.78.0.1""#),
            ipv4(r#"address = "dhcp""#),
            "ipconfig0: ip=dhcp",
        ),
        ("started = false".into(), "".into(), ""),
    ];
    for (index, (before, after, config)) in cases.into_iter().enumerate() {
        let site = Site::start();
        let project = made_by_bpg(&site, &before);
        if index % 2 == 0 {
            project.apply().says("0 added, 0 changed");
        }
        project.write(&as_bpg(vm("a", &after)));
        project.apply().says("0 added, 1 changed, 0 destroyed");
        site.assert_config(100, config);
        let vm = site.vm(100).unwrap();
        let text = format!("{:?}", vm.config);
        assert!(vm.running && !text.contains("gw="), "{text}");
        assert_eq!(text.contains("tag=10"), after.contains("vlan_id"), "{text}");
    }
}

#[test]
fn a_disk_that_bpg_read_but_another_vm_id_owns_is_never_detached() {
    let site = Site::start();
    let project = made_by_bpg(&site, &block("disk", r#"interface = "scsi0""#));
    site.by_hand("POST", "/nodes/pve01/qemu", &[("vmid", "9999"), ("scsi0", "local-lvm:1")]);
    site.set_by_hand(100, &[("scsi1", "local-lvm:vm-9999-disk-0")]);
    project.edit_state(|_, vm| {
        let mut foreign = vm["disk"][0].clone();
        (foreign["interface"], foreign["path_in_datastore"]) =
            (json!("scsi1"), json!("vm-9999-disk-0"));
        vm["disk"].as_array_mut().unwrap().push(foreign);
    });
    project.edit("name = \"a\"", "name = \"b\"");
    project.apply();
    site.assert_config(100, "name: b\nscsi1: local-lvm:vm-9999-disk-0");
}

#[test]
fn a_template_keeps_its_state_and_follows_its_image() {
    let site = Site::start();
    for name in ["a", "b"] {
        site.add_file("pve01", &format!("local:import/{name}.raw"), &[1; 512]).unwrap();
    }
    let disk = block("disk", r#"interface = "scsi0"; file_id = "local:import/a.raw""#);
    let project = made_by_bpg(&site, &format!("template = true\nstarted = false\n{disk}"));
    project.edit_state(|_, vm| vm["started"] = Value::Null);
    project.apply().says("0 added, 0 changed");
    assert_eq!(project.state(ADDRESS)["cpu"], json!([]));
    project.edit("name = \"a\"", "name = \"b\"");
    project.apply();
    project.edit("a.raw", "b.raw");
    assert_eq!(project.plan().changes(), [format!("{ADDRESS}: delete, create")]);
}

#[test]
fn a_block_that_bpg_stored_as_null_opens() {
    let site = Site::start();
    let numa = block("numa", r#"device = "numa0"; cpus = "0"; memory = 512"#);
    let project = made_by_bpg(&site, &(block("cpu", "numa = true") + &numa));
    let unread =
        json!({ "device": null, "cpus": null, "memory": null, "hostnodes": null, "policy": null });
    for stored in [Value::Null, unread] {
        disown(&project);
        project.edit_state(|_, vm| vm["numa"] = json!([stored]));
        project.apply().says("0 added, 0 changed");
    }
}

#[test]
fn a_new_vm_states_the_defaults_that_bpg_reads_otherwise() {
    let site = Site::start();
    let blocks = [
        block("tpm_state", r#"version = "v1.2""#),
        "started = false\n".into(),
        block("audio_device", ""),
        block("vga", r#"type = "std""#),
        block("watchdog", r#"enabled = true; action = "reset""#),
    ];
    site.project(&as_bpg(vm("a", &blocks.concat()))).apply();
    let config = "memory: 512\nostype: other\ntpmstate0: version=v1.2\naudio0: driver=spice
        vga: std\nwatchdog: action=reset";
    site.assert_config(100, config);
}

#[test]
fn a_clone_gets_bpgs_defaults_under_bpgs_name_alone() {
    let body = block("cpu", "cores = 2")
        + &block("memory", "dedicated = 2048")
        + &block("network_device", r#"bridge = "vmbr1""#);
    for (hcl, config, keeps_vlan) in [
        (as_bpg(clone("a", &body)), "onboot: 1\ncpu: qemu64\nballoon: 0", false),
        (clone("a", &body), "onboot:\ncpu: host\nballoon: 256", true),
    ] {
        let site = Site::start();
        site.set_by_hand(
            9000,
            &[("cpu", "host"), ("balloon", "256"), ("net0", "virtio,bridge=vmbr0,tag=55")],
        );
        site.project(&hcl).apply();
        site.assert_config(100, config);
        assert_eq!(site.config(100)["net0"].contains("tag=55"), keeps_vlan);
    }
}

#[test]
fn a_clone_that_inherited_under_bpgs_name_goes_on_doing_so() {
    let site = Site::start();
    site.set_by_hand(
        9000,
        &[("cpu", "host"), ("net0", "virtio,bridge=vmbr0,tag=55"), ("net1", "e1000,bridge=vmbr1")],
    );
    let body = block("cpu", "cores = 2")
        + &block("network_device", "")
        + &block("initialization.user_account", r#"password = "p""#);
    let project = site.project(&clone("a", &body));
    project.apply();
    let before = site.config(100);
    let state = project.state_file().to_string();
    project.put("terraform.tfstate", &as_bpg(state));
    project.write(&as_bpg(clone("a", &body)));
    project.apply().says("0 added, 0 changed");
    project.edit("name = \"a\"", "name = \"b\"");
    project.apply();
    let mut after = site.config(100);
    after.insert("name".into(), "a".into());
    assert_eq!(after, before);
}

#[test]
fn a_new_vm_has_the_outputs_that_bpg_fills() {
    let site = Site::start();
    let project = site.project(&as_bpg(clone("a", "")));
    project.apply();
    let mac = project.state(ADDRESS)["network_device"][0]["mac_address"].take();
    assert!(site.config(100)["net0"].contains(mac.as_str().unwrap()));

    let ip = |address| block("ip_config.ipv4", &format!("address = \"{address}\""));
    let body = block("agent", "enabled = true")
        + &block("network_device", "").repeat(2)
        + &block("initialization", &(ip("127.78.0.5/24") + &ip("dhcp")));
    let project = site.project(&as_bpg(vm("a", &format!("vm_id = 120\n{body}"))));
    project.apply();
    assert!(project.state(ADDRESS)["ipv4_addresses"].to_string().contains("127.78.0.120"));
}

#[test]
fn the_password_stays_out_of_the_state_and_a_new_one_is_written() {
    let site = Site::start();
    let account =
        block("initialization.user_account", r#"username = "ops"; password = "$5$a$MARKER1""#);
    let project = site.project(&as_bpg(vm("a", &account)));
    let holds = |password: &str| {
        site.assert_config(100, &format!("cipassword: {password}"));
        assert!(!project.state_file().to_string().contains("MARKER"));
    };
    project.apply();
    holds("$5$a$MARKER1");
    project.edit("MARKER1", "MARKER2");
    project.apply().says("plan restarts");
    holds("$5$a$MARKER2");

    disown(&project);
    project.edit("ops", "dev");
    project.apply();
    holds("$5$a$MARKER2");
    project.edit("MARKER2", "MARKER3");
    project.apply();
    holds("$5$a$MARKER3");
}

#[test]
fn new_secure_boot_keys_make_only_the_efi_disk_anew() {
    let site = Site::start();
    let body = block("efi_disk", r#"type = "4m"; pre_enrolled_keys = false"#)
        + &block("disk", r#"interface = "scsi0""#);
    let project = site.project(&as_bpg(vm("a", &format!("bios = \"ovmf\"\n{body}"))));
    project.apply();
    let before = site.config(100);
    project.edit("keys = false", "keys = true");
    project.apply().says("a new EFI disk").says("0 added, 1 changed, 0 destroyed");
    let volume = before["efidisk0"].split(',').next().unwrap();
    let expected = format!(
        "efidisk0: efitype=4m,pre-enrolled-keys=1\nscsi0: {}\nunused0: {volume}",
        before["scsi0"]
    );
    site.assert_config(100, &expected);
}

#[test]
fn an_rng_that_bpg_never_gave_a_clone_causes_no_restart_until_it_is_written_anew() {
    let (site, rng) = (Site::start(), block("rng", r#"source = "/dev/urandom""#));
    let project = site.project(&as_bpg(clone("a", &format!("started = false\n{rng}"))));
    project.apply();
    site.assert_config(100, "rng0: /dev/urandom");
    site.set_by_hand(100, &[("delete", "rng0")]);
    disown(&project);
    project.assert_settled().says("has no `rng` device");
    for (body, config) in [(&*rng, "rng0:"), ("", "rng0:"), (&rng, "rng0: /dev/urandom")] {
        project.write(&as_bpg(clone("a", body)));
        project.apply();
        site.assert_config(100, config);
    }
}

#[test]
fn tags_cards_and_disks_that_only_bpgs_state_has_are_named_and_cause_no_change() {
    let site = Site::start();
    let project =
        made_by_bpg(&site, "tags = [\"x\"]\nnetwork_device {}\ndisk { interface = \"scsi0\" }");
    project.write(&as_bpg(vm("a", "")));
    project
        .apply()
        .says("0 added, 0 changed")
        .says("has tags that")
        .says("has network interfaces that")
        .says("has disks that");
    project.write(&as_bpg(vm("a", "tags = []\nnetwork_device = []")));
    project.apply();
    site.assert_config(100, "tags:\nnet0:\nscsi0: size=8G");
}

#[test]
fn an_added_block_is_stated_even_if_it_holds_only_defaults() {
    let site = Site::start();
    site.set_by_hand(9000, &[("delete", "agent,ostype")]);
    let project = site.project(&as_bpg(clone("a", "")));
    project.apply();
    project.write(&as_bpg(clone(
        "a",
        "agent { enabled = false }\noperating_system {}\nmemory {}\ncpu { type = \"kvm64\" }",
    )));
    project.apply().says("plan restarts");
    site.assert_config(100, "agent: 0\nostype: other\nballoon: 0\ncpu: kvm64");
}

#[test]
fn the_defaults_in_a_clones_state_never_displace_what_it_inherited() {
    let moved = block("moved", &format!("from = {ADDRESS}; to = proxmox_vm.a"));
    for edited in [as_bpg(vm("a", "on_boot = false")), clone("a", "on_boot = false") + &moved] {
        for refresh in ["-refresh=true", "-refresh=false"] {
            let site = Site::start();
            site.set_by_hand(
                9000,
                &[("bios", "ovmf"), ("machine", "q35"), ("description", "kept")],
            );
            let project = site.project(&as_bpg(clone("a", "")));
            project.apply().never_says("Warning");
            disown(&project);
            project.write(&edited);
            project.run(&["apply", "-auto-approve", refresh]).ok();
            project.assert_settled();
            site.assert_config(100, "bios: ovmf\nmachine: q35\ndescription: kept");
            assert!(site.config(100).get("onboot").is_none_or(|it| it == "0"));
            assert_eq!(site.vm(100).unwrap().starts, 1);
        }
    }
}

#[test]
fn a_default_that_a_clone_is_not_sent_is_named() {
    let site = Site::start();
    site.set_by_hand(9000, &[("bios", "ovmf")]);
    let project = site.project(&as_bpg(clone("a", "bios = \"seabios\"\nacpi = true")));
    project.apply().says("keeps its source's `bios`").never_says("source's `acpi`");

    project.edit("acpi = true", "scsi_hardware = \"virtio-scsi-pci\"\non_boot = false");
    site.set_by_hand(100, &[("scsihw", "pvscsi")]);
    project.apply().says("keeps its source's `scsi_hardware`");
}

#[test]
fn a_password_that_is_added_later_takes_the_place_of_the_templates() {
    let site = Site::start();
    site.set_by_hand(9000, &[("cipassword", "$5$a$OLD")]);
    let account = block("initialization.user_account", r#"username = "ops""#);
    let project = site.project(&as_bpg(clone("a", &account)));
    project.apply();
    project.edit("\"ops\"", "\"ops\"\npassword = \"$5$a$NEW\"");
    project.apply();
    site.assert_config(100, "cipassword: $5$a$NEW");
}
