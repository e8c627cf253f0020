//! What is bound to fail does so in the plan.

use crate::site::Site;
use crate::{block, clone, vm};

#[test]
fn what_cannot_work_is_an_error_in_the_plan_and_writes_nothing() {
    let site = Site::start();
    let project = site.project(&vm("a", ""));
    let disk = |arguments| block("disk", arguments);
    let ipv4 = |arguments| block("initialization.ip_config.ipv4", arguments);
    let root_only = "an API token never counts as root";
    for (body, phrase) in [
        (disk(r#"interface = "virtio0"; queues = 4"#), "Only a SCSI disk has queues"),
        (disk(r#"interface = "ide4""#), "is not one of ide0 to ide3"),
        (disk(r#"interface = "scsi0""#).repeat(2), "Two `disk` blocks"),
        (disk(r#"interface = "scsi0"; import_from = "local:iso/a.img""#), "content_type"),
        (disk(r#"interface = "scsi0"; file_id = "local:iso/a.img""#), "To do without SSH"),
        (disk(r#"interface = "ide3""#) + &block("cdrom", r#"file_id = "none""#), "cannot go on"),
        (ipv4(r#"address = "127.78.0.5""#), "CIDR form"),
        (ipv4(r#"address = "127.78.0.5/24"; gateway = "127.78.0.1/24""#), "without a prefix"),
        (block("initialization.ip_config.ipv6", r#"address = "::1/129""#), "CIDR form"),
        (block("network_device", r#"mac_address = "02:00:00:00:00""#), "not a MAC address"),
        (block("network_device", r#"bridge = "vmbr0,tag=7""#), "holds a comma"),
        (r#"hotplug = "disk,usb,disk""#.into(), "twice"),
        (r#"boot_order = [" "]"#.into(), "An element is empty"),
        (r#"kvm_arguments = "-no-hpet""#.into(), root_only),
        (block("cpu", r#"affinity = "0-1""#), root_only),
        (block("hostpci", r#"device = "hostpci0"; id = "0000:01:00""#), "a resource `mapping`"),
        (block("hostpci", r#"device = "hostpci0""#), "needs `mapping` or `id`"),
        (block("usb", r#"host = "1-2""#), "a resource `mapping`"),
    ] {
        project.write(&vm("a", &body));
        project.run(&["plan"]).fails_with(phrase);
    }
    project.write(&vm("a", "").replace("pve01", ""));
    project.run(&["plan"]).fails_with("Name a node").says("node_name");
    project.write(&clone("a", &disk(r#"interface = "scsi0"; size = 2"#)));
    project.run(&["plan"]).fails_with("has 4 GiB, and a disk cannot shrink to 2");
    project.write(&clone("a", "network_device = []"));
    project.run(&["plan"]).fails_with("A clone keeps its source's network interfaces");
    assert!(site.requests().iter().all(|request| request.method == "GET"));

    project.write(&vm("a", &disk(r#"interface = "scsi0"; size = 9"#)));
    project.apply();
    project.edit("size = 9", "size = 8");
    project.run(&["plan"]).fails_with("A disk cannot shrink").says("at disk[0].size");
}

#[test]
fn a_token_can_manage_a_vm_that_root_gave_options_of_its_own() {
    let site = Site::start();
    let project =
        site.project(&vm("a", "cpu {\ncores = 1\nnuma = true\n}\nmemory { dedicated = 1024 }"));
    project.apply();
    site.set_by_hand(100, &[("affinity", "0-1"), ("args", "-no-hpet")]);
    site.set_by_hand(100, &[("hugepages", "2"), ("numa", "1")]);
    project.assert_settled();
    project.edit("cores = 1", "cores = 2");
    project.edit("1024", "2048");
    project.apply();
    site.assert_config(100, "cores: 2\nmemory: 2048\naffinity: 0-1\nargs: -no-hpet\nhugepages: 2");
}

#[test]
fn what_is_only_pointless_is_applied_and_the_next_plan_is_empty() {
    let disk = |arguments| block("disk", arguments);
    let ip = |family, arguments| block(&format!("initialization.ip_config.{family}"), arguments);
    let card = "network_device = [{ bridge = \"vmbr0\", mac_address = \"\", model = null, mtu = null, \
        vlan_id = null, trunks = null, firewall = null, disconnected = null, queues = null, \
        rate_limit = null, enabled = null }]";
    for (body, warning, config) in [
        (
            disk(r#"interface = "virtio0"; ssd = true"#),
            "not support SSD emulation",
            "virtio0: size=8G",
        ),
        (disk(r#"interface = "sata0"; iothread = true"#), "Only SCSI and VirtIO", "sata0: size=8G"),
        (
            ip("ipv4", r#"address = "dhcp"; gateway = "127.78.0.1""#),
            "from the lease",
            "ipconfig0: ip=dhcp",
        ),
        (ip("ipv4", r#"address = "manual""#), "", "ipconfig0: ip=manual"),
        (ip("ipv6", r#"address = "manual""#), "", "ipconfig0: ip6=manual"),
        (r#"boot_order = ["net0"]"#.into(), "has no device net0", "boot: order=net0"),
        (block("cpu", r#"flags = ["+aes;-pcid"]"#), "", "cpu: flags=+aes;-pcid"),
        (block("cpu", "units = 20000"), "any higher value as 10000", "cpuunits: 10000"),
        (card.into(), "", "net0: bridge=vmbr0"),
    ] {
        let site = Site::start();
        let ran = site.project(&vm("a", &body)).apply().says(warning);
        assert_eq!(ran.text().contains("Warning"), !warning.is_empty(), "{}", ran.text());
        site.assert_config(100, config);
    }
}

#[test]
fn a_running_vm_becomes_a_template_only_if_it_may_be_stopped() {
    let site = Site::start();
    let project = site.project(&vm("a", "reboot_after_update = false"));
    project.apply();
    project.write(&vm("a", "reboot_after_update = false\ntemplate = true"));
    site.assert_refused(
        &project,
        &["apply", "-auto-approve"],
        "must be stopped for conversion to a template",
    );
    project.edit("reboot_after_update = false", "");
    project.apply();
    site.assert_config(100, "template: 1");
}

#[test]
fn an_ha_group_is_refused_in_the_plan_once_rules_have_replaced_groups() {
    use slipway_lab_proxmox::Version;

    let hcl = crate::fronts::telmate(r#"clone = "debian-template"; hastate = "started""#);
    let grouped = hcl.replace("hastate", "hagroup = \"rack\"\nhastate");
    Site::with(|options| options.version = Version::V8).project(&grouped).apply();
    let site = Site::start();
    let project = site.project(&grouped);
    site.assert_refused(&project, &["plan"], "node-affinity");
    project.write(&hcl);
    project.apply();
    project.write(&grouped);
    site.assert_refused(&project, &["plan"], "node-affinity");
}

#[test]
fn cpus_that_the_node_lacks_are_refused_in_the_plan_of_a_new_vm_a_clone_and_an_update() {
    for (arguments, phrase) in [
        (r#"type = "Haswel""#, r#"pve01 has no CPU type "Haswel""#),
        (r#"type = "epyc-rome""#, r#"is spelled "EPYC-Rome""#),
        (r#"type = "cortex-a57""#, "has no CPU type"),
        ("cores = 400", "the VM needs 400 CPUs"),
    ] {
        for resource in [vm, clone] {
            let site = Site::start();
            let faulty = resource("a", &block("cpu", arguments));
            let project = site.project(&faulty);
            site.assert_refused(&project, &["plan"], phrase);
            project.write(&resource("a", &block("cpu", r#"type = "Haswell-noTSX""#)));
            project.apply();
            project.write(&faulty);
            site.assert_refused(&project, &["plan"], phrase);
        }
    }
}

#[test]
fn limits_that_only_telmates_type_has_are_judged_in_the_plan_too() {
    let limited = |limits: &str| {
        let disk = format!(r#"type = "scsi"; storage = "local-lvm"; size = "1G"; {limits}"#);
        crate::fronts::telmate(&block("disk", &disk))
    };
    for (limits, phrase) in [
        ("iops = 300; iops_wr = 100", "not both"),
        ("iops_rd_max = 300", "the VM would fail to start"),
        ("iops = 100; iops_max_length = 5", "has a burst length"),
    ] {
        let site = Site::start();
        let project = site.project(&limited(limits));
        site.assert_refused(&project, &["plan"], phrase);
        project.write(&limited("iops = 100; iops_max = 200; iops_max_length = 5"));
        project.apply();
        project.write(&limited(limits));
        site.assert_refused(&project, &["plan"], phrase);
    }
}
