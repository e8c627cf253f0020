//! Many VMs at once, and what each costs.

use std::collections::BTreeSet;
use std::time::Duration;

use slipway_lab_proxmox::{Effect, Fault, Gate, Request};

use crate::site::Site;
use crate::support::Project;
use crate::{block, clone, until, vm};

const CREATE: &str = "/nodes/*/qemu";
const CLONE: &str = "/nodes/*/qemu/*/clone";

fn sized() -> String {
    block("disk", r#"interface = "scsi0"; size = 10"#)
        + &block("initialization.ip_config.ipv4", r#"address = "127.78.0.5/24""#)
        + "network_device {}\n"
}

#[test]
fn fifty_clones_survive_lock_timeouts_and_lost_replies() {
    let site = Site::start();
    let hcl = r#"
        resource "proxmox_vm" "node" {
          count     = 50
          name      = "node-${count.index}"
          node_name = "pve0${count.index % 3 + 1}"
          clone { name = "debian-template" }
          disk {
            interface = "scsi0"
            size      = 10
          }
          disk { interface = "scsi1" }
          initialization { user_data = count.index % 2 == 0 ? "{}" : null }
        }"#;
    let project = site.project(hcl);
    let timeout = "can't lock file '/var/lock/pve-manager/pve-storage-local-lvm' - got timeout";
    let faults = [
        ("POST", CLONE, Effect::LostReply, 5),
        ("POST", CLONE, Effect::FailTask(timeout.into()), 7),
        ("POST", CLONE, Effect::Status(500, timeout.into()), 11),
        ("POST", "/nodes/*/qemu/*/config", Effect::LostReply, 7),
        ("POST", "/nodes/*/qemu/*/config", Effect::FailTask(timeout.into()), 13),
        ("POST", "/nodes/*/qemu/*/migrate", Effect::LostReply, 5),
        ("POST", "/nodes/*/qemu/*/migrate", Effect::FailTask(timeout.into()), 7),
        ("PUT", "/nodes/*/qemu/*/resize", Effect::StatusAfter(596, "Broken pipe".into()), 5),
        ("POST", "/nodes/*/qemu/*/status/*", Effect::LostReply, 5),
        ("POST", "/nodes/*/storage/*/upload", Effect::LostReply, 5),
        ("GET", "/nodes/*/tasks/**", Effect::Html(502), 17),
        ("DELETE", "/nodes/**", Effect::LostReply, 5),
    ]
    .map(|(method, path, effect, step)| site.inject(Fault::on(method, path, effect).every(step)));

    // Now and then a backup takes the storage's lock for three times as long as anyone waits.
    let run = |command| {
        let backups = async {
            for _ in 0..4 {
                tokio::time::sleep(Duration::from_millis(900)).await;
                let _lock = site.hold_storage_lock("local-lvm").await;
                tokio::time::sleep(Duration::from_millis(1500)).await;
            }
        };
        let seen = site.requests().len();
        let running = project.start(&[command, "-auto-approve", "-parallelism=20"]);
        let has_begun = || site.requests()[seen..].iter().any(|request| request.method != "GET");
        site.world.wait(until("the first write", has_begun));
        site.world.wait(backups);
        running.finish().ok().never_says("Warning");
    };
    run("apply");
    project.assert_settled();
    let made: Vec<_> = site.vm_ids().into_iter().filter(|id| *id != 9000).collect();
    let names: BTreeSet<_> = made.iter().map(|id| site.config(*id)["name"].clone()).collect();
    assert_eq!((made.len(), names.len()), (50, 50));
    let mut attached = Vec::new();
    for id in made {
        assert!(site.vm(id).unwrap().running);
        site.assert_config(id, "scsi0: size=10G\nscsi1: size=8G\nunused0:");
        let volume = |slot: &str| site.config(id)[slot].split(',').next().unwrap().to_owned();
        attached.extend(["scsi0", "scsi1", "ide2"].map(volume));
    }
    let mut volumes = site.new_volumes();
    volumes.retain(|volume| !attached.contains(volume));
    assert_eq!(volumes, [""; 0]);

    run("destroy");
    assert_eq!((site.vm_ids(), site.new_volumes()), (vec![9000], vec![]));
    assert!(faults.iter().all(|fault| fault.hits() > 0));
}

#[test]
fn a_storage_gets_four_creates_at_a_time_unless_none_can_leak_a_disk() {
    let disk = |slot| block("disk", &format!(r#"interface = "{slot}"; size = 1"#));
    let six = |more: &str| vm("a", &format!("count = 6\nstarted = false\n{}{more}", disk("scsi0")));
    let address = block("initialization.ip_config.ipv4", r#"address = "dhcp""#);
    for (hcl, call, at_once) in [
        (clone("a", "count = 6"), CLONE, 4),
        (six(&disk("scsi1")), CREATE, 4),
        (six(&address), CREATE, 4),
        (six(""), CREATE, 6),
    ] {
        let (site, gate) = (Site::start(), Gate::new());
        let project = site.project(&hcl);
        let held = site.inject(Fault::on("POST", call, Effect::HoldTask(gate.clone())).always());
        let apply = project.start_apply();
        let polls = || site.requests().iter().filter(|it| it.is_task_poll()).count();
        site.world.wait(until("a while of polling", || polls() > 30 && held.hits() >= at_once));
        assert_eq!(held.hits(), at_once, "{hcl}");
        gate.release();
        apply.finish().ok();
    }
}

#[test]
fn what_a_failed_clone_left_in_the_way_is_cleared() {
    let site = Site::start();
    let volume = [("vmid", "100"), ("filename", "vm-100-cloudinit"), ("size", "4M")];
    site.by_hand("POST", "/nodes/pve01/storage/local-lvm/content", &volume);
    let project = site.project(&clone("a", ""));
    project.apply();
    site.clean_up(&project);
}

#[test]
fn an_id_that_a_rival_takes_first_is_given_up_wherever_the_rival_is() {
    for (hcl, call) in [(clone("a", ""), CLONE), (vm("a", ""), CREATE)] {
        for node in ["pve01", "pve02"] {
            let site = Site::start();
            let project = site.project(&hcl);
            let (queue, rival) = (Gate::new(), [("vmid", "100"), ("name", "rival")]);
            let delay = match call {
                CLONE => Effect::QueueTask(queue.clone()),
                _ => Effect::Status(596, "Connection timed out".into()),
            };
            let fault = site.inject(Fault::on("POST", call, delay).always());
            let apply = project.start_apply();
            site.world.wait(until("our first try", || fault.hits() > 0));
            site.by_hand("POST", &format!("/nodes/{node}/qemu"), &rival);
            fault.remove();
            queue.release();
            apply.finish().ok();
            site.assert_config(101, "name: a");
            project.destroy();
            assert_eq!(site.vm_ids(), [100, 9000]);
        }
    }
}

#[test]
fn a_vm_that_reuses_our_id_is_neither_adopted_nor_destroyed() {
    let site = Site::start();
    let project = site.project(&vm("a", "vm_id = 100\nstarted = false"));
    project.apply();
    site.by_hand("DELETE", "/nodes/pve01/qemu/100", &[]);
    site.by_hand("POST", "/nodes/pve01/qemu", &[("vmid", "100"), ("name", "a")]);
    project.plan().ran.says("has another SMBIOS UUID");
    project.run(&["destroy", "-auto-approve", "-refresh=false"]).ok();
    project.try_apply().fails_with("Choose another VM ID");
    assert_eq!((site.vm_ids(), project.addresses()), (vec![100, 9000], vec![]));
}

#[test]
fn random_ids_come_from_their_range() {
    let site = Site::start();
    let range = "random_vm_ids = true; random_vm_id_start = 8999; random_vm_id_end = 9002";
    site.project(&(block(r#"provider "proxmox""#, range) + &vm("a", "count = 3"))).apply();
    assert_eq!(site.vm_ids(), [8999, 9000, 9001, 9002]);
}

/// The requests of one run, beside task polls, its one listing and its one read of the template.
fn cost(site: &Site, project: &Project, arguments: &[&str]) -> Vec<Request> {
    site.refresh_statistics();
    let mut requests = site.requests_of(|| project.run(arguments).ok());
    let listing = requests.iter().position(|request| request.path == "/cluster/resources");
    requests.remove(listing.unwrap());
    if let Some(read) = requests.iter().position(|it| it.path.ends_with("/9000/pending")) {
        requests.remove(read);
    }
    requests.retain(|request| !request.is_task_poll());
    requests
}

#[test]
fn a_vm_keeps_to_its_budget_of_requests() {
    let telmate = r#"resource "proxmox_vm_qemu" "a" {
        name        = "a"
        target_node = "pve01"
        clone       = "debian-template"
        pool        = "lab"
        agent       = 1
        ipconfig0   = "ip=127.78.0.5/24"
        disk {
          type    = "scsi"
          storage = "local-lvm"
          size    = "10G"
        }
    }"#;
    let body = sized() + "pool_id = \"lab\"";
    for (hcl, create, refresh) in
        [(vm("a", &body), 4, 1), (clone("a", &body), 7, 2), (telmate.into(), 7, 2)]
    {
        let site = Site::start();
        site.by_hand("POST", "/pools", &[("poolid", "lab")]);
        let project = site.project(&hcl);
        let within = |budget, arguments: &[&str]| {
            let requests = cost(&site, &project, arguments);
            assert!(requests.len() <= budget, "{arguments:?} took {requests:#?}");
        };
        within(0, &["plan", "-out=create"]);
        within(create, &["apply", "create"]);
        within(refresh, &["plan"]);
        project.run(&["plan", "-destroy", "-out=destroy"]).ok();
        within(3, &["apply", "destroy"]);
        assert_eq!(site.vm_ids(), [9000]);
    }
}

#[test]
fn clones_to_other_nodes_share_one_refusal_and_one_look_for_an_id() {
    let site = Site::start();
    let project = site.project(&clone("a", &(sized() + "count = 5")).replace("pve01", "pve02"));
    project.plan();
    let requests = cost(&site, &project, &["apply", "saved.plan"]);
    assert_eq!(requests.len(), 5 * 7 + 2, "{requests:#?}");
}
