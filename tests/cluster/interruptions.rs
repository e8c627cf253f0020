//! Updates that are killed, fail, or are taken back.

use serde_json::json;
use slipway_lab::proxmox::{Effect, Fault};

use crate::distribution::{Distribution, on_both};
use crate::site::{CLUSTER, Site};
use crate::story::step;
use crate::support::Cli;

on_both!(the_next_apply_finishes_whatever_an_update_has_left);

fn the_next_apply_finishes_whatever_an_update_has_left(on: Distribution) {
    let mut site = Site::planned(on, Cli::Tofu, 3, Some(2));
    site.set("pool.machine", json!({ "extra_disks": { "data": { "size": 7, "keep": true } } }));
    let lost_replies = site.world.lose_proxmox_replies();
    site = site.running().deployed();
    assert!(lost_replies.hits() > 5);
    lost_replies.remove();
    site.project.set_env("TF_LOG_PROVIDER", "info");
    step(&site, a_control_planes_replacement_is_killed_at_each_step);
    step(&site, a_workers_replacement_is_killed_at_each_step);
    step(&site, a_resize_is_killed_at_each_step);
    step(&site, a_resize_that_cannot_start_is_taken_back);
    step(&site, an_apply_does_no_more_than_its_plan_showed);
}

fn a_control_planes_replacement_is_killed_at_each_step(site: &Site) {
    site.set("cluster.control_plane.replace", json!(["lab-cp-1"]));
    let steps = [
        "Creating",
        "Joining",
        "installing",
        "Removing",
        "draining",
        "removing",
        "deleting",
        "wiping",
        "Deleting",
    ];
    let (fewest, most) = site.running_vms_during("cp", || {
        site.undisturbed_by(|| site.apply_killed_at_every_step(&steps))
    });
    assert_eq!((fewest, most, site.names("cp").len()), (3, 4, 3));
    assert!(!site.names("cp").contains(&"lab-cp-1".into()));
}

fn a_workers_replacement_is_killed_at_each_step(site: &Site) {
    // Its size tells it from a new one.
    site.by_hand("lab-general-1", "PUT", "/resize", &[("disk", "virtio1"), ("size", "9G")]);
    site.assert_settled();
    site.set("pool.replace", json!(["lab-general-1"]));
    site.undisturbed_by(|| {
        site.apply_killed_at_every_step(&["Creating", "Joining", "draining", "wiping", "Deleting"])
    });
    let heir = site.vm(&site.names("general")[1]).1.config;
    assert!(
        heir["virtio1"].contains("serial=data") && heir["virtio1"].contains("size=9G"),
        "{heir:?}"
    );
}

fn a_resize_is_killed_at_each_step(site: &Site) {
    site.set("pool.machine.cores", 3);
    site.undisturbed_by(|| {
        site.apply_killed_at_every_step(&["Updating", "draining", "Restarting", "uncordoning"])
    });
    assert!(site.names("general").iter().all(|it| site.vm(it).1.config["cores"] == "3"));
}

fn a_resize_that_cannot_start_is_taken_back(site: &Site) {
    let [first, second] = &site.names("general")[..] else { panic!() };
    let starts = site.vm(second).1.starts;
    let failure = Effect::FailTask("QEMU exited with code 1".into());
    site.proxmox().inject(Fault::on("POST", "/nodes/*/qemu/*/status/start", failure));
    site.set("pool.machine.memory", 65536);
    site.undisturbed_by(|| {
        site.try_apply().fails().says("QEMU exited with code 1");
        site.proxmox().refresh_statistics();
        site.unset("pool.machine.memory");
        site.apply().says(&format!("Start {first}")).says("finish the change that was interrupted");
    });
    assert_eq!((&*site.vm(first).1.config["memory"], site.vm(second).1.starts), ("4096", starts));
}

fn an_apply_does_no_more_than_its_plan_showed(site: &Site) {
    site.set("pool.labels", json!({ "tier": "a" }));
    site.plan();
    site.recovers_by(|| {
        site.delete_by_hand(&site.names("general")[0]);
        site.run(&["apply", "saved.plan"]).fails().says("The pool has changed since the plan");
        site.apply();
    });
    assert_eq!(site.nodes("metadata.labels.tier"), ["a"; 2]);

    // The plan takes the newest, and the apply would take the one that has died since.
    site.set("pool.size", 1);
    site.plan();
    site.by_hand(&site.names("general")[0], "POST", "/status/stop", &[]);
    site.run(&["apply", "saved.plan"]).fails().says("The pool has changed since the plan");
    assert_eq!(site.names("general").len(), 2);

    // A step that keeps failing does not keep the protection on.
    site.set("cluster.deletion_protection", false);
    site.set("cluster.control_plane.generation", "2");
    let creation = site.distribution.either("/nodes/*/qemu", "/nodes/*/qemu/*/clone");
    site.proxmox()
        .inject(Fault::on("POST", creation, Effect::FailTask("no space left".into())).always());
    site.try_apply().fails().says("no space left");
    assert_eq!(site.state(CLUSTER)["deletion_protection"], false);
}
