//! A node that is overloaded, or that has lost its quorum.

use std::time::Duration;

use slipway_lab_proxmox::{Effect, Fault};
use tokio::time::{Instant, sleep};

use crate::fronts::clones;
use crate::hcl::on_local;
use crate::site::Site;
use crate::{block, clone, vm};

const APPLY: &[&str] = &["apply", "-auto-approve"];

#[test]
fn a_task_that_got_no_worker_is_started_again() {
    for hcl in clones("", "") {
        let site = Site::start();
        let calls = ["POST clone", "POST config", "POST status/start", "POST status/s*", "DELETE "];
        let faults = calls.map(|call| {
            let (method, below) = call.split_once(' ').unwrap();
            let stop = if hcl.contains("qemu") { "stop" } else { "shutdown" };
            let path = format!("/nodes/*/qemu/*/{}", below.replace("s*", stop));
            site.inject(Fault::on(method, path.trim_end_matches('/'), Effect::NoWorker))
        });
        let project = site.project(&hcl);
        project.apply();
        site.clean_up(&project);
        assert!(faults.iter().all(|fault| fault.hits() == 1));
    }
}

#[test]
fn the_locked_config_that_a_create_without_a_worker_leaves_is_named() {
    let site = Site::start();
    let create = |body| {
        site.inject(Fault::on("POST", "/nodes/*/qemu", Effect::NoWorker));
        site.project(&vm("a", body)).try_apply()
    };
    create("").ok().says("qm unlock 100");
    site.assert_config(101, "name: a");
    create("vm_id = 300").fails_with("qm unlock 300");
}

#[test]
fn a_task_whose_process_is_never_reaped_ends_with_its_log() {
    let site = Site::start();
    site.inject(Fault::on("*", "/nodes/*/qemu/**", Effect::UnreapedTask).always());
    let project = site.project(&clone("a", "timeout_clone = 60"));
    site.inject(Fault::on("POST", "/nodes/*/qemu/*/clone", Effect::FailTask("I/O error".into())));
    project.try_apply().fails_with("clone failed: I/O error");
    project.apply();
    site.clean_up(&project);
}

#[test]
fn silent_agents_take_one_worker_of_their_node() {
    let site = Site::with(|options| options.time_scale = 1.0);
    site.guests.silence("a");
    let project = site.project(&clone("a", "count = 9\nagent { timeout = \"1m\" }"));
    let apply = project.start_apply();
    let unanswered = || {
        let requests = site.requests().into_iter();
        requests.filter(|it| it.path.contains("/agent/") && it.status == 0).count()
    };
    let most = site.world.wait(async {
        let all_run = || (100..109).all(|id| site.vm(id).is_some_and(|vm| vm.running));
        while !all_run() {
            sleep(Duration::from_secs(1)).await;
        }
        let (began, mut most) = (Instant::now(), 0);
        while began.elapsed() < Duration::from_secs(20) {
            sleep(Duration::from_millis(500)).await;
            most = most.max(unanswered());
        }
        most
    });
    assert_eq!(most, 1);
    site.guests.silent.lock().unwrap().clear();
    apply.finish().ok().never_says("No address");
}

fn upload_to_pve02(storage: &str) -> String {
    let source = block("source_raw", r#"data = "text"; file_name = "a.iso""#);
    on_local("file", "a", &source).replace("pve01", "pve02").replace("local", storage)
}

#[test]
fn an_upload_outlasts_a_node_that_is_slow_for_a_minute() {
    let seeded = vm("a", r#"initialization { user_data = "text" }"#).replace("pve01", "pve02");
    for hcl in [upload_to_pve02("local"), seeded] {
        let site = Site::with(|options| options.time_scale = 1.0);
        site.set_ssh_delay(6.0);
        let project = site.project(&hcl);
        let apply = project.start_apply();
        site.world.wait(async { sleep(Duration::from_secs(60)).await });
        site.set_ssh_delay(0.0);
        apply.finish().ok();
        assert_eq!(site.new_isos(), 1);
    }
}

#[test]
fn an_upload_goes_round_a_node_that_stays_slow_or_names_the_cause() {
    let site = Site::with(|options| options.time_scale = 1.0);
    site.set_ssh_delay(6.0);
    site.project(&upload_to_pve02("shared")).apply();
    assert_eq!(site.bytes_of("shared:iso/a.iso"), b"text");
    site.project(&upload_to_pve02("local")).try_apply().fails_with("within 5 seconds");
}

#[test]
fn without_quorum_the_cause_is_named_and_no_vm_is_stopped() {
    let site = Site::start();
    let body = |cores, storage| {
        format!("cpu {{ cores = {cores} }}\ninitialization {{ datastore_id = \"{storage}\" }}")
    };
    let project = site.project(&vm("a", &body(1, "local")));
    project.apply();
    for node in ["pve02", "pve03"] {
        site.world.wait(site.kill_node(node)).unwrap();
    }
    site.assert_refused(&project, &["destroy", "-auto-approve"], "pvecm status");
    for edited in [body(2, "local"), body(1, "local-lvm")] {
        project.write(&vm("a", &edited));
        site.assert_refused(&project, APPLY, "pvecm status");
    }
    for hcl in [vm("b", ""), r#"resource "proxmox_pool" "a" { pool_id = "a" }"#.into()] {
        site.assert_refused(&site.project(&hcl), APPLY, "pvecm status");
    }
    site.revive_node("pve02");
    project.apply();
}

#[test]
fn a_destroy_waits_for_a_lock_and_says_how_to_lift_one_that_stays() {
    let site = Site::start();
    let project = site.project(&vm("a", "timeout_stop_vm = 20"));
    project.apply();
    site.set_by_hand(100, &[("lock", "backup")]);
    site.assert_refused(&project, &["destroy", "-auto-approve"], "qm unlock");
    let destroy = project.start(&["destroy", "-auto-approve"]);
    site.world.wait(async { sleep(Duration::from_secs(10)).await });
    site.set_by_hand(100, &[("delete", "lock"), ("skiplock", "1")]);
    destroy.finish().ok();
}
