use std::sync::Barrier;

use slipway_lab::hosts::{Image, Machine, Seed};

use crate::lab::confinement::ssh;
use crate::support::World;
use crate::support::hosts::{Shell, SshKey};

#[test]
#[ignore = "long: run by make soak"]
fn a_host_boots_from_user_data_and_keeps_its_disk_until_it_is_wiped() {
    let world = World::with_hosts();
    let key = SshKey::generate();
    let host = world.boot(11, "one", &key.user_data("ops"));
    host.wait_for_cloud_init();
    let shown = ssh(&world, &key, 11, "hostname; sudo id -u; sudo touch /srv/kept").ok();
    assert_eq!(shown.stdout, "one\n0\n");
    host.until("test $(systemctl is-system-running) = running");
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
#[ignore = "long: run by make soak"]
fn labs_are_apart_from_each_other() {
    let both_started = Barrier::new(2);
    let lab = |name: &str| {
        let world = std::panic::catch_unwind(World::with_hosts);
        both_started.wait();
        let world = world.unwrap();
        let key = SshKey::generate();
        let host = world.boot(11, name, &key.user_data("ops"));
        host.wait_for_cloud_init();
        assert_eq!(ssh(&world, &key, 11, "hostname").ok().stdout.trim(), name);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| lab("left"));
        scope.spawn(|| lab("right"));
    });
}

#[test]
#[ignore = "long: run by make soak"]
fn an_address_is_the_labs_until_a_host_has_it() {
    let world = World::with_hosts();
    let listener = std::net::TcpListener::bind((world.lab().address(12), 7000)).unwrap();
    let first = world.boot(11, "first", "");
    first.sh(&format!("echo >/dev/tcp/{}/7000", world.lab().address(12))).ok();
    assert_eq!(listener.accept().unwrap().1.ip(), first.address());

    let second = world.boot(12, "second", "");
    first.until(&format!("head -1 </dev/tcp/{}/22 | grep Debian", second.address()));

    for number in [0, 1, 255] {
        let machine = Machine {
            address: world.lab().address(number),
            seed: Seed::default(),
            image: Image::Template,
        };
        let refusal = world.wait(world.hosts().add(machine)).err().unwrap();
        assert!(refusal.to_string().contains("a host cannot have"), "{refusal}");
    }
}
