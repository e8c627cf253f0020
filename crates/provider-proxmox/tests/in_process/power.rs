//! Starting, stopping and restarting, and what the guest agent has to do with them.

use serde_json::json;
use slipway_lab_proxmox::{Effect, Fault, Gate, Request};

use crate::site::Site;
use crate::{block, clone, until, vm};

fn agent_calls(requests: &[Request]) -> usize {
    requests.iter().filter(|request| request.path.contains("/agent/")).count()
}

fn address(text: &str) -> String {
    block("initialization.ip_config.ipv4", &format!("address = \"{text}\""))
}

#[test]
fn a_silent_agent_holds_up_neither_a_static_address_nor_a_plan_nor_a_destroy() {
    let site = Site::start();
    site.guests.silence("a");
    let output = r#"output "address" { value = proxmox_vm.a.ipv4_addresses[1][0] }"#;
    let project = site.project(&(clone("a", &address("127.78.0.5/24")) + output));
    assert_eq!(agent_calls(&site.requests_of(|| project.try_apply().ok())), 0);
    assert_eq!(project.output("address"), "127.78.0.5");
    assert_eq!(agent_calls(&site.requests_of(|| project.assert_settled())), 1);
    let destroy = || project.run(&["destroy", "-auto-approve", "-refresh=false"]).ok();
    assert_eq!(agent_calls(&site.requests_of(destroy)), 0);
}

#[test]
fn a_leased_address_is_awaited_and_picked_by_the_cards_mac() {
    let site = Site::start();
    site.guests.silence("a");
    let project = site.project(&clone("a", &address("dhcp")));
    let apply = project.start_apply();
    site.world.wait(until("the agent to be asked twice", || agent_calls(&site.requests()) > 1));
    site.guests.silent.lock().unwrap().clear();
    apply.finish().ok();
    let state = project.state("proxmox_vm.a");
    assert_eq!(state["network_interface_names"], json!(["lo", "cni0", "eth0"]));
    assert_eq!(state["ipv4_addresses"][1], json!(["127.79.0.1"]));
    assert_eq!(state["ipv4_address"], "127.78.0.100");

    site.guests.silence("a");
    project.apply();
    assert_eq!(project.state("proxmox_vm.a"), state);
}

#[test]
fn the_wait_for_an_address_is_the_users_to_shape() {
    let site = Site::start();
    let agent = |wait| block("agent", &format!("timeout = \"1s\"; {}", block("wait_for_ip", wait)));
    let project = site.project(&clone("a", &agent("disabled = true")));
    assert_eq!(agent_calls(&site.requests_of(|| project.apply())), 0);
    project.write(&clone("b", &(agent("ipv4 = true") + &address("127.78.0.5/24"))));
    project.apply().never_says("No address");
    assert_eq!(project.state("proxmox_vm.b")["network_interface_names"][1], "cni0");
    project.write(&clone("c", &agent("ipv6 = true")));
    project.apply().says("gave up after 1s waiting for the guest agent");
}

#[test]
fn the_power_state_follows_the_configuration() {
    let site = Site::start();
    let project = site.project(&vm("a", "reboot = true\nstarted = true\nprotection = true"));
    project.apply();
    assert_eq!(site.vm(100).unwrap().starts, 2);
    site.by_hand("POST", "/nodes/pve01/qemu/100/status/stop", &[]);
    project.apply().says("1 changed");
    project.run(&["destroy", "-auto-approve"]).fails_with("VM is protected");
    assert!(site.vm(100).unwrap().running);

    project.write(&vm("a", "started = false"));
    project.apply();
    assert!(!site.vm(100).unwrap().running);
    site.by_hand("POST", "/nodes/pve01/qemu/100/status/start", &[]);
    project.run(&["destroy", "-auto-approve", "-refresh=false"]).ok();
    assert_eq!(site.vm_ids(), [9000]);
}

#[test]
fn only_what_cannot_change_live_restarts_a_vm_and_only_if_it_may() {
    let site = Site::start();
    let live =
        "tags = [\"x\"]\ncpu { limit = 2 }\nnetwork_device { vlan_id = 3 }\nnetwork_device {}";
    let project = site.project(&clone("a", ""));
    project.apply();
    project.write(&clone("a", live));
    project.apply().never_says("restart");

    project.edit("cpu { limit = 2 }", "reboot_after_update = false\ncpu { cores = 2 }");
    project.apply().says("waiting for a restart");
    assert_eq!(project.state("proxmox_vm.a")["pending_changes"], json!(["cores"]));
    assert_eq!((site.vm(100).unwrap().starts, &*site.config(100)["cores"]), (1, "1"));
}

#[test]
fn a_restart_that_is_still_owed_and_a_new_one_are_one_warning() {
    let site = Site::start();
    let project = site.project(&vm("a", "cpu { cores = 1 }"));
    project.apply();
    let refusal = Effect::Status(403, "Permission check failed".into());
    site.inject(Fault::on("POST", "/nodes/*/qemu/*/status/*", refusal).always());
    project.edit("cores = 1", "cores = 2");
    project.try_apply().fails();
    site.clear_faults();

    for cpu in ["cpu { cores = 2 }", "cpu { cores = 3 }"] {
        project.write(&vm("a", cpu));
        let plan = project.run(&["plan"]).ok().says("plan restarts");
        let text = plan.says("ended before the restart").text();
        assert_eq!(text.matches("Warning: Applying this plan").count(), 1, "{text}");
    }
}

#[test]
fn a_destroy_cuts_the_power_of_a_guest_that_ignores_it() {
    let site = Site::start();
    let project = site.project(&vm("a", ""));
    for (body, expected) in [
        ("", ("shutdown", Some("30"))),
        ("timeout_shutdown_vm = 5", ("shutdown", Some("5"))),
        ("stop_on_destroy = true", ("stop", None)),
    ] {
        site.guests.hang("a");
        project.write(&vm("a", body));
        project.try_apply().ok();
        let requests = site.requests_of(|| site.clean_up(&project));
        let stop = requests.iter().find(|request| request.method == "POST").unwrap();
        let call = stop.path.rsplit('/').next().unwrap();
        assert_eq!((call, stop.param("timeout").as_deref()), expected);
    }
}

#[test]
fn a_destroy_overrules_a_shutdown_that_someone_else_is_waiting_for() {
    let site = Site::start();
    site.guests.hang("a");
    let project = site.project(&vm("a", ""));
    project.apply();
    let shutdown =
        site.call("POST", "/nodes/pve01/qemu/100/status/shutdown", &[("timeout", "9000")]);
    let is_waiting =
        async { tokio::time::timeout(std::time::Duration::ZERO, shutdown).await.is_err() };
    assert!(site.world.wait(is_waiting));
    site.clean_up(&project);
}

#[test]
fn each_timeout_bounds_its_own_step() {
    let site = Site::start();
    let disk =
        |storage| block("disk", &format!(r#"interface = "scsi0"; datastore_id = "{storage}""#));
    let base = vm("a", &format!("migrate = true\nstarted = false\n{}", disk("local")));
    let project = site.project(&base);
    project.apply();
    let expires = |timeout: &str, method, call: &str, command| {
        let gate = Gate::new();
        let path = format!("/nodes/*/qemu/100{call}");
        site.inject(Fault::on(method, &path, Effect::HoldTask(gate.clone())));
        project
            .run(&[command, "-auto-approve"])
            .fails_with("gave up after 2s waiting for the Proxmox task");
        gate.release();
        site.world.wait(site.settle());
        project.edit(&format!("{timeout} = 2\n"), "");
    };
    for (timeout, call, old, new) in [
        ("timeout_create", "/config", "name = \"a\"", "name = \"b\""),
        ("timeout_move_disk", "/move_disk", "\"local\"", "\"shared\""),
        ("timeout_migrate", "/migrate", "pve01", "pve02"),
        ("timeout_start_vm", "/status/start", "started = false", "started = true"),
    ] {
        project.edit(old, new);
        project.edit("migrate = true\n", &format!("{timeout} = 2\nmigrate = true\n"));
        expires(timeout, "POST", call, "apply");
        project.apply();
    }
    project.edit("migrate = true\n", "timeout_stop_vm = 2\nstop_on_destroy = true\n");
    project.apply();
    expires("timeout_stop_vm", "POST", "/status/stop", "destroy");
    site.clean_up(&project);
}

#[test]
fn a_restart_that_failed_halfway_is_finished_and_telmates_type_leaves_a_stop_by_hand() {
    let telmate = "resource \"proxmox_vm_qemu\" \"a\" {\nname = \"a\"\ntarget_node = \"pve01\"\n\
                   clone = \"debian-template\"\ncores = 1\n}";
    for hcl in [vm("a", "cpu { cores = 1 }"), telmate.into()] {
        let site = Site::start();
        let project = site.project(&hcl);
        project.apply();
        project.edit("cores = 1", "cores = 2");
        let refusal = Effect::Status(500, "out of order".into());
        site.inject(Fault::on("POST", "/nodes/*/qemu/*/status/start", refusal));
        project.try_apply().fails_with("out of order");
        project.apply().says("1 changed");
        assert!(site.vm(100).unwrap().running);

        site.by_hand("POST", "/nodes/pve01/qemu/100/status/stop", &[]);
        assert_eq!(project.plan().changes().is_empty(), hcl == telmate);
    }
}
