//! The README and the guides in `docs/guides`, word for word.

use std::os::unix::fs::symlink;

use crate::distribution::Distribution::{self, K3s, Talos};
use crate::site::Site;
use crate::support::manual::Reader;
use crate::support::{Cli, in_checkout, until};

const FIRST_CLUSTER: &str = "docs/guides/first-cluster.md";

fn empty_site(on: Distribution) -> Site {
    Site::of(on, |world| {
        let mut project = world.empty_project(Cli::Tofu);
        project.unset_env("KUBECONFIG");
        project
    })
}

/// With no credentials but those that the page sets.
fn connected(on: Distribution, then: impl FnOnce(&Reader)) {
    let mut site = empty_site(on);
    ["PROXMOX_VE_", "PM_"].into_iter().for_each(|prefix| site.project.unset_env(prefix));
    site.put("pve-root-ca.pem", &site.proxmox().ca_pem());
    let mut reader = Reader::new(&site.world, &site)
        .with("https://pve.example.com:8006", site.proxmox().endpoint().trim_end_matches('/'))
        .with("terraform@pve!slipway=SECRET", site.proxmox().api_token());
    if on == K3s {
        reader = reader.with("v1.34.3     Talos (v1.12.6)", "v1.34.3+k3s1 ...");
    }
    reader.follow(FIRST_CLUSTER, "1. Connect to Proxmox");
    reader.follow(FIRST_CLUSTER, "2. Describe the cluster");
    then(&reader);
    reader.follow(FIRST_CLUSTER, "3. Create it");
    reader.follow(FIRST_CLUSTER, "Get a kubeconfig");
    if on == Talos {
        reader.follow(FIRST_CLUSTER, "Keep a way in to the nodes");
    }
    reader.follow(FIRST_CLUSTER, "5. Change it");
    assert_eq!(site.names("general").len(), 3);
    reader.follow(FIRST_CLUSTER, "6. Destroy it");
    site.assert_nothing_is_left();
}

#[test]
fn a_first_cluster() {
    connected(Talos, |_| {});
}

#[test]
#[ignore = "needs root"]
fn the_same_on_k3s() {
    connected(K3s, |reader| reader.follow(FIRST_CLUSTER, "The same on k3s"));
}

#[test]
fn the_readmes_cluster_is_changed_from_ci() {
    const PAGE: &str = "docs/guides/ci.md";
    let site = Site::of(Talos, |world| world.empty_project(Cli::Tofu));
    let reader = Reader::new(&site.world, &site);
    reader.follow("README.md", "A cluster");
    site.log_in();

    let requests = site.proxmox().requests().len();
    reader.follow(PAGE, "1. Test without any server");
    assert_eq!(site.proxmox().requests().len(), requests);
    for job in ["2. Plan", "3. Apply"] {
        // Each job has a runner of its own.
        std::fs::remove_dir_all(site.path(".terraform")).unwrap();
        reader.follow(PAGE, job);
    }
    assert_eq!(site.vm("lab-general-2").1.config["memory"], "12288");
    reader.follow(PAGE, "4. Look for drift every night");
}

#[test]
fn rehearsing_in_the_lab() {
    let mut site = empty_site(Talos);
    site.project.set_env("TMPDIR", site.path(""));
    symlink(in_checkout("examples"), site.path("examples")).unwrap();
    // The test is in a lab already.
    let reader = Reader::new(&site.world, &site).with("make lab", "true");
    reader.follow("docs/guides/lab.md", "Rehearsing in the lab");
    assert_eq!(site.names("general"), ["lab-general-3", "lab-general-4"]);
    assert_eq!(site.vm("lab-general-3").1.starts, 2);
}

#[test]
fn adopting_a_running_cluster() {
    let site =
        Site::of(Talos, |world| world.copy_of(Cli::Tofu, "tests/cluster/origins/siderolabs"));
    site.init();
    site.apply();
    site.save_output("kubeconfig");
    let nodes = || site.exec("kubectl", &["get", "nodes", "-o", "name"]).stdout.lines().count();
    site.world.wait(until("the Nodes", || nodes() == 2));
    let id = |name| site.id(&format!("proxmox_virtual_environment_vm.node[\"{name}\"]"));
    let boots = || Vec::from_iter(site.world.lab().talos().nodes().iter().map(|it| it.boots()));
    let before = boots();
    Reader::new(&site.world, &site)
        .with("home:101", format!("home:{}", id("control")))
        .with("general:111", format!("general:{}", id("worker")))
        .follow("docs/guides/adopting.md", "Adopting a running cluster");
    assert_eq!(site.addresses(), ["slipway_cluster.home", "slipway_node_pool.general"]);
    assert_eq!(boots(), before);
}
