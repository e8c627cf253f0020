//! Replies that are not the server's, and a rival apply.

use std::collections::BTreeSet;

use slipway_lab_proxmox::{Effect, Fault, Gate};

use crate::site::Site;
use crate::{block, clone, vm};

#[test]
fn a_mangled_reply_to_a_write_makes_nothing_twice_and_to_a_refresh_loses_nothing() {
    let site = Site::start();
    let project = site.project(&clone("a", &block("disk", r#"interface = "scsi1""#)));
    for (effect, phrase) in [
        (Effect::Html(502), "Bad Gateway (HTTP 502)"),
        (Effect::Html(200), "not what the Proxmox API sends"),
        (Effect::CutOff, "no complete reply"),
        (Effect::Endless(1 << 20), "larger than 64 MiB"),
    ] {
        let faults = ["clone", "config"].map(|call| {
            site.inject(Fault::on("POST", &format!("/nodes/*/qemu/*/{call}"), effect.clone()))
        });
        project.try_apply().ok();
        assert!(faults.iter().all(|fault| fault.hits() == 1));
        assert_eq!((site.vm_ids().len(), site.new_volumes().len()), (2, 3), "{effect:?}");

        site.inject(Fault::on("GET", "/nodes/*/qemu/*/pending", effect));
        project.assert_settled().says(phrase).never_says("<html>");
        site.clean_up(&project);
    }
}

#[test]
fn a_reply_that_trickles_for_ever_is_given_up() {
    let site = Site::start();
    let project = site.project(&vm("a", ""));
    project.try_apply().ok();
    site.inject(Fault::on("GET", "/**", Effect::Endless(1)).always());
    project.assert_settled().says("gave up after 15s");
}

#[test]
fn credentials_do_not_follow_a_redirect() {
    let (site, elsewhere) = (Site::start(), Site::start());
    let target = format!("{}api2/json/version", elsewhere.endpoint());
    site.inject(Fault::on("*", "/**", Effect::Redirect(target)).always());
    let project = site.project(&vm("a", ""));
    for login in ["", r#"username = "root@pam"; password = "a secret""#] {
        project.write(&(block(r#"provider "proxmox""#, login) + &vm("a", "")));
        project.try_apply().fails_with("the server redirects (HTTP 307");
    }
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_token_that_expires_during_a_create_leaves_the_vm_in_the_state() {
    let site = Site::start();
    let mut project = site.project(&clone("a", ""));
    project.set_env(
        "PROXMOX_VE_API_TOKEN",
        site.add_token("ci@pve!a", &[slipway_lab_proxmox::Grant::all("/")]),
    );
    let gate = Gate::new();
    site.inject(Fault::on("POST", "/nodes/*/qemu/*/clone", Effect::HoldTask(gate.clone())));
    let apply = project.start_apply();
    site.world.wait(gate.reached());
    let renewed = site.add_token("ci@pve!a", &[slipway_lab_proxmox::Grant::all("/")]);
    apply.finish().fails_with("have not expired");
    gate.release();
    site.world.wait(site.settle());

    project.set_env("PROXMOX_VE_API_TOKEN", renewed);
    project.apply();
    assert_eq!(site.vm_ids().len(), 2);
    site.clean_up(&project);
}

#[test]
fn a_replacement_is_not_taken_for_a_second_vm() {
    let site = Site::start();
    let project = site.project(&vm("a", ""));
    project.try_apply().ok();
    project.run(&["apply", "-auto-approve", "-replace=proxmox_vm.a"]).ok().never_says("Warning");
}

#[test]
fn two_applies_at_once_share_one_cluster() {
    let site = Site::start();
    let projects = ["a", "b"].map(|name| {
        let hcl = clone("copy", "count = 4") + &vm("blank", "count = 4\ninitialization {}");
        site.project(
            &hcl.replace("name = \"copy", &format!("name = \"{name}"))
                .replace("name = \"blank", &format!("name = \"{name}")),
        )
    });
    // Both hear that 100 is free before either has taken it.
    let gates = [1, 2].map(|nth| {
        let gate = Gate::new();
        site.inject(Fault::on("GET", "/cluster/nextid", Effect::HoldReply(gate.clone())).nth(nth));
        gate
    });
    let applies = projects.each_ref().map(|project| project.start_apply());
    gates.iter().for_each(|gate| site.world.wait(gate.reached()));
    gates.iter().for_each(Gate::release);
    for apply in applies {
        apply.finish().ok();
    }

    let mut ids = BTreeSet::from([9000]);
    for (project, name) in projects.iter().zip(["a", "b"]) {
        project.assert_settled();
        for address in project.addresses() {
            let id = project.state(&address)["vm_id"].as_u64().unwrap() as u32;
            site.assert_config(id, &format!("name: {name}"));
            ids.insert(id);
        }
    }
    assert_eq!((ids.len(), site.new_volumes().len()), (17, 24));
    assert_eq!(site.vm_ids(), Vec::from_iter(ids));
    projects[0].destroy();
    projects[1].assert_settled();
    site.clean_up(&projects[1]);
}
