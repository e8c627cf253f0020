//! Two labs get the same VMs and the same edits. In one, bpg's provider makes them and Slipway
//! edits them; in the other it is the reverse. So each provider's work is judged by the other's
//! plan, and by what the other made of the same HCL.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpListener;
use std::path::Path;
use std::sync::Arc;

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::Value;
use slipway_lab::proxmox::{IdleGuests, Simulator, SimulatorOptions, VmInfo};

use super::generator::{IMAGE, ISO, Machine, POOL, RICH_TEMPLATE, SNIPPET};
use super::hardware::hardware;
use crate::support::upstream::{BPG, Side, Switching};
use crate::support::{Cli, World};

const VMS_FOR_A_SEED: u32 = 50;
const FIRST_ID: u32 = 1000;
/// bpg's provider spends most of an apply in waiting.
const APPLY: &[&str] = &["apply", "-auto-approve", "-refresh=false", "-parallelism=25"];

/// What is wrong, by the VM's ID.
type Faults = BTreeMap<u32, Vec<String>>;

struct Twin {
    proxmox: Simulator,
    _world: World,
    project: Switching,
}

impl Twin {
    fn start(cli: Cli, binary: &Path, side: Side) -> Self {
        let world = World::start();
        // bpg's provider does not wait for a lock twice, nor for a guest that is not there.
        let proxmox = Simulator::start(SimulatorOptions {
            guests: Arc::new(IdleGuests),
            time_scale: 0.5,
            ..SimulatorOptions::new(TcpListener::bind("127.0.0.1:0").unwrap())
        });
        let proxmox = world.wait(proxmox).unwrap();
        let call = |path: &str, params: &[(&str, &str)]| {
            world.wait(proxmox.call("POST", path, params)).unwrap()
        };
        for file in [IMAGE, ISO, SNIPPET] {
            proxmox.add_file("pve01", file, &[1; 4096]).unwrap();
        }
        call("/pools", &[("poolid", POOL)]);
        let id = RICH_TEMPLATE.to_string();
        #[rustfmt::skip]
        call("/nodes/pve01/qemu", &[
            ("vmid", &id), ("name", "rich"), ("description", "of the template"), ("tags", "golden"),
            ("cpu", "host"), ("cores", "3"), ("cpuunits", "300"), ("memory", "3072"), ("balloon", "256"),
            ("machine", "q35"), ("scsihw", "virtio-scsi-single"), ("ostype", "l26"), ("keyboard", "es"),
            ("scsi0", "local-lvm:4,discard=on,ssd=1"), ("ide2", "local-lvm:cloudinit"),
            ("net0", "virtio,bridge=vmbr0,tag=55,firewall=1"), ("net1", "e1000,bridge=vmbr1"),
            ("serial0", "socket"), ("vga", "serial0"), ("ciuser", "debian"), ("ipconfig0", "ip=dhcp"),
            ("cicustom", &format!("vendor={SNIPPET}")), ("boot", "order=scsi0"),
        ]);
        call(&format!("/nodes/pve01/qemu/{id}/template"), &[]);
        proxmox.refresh_statistics();

        let hcl = "provider \"proxmox\" {}";
        let mut project = world.empty_project(cli);
        project.set_env("PROXMOX_VE_ENDPOINT", proxmox.endpoint());
        project.set_env("PROXMOX_VE_API_TOKEN", proxmox.api_token());
        let project = Switching::new(project, BPG, binary, side, hcl);
        Self { proxmox, _world: world, project }
    }

    fn vm(&self, id: u32) -> VmInfo {
        self.proxmox.vm(id).unwrap()
    }

    /// Returns the error of each VM that has one.
    fn apply(&self, hcl: &str) -> BTreeMap<u32, String> {
        self.project.write(hcl);
        let ran = self.project.run(APPLY).says(", 0 to destroy");
        let named = |error: &str| {
            let id = error
                .split_once("_vm.vm")
                .and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
            (id.unwrap_or_else(|| panic!("{}", ran.stderr)), error.replace('\n', " "))
        };
        let errors: BTreeMap<_, _> = ran.stderr.split("\nError: ").skip(1).map(named).collect();
        assert_eq!(ran.code == Some(0), errors.is_empty(), "{}", ran.stderr);
        errors
    }

    /// What the plan would do to each VM that it changes.
    fn planned(&self) -> BTreeMap<u32, String> {
        self.proxmox.refresh_statistics();
        let plan = self.project.plan().json;
        let changes = plan["resource_changes"].as_array().unwrap().iter().map(|it| &it["change"]);
        let describe = |change: &Value| {
            let mut paths = Vec::new();
            differences("", &change["before"], &change["after"], &mut paths);
            let unknown = change["after_unknown"].as_object().into_iter().flatten();
            paths.extend(
                unknown.filter(|(_, it)| **it == true).map(|(name, _)| format!("{name}: ?")),
            );
            let id = change["after"]["vm_id"].as_u64().unwrap() as u32;
            (id, format!("{} {}", change["actions"], paths.join(", ")))
        };
        changes.filter(|change| change["actions"][0] != "no-op").map(describe).collect()
    }

    /// Switches, and applies the plan if it is empty. Returns what else it would do.
    fn switch(&mut self, machines: &[Machine], excused: &BTreeSet<u32>) -> BTreeMap<u32, String> {
        let all = |twin: &Self| {
            let judged = machines.iter().filter(|machine| !excused.contains(&machine.id));
            let seen = |vm: VmInfo| (vm.config, vm.pending, vm.starts);
            judged.map(|machine| seen(twin.vm(machine.id))).collect::<Vec<_>>()
        };
        let before = all(self);
        self.project.switch();
        let planned = self.planned();
        if planned.keys().all(|id| excused.contains(id)) && self.project.side() == Side::Slipway {
            self.project.run(&["apply", "saved.plan"]).ok();
        }
        assert!(before == all(self), "the switch has touched a VM");
        planned
    }
}

fn differences(path: &str, before: &Value, after: &Value, found: &mut Vec<String>) {
    match (before, after) {
        (Value::Object(old), Value::Object(new)) => {
            let pairs = new.iter().filter_map(|(name, new)| Some((name, old.get(name)?, new)));
            pairs.for_each(|(name, old, new)| {
                differences(&format!("{path}.{name}"), old, new, found)
            });
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| differences(path, old, new, found));
        }
        _ => found.extend((before != after).then(|| format!("{path}: {before} -> {after}"))),
    }
}

#[derive(Default)]
struct Trial {
    faults: Faults,
    /// bpg's provider plans to change these right after its own apply, so it judges nothing there.
    excused: BTreeSet<u32>,
    /// The twins of these are meant to differ.
    unlike: BTreeSet<u32>,
}

impl Trial {
    fn expect_empty(&mut self, step: &str, planned: BTreeMap<u32, String>) {
        for (id, change) in planned {
            if !self.excused.contains(&id) || change.contains("delete") {
                self.faults.entry(id).or_default().push(format!("{step}: {change}"));
            }
        }
    }

    /// Each twin applies, and the other provider takes it over.
    fn step(&mut self, name: &str, [bpgs, ours]: [&mut Twin; 2], machines: &[Machine], hcl: &str) {
        let (bpgs_errors, our_errors) = std::thread::scope(|scope| {
            let errors = scope.spawn(|| bpgs.apply(hcl));
            let our_errors = ours.apply(hcl);
            (errors.join().unwrap(), our_errors)
        });
        for (id, error) in our_errors {
            self.faults.entry(id).or_default().push(format!("our {name} fails: {error}"));
        }
        for (id, change) in bpgs_errors.into_iter().chain(bpgs.planned()) {
            println!("bpg's own {name} of VM {id} does not settle: {change}");
            self.excused.insert(id);
        }
        for (id, change) in ours.planned() {
            self.faults
                .entry(id)
                .or_default()
                .push(format!("our {name} does not settle: {change}"));
        }

        for id in machines.iter().map(|machine| machine.id).filter(|id| !self.excused.contains(id))
        {
            let [theirs, own] = [&*bpgs, &*ours].map(|twin| hardware(&twin.vm(id)));
            if theirs != own && !self.unlike.contains(&id) {
                let (lacking, extra) = (&theirs - &own, &own - &theirs);
                let fault = format!("{name}: only bpg's has {lacking:?}, and only ours {extra:?}");
                self.faults.entry(id).or_default().push(fault);
            }
        }
        let planned = bpgs.switch(machines, &self.excused);
        self.expect_empty(&format!("our plan after bpg's {name}"), planned);
        let planned = ours.switch(machines, &self.excused);
        self.expect_empty(&format!("bpg's plan after our {name}"), planned);
    }
}

fn both_ways(seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    let ids = FIRST_ID..FIRST_ID + VMS_FOR_A_SEED;
    let made: Vec<_> = ids.map(|id| Machine::generate(id, &mut rng)).collect();
    let edited: Vec<_> = made.iter().map(|machine| machine.edited(&mut rng)).collect();

    // Older releases settle too few of these VMs themselves.
    let binary = BPG.required_binaries().remove(0);
    let cli = Cli::BOTH[seed as usize % 2];
    let [mut first, mut second] =
        [Side::Upstream, Side::Slipway].map(|it| Twin::start(cli, &binary, it));
    let [made_hcl, edited_hcl] =
        [&made, &edited].map(|all| all.iter().map(Machine::hcl).collect::<String>());

    let mut trial = Trial::default();
    trial.step("create", [&mut first, &mut second], &made, &made_hcl);
    let excused_at_first = trial.excused.len();
    let unlike = made.iter().zip(&edited).filter(|(old, new)| old.is_left_with_more_than(new));
    trial.unlike.extend(unlike.map(|(old, _)| old.id));
    trial.step("edit", [&mut second, &mut first], &edited, &edited_hcl);

    for (id, faults) in &trial.faults {
        let [old, new] = [&made, &edited].map(|all| &all[(id - FIRST_ID) as usize]);
        let [before, after] = [old, new].map(|machine| BTreeSet::from_iter(machine.parts()));
        println!("{}: {}", old.address(), old.parts().join(" | "));
        println!("  loses {:?}, gains {:?}", &before - &after, &after - &before);
        faults.iter().for_each(|fault| println!("  FAULT {fault}"));
    }
    println!("{excused_at_first} VMs excused at first, {} in the end", trial.excused.len());
    assert!(trial.faults.is_empty(), "{} VMs have faults", trial.faults.len());
    assert!(trial.excused.len() < made.len() / 3, "bpg's provider has judged too few VMs");
}

macro_rules! seeds {
    ($($name:ident: $seed:literal),*) => {$(
        #[test]
        #[ignore = "needs PEER_BPG"]
        fn $name() {
            both_ways($seed);
        }
    )*};
}
seeds!(seed_1: 1, seed_2: 2, seed_3: 3, seed_4: 4, seed_5: 5, seed_6: 6, seed_7: 7, seed_8: 8);
