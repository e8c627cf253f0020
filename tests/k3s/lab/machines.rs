use std::fs;
use std::sync::Barrier;

use slipway_lab::hosts::{Machine, Seed};

use crate::support::hosts::{Shell, SshKey, can_run_hosts, judge};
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
fn a_host_boots_from_user_data_and_keeps_its_disk_until_it_is_wiped() {
    let Some(world) = World::with_hosts() else { return };
    let key = SshKey::generate();
    let host = world.boot(11, "one", &key.user_data("ops"));
    host.wait_for_cloud_init();
    let shown = ssh(&world, &key, 11, "hostname; sudo id -u; sudo touch /srv/kept").ok();
    assert_eq!(shown.stdout, "one\n0\n");
    host.until("test $(systemctl is-system-running) = running");
    cannot_change_the_machine(|script| host.sh(script));
    cannot_change_the_machine(|script| ssh(&world, &key, 11, &format!("sudo sh -ec '{script}'")));
    assert_eq!(host.sh("systemctl is-active mariadb nginx").stdout, "inactive\ninactive\n");
    let identity = "cat /etc/machine-id /etc/ssh/ssh_host_ed25519_key.pub";
    let first = host.sh(identity).ok().stdout;

    world.wait(host.power_off());
    assert!(!world.wait(host.is_running()));
    world.wait(host.power_on()).unwrap();
    host.wait_for_cloud_init();
    host.sh("test -e /srv/kept; touch /run/before").ok();
    ssh(&world, &key, 11, "sudo systemctl reboot");
    host.until("test ! -e /run/before -a -e /run/cloud-init/result.json");
    assert_eq!(ssh(&world, &key, 11, identity).ok().stdout, first);

    world.wait(host.wipe()).unwrap();
    host.wait_for_cloud_init();
    let second = ssh(&world, &key, 11, &format!("test ! -e /srv/kept && {identity}")).ok().stdout;
    assert!(second.lines().all(|line| !first.contains(line)), "{first}{second}");

    ssh(&world, &key, 11, "sudo systemctl poweroff");
    world.wait(async {
        while host.is_running().await {
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
    });
}

#[test]
fn labs_are_apart_from_each_other_and_have_no_route_out() {
    if !can_run_hosts() {
        return;
    }
    let both_started = Barrier::new(2);
    let lab = |name: &str| {
        let world = std::panic::catch_unwind(World::with_hosts);
        both_started.wait();
        let world = world.unwrap().unwrap();
        let key = SshKey::generate();
        let host = world.boot(11, name, &key.user_data("ops"));
        host.wait_for_cloud_init();
        assert_eq!(ssh(&world, &key, 11, "hostname").ok().stdout.trim(), name);

        let routes = world.empty_project(Cli::Tofu).exec("ip", &["route"]).ok().stdout;
        let targets: Vec<_> = routes.lines().filter_map(|line| line.split(' ').next()).collect();
        assert_eq!(targets, [world.lab().subnet().to_string()]);
        // The last is cloud-init's name for carrying on with no data.
        let sources = host.sh("cat /run/cloud-init/cloud.cfg").ok().stdout;
        assert_eq!(sources.trim(), "datasource_list: [ NoCloud, None ]");
    };
    std::thread::scope(|scope| {
        scope.spawn(|| lab("left"));
        scope.spawn(|| lab("right"));
    });
}

#[test]
fn an_address_is_the_labs_until_a_host_has_it() {
    let Some(world) = World::with_hosts() else { return };
    let listener = std::net::TcpListener::bind((world.lab().address(12), 7000)).unwrap();
    let first = world.boot(11, "first", "");
    first.sh(&format!("echo >/dev/tcp/{}/7000", world.lab().address(12))).ok();
    assert_eq!(listener.accept().unwrap().1.ip(), first.address());

    let second = world.boot(12, "second", "");
    first.until(&format!("head -1 </dev/tcp/{}/22 | grep Debian", second.address()));

    for number in [0, 1, 255] {
        let machine = Machine { address: world.lab().address(number), seed: Seed::default() };
        let refusal = world.wait(world.hosts().add(machine)).err().unwrap();
        assert!(refusal.to_string().contains("a host cannot have"), "{refusal}");
    }
}
