//! `proxmox_vm_qemu`, across Telmate's releases.

use serde_json::{Value, json};
use slipway_lab_proxmox::{Effect, Fault, Gate, TALOS_ISO};

use crate::block;
use crate::site::Site;
use crate::support::Project;

const VM: &str = "proxmox_vm_qemu.a";
const KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
const ADDRESS: &str = "ip=127.78.0.5/24,gw=127.78.0.1";

fn qemu(body: &str) -> String {
    let body = format!(r#"name = "a"; target_node = "pve01"; {body}"#);
    block(r#"resource "proxmox_vm_qemu" "a""#, &body)
}

fn qemu_clone(body: &str) -> String {
    qemu(&format!(r#"clone = "debian-template"; {body}"#))
}

fn disk(more: &str) -> String {
    block("disk", &format!(r#"type = "scsi"; storage = "local-lvm"; size = "4G"; {more}"#))
}

fn card(more: &str) -> String {
    block("network", &format!(r#"model = "virtio"; bridge = "vmbr0"; {more}"#))
}

/// Overwrites attributes in the state, each given by its JSON pointer.
fn store(project: &Project, values: &Value) {
    project.edit_state(|_, state| {
        for (pointer, value) in values.as_object().unwrap() {
            *state.pointer_mut(pointer).unwrap() = value.clone();
        }
    });
}

/// Takes our own outputs out of the state, as Telmate's provider does.
fn store_as_telmate(project: &Project, values: &Value) {
    store(project, &json!({ "/running": null, "/uuid": null }));
    store(project, values);
}

#[track_caller]
fn assert_text(site: &Site, expected: &[(&str, &str)]) {
    let config = site.config(100);
    for (key, text) in expected {
        assert_eq!(config.get(*key).map_or("", String::as_str), *text, "{key}");
    }
}

#[test]
fn text_reaches_the_server_as_it_is_written_and_no_key_is_left_to_a_guess() {
    let site = Site::start();
    site.add_file("pve01", "local:snippets/a.yaml", b"{}").unwrap();
    let inherited = "local-lvm:base-9000-disk-0,aio=native,backup=0,discard=on,iops=9";
    site.set_by_hand(9000, &[("scsi0", inherited), ("agent", "enabled=1"), ("balloon", "256")]);
    let snippets = "vendor=local:snippets/a.yaml,meta=local:snippets/a.yaml";
    let body = format!(
        r#"ipconfig0 = "{ADDRESS}"; cicustom = "{snippets}"; hotplug = "usb,disk"; agent = 1
        nameserver = "127.78.0.2,127.78.0.3"; sshkeys = "{KEY} a\n\n{KEY} b\n"; cpu = "kvm64"
        boot = "cn"; {}{}{}"#,
        disk("replicate = 1"),
        disk(r#"backup = 1; discard = "ignore"; aio = "io_uring""#),
        card(r#"macaddr = "02:ab:00:00:00:01""#),
    );
    let project = site.project(&qemu_clone(&body));
    project.apply();
    assert_text(
        &site,
        &[
            ("ipconfig0", ADDRESS),
            ("cicustom", snippets),
            ("hotplug", "usb,disk"),
            ("nameserver", "127.78.0.2,127.78.0.3"),
            ("sshkeys", &format!("{0}%20a%0A%0A{0}%20b", KEY.replace(' ', "%20"))),
            ("agent", "1"),
            ("cpu", "kvm64"),
            ("onboot", "0"),
            ("memory", "512"),
            ("bios", "seabios"),
            ("kvm", "1"),
            ("numa", "0"),
            ("tablet", "1"),
            ("balloon", ""),
            ("boot", "cn"),
            ("bootdisk", "scsi0"),
            ("net0", "virtio=02:ab:00:00:00:01,bridge=vmbr0"),
            ("scsi0", "local-lvm:vm-100-disk-0,replicate=1,size=4G"),
            ("scsi1", "local-lvm:vm-100-disk-1,aio=io_uring,backup=1,discard=ignore,size=4G"),
        ],
    );
    let state = project.state(VM);
    let stored = ["clone_wait", "additional_wait", "preprovision", "vlan"].map(|it| &state[it]);
    assert_eq!(json!(stored), json!([10, 5, true, -1]));

    project.edit("agent = 1", "agent = 1\nonboot = true\nmemory = 1024");
    project.apply();
    project.edit("onboot = true\nmemory = 1024", "");
    project.edit("replicate = 1", "");
    project.apply();
    let drive = "local-lvm:vm-100-disk-0,size=4G";
    assert_text(&site, &[("onboot", "0"), ("memory", "512"), ("scsi0", drive)]);
}

#[test]
fn the_arguments_of_later_releases_work_and_are_cleared_when_removed() {
    let site = Site::start();
    let root = format!(r#"pm_user = "root@pam"; pm_password = "{}""#, site.root_password());
    let root = block(r#"provider "proxmox""#, &root);
    let limits = "iops_rd = 4; iops_rd_max = 5; iops_rd_max_length = 6; iops_wr = 7; \
        iops_wr_max = 8; iops_wr_max_length = 9";
    let body = [
        r#"machine = "q35"; startup = "order=2,up=30"; cpu = "host,hidden=1"; "#,
        r#"ipconfig15 = "ip=dhcp"; "#,
        &disk(&format!(r#"aio = "threads"; {limits}"#)),
        &disk("iops = 1; iops_max = 2; iops_max_length = 3"),
        &card(r#"mtu = 1400; macaddr = """#),
        &block("usb", r#"host = "1-2"; usb3 = true"#),
        &block("hostpci", r#"host = "0000:01:00.0"; pcie = 1"#),
    ];
    let hcl = root.clone() + &qemu_clone(&body.concat());
    let project = site.project(&hcl);
    project.apply();
    let expected = format!(
        "machine: q35\nstartup: order=2,up=30\ncpu: host,hidden=1\nipconfig15: ip=dhcp
         scsi0: aio=threads,{}\nscsi1: iops=1,iops_max=2,iops_max_length=3\nnet0: mtu=1400
         usb0: host=1-2,usb3=1\nhostpci0: host=0000:01:00.0,pcie=1,rombar=0",
        limits.replace(" = ", "=").replace("; ", ",")
    );
    site.assert_config(100, &expected);

    let drive = ("scsi0", "local-lvm:vm-100-disk-0,aio=threads");
    site.set_by_hand(100, &[drive, ("startup", "order=9")]);
    project.apply().says("1 changed").never_says("restart");
    project.run(&["state", "rm", VM]).ok();
    project.run(&["import", VM, "pve01/qemu/100"]).ok();
    project.assert_settled();
    site.assert_config(100, &expected);

    project.edit("hidden=1", "hidden=0");
    project.apply().says("plan restarts");
    site.assert_config(100, "cpu: hidden=0");

    project.write(&(root + &qemu_clone(&(disk("") + &card("")))));
    project.apply().says("0 added, 1 changed");
    site.assert_config(
        100,
        "machine: q35\nstartup:\nipconfig15:\nusb0:\nhostpci0:\nide2: media=cdrom",
    );
    assert_text(&site, &[("cpu", "host"), ("scsi0", "local-lvm:vm-100-disk-0,size=4G")]);
    assert!(!site.config(100)["net0"].contains("mtu"));
}

#[test]
fn backup_is_a_number_or_a_boolean_and_only_false_excludes_the_disk() {
    let site = Site::start();
    let project = site.project("");
    for (written, on_server, stored) in [
        ("", None, ["0", "0"]),
        ("backup = 1", Some("backup=1"), ["1", "0"]),
        ("backup = 0", None, ["0", "0"]),
        ("backup = true", None, ["true", "0"]),
        ("backup = false", Some("backup=0"), ["false", "true"]),
        ("", None, ["true", "true"]),
    ] {
        project.write(&qemu(&(disk(written) + &disk(""))));
        project.apply().never_says("restart");
        let config = site.config(100);
        let found = config["scsi0"].split(',').find(|part| part.starts_with("backup"));
        assert_eq!((found, config["scsi1"].contains("backup")), (on_server, false), "{written}");
        let state = project.state(VM);
        assert_eq!([0, 1].map(|index| state["disk"][index]["backup"].clone()), stored);
    }
    site.set_by_hand(100, &[("scsi0", "local-lvm:vm-100-disk-0,backup=0")]);
    project.apply().says("1 changed");
    assert!(!site.config(100)["scsi0"].contains("backup"));

    for stored in [json!(0), json!(true)] {
        store_as_telmate(&project, &json!({ "/disk/0/backup": stored, "/disk/1/backup": stored }));
        project.assert_settled();
    }
    project.write(&qemu(&disk("backup = 2")));
    project.run(&["validate"]).fails_with("is not `true`, `false`, `1` or `0`");
}

#[test]
fn an_address_changes_or_goes_in_place() {
    let site = Site::start();
    let project = site.project(&qemu_clone(&format!(r#"ipconfig0 = "{ADDRESS}""#)));
    project.apply();
    project.edit("0.5/", "0.7/");
    project.apply().says("0 added, 1 changed, 0 destroyed").says("plan restarts");
    assert_text(&site, &[("ipconfig0", "ip=127.78.0.7/24,gw=127.78.0.1")]);
    assert_eq!(project.state(VM)["ssh_host"], "127.78.0.7");
    project.write(&qemu_clone(""));
    project.apply().says("0 added, 1 changed, 0 destroyed");
    site.assert_config(100, "ipconfig0:\nide2: local-lvm:vm-100-cloudinit");
    assert_eq!(site.vm(100).unwrap().starts, 3);
}

#[test]
fn a_new_spelling_is_sent_without_a_restart() {
    let site = Site::start();
    let project = site.project(&qemu_clone(&format!(r#"ipconfig0 = "{ADDRESS}""#)));
    project.apply();
    let (address, hotplug) = ("gw=127.78.0.1,ip=127.78.0.5/24", "usb,disk,network");
    project.edit(&format!("{ADDRESS}\""), &format!("{address}\"\nhotplug = \"{hotplug}\""));
    project.apply().says("1 changed").never_says("restart");
    assert_text(&site, &[("ipconfig0", address), ("hotplug", hotplug)]);
    store_as_telmate(&project, &json!({}));
    project.assert_settled();
    project.run(&["state", "rm", VM]).ok();
    project.run(&["import", VM, "pve01/qemu/100"]).ok();
    project.assert_settled();
    assert_eq!(site.vm(100).unwrap().starts, 1);
}

#[test]
fn memory_shrinks_below_a_balloon_that_goes() {
    let site = Site::start();
    let project = site.project(&qemu("memory = 4096; balloon = 1024"));
    project.apply();
    project.write(&qemu(""));
    project.apply();
    assert_text(&site, &[("memory", "512"), ("balloon", "0")]);
}

#[test]
fn an_unset_boot_order_is_the_servers() {
    let site = Site::start();
    let iso = format!(r#"iso = "{TALOS_ISO}"; oncreate = false; "#);
    let project = site.project(&qemu(&iso));
    project.apply();
    assert_text(&site, &[("boot", "order=ide2"), ("ostype", "l26")]);
    project.destroy();

    project.write(&qemu(&(iso.clone() + &disk("") + &card(""))));
    project.apply();
    assert_eq!(project.state(VM)["boot"], "order=scsi0;ide2;net0");
    site.set_by_hand(100, &[("boot", "order=net0;scsi0")]);
    project.assert_settled();
    project.write(&qemu(&(iso + &disk(""))));
    project.apply();
    assert_eq!(project.state(VM)["boot"], "order=scsi0");
}

#[test]
fn the_boot_order_is_written_in_the_form_that_it_is_given_in() {
    let site = Site::start();
    let project = site.project("");
    for (written, boot, bootdisk) in [
        (r#"bootdisk = "scsi1""#, "c", "scsi1"),
        (r#"bootdisk = "scsi0""#, "c", "scsi0"),
        (r#"boot = "order=scsi0""#, "order=scsi0", ""),
        (r#"boot = "c""#, "c", "scsi0"),
        (r#"boot = "nc""#, "nc", "scsi0"),
    ] {
        let is_new = project.addresses().is_empty();
        project.write(&qemu_clone(&format!("{written}; {}", disk("").repeat(2))));
        assert_eq!(project.apply().text().contains("plan restarts"), !is_new, "{written}");
        assert_text(&site, &[("boot", boot), ("bootdisk", bootdisk)]);
    }
}

#[test]
fn bootdisk_takes_over_when_the_last_device_of_the_order_goes() {
    let site = Site::start();
    let stays = format!(r#"bootdisk = "scsi1"; {}"#, disk("slot = 1"));
    let project = site.project(&qemu(&format!("{stays}{}", disk("slot = 0"))));
    project.apply();
    site.set_by_hand(100, &[("boot", "order=scsi0")]);
    project.assert_settled();
    project.write(&qemu(&stays));
    project.apply();
    project.assert_settled();
    assert_text(&site, &[("bootdisk", "scsi1")]);
}

#[test]
fn a_vm_boots_from_the_network_even_if_its_order_names_a_disk_that_it_lacks() {
    let site = Site::start();
    let body = format!(r#"pxe = true; boot = "order=net0;scsi0"; cores = 1; {}"#, card(""));
    let project = site.project(&qemu(&body));
    project.apply().says("has no device scsi0 to boot");
    project.edit("cores = 1", "cores = 2");
    project.apply();
    assert_text(&site, &[("boot", "order=net0;scsi0")]);
    project.edit("net0;", "");
    project.run(&["validate"]).fails_with("`boot` must name a network interface");
}

#[test]
fn a_vmid_of_0_warns_and_gives_way_to_the_real_one() {
    let site = Site::start();
    let project = site.project(&qemu("vmid = 0; cores = 1"));
    project.apply().says("`vmid` will stay 0");
    assert_eq!(project.state(VM)["vmid"], 0);
    project.write(&qemu("cores = 2"));
    project.apply().says("0 added, 1 changed");
    assert_eq!(project.state(VM)["vmid"], 100);
    project.write(&qemu("vmid = 101"));
    assert_eq!(project.plan().changes(), [format!("{VM}: delete, create")]);
}

#[test]
fn each_timeout_limits_its_operation() {
    let site = Site::start();
    let limits = block("timeouts", r#"create = "7s"; delete = "9s"; default = "8s""#);
    let project = site.project(&qemu(&format!("cores = 1; oncreate = false; {limits}")));
    let times_out = |method, path, command, phrase| {
        let gate = Gate::default();
        site.inject(Fault::on(method, path, Effect::HoldTask(gate.clone())));
        project.run(&[command, "-auto-approve"]).fails().says(phrase);
        gate.release();
        site.world.wait(site.settle());
    };
    times_out("POST", "/nodes/*/qemu", "apply", "7s");
    project.apply();
    project.edit("cores = 1", "cores = 2");
    times_out("POST", "/**/config", "apply", "8s");
    times_out("DELETE", "/nodes/*/qemu/*", "destroy", "9s");
}

#[test]
fn what_has_no_effect_is_accepted_with_a_warning() {
    let site = Site::start();
    let project = site.project("");
    for argument in [r#"os_network_config = "auto eth0""#, r#"os_type = "ubuntu""#] {
        project.write(&qemu(argument));
        project.run(&["validate"]).ok().says("has no effect");
    }
    let settings =
        r#"pm_minimum_permission_check = false; pm_minimum_permission_list = ["VM.Audit"]"#;
    project.write(&(qemu("") + &block(r#"provider "proxmox""#, settings)));
    project.apply().says("`slipway doctor` checks them");
}

#[test]
fn the_flat_arguments_make_and_change_the_first_disk_and_card() {
    let site = Site::start();
    let body = r#"storage = "local-lvm"; disk_gb = 6; nic = "e1000"; bridge = "vmbr1"; vlan = 7
        mac = "02:00:00:00:00:01""#;
    let project = site.project(&qemu(body));
    project.apply().says("Use a `disk` block");
    let card = "e1000=02:00:00:00:00:01,bridge=vmbr1,tag=7";
    assert_text(&site, &[("virtio0", "local-lvm:vm-100-disk-0,size=6G"), ("net0", card)]);

    let blanks = json!({ "/storage": "", "/disk_gb": 0, "/nic": "", "/bridge": "", "/vlan": -1 });
    store_as_telmate(&project, &blanks);
    project.assert_settled();
    project.edit("disk_gb = 6", "disk_gb = 5");
    project.assert_settled();
    project.edit("disk_gb = 5", "disk_gb = 8");
    project.edit("local-lvm", "shared");
    project.edit("vlan = 7", "");
    project.apply().says("0 added, 1 changed");
    project.write(&qemu("cores = 2"));
    project.apply().says("0 added, 1 changed");
    let card = card.trim_end_matches(",tag=7");
    assert_text(&site, &[("virtio0", "shared:100/vm-100-disk-0.raw,size=8G"), ("net0", card)]);
    project.write(&qemu("vlan = 7; disk_gb = 9"));
    project.run(&["validate"]).ok().says("`vlan` has no effect").says("only when `storage` is set");
}

#[test]
fn another_vms_disk_that_telmate_stored_stays_without_a_block() {
    let site = Site::start();
    let claim = [("vmid", "9999"), ("filename", "vm-9999-claim"), ("size", "4G")];
    site.by_hand("POST", "/nodes/pve01/storage/local-lvm/content", &claim);
    let volume = disk(r#"volume = "local-lvm:vm-9999-claim""#);
    let project = site.project(&qemu(&(disk("") + &volume)));
    project.apply();
    store_as_telmate(&project, &json!({}));
    project.assert_settled();
    project.write(&qemu(&disk("")));
    project.assert_settled();
    for cores in [2, 3] {
        project.write(&qemu(&format!("cores = {cores}; {}", disk(""))));
        project.apply().says("1 changed");
    }
    site.assert_config(100, "scsi1: local-lvm:vm-9999-claim");
    site.set_by_hand(100, &[("delete", "scsi1")]);
    project.assert_settled();
}

#[test]
fn extra_headers_go_with_every_request() {
    let site = Site::start();
    let login = format!(r#"pm_user = "root@pam"; pm_password = "{}""#, site.root_password());
    let mut project = site.project(&(qemu("") + &block(r#"provider "proxmox""#, &login)));
    project.set_env("PM_HTTP_HEADERS", "X-Gate,open,Cookie,gate=open");
    let requests = site.requests_of(|| project.apply());
    assert!(requests.iter().any(|request| request.path == "/access/ticket"));
    for request in requests {
        assert_eq!(request.headers["x-gate"], "open");
        assert!(request.headers["cookie"].contains("gate=open"), "{request:?}");
    }
    for (headers, phrase) in [
        ("X-Gate,MARKER,X-Other", "Header 2 has no value"),
        ("X Gate,MARKER", "Header 1 holds a character"),
        ("authorization,MARKER", "Proxmox reads the header"),
    ] {
        project.edit("pm_user", &format!("pm_http_headers = \"{headers}\"\npm_user"));
        project.run(&["plan"]).fails_with(phrase).never_says("MARKER");
        project.edit(&format!("pm_http_headers = \"{headers}\"\n"), "");
    }
}

#[test]
fn what_telmate_stored_stays_and_what_it_never_read_is_no_change() {
    let site = Site::start();
    let body = r#"desc = "first"; machine = "q35"; ci_wait = 60; nameserver = ""; "#;
    site.set_by_hand(9000, &[("ostype", "l24"), ("nameserver", "127.78.0.2")]);
    let project = site.project(&qemu_clone(&(body.to_owned() + &disk("").repeat(2))));
    project.apply();
    let waits = json!({ "/clone_wait": 0, "/additional_wait": 0, "/ci_wait": null });
    store_as_telmate(&project, &waits);
    let unread = json!({
        "/machine": "", "/disk_gb": 0, "/startup": "", "/ipconfig9": "", "/disk/0/aio": "",
        "/disk/1/slot": 0, "/disk/1/volume": "", "/disk/1/file": "", "/disk/1/size": "4 GiB",
    });
    store(&project, &unread);
    project.edit_state(|_, state| {
        let drive = json!({ "type": "ide", "slot": 2, "storage": "local", "size": "1G",
            "media": "cdrom", "volume": "local:iso/a.iso" });
        state["disk"].as_array_mut().unwrap().push(drive);
    });
    project.assert_settled();
    project.edit("first", "second");
    project.apply().never_says("restart");
    site.assert_config(100, "ostype: l24\nnameserver: 127.78.0.2\nscsi1: local-lvm:vm-100-disk-1");
    let state = project.state(VM);
    for (pointer, value) in waits.as_object().unwrap() {
        assert_eq!(state.pointer(pointer), Some(value));
    }

    store_as_telmate(&project, &json!({}));
    project.edit("desc", "force_recreate_on_change_of = \"new\"\ndesc");
    assert_eq!(project.plan().changes(), [format!("{VM}: delete, create")]);
}

#[test]
fn a_clone_keeps_the_inherited_devices_that_telmate_stored_until_it_has_blocks_for_them() {
    let site = Site::start();
    let project = site.project(&qemu_clone(&(disk("") + &card(""))));
    project.apply();
    store_as_telmate(&project, &json!({}));
    project.write(&qemu_clone(""));
    project.assert_settled().says("keeps its `disk` devices");
    for body in ["cores = 2".to_owned(), "cores = 3".into(), card("tag = 7"), String::new()] {
        project.write(&qemu_clone(&body));
        project.apply().says("1 changed");
        assert_eq!(site.config(100).contains_key("net0"), !body.is_empty());
    }
    site.assert_config(100, "scsi0: local-lvm:vm-100-disk-0");
}

/// Our first release wrote `boot = "c"` as an order, sorted the pairs of an address, left out
/// `onboot`, stored `backup` as a number, and had no word for a limit or an MTU.
#[test]
fn a_vm_of_our_first_release_plans_no_change_and_its_next_update_respells_it() {
    for boot in ["", r#"boot = "c"; "#] {
        let site = Site::start();
        let body = format!(
            r#"desc = "first"; oncreate = false; ipconfig0 = "{ADDRESS}"; {boot}{}{}"#,
            disk(""),
            card("")
        );
        let project = site.project(&qemu(&body));
        project.apply();
        let net = format!("{},mtu=1400", site.config(100)["net0"]);
        let config = [
            ("boot", "order=scsi0"),
            ("ipconfig0", "gw=127.78.0.1,ip=127.78.0.5/24"),
            ("balloon", "0"),
            ("cpu", "host,hidden=1"),
            ("startup", "order=1"),
            ("net0", &net),
            ("scsi0", "local-lvm:vm-100-disk-0,aio=native,backup=0,iops=9,size=4G"),
        ];
        site.set_by_hand(100, &config);
        site.set_by_hand(100, &[("delete", "onboot,memory,bootdisk")]);
        site.by_hand("POST", "/nodes/pve01/qemu/100/status/start", &[]);
        let stored = json!({
            "/boot": "c", "/bootdisk": "scsi0", "/disk/0/backup": 0, "/disk/0/iops": null,
            "/network/0/mtu": null, "/machine": null, "/pxe": null, "/usb": null, "/hostpci": null,
            "/clone_wait": null, "/additional_wait": null, "/preprovision": null, "/vlan": null,
        });
        store(&project, &stored);
        project.assert_settled();

        project.edit("first", "second");
        project.apply().never_says("restart");
        assert_text(&site, &[("ipconfig0", ADDRESS), ("onboot", "0")]);
        assert_text(&site, &Vec::from_iter(config.into_iter().filter(|it| it.0 != "ipconfig0")));
        let vm = site.vm(100).unwrap();
        assert_eq!((vm.starts, vm.pending.len()), (1, 0));
    }
}
