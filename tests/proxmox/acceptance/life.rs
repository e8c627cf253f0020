//! The steps of a VM's life. After each apply the next plan is empty, and the API is asked what happened.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::api::Api;
use super::stage::{Place, Stage};
use crate::support::acceptance::{self, Tidy};
use crate::support::{Cli, Project, Ran, World};

const NO_RESOURCES: &str = "provider \"proxmox\" {}\n";

pub struct Life<'a> {
    world: &'a World,
    cli: Cli,
    api: Api<'a>,
    name: String,
    place: Place,
    stage: Stage,
    project: Tidy,
    /// The volumes that were there before, by node. Some may bear an ID that our VMs get.
    foreign: BTreeSet<(String, String)>,
}

fn project(world: &World, cli: Cli, hcl: &str) -> Project {
    let mut project = world.project(cli, hcl);
    // Nothing of the lab's login may reach a real cluster.
    project.unset_env("PROXMOX_VE_");
    project.unset_env("PM_");
    acceptance::pass_on(&mut project, &["PROXMOX_VE_", "PM_"]);
    project
}

/// A disk whose boot sector halts the CPU.
fn halting_image() -> Vec<u8> {
    let mut image = vec![0; 1 << 20];
    // cli; hlt; jmp back to the hlt
    image[..4].copy_from_slice(&[0xfa, 0xf4, 0xeb, 0xfd]);
    image[510..512].copy_from_slice(&[0x55, 0xaa]);
    image
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn volume_in(drive: &Value) -> &str {
    text(drive).split(',').next().unwrap_or_default()
}

#[track_caller]
fn assert_has(drive: &Value, property: &str) {
    assert!(text(drive).split(',').any(|part| part == property), "{drive} lacks {property}");
}

impl<'a> Life<'a> {
    /// Makes a pool, files, a template, and a full and a linked clone.
    pub fn begin(world: &'a World, cli: Cli) -> Self {
        let api = Api::from_environment(world);
        let (name, place) = (acceptance::name(), Place::from_environment(&api));
        let (stage, project) = (Stage::first(&place), Tidy(project(world, cli, NO_RESOURCES)));
        std::fs::write(project.0.path("halt.raw"), halting_image()).unwrap();
        let mut life =
            Self { world, cli, api, name, place, stage, project, foreign: BTreeSet::new() };
        life.foreign = life.volumes().into_keys().collect();
        life.apply("a pool, files, a template and its clones", |_| {});

        let Self { api, name, place, .. } = &life;
        let config =
            |label| api.get(&format!("/nodes/{}/qemu/{}/config", place.node, life.id(label)));
        assert_eq!(config("template")["template"], 1);
        if place.can_link {
            let disk = config("linked")["scsi0"].clone();
            assert!(volume_in(&disk).contains(&format!("vm-{}-disk", life.id("linked"))), "{disk}");
        }
        let members = api.get(&format!("/pools?poolid={name}"))[0]["members"].clone();
        assert_eq!(
            Vec::from_iter(members.as_array().unwrap().iter().map(|it| &it["vmid"])),
            [life.id("full")]
        );
        let iso = format!("{}:iso/{name}.iso", place.iso_storage);
        assert_eq!(volume_in(&life.config()["ide3"]), iso);
        assert_eq!(life.volumes()[&(place.node.clone(), iso)]["size"], 1 << 20);
        life.assert_disks(&[("scsi0", 2)]);
        life.process();
        life
    }

    pub fn add_and_grow_disks(&mut self) {
        let (process, seed) = (self.process(), self.config()["ide2"].clone());
        self.apply("new disks, a larger disk, new user data and an empty CD-ROM", |stage| {
            (stage.more_disks, stage.size) = (&["scsi1", "scsi2"], 3);
            (stage.user_data, stage.has_iso) = ("second", false);
        });
        self.assert_disks(&[("scsi0", 3), ("scsi1", 1), ("scsi2", 1)]);
        let config = self.config();
        assert_eq!((volume_in(&config["ide3"]), self.process()), ("none", process));
        let has = |drive| {
            self.volumes().contains_key(&(self.stage.node.clone(), volume_in(drive).into()))
        };
        assert!(has(&config["ide2"]) && !has(&seed), "the ISO {seed} was not swapped");
    }

    pub fn leave_changes_pending(&mut self) {
        let process = self.process();
        let ran = self.apply("changes that wait for a restart", |stage| {
            (stage.may_restart, stage.cores, stage.options) = (false, 2, "ssd = true");
        });
        ran.says("waiting for a restart");
        let pending = self.pending();
        assert_eq!(Vec::from_iter(pending.keys()), ["cores", "scsi0"]);
        assert_eq!((&self.config()["cores"], self.process()), (&1.into(), process));
    }

    pub fn move_a_disk(&mut self) {
        let Some(storage) = self.place.second_storage.clone() else { return };
        let process = self.process();
        self.apply("a disk that moves while its option is pending", |stage| {
            stage.storage = storage
        });
        self.assert_disks(&[("scsi0", 3), ("scsi1", 1), ("scsi2", 1)]);
        let next = &self.pending()["scsi0"];
        assert_has(next, "ssd=1");
        assert_eq!(
            (volume_in(next), self.process()),
            (volume_in(&self.config()["scsi0"]), process)
        );
    }

    pub fn restart(&mut self) {
        let (process, storage) = (self.process(), self.place.storage.clone());
        let ran = self.apply("a disk that grows and gets an option, with a restart", |stage| {
            (stage.may_restart, stage.storage, stage.size) = (true, storage, 4);
            stage.options = "ssd = true; discard = \"on\"";
        });
        ran.says("plan restarts");
        self.assert_disks(&[("scsi0", 4), ("scsi1", 1), ("scsi2", 1)]);
        let config = self.config();
        assert_has(&config["scsi0"], "ssd=1");
        assert_has(&config["scsi0"], "discard=on");
        assert_eq!((&config["cores"], self.pending()), (&2.into(), BTreeMap::new()));
        assert_ne!(self.process(), process);
    }

    pub fn remove_disks(&mut self) {
        let before = self.config();
        let doomed =
            Stage { more_disks: &["scsi2"], boot_order: &["scsi0", "scsi1"], ..self.stage.clone() };
        self.project.0.write(&doomed.hcl(&self.name, &self.place));
        self.project.0.try_apply().fails_with("the boot order names scsi1");
        assert_eq!(self.config(), before);

        self.apply("a disk that is detached", |stage| stage.more_disks = &["scsi2"]);
        self.assert_disks(&[("scsi0", 4), ("unused0", 1), ("scsi2", 1)]);
        self.apply("a disk that is destroyed", |stage| {
            (stage.more_disks, stage.deletes_disks) = (&[], true)
        });
        self.assert_disks(&[("scsi0", 4), ("unused0", 1)]);
        assert_eq!(self.config()["unused0"], volume_in(&before["scsi1"]));
    }

    pub fn power_off_and_on(&mut self) {
        for (step, started, status) in
            [("power off", false, "stopped"), ("power on", true, "running")]
        {
            self.apply(step, |stage| stage.started = started);
            assert_eq!(self.ask("status/current")["status"], status);
        }
    }

    pub fn migrate(&mut self) {
        let Some(node) = self.place.second_node.clone() else { return };
        let uuid = self.config()["smbios1"].clone();
        let ran = self.apply("a live migration", |stage| stage.node = node);
        ran.says("0 added, 1 changed, 0 destroyed");
        assert_eq!(self.config()["smbios1"], uuid);
        self.assert_disks(&[("scsi0", 4), ("unused0", 1)]);
        self.process();
    }

    pub fn import(&self) {
        let import = format!("import {{\nto = proxmox_vm.a\nid = \"{}\"\n}}", self.id("full"));
        let reader = project(self.world, self.cli, &format!("{NO_RESOURCES}{import}"));
        let ran = reader.run(&["plan", "-generate-config-out=a.tf"]);
        ran.ok().says("1 to import, 0 to add, 0 to change");
    }

    pub fn end(self) {
        let labels =
            ["template", "full"].into_iter().chain(self.place.can_link.then_some("linked"));
        let ids: Vec<_> = labels.map(|label| self.id(label)).collect();
        println!("{}: destroy", self.cli.program());
        self.project.0.destroy();
        let is_ours = |entry: &Value, name: &str| {
            text(&entry[name]).contains(&self.name)
                || ids.iter().any(|id| {
                    entry["vmid"] == *id
                        || text(&entry[name]).contains(&format!("slipway-vm-{id}-"))
                })
        };
        let mut left: Vec<_> =
            self.volumes().into_values().filter(|it| is_ours(it, "volid")).collect();
        left.extend(self.api.list("/cluster/resources").into_iter().filter(|it| is_ours(it, "id")));
        assert!(left.is_empty(), "{left:#?} is left over");
    }

    #[track_caller]
    fn apply(&mut self, step: &str, change: impl FnOnce(&mut Stage)) -> Ran {
        println!("{}: {step}", self.cli.program());
        change(&mut self.stage);
        self.project.0.write(&self.stage.hcl(&self.name, &self.place));
        self.project.0.apply()
    }

    fn id(&self, label: &str) -> u64 {
        self.project.0.state(&format!("proxmox_vm.{label}"))["vm_id"].as_u64().unwrap()
    }

    /// About the full clone, on the node where it should be.
    #[track_caller]
    fn ask(&self, below: &str) -> Value {
        self.api.get(&format!("/nodes/{}/qemu/{}/{below}", self.stage.node, self.id("full")))
    }

    /// The values in force.
    fn config(&self) -> Value {
        self.ask("config?current=1")
    }

    fn pending(&self) -> BTreeMap<String, Value> {
        let rows = self.ask("pending");
        let waiting = rows
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| !row["pending"].is_null() || !row["delete"].is_null());
        waiting.map(|row| (text(&row["key"]).into(), row["pending"].clone())).collect()
    }

    /// QEMU's process ID, which only a restart or a migration changes.
    #[track_caller]
    fn process(&self) -> u64 {
        self.ask("status/current")["pid"].as_u64().expect("the VM runs")
    }

    /// What has come onto our storages since the start, by node and ID.
    fn volumes(&self) -> BTreeMap<(String, String), Value> {
        let Place { node, storage, iso_storage, second_storage, import_storage, .. } = &self.place;
        let everywhere = [storage, iso_storage];
        let here = everywhere.into_iter().chain(second_storage).chain(import_storage);
        let there = self.place.second_node.iter().flat_map(|node| everywhere.map(|it| (node, it)));
        let mut volumes = BTreeMap::new();
        for (node, storage) in here.map(|it| (node, it)).chain(there).collect::<BTreeSet<_>>() {
            for volume in self.api.list(&format!("/nodes/{node}/storage/{storage}/content")) {
                volumes.insert((node.clone(), text(&volume["volid"]).to_owned()), volume);
            }
        }
        volumes.retain(|key, _| !self.foreign.contains(key));
        volumes
    }

    /// The full clone has volumes of these sizes in GiB in these slots, and owns no other.
    #[track_caller]
    fn assert_disks(&self, disks: &[(&str, u64)]) {
        let (config, id) = (self.config(), self.id("full"));
        assert!(
            text(&config["scsi0"]).starts_with(&format!("{}:", self.stage.storage)),
            "{config}"
        );
        assert_has(&config["scsi0"], &format!("size={}G", self.stage.size));
        let wanted: BTreeMap<_, _> = disks
            .iter()
            .map(|(slot, size)| (volume_in(&config[slot]).to_owned(), Value::from(size << 30)))
            .collect();
        let owned = self.volumes().into_iter().filter(|(_, volume)| volume["vmid"] == id);
        let found: BTreeMap<_, _> =
            owned.map(|((_, volid), volume)| (volid, volume["size"].clone())).collect();
        assert_eq!(found, wanted);
    }
}

impl Drop for Life<'_> {
    /// A configuration that the plan refuses would also stop the destroy that follows.
    fn drop(&mut self) {
        self.project.0.write(NO_RESOURCES);
    }
}
