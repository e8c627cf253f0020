//! The providers that Slipway stands in for, and projects that switch between one and Slipway.

use std::fs::{self, Permissions};
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::manual::Reader;
use super::{Cli, Project, World};

#[derive(Clone, Copy, Debug)]
pub struct Upstream {
    pub namespace: &'static str,
    /// The provider's type, which is also that of ours.
    pub name: &'static str,
    /// It holds the paths of that provider's binaries, apart by colons.
    pub variable: &'static str,
}

pub const BPG: Upstream = Upstream { namespace: "bpg", name: "proxmox", variable: "PEER_BPG" };
pub const TELMATE: Upstream =
    Upstream { namespace: "telmate", name: "proxmox", variable: "PEER_TELMATE" };
pub const SIDEROLABS: Upstream =
    Upstream { namespace: "siderolabs", name: "talos", variable: "PEER_SIDEROLABS" };
pub const OPENSTACK: Upstream = Upstream {
    namespace: "terraform-provider-openstack",
    name: "openstack",
    variable: "PEER_OPENSTACK",
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Upstream,
    Slipway,
}

impl Upstream {
    /// One for each release that was given.
    pub fn binaries(self) -> Vec<PathBuf> {
        let paths = std::env::var_os(self.variable).filter(|paths| !paths.is_empty());
        let resolve = |path: PathBuf| {
            fs::canonicalize(&path).unwrap_or_else(|cause| {
                panic!("{} names {}: {cause}", self.variable, path.display())
            })
        };
        paths.iter().flat_map(std::env::split_paths).map(resolve).collect()
    }

    /// The same, for a test that must not pass without them.
    pub fn required_binaries(self) -> Vec<PathBuf> {
        let binaries = self.binaries();
        assert!(!binaries.is_empty(), "this test needs {}", self.variable);
        binaries
    }

    pub fn source(self, side: Side) -> String {
        match side {
            Side::Upstream => format!("{}/{}", self.namespace, self.name),
            Side::Slipway => format!("slipway/{}", self.name),
        }
    }

    /// The folder of its package, in a mirror.
    pub fn package(self, mirror: &Path, registry: &str) -> PathBuf {
        let platform = if cfg!(target_arch = "aarch64") { "linux_arm64" } else { "linux_amd64" };
        mirror.join([registry, self.namespace, self.name, "1.0.0", platform].join("/"))
    }
}

/// The seed of a generator of HCL, unless `SLIPWAY_SEED` gives another.
pub fn seed_or(usual: u64) -> u64 {
    let chosen = std::env::var("SLIPWAY_SEED").ok();
    let seed = chosen.map_or(usual, |it| it.parse().expect("SLIPWAY_SEED is a number"));
    eprintln!("SLIPWAY_SEED={seed}");
    seed
}

/// A project that either provider can work on.
pub struct Switching {
    project: Project,
    upstream: Upstream,
    side: Side,
}

impl Switching {
    /// Initialises `hcl` in an empty project.
    pub fn new(
        mut project: Project,
        upstream: Upstream,
        binary: &Path,
        side: Side,
        hcl: &str,
    ) -> Self {
        // The CLIs hash a package at every command, so it holds only a script.
        let quoted = binary.to_str().unwrap().replace('\'', r"'\''");
        let mirror = project.path("upstream");
        for registry in ["registry.terraform.io", "registry.opentofu.org"] {
            let package = upstream.package(&mirror, registry);
            let launcher = package.join(format!("terraform-provider-{}", upstream.name));
            fs::create_dir_all(package).unwrap();
            fs::write(&launcher, format!("#!/bin/sh\nexec '{quoted}' \"$@\"\n")).unwrap();
            fs::set_permissions(launcher, Permissions::from_mode(0o755)).unwrap();
        }
        project.add_mirror(&mirror);
        let switching = Self { project, upstream, side };
        switching.write(hcl);
        switching.init();
        switching
    }

    pub fn side(&self) -> Side {
        self.side
    }

    /// Replaces the configuration, and stays with the present provider.
    pub fn write(&self, hcl: &str) {
        self.project.write(hcl);
        self.edit_source(Side::Slipway, self.side);
    }

    /// Takes the steps of docs/guides/switching.md, up to the plan.
    #[track_caller]
    pub fn switch(&mut self) {
        let from = self.side;
        self.side = if from == Side::Slipway { Side::Upstream } else { Side::Slipway };
        self.edit_source(from, self.side);
        let [from, to] = [from, self.side].map(|side| self.upstream.source(side));
        self.run(&["state", "replace-provider", "-auto-approve", &from, &to]).ok();
        self.run(&["init", "-upgrade"]).ok();
    }

    fn edit_source(&self, from: Side, to: Side) {
        let [from, to] = [from, to].map(|side| format!("\"{}\"", self.upstream.source(side)));
        self.edit(&from, &to);
    }
}

impl Deref for Switching {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

/// Takes the guide's VM from `binary`, which is installed as bpg's provider, to Slipway and back.
pub fn follow_the_guide(world: &World, binary: &Path) {
    const PAGE: &str = "docs/guides/switching.md";
    let project = world.empty_project(Cli::Tofu);
    let project = Switching::new(project, BPG, binary, Side::Upstream, "provider \"proxmox\" {}");
    let reader = Reader::new(world, &project).with("0.111.1", "1.0.0");
    reader.follow(PAGE, "The example");
    project.apply();
    let writes = || world.requests().iter().filter(|it| it["method"] != "GET").count();
    let before = writes();
    reader.follow(PAGE, "Switching");
    reader.follow(PAGE, "Going back");
    assert_eq!(writes(), before);
}
