//! VMs that restart one at a time, and only while the others are up.

use serde_json::json;
use slipway_driver::Project;
use slipway_lab_proxmox::{Effect, Fault, Gate};

use crate::site::Site;
use crate::{block, clone, until, vm};

const IDS: [u32; 3] = [101, 102, 103];
const TAG: &str = "slipway-reboot.lab";

fn member(name: &str, id: u32, more: &str) -> String {
    clone(name, &format!("vm_id = {id}\nreboot_group = \"lab\"\ncpu {{ cores = 1 }}\n{more}"))
}

fn group([a, b, c]: [&str; 3]) -> String {
    member("a", 101, a) + &member("b", 102, b) + &member("c", 103, c)
}

fn restarts(site: &Site) -> [u32; 3] {
    IDS.map(|id| site.vm(id).unwrap().starts - 1)
}

fn switch(site: &Site, id: u32, action: &str) {
    site.by_hand("POST", &format!("/nodes/pve01/qemu/{id}/status/{action}"), &[]);
}

fn applied(site: &Site, more: [&str; 3]) -> Project {
    let project = site.project(&group(more));
    project.apply();
    project
}

/// Stops `c`, and imports it, so that no apply starts it.
fn stop_for_good(site: &Site, project: &Project) {
    project.run(&["state", "rm", "proxmox_vm.c"]).ok();
    project.run(&["import", "proxmox_vm.c", "103"]).ok();
    switch(site, 103, "stop");
}

/// A group as a release without tags left it.
fn untagged(site: &Site) -> Project {
    let project = applied(site, ["", "", ""]);
    IDS.into_iter().for_each(|id| site.set_by_hand(id, &[("delete", "tags")]));
    project.edit_state(|_, vm| drop(vm.as_object_mut().unwrap().remove("reboot_group_tag")));
    project
}

#[test]
fn a_group_restarts_one_at_a_time() {
    let site = Site::start();
    let project = site.project(&group(["", "", ""]));
    project.apply();
    project.edit("cores = 1", "cores = 2");
    project.plan();
    site.guests.take_events();
    project.run(&["apply", "saved.plan"]).ok();
    let events = site.guests.take_events();
    // Between the restarts, the other members are asked too.
    let stops: Vec<_> = (0..events.len()).filter(|at| events[*at].0 == "stop").collect();
    assert_eq!(stops.len(), 3, "{events:?}");
    for at in stops {
        let expected = ["stop", "start", "answer"].map(|event| (event, events[at].1));
        assert_eq!(events[at..at + 3], expected, "{events:?}");
    }
}

#[test]
fn no_member_restarts_while_one_is_stopped_whatever_the_plan_saw() {
    let site = Site::start();
    let project = applied(&site, ["", "", ""]);
    project.edit("cores = 1", "cores = 2");
    stop_for_good(&site, &project);
    let refused = |command: &[&str]| {
        project.run(command).fails().says("VM 103 (c) is stopped").says("Start or repair that VM");
        assert_eq!(restarts(&site), [0; 3]);
    };
    refused(&["apply", "-auto-approve", "-parallelism=1"]);
    site.assert_config(103, &format!("cores: 2\ntags: {TAG}"));
    refused(&["apply", "-auto-approve", "-refresh=false"]);

    // The state says that it is off, and the plan has a change for it.
    project.edit("cores = 2", "cores = 3");
    project.plan();
    switch(&site, 103, "start");
    project.run(&["apply", "saved.plan"]).ok();
    assert_eq!(restarts(&site), [1, 1, 2]);
    assert!(site.vm(103).unwrap().running);
    project.assert_settled();
}

#[test]
fn a_member_counts_though_this_configuration_lacks_it_and_its_node_is_dead() {
    let site = Site::start();
    let other = site.project(&member("c", 103, "").replace("pve01", "pve03"));
    other.apply();
    let project = site.project(&member("a", 101, ""));
    project.apply();
    project.edit("cores = 1", "cores = 2");
    project.plan();
    site.world.wait(site.kill_node("pve03")).unwrap();
    project.run(&["apply", "saved.plan"]).fails_with("VM 103").says("does not answer");
    assert_eq!(site.vm(101).unwrap().starts, 1);
}

#[test]
fn a_change_that_needs_the_vm_stopped_waits_for_the_group_too() {
    let site = Site::start();
    let project = applied(&site, [r#"initialization { datastore_id = "local-lvm" }"#, "", ""]);
    stop_for_good(&site, &project);
    project.edit("local-lvm", "local");
    site.assert_refused(&project, &["apply", "-auto-approve"], "VM 103 (c) is stopped");
}

#[test]
fn a_stopped_member_is_started_or_written_off_in_the_same_apply() {
    for (setting, restarts_of_c, tags) in [("", 1, TAG), ("started = false", 0, "")] {
        let site = Site::start();
        let project = applied(&site, ["", "", ""]);
        switch(&site, 103, "stop");
        // Longer than the others would wait for a VM that nobody is working on.
        let slow = Effect::SlowTask(std::time::Duration::from_secs(100));
        site.inject(Fault::on("POST", "/nodes/*/qemu/103/config", slow));
        project.write(&group(["", "", setting]).replace("cores = 1", "cores = 2"));
        project.apply();
        assert_eq!(restarts(&site), [1, 1, restarts_of_c]);
        site.assert_config(103, &format!("tags: {tags}"));
    }
}

#[test]
fn a_group_stays_up_over_any_number_of_applies_until_its_silent_member_is_repaired() {
    let site = Site::start();
    let project = applied(&site, ["timeout_reboot = 60"; 3]);
    let gate = Gate::new();
    let start = Fault::on("POST", "/nodes/*/qemu/*/status/start", Effect::HoldReply(gate.clone()));
    let start = site.inject(start);
    project.edit("cores = 1", "cores = 2");
    let apply = project.start_apply();
    site.world.wait(until("the first restart", || start.hits() > 0));
    ["a", "b", "c"].into_iter().for_each(|name| site.guests.silence(name));
    gate.release();
    apply.finish().fails().says("to answer after its restart").says("did not come back");
    let first = restarts(&site).iter().position(|count| *count == 1).unwrap();
    let name = ["a", "b", "c"][first];
    site.guests.silent.lock().unwrap().retain(|other| other == name);

    project.try_apply().fails().says(&format!("({name}) does not answer"));
    assert_eq!(restarts(&site).iter().sum::<u32>(), 1);

    // The others wait without the lock, so the silent one can take the change that repairs it.
    project.edit("cores = 2", "cores = 3");
    let apply = project.start_apply();
    site.world.wait(until("its repair", || restarts(&site)[first] == 2));
    assert_eq!(restarts(&site).iter().sum::<u32>(), 2);
    site.guests.silent.lock().unwrap().clear();
    apply.finish().ok();
    assert_eq!(restarts(&site).iter().sum::<u32>(), 4);
}

#[test]
fn each_member_is_asked_on_its_own_port_unless_this_apply_made_it() {
    let site = Site::start();
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let port = socket.local_addr().unwrap().port();
    let address = block("initialization.ip_config.ipv4", "address = \"127.0.0.1/8\"");
    let with_port = member("b", 102, &format!("reboot_ready_port = {port}\n{address}"));
    let waits_for_b = member("a", 101, "depends_on = [proxmox_vm.b]");
    let project = site.project(&member("a", 101, ""));
    project.apply();
    project.write(&(waits_for_b.replace("cores = 1", "cores = 2") + &with_port));
    project.apply();

    project.edit("cores = 2", "cores = 3");
    project.try_apply().fails_with("VM 102 (b) does not answer").says("Connection refused");
    assert_eq!(site.vm(101).unwrap().starts, 2);
    let _open = site.world.wait(async { socket.listen(16) }).unwrap();
    project.apply().says("ended before the restart");
    assert_eq!(site.vm(101).unwrap().starts, 3);
}

#[test]
fn members_without_a_tag_get_one_in_place() {
    let site = Site::start();
    let project = untagged(&site);
    project.apply().says("0 added, 3 changed, 0 destroyed").never_says("restart");
    assert_eq!(restarts(&site), [0; 3]);
    IDS.into_iter().for_each(|id| site.assert_config(id, &format!("tags: {TAG}")));
}

#[test]
fn a_stopped_member_counts_before_it_has_its_tag() {
    let site = Site::start();
    let project = untagged(&site);
    stop_for_good(&site, &project);
    project.edit("cores = 1", "cores = 2");
    let ran = project.run(&["apply", "-auto-approve", "-parallelism=1"]);
    ran.fails().says("may be a member that has no tag yet");
    project.try_apply().fails().says("Start or repair that VM");
    assert_eq!(restarts(&site), [0; 3]);
}

#[test]
fn the_tag_is_neither_among_the_users_nor_inherited_nor_left_behind() {
    let site = Site::start();
    let lookup = r#"data "proxmox_vm" "a" {
          node_name = "pve01"
          vm_id     = proxmox_vm.a.vm_id
        }
        output "tags" { value = data.proxmox_vm.a.tags }"#;
    let original = vm("a", "reboot_group = \"lab\"\ntags = [\"web\", \"db\"]");
    let project = site.project(&(original + &vm("b", "clone { vm_id = proxmox_vm.a.vm_id }")));
    project.put("lookup.tf", lookup);
    project.apply();
    assert_eq!(project.output("tags"), json!(["db", "web"]));
    site.assert_config(100, &format!("tags: db;{TAG};web"));
    site.assert_config(101, "tags: db;web");

    project.edit("[\"web\", \"db\"]", "[]");
    project.apply();
    site.assert_config(100, &format!("tags: {TAG}"));
    project.edit("reboot_group = \"lab\"", "");
    project.apply();
    site.assert_config(100, "tags:");
    project.edit("[]", &format!("[\"{TAG}\"]"));
    project.run(&["validate"]).fails_with("Set `reboot_group`");
}
