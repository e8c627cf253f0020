//! `docs/runbooks` for `slipway_cluster`, word for word, each after the failure that it is about.

use slipway_lab::talos::InstallerFault;

use crate::distribution::Distribution::Talos;
use crate::site::Site;
use crate::support::manual::Reader;
use crate::support::{Cli, until};

fn running_example() -> Site {
    Site::example(Talos, Cli::Tofu, "cluster").running()
}

fn await_death_of(site: &Site, node: &str) {
    // The endpoint does not answer while the virtual address moves.
    let wait = ["wait", &format!("node/{node}"), "--for=condition=Ready=Unknown", "--timeout=5s"];
    site.world.wait(until("the Node to die", || site.exec("kubectl", &wait).code == Some(0)));
}

#[test]
fn a_dead_node_a_lost_quorum_and_a_total_loss() {
    const DEAD_NODE: &str = "docs/runbooks/dead-node.md";
    let site = running_example();
    let reader = Reader::new(&site.world, &site);
    let stop = |name| site.by_hand(name, "POST", "/status/stop", &[]);

    stop("lab-cp-2");
    await_death_of(&site, "lab-cp-2");
    reader.follow(DEAD_NODE, "1. Find the node");
    reader.follow(DEAD_NODE, "2. If its VM is stopped or deleted, apply");
    let lose_disk = ["reset", "--graceful=false", "--reboot", "--wait=false"];
    let wipes = ["--system-labels-to-wipe=EPHEMERAL", "--system-labels-to-wipe=STATE"];
    let address = site.address("lab-cp-2").to_string();
    site.talosctl("lab-cp-2", &[&["-e", &address], &lose_disk[..], &wipes].concat()).ok();
    await_death_of(&site, "lab-cp-2");
    reader.follow(DEAD_NODE, "3. If its VM runs, replace the node");
    reader.follow(DEAD_NODE, "4. Check");
    site.assert_whole();

    site.kubectl("create configmap kept");
    ["lab-cp-1", "lab-cp-3"].into_iter().for_each(stop);
    reader.follow("docs/runbooks/lost-quorum.md", "Bring the control planes back");
    site.kubectl("get configmap kept");

    ["lab-cp-3", "lab-cp-4"].into_iter().for_each(|name| site.delete_by_hand(name));
    reader.follow("docs/runbooks/lost-quorum.md", "Recover a `slipway_cluster` from the survivor");
    site.kubectl("get configmap kept");
    site.assert_whole();

    site.names("cp").iter().for_each(|name| site.delete_by_hand(name));
    reader.follow("docs/runbooks/total-loss.md", "With `slipway_cluster`");
    site.assert_nothing_is_left();
}

#[test]
fn a_stuck_drain() {
    const PAGE: &str = "docs/runbooks/stuck-drain.md";
    let site = running_example().deployed();
    let reader = Reader::new(&site.world, &site);
    site.edit(
        "  name    = \"general\"",
        "name = \"general\"\ndrain_timeout = \"10s\"\nreplace = []",
    );
    let replace = |node| site.edit("replace = [", &format!("replace = [\"{node}\", "));

    site.allow_unavailable(0);
    replace("lab-general-1");
    reader.follow(PAGE, "A PodDisruptionBudget blocks an eviction");

    site.await_replicas();
    site.claim_volume_on("lab-general-2");
    replace("lab-general-2");
    reader.follow(PAGE, "A local volume is on the node");

    site.await_replicas();
    site.allow_unavailable(0);
    assert!(site.serving_replicas().unwrap().contains(&"lab-general-3".into()));
    replace("lab-general-3");
    reader.follow(PAGE, "Remove the node anyway");
    assert_eq!(site.names("general"), ["lab-general-4", "lab-general-5"]);
}

#[test]
fn a_failed_upgrade() {
    const PAGE: &str = "docs/runbooks/failed-upgrade.md";
    let site = running_example();
    let (reader, fleet) = (Reader::new(&site.world, &site), site.world.lab().talos());

    let lives = site.lives();
    fleet.remove_image("v1.34.30");
    reader.follow(PAGE, "The edit was wrong");
    assert_eq!(site.lives(), lives);

    fleet.set_installer_fault("v1.12.7", Some(InstallerFault::RollsBack));
    reader.follow(PAGE, "What it looks like");
    fleet.set_installer_fault("v1.12.7", None);
    reader.follow(PAGE, "Apply again");
    assert_eq!(site.nodes("status.nodeInfo.osImage"), ["Talos", "(v1.12.7)"].repeat(5));
}

#[test]
fn hypervisors_that_retire_arrive_and_die() {
    const PAGE: &str = "docs/runbooks/hypervisors.md";
    let site = running_example();
    let reader = Reader::new(&site.world, &site);

    reader.follow(PAGE, "Retiring a host");
    assert!(site.vms().iter().all(|(.., vm)| vm.node != "pve01"));
    reader.follow(PAGE, "Adding a host");
    assert_eq!(site.hosts_of("cp"), ["pve01", "pve02", "pve03"]);

    site.world.wait(site.proxmox().kill_node("pve02")).unwrap();
    site.proxmox().refresh_statistics();
    await_death_of(&site, "lab-cp-2");
    reader.follow(PAGE, "Replace its nodes");
    site.proxmox().revive_node("pve02");
    site.proxmox().refresh_statistics();
    reader.follow(PAGE, "If the host comes back");
    assert!(site.vms().iter().all(|(.., vm)| vm.node != "pve02"));
    site.assert_whole();
}
