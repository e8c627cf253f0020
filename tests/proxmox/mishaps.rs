//! Replies that are not the server's, a provider that dies, and a rival apply.

use std::collections::BTreeSet;
use std::process::Command;

use slipway_lab::proxmox::{Effect, Fault, Gate};

use crate::site::Site;
use crate::{block, clone, providers_of, vm};

#[test]
fn a_mangled_reply_to_a_write_makes_nothing_twice_and_to_a_refresh_loses_nothing() {
    let site = Site::start();
    let project = site.project(&clone("a", &block("disk", r#"interface = "scsi1""#)));
    for (effect, phrase) in [
        (Effect::Html(502), "Bad Gateway (HTTP 502)"),
        (Effect::Html(200), "not what the Proxmox API sends"),
        (Effect::CutOff, "no whole reply"),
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
        site.add_token("ci@pve!a", &[slipway_lab::proxmox::Grant::all("/")]),
    );
    let gate = Gate::new();
    site.inject(Fault::on("POST", "/nodes/*/qemu/*/clone", Effect::HoldTask(gate.clone())));
    let apply = project.start_apply();
    site.world.wait(gate.reached());
    let renewed = site.add_token("ci@pve!a", &[slipway_lab::proxmox::Grant::all("/")]);
    apply.finish().fails_with("have not expired");
    gate.release();
    site.world.wait(site.settle());

    project.set_env("PROXMOX_VE_API_TOKEN", renewed);
    project.apply();
    assert_eq!(site.vm_ids().len(), 2);
    site.clean_up(&project);
}

#[test]
fn what_a_killed_provider_made_is_named_with_the_way_to_import_it() {
    let fixed = "vm_id = 100";
    for (hcl, call, is_still_running, sign) in [
        (vm("a", ""), "/status/start", false, "VM 100 on pve01 has the same name"),
        (clone("a", ""), "/clone", true, "VM 100 on pve01 was never finished"),
        (clone("a", ""), "/clone", false, "VM 100 on pve01 was never finished"),
        (clone("a", fixed), "/clone", false, "import that VM as `100`"),
    ] {
        let site = Site::start();
        site.freeze_statistics(true);
        let project = site.project(&hcl);
        let gate = Gate::new();
        site.inject(Fault::on(
            "POST",
            &format!("/nodes/*/qemu/*{call}"),
            Effect::HoldTask(gate.clone()),
        ));
        let apply = project.start_apply();
        site.world.wait(gate.reached());
        for process in providers_of(&project) {
            Command::new("sh").args(["-c", &format!("kill -KILL {process}")]).status().unwrap();
        }
        assert_eq!((apply.finish().code, project.addresses()), (Some(1), vec![]));

        let let_it_end = || {
            gate.release();
            site.world.wait(site.settle());
        };
        if !is_still_running {
            let_it_end();
        }
        match hcl.contains(fixed) {
            true => project.try_apply().fails_with(sign),
            false => project.run(&["plan"]).ok().says(sign).says("import it as `pve01/100`"),
        };
        let_it_end();
        project.run(&["import", "proxmox_vm.a", "pve01/100"]).ok();
        project.apply().says("0 added").says("0 destroyed").never_says("may exist already");
        site.assert_config(100, "name: a");
        site.clean_up(&project);
    }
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
