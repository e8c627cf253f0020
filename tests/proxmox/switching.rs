//! Coming from bpg's or Telmate's provider. The states in `upstream_state` were written from those
//! providers' schemas and source, not by running them.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value, json};

use crate::site::Site;
use crate::support::{Cli, Project};
use crate::{block, vm};

pub const BPG: &str = include_str!("upstream_state/bpg.json");
pub const TELMATE_2: &str = include_str!("upstream_state/telmate-2.9.json");
const TELMATE_3: &str = include_str!("upstream_state/telmate-3.json");
const AFTER_BPG_0_85: &str = "delete_unreferenced_disks_on_destroy purge_on_destroy hotplug \
    timeout_move_disk upgrade wait_for_ip upload_mode";

/// Gives the project another provider's resources, and takes them over as the manual says.
fn inherit(project: &Project, namespace: &str, resources: &str, without: &str) {
    fn strip(value: &mut Value, names: &str) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| strip(item, names)),
            Value::Object(fields) => {
                fields.retain(|name, _| !names.split(' ').any(|other| other == name));
                fields.values_mut().for_each(|field| strip(field, names));
            }
            _ => {}
        }
    }
    let host = if project.cli == Cli::Tofu { "opentofu.org" } else { "terraform.io" };
    let resource = |(address, mut attributes): (String, Value)| {
        strip(&mut attributes, without);
        let (kind, name) = address.split_once('.').unwrap();
        // `{"schema_version":"0"}`
        let private = "eyJzY2hlbWFfdmVyc2lvbiI6IjAifQ==";
        json!({
            "mode": "managed", "type": kind, "name": name,
            "provider": format!("provider[\"registry.{host}/{namespace}/proxmox\"]"),
            "instances": [{ "schema_version": 0, "attributes": attributes, "private": private }],
        })
    };
    let resources: Map<_, _> = serde_json::from_str(resources).unwrap();
    let resources: Vec<_> = resources.into_iter().map(resource).collect();
    let state = json!({
        "version": 4, "terraform_version": "1.5.7", "serial": 1, "lineage": "upstream", "resources": resources,
    });
    project.put("terraform.tfstate", &state.to_string());
    let upstream = format!("{namespace}/proxmox");
    project.run(&["state", "replace-provider", "-auto-approve", &upstream, "slipway/proxmox"]).ok();
}

/// A line for each parameter: its name, a space and its value.
fn post(site: &Site, path: &str, lines: &str) {
    let params: Vec<_> = lines.lines().map(|line| line.trim().split_once(' ').unwrap()).collect();
    site.by_hand("POST", &format!("/nodes/pve01/qemu{path}"), &params);
}

fn build_as_bpg(site: &Site, cli: Cli, without: &str) -> Project {
    site.by_hand("POST", "/pools", &[("poolid", "lab")]);
    for file in ["iso/debian.img", "iso/own.iso", "snippets/user.yaml"] {
        site.add_file("pve01", &format!("local:{file}"), &[1; 512]).unwrap();
    }
    let options = "aio=io_uring,backup=1,cache=none,discard=ignore,replicate=1";
    let blank = format!(
        "vmid 100\nname blank\ndescription first\ntags db;web\npool lab\nacpi 1\nbios ovmf
         machine q35\nboot order=ide3;virtio0\nkeyboard en-us\nscsihw virtio-scsi-pci\ntablet 1
         onboot 1\nprotection 0\nagent enabled=1,fstrim_cloned_disks=0,type=virtio\nostype l26
         cpu cputype=x86-64-v2-AES\ncores 2\nsockets 1\ncpuunits 1024\nnuma 0\nmemory 2048\nballoon 0
         ide3 file=local:iso/own.iso,media=cdrom\nide2 file=local-lvm:cloudinit,media=cdrom
         virtio0 local-lvm:20,iothread=1,{options}\nscsi1 local-lvm:8,iothread=0,ssd=0,{options}
         efidisk0 file=local-lvm:1,efitype=4m,pre-enrolled-keys=0\ntpmstate0 file=local-lvm:1,version=v2.0
         serial0 socket\nnet1 model=virtio,macaddr=BC:24:11:00:00:01,bridge=vmbr0,firewall=0,tag=7
         cicustom vendor=local:snippets/user.yaml\nnameserver 127.78.0.2\nipconfig1 ip=127.78.0.5/24
         ciuser ops\ncipassword hidden by the server"
    );
    post(site, "", &blank);
    post(site, "/9000/clone", "newid 101\nname copy\nfull 1");
    post(site, "/101/config", "memory 2048\nballoon 0\nonboot 1");
    for id in [100, 101] {
        post(site, &format!("/{id}/status/start"), "");
    }
    let project = site.project_for(cli, include_str!("upstream_state/bpg.tf"));
    fs::write(project.path("own.iso"), "iso").unwrap();
    let modified = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    File::open(project.path("own.iso")).unwrap().set_modified(modified).unwrap();
    inherit(&project, "bpg", BPG, without);
    project
}

fn build_as_telmate(site: &Site, boot: &str) {
    post(site, "/9000/clone", "newid 100\nname a\nfull 1");
    let key =
        "ssh-ed25519%20AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA%0A";
    let settings = format!(
        "description first\nonboot 0\ntablet 1\nagent 1\ncores 2\nsockets 1\ncpu host\nnuma 0\nkvm 1
         hotplug network,disk,usb\nmemory 2048\n{boot}\nnet0 virtio=BC:24:11:00:00:01,bridge=vmbr0
         ciuser k3s\ncipassword hidden by the server\nsshkeys {key}
         ipconfig0 ip=127.78.0.5/24,gw=127.78.0.1"
    );
    post(site, "/100/config", &settings);
    post(site, "/100/status/start", "");
}

/// The first apply writes nothing, and the first edit changes nothing beside itself.
fn goes_on_untouched(site: &Site, project: &Project) {
    let requests = site.requests_of(|| project.apply().says("0 added, 0 changed, 0 destroyed"));
    assert!(requests.iter().all(|request| request.method == "GET"), "{requests:#?}");

    let mut expected = site.config(100);
    project.edit("first", "second");
    project.apply().says("0 added, 1 changed, 0 destroyed").never_says("restart");
    let after = site.vm(100).unwrap();
    // The same password gets a new salt.
    for key in ["description", "cipassword"] {
        expected.insert(key.into(), after.config[key].clone());
    }
    assert_eq!((&after.config, after.starts, after.pending.len()), (&expected, 1, 0));
    assert_eq!(after.config["description"], "second");
    site.clean_up(project);
}

#[test]
fn bpgs_state_plans_no_change() {
    for (cli, without) in [(Cli::Tofu, AFTER_BPG_0_85), (Cli::Terraform, "")] {
        let site = Site::start();
        let project = build_as_bpg(&site, cli, without);
        project.assert_settled().never_says("Warning");
        goes_on_untouched(&site, &project);
    }
}

#[test]
fn bpgs_vm_moves_to_the_short_name() {
    for (cli, without) in [(Cli::Tofu, ""), (Cli::Terraform, AFTER_BPG_0_85)] {
        let site = Site::start();
        let project = build_as_bpg(&site, cli, without);
        project.edit("proxmox_virtual_environment_vm", "proxmox_vm");
        let moved = |name| {
            block(
                "moved",
                &format!("from = proxmox_virtual_environment_vm.{name}; to = proxmox_vm.{name}"),
            )
        };
        project.put("moved.tf", &["blank", "copy"].map(moved).concat());
        goes_on_untouched(&site, &project);
    }
}

#[test]
fn telmates_state_plans_no_change() {
    for cli in Cli::BOTH {
        let site = Site::start();
        build_as_telmate(&site, "boot c\nbootdisk scsi0");
        let project = site.project_for(cli, include_str!("upstream_state/telmate.tf"));
        inherit(&project, "telmate", TELMATE_2, "");
        project.assert_settled().never_says("Warning");
        goes_on_untouched(&site, &project);
    }
}

#[test]
fn a_vm_of_either_telmate_moves_to_proxmox_vm() {
    let body = r#"description = "first"
        clone { name = "debian-template" }
        cpu { cores = 2 }
        agent { enabled = true }
        disk { interface = "scsi0" }
        network_device {}
        initialization {
          user_account { password = "hidden by the server" }
        }"#;
    let hcl = vm("a", body) + &block("moved", "from = proxmox_vm_qemu.a; to = proxmox_vm.a");
    for (state, boot) in [(TELMATE_2, "boot c\nbootdisk scsi0"), (TELMATE_3, "boot order=scsi0")] {
        for cli in Cli::BOTH {
            let site = Site::start();
            build_as_telmate(&site, boot);
            let project = site.project_for(cli, &hcl);
            inherit(&project, "telmate", state, "");
            goes_on_untouched(&site, &project);
        }
    }
}

#[test]
fn telmate_3s_state_under_its_own_name_is_told_the_way() {
    let site = Site::start();
    let project = site.project(include_str!("upstream_state/telmate.tf"));
    inherit(&project, "telmate", TELMATE_3, "");
    project.run(&["plan"]).fails_with("add a `moved` block");
}
