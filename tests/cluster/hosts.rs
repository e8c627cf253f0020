//! Hosts that are added, retired, full and dead.

use serde_json::json;
use slipway_lab::proxmox::{Effect, Fault};

use crate::distribution::{Distribution, on_both};
use crate::site::{POOL, Site, says_in_order};
use crate::story::step;
use crate::support::{Cli, until};

const GIB: u64 = 1 << 30;

on_both!(machines_follow_their_hosts);

fn machines_follow_their_hosts(on: Distribution) {
    let site = Site::planned(on, Cli::Tofu, 3, Some(2));
    site.set("cluster.proxmox.hosts", json!(["pve01", "pve02"]));
    site.run(&["plan"])
        .ok()
        .says("The control plane cannot be spread over separate hosts: lab-cp-3 shares");
    let site = site.running().deployed();
    step(&site, adding_a_host_moves_nothing);
    step(&site, retiring_a_host_migrates_its_machines);
    step(&site, a_system_that_cannot_be_had_harms_nothing);
    step(&site, with_no_room_to_surge_each_machine_goes_first);
    step(&site, the_machine_of_a_dead_host_is_replaced_only_once_the_host_is_retired);
}

fn adding_a_host_moves_nothing(site: &Site) {
    let hosts = (site.hosts_of("cp"), site.hosts_of("general"));
    site.set("cluster.proxmox.hosts", json!(["pve01", "pve02", "pve03"]));
    site.undisturbed_by(|| drop(site.apply().never_says("The steps for")));
    assert_eq!((site.hosts_of("cp"), site.hosts_of("general")), hosts);
}

fn retiring_a_host_migrates_its_machines(site: &Site) {
    let lives = site.lives();
    site.set("cluster.proxmox.hosts", json!(["pve02", "pve03"]));
    site.undisturbed_by(|| drop(site.apply().says("Migrate lab-cp-1 to pve03, live")));
    assert!(site.vms().iter().all(|(.., vm)| vm.node != "pve01"));
    assert_eq!(site.lives(), lives);
    site.set("cluster.proxmox.hosts", json!(["pve01", "pve02", "pve03"]));
    site.apply();
}

fn a_system_that_cannot_be_had_harms_nothing(site: &Site) {
    let lives = site.lives();
    let failure = Effect::FailTask("exit code 8".into());
    let (broken, cause) = site.distribution.either(
        (
            Fault::on("POST", "/nodes/*/storage/*/download-url", failure),
            "cannot download the boot image",
        ),
        (Fault::on("GET", "/nodes/*/qemu/9000/*", Effect::Html(403)), "403"),
    );
    let broken = site.proxmox().inject(broken.always());
    site.set("pool.generation", "2");
    site.set("pool.max_surge", 0);
    site.undisturbed_by(|| drop(site.try_apply().fails().says(cause)));
    assert_eq!(site.lives(), lives);
    broken.remove();
    site.unset("pool.max_surge");
}

/// Each host has room for what it runs now, and no more.
fn with_no_room_to_surge_each_machine_goes_first(site: &Site) {
    for host in ["pve01", "pve02", "pve03"] {
        let count = site.vms().iter().filter(|(.., vm)| vm.node == host).count() as u64;
        site.proxmox().set_node_memory(host, (3 + 4 * count) * GIB).unwrap();
    }
    site.proxmox().refresh_statistics();
    site.set("pool.max_unavailable", 0);
    site.run(&["plan"])
        .fails_with("lab-general-1 cannot be replaced")
        .says("pve01 has 2048 MiB free, and the VM needs 4096 MiB");
    site.unset("pool.max_unavailable");
    site.set("pool.size", 3);
    site.run(&["plan"]).fails_with("There is no room for lab-general-3").says("memory_overcommit");
    site.set("pool.size", 2);
    site.undisturbed_by(|| {
        let apply = || {
            let applied = site
                .apply()
                .says("no room to surge (to run an extra VM), so lab-general-1 is removed before");
            says_in_order(
                &applied,
                &["remove lab-general-1", "Join lab-general-3", "remove lab-general-2"],
            );
        };
        assert_eq!(site.running_vms_during("general", apply), (1, 2));
    });
    ["pve01", "pve02", "pve03"]
        .iter()
        .for_each(|host| site.proxmox().set_node_memory(host, 512 * GIB).unwrap());
}

fn the_machine_of_a_dead_host_is_replaced_only_once_the_host_is_retired(site: &Site) {
    let (host, hosts) = (site.vm("lab-cp-2").1.node, site.hosts_of("cp"));
    assert_eq!((&*host, hosts.iter().filter(|it| **it == host).count()), ("pve02", 1));
    let lost: Vec<_> =
        site.vms().into_iter().filter(|(.., vm)| vm.node == host).map(|(name, ..)| name).collect();
    site.loses_no_write(|| {
        site.world.wait(site.proxmox().kill_node(&host)).unwrap();
        site.proxmox().refresh_statistics();
        site.assert_settled()
            .says("The VM of lab-cp-2 cannot be reached: its host pve02 is offline")
            .says("docs/runbooks/hypervisors.md");
        assert_eq!(site.state(POOL)["nodes"].as_object().unwrap().len(), 2);

        let nodes = lost.iter().map(|it| format!("node/{it} ")).collect::<String>();
        let wait = format!("wait {nodes}--for=condition=Ready=Unknown --timeout=5s");
        let have_gone = || site.exec("kubectl", &Vec::from_iter(wait.split(' '))).code == Some(0);
        site.world.wait(until("the Nodes of the dead host", have_gone));
        site.set("cluster.control_plane.generation", "2");
        site.run(&["plan"]).fails_with("add \"lab-cp-2\" to `control_plane.replace`");
        site.unset("cluster.control_plane.generation");

        site.put("earlier.tfstate", &site.state_file().to_string());
        site.set("cluster.proxmox.hosts", json!(["pve01", "pve03"]));
        says_in_order(
            &site.apply(),
            &["Remove lab-cp-2, and leave its machine", "Create lab-cp-4 on pve01"],
        );
    });
    assert!(lost.iter().all(|it| !site.node_names().contains(it)));

    site.proxmox().revive_node(&host);
    site.proxmox().refresh_statistics();
    // Had that apply been killed, only etcd would know that the control plane is out.
    let forgetful = site.run(&["plan", "-state=earlier.tfstate"]).ok();
    forgetful.says("Finish removing lab-cp-2");
    site.recovers_by(|| drop(site.apply().says("Delete the machine of lab-cp-2")));
    assert_eq!(site.names("cp"), ["lab-cp-1", "lab-cp-3", "lab-cp-4"]);
}
