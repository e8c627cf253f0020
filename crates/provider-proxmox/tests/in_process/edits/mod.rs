//! Random edits of one to three arguments, on running and stopped VMs, over pending changes and
//! changes by hand. Each converges in one apply or is refused in the plan, and none loses a volume.

mod arguments;
mod by_hand;
mod hcl;
mod history;
mod schema;
mod server;
mod verdict;

use std::env;
use std::ops::Range;

use arguments::Argument;
use history::{History, Stage, Tally};
use schema::{Schema, VM, VM_QEMU};
use server::{RealNode, Server, text};

use crate::site::Site;

const EDITS_OF_A_VM: usize = 20;

/// Plays one history, with a template and a VM of its own.
fn play(
    server: &dyn Server,
    schema: &'static Schema,
    arguments: &[Argument],
    seed: u64,
    tally: &mut Tally,
) -> Result<(), String> {
    let free_id = || text(&server.request("GET", "/cluster/nextid", &[]).unwrap());
    let template = free_id();
    let hardware = [("scsi0", "local-lvm:1"), ("net0", "virtio,bridge=vmbr0"), ("ostype", "l26")];
    let settings = [("template", "1"), ("cores", "2"), ("hotplug", "disk")];
    let params = [&[("vmid", &*template), ("name", &template)][..], &settings, &hardware].concat();
    server.request("POST", "/nodes/pve01/qemu", &params).unwrap();
    let isos = server.list("/nodes/pve01/storage/local/content", &[("content", "iso")]);
    let iso = text(&isos.first().expect("`local` holds an ISO")["volid"]);

    let stage = Stage { server, schema, arguments, template: template.parse().unwrap(), iso };
    let played = History::new(&stage, seed, free_id().parse().unwrap()).play(EDITS_OF_A_VM, tally);
    server.request("DELETE", &format!("/nodes/pve01/qemu/{template}"), &[]).unwrap();
    played.map_err(|fault| format!("SLIPWAY_SEED={seed}: {fault}"))
}

/// `SLIPWAY_SEED` moves the range, so that a history that failed comes first.
fn assert_all_converge(seeds: Range<u64>, play: impl Fn(u64, &mut Tally) -> Result<(), String>) {
    let first = env::var("SLIPWAY_SEED").map_or(seeds.start, |seed| seed.parse().unwrap());
    let mut tally = Tally::new();
    let seeds = first..first + seeds.end - seeds.start;
    let faults = seeds.filter_map(|seed| play(seed, &mut tally).err());
    let failed = faults.inspect(|fault| println!("{fault}\n")).count();
    println!("{tally:#?}");
    assert_eq!(failed, 0);
    // A provider that refused everything would pass the rest.
    assert!(tally["converged"] * 3 > tally["edits"] * 2 && tally.values().all(|count| *count > 0));
}

fn in_the_simulator(schema: &'static Schema, seeds: Range<u64>) {
    assert_all_converge(seeds, |seed, tally| {
        let site = Site::start();
        if seed % 2 == 1 {
            site.guests.cling_to_devices();
        }
        play(&site, schema, &schema.arguments(), seed, tally)
    });
}

/// `SLIPWAY_UNSUPPORTED` names the arguments that the node cannot serve, with spaces between them.
fn on_a_real_node(schema: &'static Schema) {
    assert_eq!(env::var("SLIPWAY_ACCEPTANCE").as_deref(), Ok("1"), "set SLIPWAY_ACCEPTANCE=1");
    let unsupported = env::var("SLIPWAY_UNSUPPORTED").unwrap_or_default();
    let mut arguments = schema.arguments();
    arguments.retain(|it| !unsupported.split(' ').any(|path| path == it.path));
    let node = RealNode::from_environment();
    assert_all_converge(0..6, |seed, tally| play(&node, schema, &arguments, seed, tally));
}

#[test]
fn random_edits_converge_or_are_refused_in_the_plan() {
    in_the_simulator(&VM, 0..10);
}

#[test]
fn so_do_two_thousand_more() {
    in_the_simulator(&VM, 10..110);
}

#[test]
fn so_do_edits_of_telmates_type() {
    in_the_simulator(&VM_QEMU, 0..5);
}

#[test]
fn so_do_a_thousand_more_of_telmates_type() {
    in_the_simulator(&VM_QEMU, 5..55);
}

/// One after the other, since each takes the next free IDs.
#[test]
#[ignore = "needs a node of your own; see docs/contributing/tests-proxmox.md"]
fn so_do_a_hundred_of_each_on_your_own_node() {
    on_a_real_node(&VM_QEMU);
    on_a_real_node(&VM);
}
