//! Values that the server refuses, or takes and then cannot start the VM with.

use crate::site::Site;
use crate::{block, clone, vm};

fn disk(path: &str, arguments: &str) -> String {
    block(
        "disk",
        &format!(
            "interface = \"scsi0\"; {}",
            if path.is_empty() { arguments.into() } else { block(path, arguments) }
        ),
    )
}

fn unwritable() -> Vec<(String, &'static str)> {
    vec![
        ("keyboard_layout = \"english\"".into(), "keyboard layout"),
        ("machine = \"q53\"".into(), "not a machine type"),
        ("machine = \"pc,viommu=intel\"".into(), "needs a q35 machine"),
        (block("cpu", "flags = [\"aes\"]"), "+ or -"),
        (block("cpu", "type = \"x86-64-v2-aes\""), "is spelled \"x86-64-v2-AES\""),
        (block("memory", "floating = 1024"), "balloon"),
        (block("vga", "type = \"none\"; clipboard = \"vnc\""), "clipboard"),
        (block("network_device", "mac_address = \"01:00:5e:00:00:01\""), "multicast"),
        (block("network_device", "trunks = \"ten\""), "trunks"),
        (block("initialization.ip_config.ipv4", "gateway = \"192.0.2.1\""), "gateway"),
        (
            block("cdrom", r#"interface = "ide0"; file_id = "none""#)
                + &block("initialization", r#"interface = "ide0"; user_data = "a""#),
            "which is the CD-ROM's slot",
        ),
        (disk("speed", "total = 50; read = 20"), "total"),
        (disk("speed", "read_burstable = 20"), "burst"),
    ]
}

fn unstartable() -> Vec<(String, &'static str)> {
    vec![
        ("hotplug = \"memory\"".into(), "needs NUMA"),
        (
            format!(
                "hotplug = \"memory\"\n{}memory {{ dedicated = 1100 }}",
                block("cpu", "numa = true")
            ),
            "1024 or 1536",
        ),
        (block("cpu", "cores = 2; hotplugged = 3"), "3 vCPUs"),
        (format!("kvm = false\n{}", block("cpu", "type = \"host\"")), "needs KVM"),
        (
            block("cpu", "numa = true")
                + &block("numa", "device = \"numa0\"; cpus = \"0\"; memory = 64"),
            "NUMA nodes have 64",
        ),
        (block("cpu", "numa = true; sockets = 3"), "3 sockets"),
        (block("watchdog", "enabled = true; model = \"ib700\""), "ib700"),
        (block("audio_device", ""), "qxl or virtio"),
        (block("network_device", "mtu = 100"), "576"),
        (disk("", "aio = \"native\"; cache = \"writeback\""), "native"),
        (disk("speed", "iops_read = 500; iops_read_burstable = 100"), "burst"),
    ]
}

#[test]
fn the_plan_refuses_them_for_a_new_vm_and_for_one_that_runs() {
    let site = Site::start();
    let (running, new) = (site.project(&vm("a", "")), site.project(""));
    running.apply();
    for (body, cause) in unwritable().into_iter().chain(unstartable()) {
        for project in [&running, &new] {
            project.write(&vm("a", &body));
            site.assert_refused(project, &["plan"], cause);
        }
    }
}

#[test]
fn a_vm_that_stays_off_takes_what_only_a_start_refuses() {
    let site = Site::start();
    let project = site.project(&vm("a", "started = false\nhotplug = \"memory\""));
    project.apply();
    project.edit("started = false", "started = true");
    site.assert_refused(&project, &["plan"], "needs NUMA");
}

#[test]
fn what_a_clone_inherited_or_what_is_pending_counts() {
    let site = Site::start();
    let project = site.project(&clone("a", "cpu { sockets = 1 }"));
    project.apply();
    site.set_by_hand(100, &[("hotplug", "disk,memory")]);
    project.edit("cpu", "description = \"no restart\"\ncpu");
    project.apply();
    project.edit("sockets = 1", "sockets = 2");
    site.assert_refused(&project, &["plan"], "needs NUMA");

    site.set_by_hand(100, &[("numa", "1"), ("memory", "2048")]);
    project.apply();
}

#[test]
fn a_running_vm_is_not_stopped_for_what_its_node_lacks() {
    let site = Site::start();
    let project = site.project(&vm("a", ""));
    project.apply();
    for (body, cause) in [
        (block("cpu", "cores = 400"), "400 CPUs"),
        (block("network_device", "bridge = \"vmbr9\""), "the bridge \"vmbr9\""),
        (block("network_device", "mtu = 9000"), "an MTU of 9000"),
    ] {
        project.write(&vm("a", &body));
        site.assert_refused(&project, &["plan"], cause);
    }
}
