//! Creates that fail, are killed, or meet one another.

use std::time::Duration;

use serde_json::json;
use slipway_lab::proxmox::{Effect, Fault, Gate};

use crate::distribution::{Distribution, on_both};
use crate::site::{CLUSTER, Config, POOL, Site};
use crate::story::step;
use crate::support::hosts::Shell;
use crate::support::{Cli, Project, until};

const START: &str = "/nodes/*/qemu/*/status/start";

on_both!(no_create_leaves_an_orphan_or_takes_what_is_anothers);

fn no_create_leaves_an_orphan_or_takes_what_is_anothers(on: Distribution) {
    let site = Site::planned(on, Cli::Terraform, 1, None);
    step(&site, a_failed_create_starts_again);
    step(&site, a_killed_create_is_cleared_but_not_while_it_runs);
    step(&site, an_untainted_create_is_finished_with_the_users_secrets);
    step(&site, a_finished_cluster_keeps_its_name);
    step(&site, a_pool_adopts_what_a_failed_or_killed_create_left);
    let site = site.deployed();
    step(&site, two_pools_grow_at_once_from_two_state_files);
    step(&site, the_clusters_delete_sweeps_up_an_unfinished_pool);
}

fn fail_next_start(site: &Site) {
    site.proxmox().inject(Fault::on(
        "POST",
        START,
        Effect::FailTask("QEMU exited with code 1".into()),
    ));
}

fn hold_next_start(site: &Site) -> Gate {
    let gate = Gate::new();
    site.proxmox().inject(Fault::on("POST", START, Effect::HoldTask(gate.clone())));
    gate
}

fn secrets_argument(site: &Site) -> &'static str {
    site.distribution.either("cluster.talos.secrets", "cluster.k3s.token")
}

/// Writes new ones to the file `secrets`.
fn make_secrets(site: &Site) {
    match site.distribution {
        Distribution::Talos => {
            site.exec("talosctl", &["gen", "secrets", "--force", "-o", "secrets"]).ok();
        }
        Distribution::K3s => site.put("secrets", &format!("{}\n", uuid::Uuid::new_v4().simple())),
    }
}

/// Another folder with the same configuration.
fn twin(site: &Site) -> Project {
    let twin = site.world.empty_project(Cli::Tofu);
    twin.put("main.tf.json", &std::fs::read_to_string(site.path("main.tf.json")).unwrap());
    twin.init();
    twin
}

fn a_failed_create_starts_again(site: &Site) {
    fail_next_start(site);
    site.try_apply().fails_with("QEMU exited with code 1").says("untaint");
    assert_eq!(
        (&site.state(CLUSTER)["status"], &site.instance(CLUSTER)["status"]),
        (&json!("creating"), &json!("tainted"))
    );
    let first = site.uuid("lab-cp-1");
    fail_next_start(site);
    site.try_apply().fails_with("QEMU exited with code 1").says("Destruction complete");
    assert_ne!(site.uuid("lab-cp-1"), first);
    site.destroy();
    site.assert_nothing_is_left();
}

fn a_killed_create_is_cleared_but_not_while_it_runs(site: &Site) {
    let (gate, other) = (hold_next_start(site), twin(site));
    let running = other.start_apply();
    site.world.wait(gate.reached());
    gate.release();
    // Its first machine has started, and is never installed.
    let talos = || site.world.lab().talos();
    match site.distribution {
        Distribution::Talos => talos().set_pull_time("installer", Duration::from_secs(120)),
        Distribution::K3s => {
            let host = || site.world.hosts().hosts().pop();
            site.world.wait(until("its host", || host().is_some()));
            host().unwrap().until("iptables -A INPUT -p tcp --dport 22 -j DROP");
        }
    }
    let first = site.uuid("lab-cp-1");
    site.try_apply().fails_with("is being created by another apply right now");
    assert_eq!((site.uuid("lab-cp-1"), site.addresses().len()), (first.clone(), 0));
    running.kill();
    talos().set_pull_time("installer", Duration::from_millis(750));

    make_secrets(site);
    site.set(secrets_argument(site), "${file(\"secrets\")}");
    fail_next_start(site);
    site.try_apply().fails().says("has left lab-cp-1. Applying this plan deletes them first");
    assert!(site.vms().len() == 1 && site.uuid("lab-cp-1") != first);
}

fn an_untainted_create_is_finished_with_the_users_secrets(site: &Site) {
    let first = site.uuid("lab-cp-1");
    site.run(&["untaint", CLUSTER]).ok();
    site.apply().says("Start lab-cp-1");
    site.log_in();
    site.assert_whole();
    assert_eq!((site.uuid("lab-cp-1"), &site.state(CLUSTER)["status"]), (first, &json!("ready")));
    site.run(&["destroy", "-auto-approve"]).fails_with("is protected");

    let secrets = std::fs::read_to_string(site.path("secrets")).unwrap();
    let token = secrets.lines().find_map(|it| it.trim().strip_prefix("bootstraptoken: "));
    assert!(site.config_of("lab-cp-1").contains(token.unwrap_or(secrets.trim())));
    site.put("secrets", &format!("\u{feff}{}", secrets.replace('\n', "\r\n")));
    site.run(&["plan"]).ok().never_says("The steps for");
    make_secrets(site);
    let refusal =
        site.distribution.either("The secrets cannot change", "token, which cannot change");
    site.run(&["plan"]).fails_with(refusal);
    site.unset(secrets_argument(site));
    site.apply().never_says("The steps for");
}

fn a_finished_cluster_keeps_its_name(site: &Site) {
    twin(site)
        .try_apply()
        .fails_with("A cluster named \"lab\" exists already, with the machines lab-cp-1");
}

fn a_pool_adopts_what_a_failed_or_killed_create_left(site: &Site) {
    site.set(
        "pool",
        json!({ "cluster": format!("${{{CLUSTER}.handle}}"), "name": "general", "size": 2 }),
    );
    fail_next_start(site);
    site.try_apply().fails_with("The next apply adopts");
    assert_eq!(site.addresses(), [CLUSTER]);
    let first = site.names("general").iter().map(|it| site.uuid(it)).collect::<Vec<_>>();

    let gate = hold_next_start(site);
    let running = site.start_apply();
    site.world.wait(gate.reached());
    running.kill();
    gate.release();
    site.loses_no_write(|| drop(site.apply().says("Applying this plan adopts them")));
    assert_eq!(site.names("general").iter().map(|it| site.uuid(it)).collect::<Vec<_>>(), first);
    site.assert_whole();

    // A copy has the mark too.
    site.by_hand(
        "lab-general-1",
        "POST",
        "/clone",
        &[("newid", "900"), ("name", "copy"), ("full", "1")],
    );
    site.assert_settled().never_says("Warning");
    let host = site.proxmox().vm(900).unwrap().node;
    site.world
        .wait(site.proxmox().call("DELETE", &format!("/nodes/{host}/qemu/900"), &[]))
        .unwrap();
}

/// A project whose pool takes the handle from the cluster's state.
fn second_state(site: &Site, name: &str, size: u32) -> (Project, Config) {
    site.set(
        "output.handle",
        json!({ "value": format!("${{{CLUSTER}.handle}}"), "sensitive": true }),
    );
    site.apply();
    let (project, config) = (site.world.empty_project(Cli::Tofu), Config::new());
    let remote =
        json!({ "backend": "local", "config": { "path": project.path("cluster.tfstate") } });
    std::fs::copy(site.path("terraform.tfstate"), project.path("cluster.tfstate")).unwrap();
    config.set(&project, "data.terraform_remote_state.cluster", remote);
    let handle = "${data.terraform_remote_state.cluster.outputs.handle}";
    config.set(&project, "pool", json!({ "cluster": handle, "name": name, "size": size }));
    project.init();
    (project, config)
}

fn two_pools_grow_at_once_from_two_state_files(site: &Site) {
    let (other, config) = second_state(site, "general", 0);
    other.try_apply().fails_with("A pool named \"general\" exists already");
    config.set(&other, "pool.name", json!("batch"));
    config.set(&other, "pool.drain_timeout", json!("60s"));
    other.apply();

    site.set("pool.size", 5);
    config.set(&other, "pool.size", json!(3));
    site.plan();
    other.plan();
    site.undisturbed_by(|| {
        let applies =
            [&site.project, &other].map(|it| it.spawn(it.cli.program(), &["apply", "saved.plan"]));
        applies.into_iter().for_each(|it| drop(it.finish().ok()));
    });
    let addresses: std::collections::BTreeSet<_> =
        site.vms().into_iter().map(|(.., vm)| vm.config["ipconfig0"].clone()).collect();
    assert_eq!(addresses.len(), 9);

    config.set(
        &other,
        "pool.cluster",
        json!("${merge(data.terraform_remote_state.cluster.outputs.handle, { id = \"other\" })}"),
    );
    other.run(&["plan"]).fails_with("The handle is another cluster's");
    config.set(
        &other,
        "pool.cluster",
        json!("${data.terraform_remote_state.cluster.outputs.handle}"),
    );

    site.set("cluster.deletion_protection", false);
    site.set("cluster.drain_timeout", "2s");
    site.apply();
    site.run(&["destroy", "-auto-approve"])
        .fails_with("The cluster still has these node pools: batch");
    site.kubectl("delete deployment web");
    other.destroy();
}

fn the_clusters_delete_sweeps_up_an_unfinished_pool(site: &Site) {
    site.set("pool.size", 1);
    fail_next_start(site);
    site.try_apply().fails().says(&format!("with {POOL}"));
    assert_eq!(site.names("general").len(), 1);
    site.destroy();
    site.assert_nothing_is_left();
}
