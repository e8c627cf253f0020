//! One provider makes a stack, the other edits it, and the first takes it back.

use std::collections::BTreeSet;

use rand::SeedableRng;
use rand::rngs::StdRng;
use slipway_lab::Options;
use slipway_lab::proxmox::{Version, VmInfo};

use super::generator::{ISO, Machine, POOL, SNIPPET};
use super::release::Release;
use crate::support::upstream::{Side, Switching, TELMATE, seed_or};
use crate::support::{Cli, World};
use crate::telmate::assert_takes_the_schema_of;

const IDS: std::ops::Range<u32> = 100..124;
/// Telmate's provider spends most of an apply asleep, but gives up on a storage that is too busy.
const PROVIDER: &str = "provider \"proxmox\" { pm_parallel = 8 }\n";
const APPLY: &[&str] = &["apply", "-auto-approve", "-parallelism=8", "-compact-warnings"];

struct Stack<'a> {
    world: World,
    project: Switching,
    release: &'a Release,
    maker: Side,
}

impl<'a> Stack<'a> {
    fn start(cli: Cli, release: &'a Release, maker: Side) -> Self {
        let world = World::with(Options { proxmox_version: Version::V8_0, ..Options::default() });
        let proxmox = world.lab().proxmox();
        for file in [ISO, SNIPPET] {
            proxmox.add_file("pve01", file, &[1; 4096]).unwrap();
        }
        world.wait(proxmox.call("POST", "/pools", &[("poolid", POOL)])).unwrap();
        let project = world.empty_project(cli);
        let project = Switching::new(project, TELMATE, &release.binary, maker, PROVIDER);
        Self { world, project, release, maker }
    }

    #[track_caller]
    fn apply(&self, machines: &[Machine]) {
        let hcl = machines.iter().map(|machine| machine.hcl(self.release, self.maker));
        self.project.write(&(hcl.collect::<String>() + PROVIDER));
        let applied = self.project.run(APPLY).ok().says(" 0 destroyed");
        applied.never_says("0 added, 0 changed").never_says("plan restarts");
        self.world.lab().proxmox().refresh_statistics();
        self.project.assert_settled();
    }

    #[track_caller]
    fn switch(&mut self) {
        let before = format!("{:#?}", self.vms());
        self.project.switch();
        self.project.run(APPLY).ok().says("0 added, 0 changed, 0 destroyed");
        assert!(format!("{:#?}", self.vms()) == before, "the switch has touched a VM");
    }

    fn vms(&self) -> Vec<VmInfo> {
        IDS.map(|id| self.world.lab().proxmox().vm(id).unwrap()).collect()
    }

    fn starts(&self) -> Vec<u32> {
        self.vms().iter().map(|vm| vm.starts).collect()
    }

    /// The changes that wait for a restart, as in `100 cores`.
    fn pending(&self) -> BTreeSet<String> {
        let keys = |(id, vm): (u32, VmInfo)| {
            vm.pending.into_keys().chain(vm.pending_deletes).map(move |key| format!("{id} {key}"))
        };
        IDS.zip(self.vms()).flat_map(keys).collect()
    }
}

fn there_and_back(release: &Release, maker: Side, seed: u64) {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut machines = Vec::from_iter(IDS.map(|id| Machine::generate(id, &mut rng)));
    let mut stack = Stack::start(Cli::BOTH[seed as usize % 2], release, maker);
    stack.apply(&machines);
    let starts = stack.starts();
    for _ in 0..2 {
        stack.switch();
        let editor = stack.project.side();
        machines = machines.iter().map(|machine| machine.edited(editor, &mut rng)).collect();
        let earlier = stack.pending();
        stack.apply(&machines);
        // Telmate's provider writes every key again, in its own spelling, and leaves some pending.
        let pending = &stack.pending() - &earlier;
        assert!(pending.is_empty() || editor == Side::Upstream, "{pending:?}");
    }
    stack.switch();
    assert_eq!(stack.starts(), starts);
}

/// `SLIPWAY_SEED` gives other VMs.
fn with_each_release(maker: Side) {
    let seed = seed_or(1);
    std::thread::scope(|scope| {
        for (binary, seed) in TELMATE.required_binaries().into_iter().zip(seed..) {
            let thread = std::thread::Builder::new().name(binary.display().to_string());
            let work = move || there_and_back(&Release::of(&binary), maker, seed);
            thread.spawn_scoped(scope, work).unwrap();
        }
    });
}

#[test]
#[ignore = "needs PEER_TELMATE"]
fn its_stack_is_edited_here_and_goes_back() {
    with_each_release(Side::Upstream);
}

#[test]
#[ignore = "needs PEER_TELMATE"]
fn our_stack_is_edited_there_and_comes_back() {
    with_each_release(Side::Slipway);
}

#[test]
#[ignore = "needs PEER_TELMATE"]
fn every_argument_of_each_release_is_there() {
    for binary in TELMATE.required_binaries() {
        assert_takes_the_schema_of(Release::of(&binary).schema);
    }
}
