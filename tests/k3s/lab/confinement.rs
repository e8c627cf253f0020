//! A host can neither change the machine that runs it nor reach beyond the lab.

use std::fs;

use crate::support::hosts::{Shell, SshKey, judge};
use crate::support::{Cli, Ran, World};

/// Runs a command through OpenSSH as the user `ops`.
pub fn ssh(world: &World, key: &SshKey, number: u8, command: &str) -> Ran {
    let (key, target) = (key.path(), format!("ops@{}", world.lab().address(number)));
    let mut arguments = vec!["-F", "none", "-i", key.to_str().unwrap()];
    for option in ["BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"] {
        arguments.extend(["-o", option]);
    }
    arguments.extend([&target, command]);
    world.empty_project(Cli::Tofu).exec(&judge("ssh"), &arguments)
}

/// Only looks, since a fault that this finds must not harm the machine.
fn cannot_change_the_machine(as_root: impl Fn(&str) -> Ran) {
    for kind in ["mnt", "pid", "net", "uts", "ipc", "cgroup"] {
        let ours = fs::read_link(format!("/proc/thread-self/ns/{kind}")).unwrap();
        let theirs = as_root(&format!("readlink /proc/self/ns/{kind}")).ok().stdout;
        assert_ne!(theirs.trim(), ours.to_str().unwrap());
    }
    let writable = "find /proc/sys /proc/sysrq-trigger /sys/kernel /sys/power /opt/slipway-lab/tools \
                    -maxdepth 2 -writable ! -type l ! -path /proc/sys/net/\\* || true";
    assert_eq!(as_root(writable).ok().stdout, "");
    assert_eq!(as_root("find /dev -type b").ok().stdout, "");
    let held = as_root("setpriv --dump | grep bounding").ok().says("sys_admin").stdout;
    for capability in ["sys_module", "sys_time", "sys_rawio", "mknod", "syslog"] {
        assert!(!held.contains(capability), "{held}");
    }
    as_root("mount -t tmpfs mounted-in-a-host /mnt").ok();
    assert!(!fs::read_to_string("/proc/self/mounts").unwrap().contains("mounted-in-a-host"));
}

#[test]
#[ignore = "needs root"]
fn a_host_cannot_change_the_machine_and_has_no_route_out() {
    let (world, key) = (World::with_hosts(), SshKey::generate());
    let host = world.boot(11, "one", &key.user_data("ops"));
    host.wait_for_cloud_init();
    cannot_change_the_machine(|script| host.sh(script));
    cannot_change_the_machine(|script| ssh(&world, &key, 11, &format!("sudo sh -ec '{script}'")));

    let routes = world.empty_project(Cli::Tofu).exec("ip", &["route"]).ok().stdout;
    let targets: Vec<_> = routes.lines().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(targets, [world.lab().subnet().to_string()]);
    // The last is cloud-init's name for carrying on with no data.
    let sources = host.sh("cat /run/cloud-init/cloud.cfg").ok().stdout;
    assert_eq!(sources.trim(), "datasource_list: [ NoCloud, None ]");
}
