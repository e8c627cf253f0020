//! The same HCL and commands with the providers that Slipway stands in for.

use std::fs;
use std::path::Path;
use std::time::Duration;

use slipway_lab::Options;
use slipway_lab::proxmox::Version;

use crate::support::cloud::Site;
use crate::support::upstream::{BPG, OPENSTACK, SIDEROLABS, Side, TELMATE, Upstream};
use crate::support::{Cli, Project, World};
use crate::{Subject, Usage, report, usage};

const ROUNDS: usize = 3;
const APPLY: &[&str] = &["apply", "-auto-approve"];
const PLAN: &[&str] = &["plan", "-detailed-exitcode"];
const DESTROY: &[&str] = &["destroy", "-auto-approve"];

/// Its name, the command, and the most that it may take of the other provider's time.
type Step = (&'static str, &'static [&'static str], f64);

struct Contest<'a> {
    subject: &'a Subject,
    upstream: Upstream,
    binary: &'a Path,
}

impl Contest<'_> {
    /// Either binary is installed whole, so that hashing it counts.
    fn project(&self, world: &World, side: Side, hcl: &str) -> Project {
        let mut project = world.empty_project(Cli::Terraform);
        project.write(hcl);
        if side == Side::Upstream {
            let package = self.upstream.package(&project.path("mirror"), "registry.terraform.io");
            fs::create_dir_all(&package).unwrap();
            let name = format!("terraform-provider-{}", self.upstream.name);
            fs::copy(self.binary, package.join(name)).unwrap();
            project.edit(&self.upstream.source(Side::Slipway), &self.upstream.source(side));
        }
        self.subject.install(&mut project);
        project
    }

    fn both(&self, world: &World, hcl: &str) -> [Project; 2] {
        [Side::Slipway, Side::Upstream].map(|side| self.project(world, side, hcl))
    }

    /// The two take turns at all of the steps.
    fn run(&self, projects: &[Project; 2], steps: &[Step]) {
        let round = |project: &Project| {
            let measure = |step: &Step| usage(project, "terraform-provi", "terraform", step.1);
            steps.iter().map(measure).collect::<Vec<_>>()
        };
        let rounds = [(); ROUNDS].map(|()| projects.each_ref().map(round));
        for (index, (name, _, share)) in steps.iter().enumerate() {
            let medians = |figure: fn(Usage) -> f64| {
                [0, 1].map(|side| {
                    let mut runs = rounds.each_ref().map(|round| figure(round[side][index]));
                    runs.sort_by(f64::total_cmp);
                    runs[ROUNDS / 2]
                })
            };
            let name = format!("{name}, against {}", self.upstream.namespace);
            let [ours, theirs] = medians(|used| used.seconds);
            report(&name, ours / theirs, *share, &format!("{ours:.2} and {theirs:.2} s"));
            let [ours, theirs] = medians(|used| used.peak_mib);
            report("  its memory", ours / theirs, 1.0, &format!("{ours:.1} and {theirs:.1} MiB"));
        }
    }
}

/// Against the first of that provider's binaries.
fn against(upstream: Upstream, subject: &Subject, measure: impl FnOnce(&Contest<'_>)) {
    match upstream.binaries().first() {
        Some(binary) => measure(&Contest { subject, upstream, binary }),
        None => {
            println!("Against {}: NOT RUN, for want of {}", upstream.namespace, upstream.variable)
        }
    }
}

fn proxmox(proxmox_version: Version) -> World {
    World::with(Options {
        latency: Duration::from_millis(20),
        proxmox_version,
        ..Options::default()
    })
}

pub fn bpg(subject: &Subject) {
    let clones = r#"resource "proxmox_virtual_environment_vm" "a" {
        count     = 20
        vm_id     = 1000 + count.index
        name      = "a${count.index}"
        node_name = "pve01"
        clone {
          vm_id   = 9000
          retries = 3
        }
        agent { enabled = true }
        cpu { cores = 2 }
        memory { dedicated = 2048 }
        network_device {}
    }"#;
    let blanks = r#"resource "proxmox_virtual_environment_vm" "a" {
        count     = 200
        vm_id     = 1000 + count.index
        name      = "a${count.index}"
        node_name = "pve01"
        started   = false
        cpu { cores = 2 }
        memory { dedicated = 2048 }
        disk { interface = "scsi0" }
        network_device {}
    }"#;
    against(BPG, subject, |contest| {
        let world = proxmox(Version::V9);
        let steps = [("Create 20 clones", APPLY, 0.4), ("Destroy them", DESTROY, 1.0)];
        contest.run(&contest.both(&world, clones), &steps);

        let projects @ [ours, theirs] = &contest.both(&world, blanks);
        ours.try_apply().ok();
        let [from, to] = [Side::Slipway, Side::Upstream].map(|side| BPG.source(side));
        theirs.put("terraform.tfstate", &ours.state_file().to_string().replace(&from, &to));
        world.lab().proxmox().refresh_statistics();
        contest.run(projects, &[("Plan 200 VMs", PLAN, 0.4)]);
    });
}

/// Its pauses are as short as its arguments allow.
pub fn telmate(subject: &Subject) {
    let hcl = r#"provider "proxmox" { pm_parallel = 10 }
      resource "proxmox_vm_qemu" "a" {
        count                  = 10
        vmid                   = 1000 + count.index
        name                   = "a${count.index}"
        target_node            = "pve01"
        clone                  = "debian-template"
        qemu_os                = "l26"
        scsihw                 = "virtio-scsi-pci"
        memory                 = 2048
        clone_wait             = 0
        additional_wait        = 0
        define_connection_info = false
    }"#;
    against(TELMATE, subject, |contest| {
        let world = proxmox(Version::V8_0);
        let steps = [
            ("Create 10 clones", APPLY, 1.0),
            ("Plan them", &["plan"], 1.0),
            ("Destroy them", DESTROY, 1.0),
        ];
        contest.run(&contest.both(&world, hcl), &steps);
    });
}

pub fn siderolabs(subject: &Subject) {
    let hcl = r#"resource "talos_machine_secrets" "a" {}
      data "talos_machine_configuration" "a" {
        count              = 100
        cluster_name       = "lab"
        cluster_endpoint   = "https://NET.10:6443"
        machine_type       = count.index < 3 ? "controlplane" : "worker"
        machine_secrets    = talos_machine_secrets.a.machine_secrets
        talos_version      = "v1.12"
        kubernetes_version = "1.34.3"
        config_patches     = [yamlencode({ machine = { nodeLabels = { n = "a${count.index}" } } })]
    }"#;
    against(SIDEROLABS, subject, |contest| {
        let world = World::start();
        let projects = contest.both(&world, hcl);
        projects.iter().for_each(|project| drop(project.try_apply().ok()));
        contest.run(&projects, &[("Render 100 Talos configs", PLAN, 1.0)]);
    });
}

pub fn openstack(subject: &Subject) {
    let hcl = r#"resource "openstack_networking_network_v2" "a" { name = "a" }
      resource "openstack_networking_subnet_v2" "a" {
        network_id = openstack_networking_network_v2.a.id
        cidr       = "10.78.0.0/24"
      }
      resource "openstack_networking_secgroup_v2" "a" { name = "a" }
      resource "openstack_networking_secgroup_rule_v2" "a" {
        count             = 5
        security_group_id = openstack_networking_secgroup_v2.a.id
        direction         = "ingress"
        ethertype         = "IPv4"
        protocol          = "tcp"
        port_range_min    = 6440 + count.index
        port_range_max    = 6440 + count.index
      }
      resource "openstack_networking_port_v2" "a" {
        count              = 3
        network_id         = openstack_networking_network_v2.a.id
        security_group_ids = [openstack_networking_secgroup_v2.a.id]
        fixed_ip { subnet_id = openstack_networking_subnet_v2.a.id }
      }
      resource "openstack_blockstorage_volume_v3" "a" {
        count = 3
        size  = 1
      }
      resource "openstack_compute_instance_v2" "a" {
        count       = 3
        name        = "a${count.index}"
        image_name  = "lab-image"
        flavor_name = "m1.small"
        network { port = openstack_networking_port_v2.a[count.index].id }
      }
      resource "openstack_compute_volume_attach_v2" "a" {
        count       = 3
        instance_id = openstack_compute_instance_v2.a[count.index].id
        volume_id   = openstack_blockstorage_volume_v3.a[count.index].id
    }"#;
    against(OPENSTACK, subject, |contest| {
        let site = Site::start();
        let steps = [
            ("Apply 20 OpenStack resources", APPLY, 1.0),
            ("Plan them", PLAN, 1.0),
            ("Destroy them", DESTROY, 1.0),
        ];
        contest.run(&contest.both(&site, hcl), &steps);
    });
}
