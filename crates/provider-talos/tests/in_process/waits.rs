//! How long the types of siderolabs' provider wait, and for what.

use std::time::Duration;

use slipway_lab_talos::{Hardware, Mode, Node};

use crate::siderolabs::{NODES, install};
use crate::site::Site;

const BOOTSTRAP: &str = r#"
    resource "talos_machine_bootstrap" "this" {
      client_configuration = talos_machine_secrets.this.client_configuration
      node                 = "NET.12"
      # bootstrap
    }"#;

fn installed(hosts: &[u8]) -> (Site, Vec<Node>) {
    let site = Site::with_machines(NODES, hosts);
    // Of a bootstrap, only the call matters here.
    site.fleet.remove_image("etcd");
    install(&site);
    let machines = site.fleet.nodes();
    machines.iter().for_each(|it| site.clock.wait(it.wait_for(Mode::Configured)));
    // Until etcd's service waits, a control plane may hold data.
    site.clock.wait(async { tokio::time::sleep(Duration::from_secs(8)).await });
    (site, machines)
}

#[test]
fn the_queue_for_a_reboot_does_not_count_against_a_nodes_timeout() {
    let workers = [21, 22, 23];
    let (site, machines) = installed(&[11, 21, 22, 23]);
    for host in workers {
        site.fleet.set_boot_time(site.address(host), Duration::from_secs(40));
    }
    site.add("timeouts = { update = \"1m\" }");
    site.add(r#"config_patches = each.key == "11" ? null : ["machine: {env: {A: b}}"]"#);
    let now = || site.clock.wait(async { tokio::time::Instant::now() });
    let started = now();
    site.apply();
    assert!(now() - started > Duration::from_secs(120), "they did not reboot in turn");
    assert_eq!(Vec::from_iter(machines.iter().map(Node::boots)), [2, 3, 3, 3]);
}

/// Host 12 is to be bootstrapped. Discovery lists host 11, which is dead and no longer declared.
fn with_a_dead_control_plane() -> (Site, Node) {
    let (site, machines) = installed(&[11, 12]);
    site.clock.wait(site.fleet.remove(&machines[0])).unwrap();
    site.edit(r#"["11", "12"]"#, r#"["12"]"#);
    site.apply();
    (site, machines[1].clone())
}

#[test]
fn a_bootstrap_outwaits_a_dead_control_plane_that_only_discovery_knows() {
    let (site, machine) = with_a_dead_control_plane();
    site.put("bootstrap.tf", &BOOTSTRAP.replace("# bootstrap", "timeouts = { create = \"30s\" }"));
    site.try_apply().fails_with("every control plane confirms that it holds no cluster data");
    assert_eq!(machine.bootstraps(), 0, "the other one may only have been rebooting");

    site.put("bootstrap.tf", BOOTSTRAP);
    site.try_apply().fails().says("etcd is Failed").says(&format!("lists {}", site.address(11)));
    assert_eq!(machine.bootstraps(), 1);
}

#[test]
fn a_bootstrap_never_outwaits_a_control_plane_that_is_declared() {
    let (site, machine) = with_a_dead_control_plane();
    let declared = "control_plane_nodes = [\"NET.11\"]\ntimeouts = { create = \"200s\" }";
    site.put("bootstrap.tf", &BOOTSTRAP.replace("# bootstrap", declared));
    site.try_apply().fails_with("every control plane confirms that it holds no cluster data");
    assert_eq!(machine.bootstraps(), 0);
}

#[test]
fn a_bootstrap_does_not_wait_for_a_worker_at_a_dead_control_planes_address() {
    let (site, machine) = with_a_dead_control_plane();
    site.edit(r#"["12"]"#, r#"["11", "12"]"#);
    site.edit("tonumber(each.key) < 20", "each.key == \"12\"");
    site.edit("\"n${each.key}\"", "each.key == \"12\" ? \"n12\" : \"worker\"");
    site.add_machine(site.hardware(11));
    site.apply();
    site.put("bootstrap.tf", &BOOTSTRAP.replace("# bootstrap", "timeouts = { create = \"1m\" }"));
    site.try_apply().fails_with("etcd is Failed");
    assert_eq!(machine.bootstraps(), 1);
}

#[test]
fn the_power_may_be_cut_as_soon_as_a_reset_has_ended() {
    for reboot in [true, false] {
        let (site, machines) = installed(&[11]);
        site.add(&format!("on_destroy = {{ reset = true, graceful = false, reboot = {reboot} }}"));
        site.apply();
        site.fleet.slow_down(10);
        site.destroy();
        site.clock.wait(machines[0].power_off());
        assert!(machines[0].applied_config().is_none(), "with reboot = {reboot}");
    }
}

#[test]
fn a_reset_machine_may_come_back_with_a_config_from_its_platform() {
    let (site, machines) = installed(&[11]);
    site.add("on_destroy = { reset = true, graceful = false, reboot = true }");
    site.apply();
    let hardware = Hardware { config: machines[0].applied_config(), ..machines[0].hardware() };
    site.clock.wait(async {
        machines[0].refit(hardware).await.unwrap();
        machines[0].power_on().await;
        machines[0].wait_for(Mode::Configured).await;
        tokio::time::sleep(Duration::from_secs(5)).await;
    });
    site.destroy();
    assert_eq!(site.calls("Reset"), 1);
}
