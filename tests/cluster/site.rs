//! A cluster and its pools in a lab, with a configuration that a test edits by path.

use std::ops::Deref;
use std::sync::Mutex;

use serde_json::{Value, json};
use slipway_lab::proxmox::{Simulator, VmInfo};

use crate::distribution::Distribution;
use crate::support::{Cli, Project, Ran, World};

pub const CLUSTER: &str = "slipway_cluster.lab";
pub const POOL: &str = "slipway_node_pool.general";

pub struct Site {
    pub project: Project,
    pub config: Config,
    pub distribution: Distribution,
    pub world: World,
}

/// What is in a project's `main.tf.json`.
pub struct Config(Mutex<Value>);

impl Config {
    pub fn new() -> Self {
        let providers = json!({ "slipway": { "source": "slipway/slipway" } });
        Self(Mutex::new(json!({ "terraform": { "required_providers": providers } })))
    }

    /// `cluster.` and `pool.` begin the paths of those resources. Null takes the value out.
    pub fn set(&self, project: &Project, path: &str, value: Value) {
        let path = match path.split('.').next() {
            Some("cluster") => path.replacen("cluster", &format!("resource.{CLUSTER}"), 1),
            Some("pool") => path.replacen("pool", &format!("resource.{POOL}"), 1),
            _ => path.into(),
        };
        let mut config = self.0.lock().unwrap();
        let (parent, name) = path.rsplit_once('.').unwrap();
        let parent = parent.split('.').fold(&mut *config, |object, key| &mut object[key]);
        parent[name] = value;
        parent.as_object_mut().unwrap().retain(|_, it| !it.is_null());
        config["resource"]
            .as_object_mut()
            .into_iter()
            .for_each(|types| types.retain(|_, it| *it != json!({})));
        project.put("main.tf.json", &config.to_string());
    }
}

impl Deref for Site {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Site {
    /// Nothing is applied yet. Without `workers` there is no pool.
    pub fn planned(on: Distribution, cli: Cli, control_planes: u32, workers: Option<u32>) -> Self {
        let site = Self::of(on, |world| world.empty_project(cli));
        let timeouts = json!({ "create": "200s", "update": "200s", "delete": "200s" });
        let cluster = json!({
            "name": "lab",
            "kubernetes_version": "v1.34.3",
            "proxmox": {},
            "network": { "addresses": "NET.11-NET.40", "gateway": "NET.1/24", "vip": "NET.10" },
            "control_plane": { "size": control_planes },
            "timeouts": timeouts,
        });
        site.set("cluster", cluster);
        on.arguments().into_iter().for_each(|(path, value)| site.set(path, value));
        if let Some(size) = workers {
            let handle = format!("${{{CLUSTER}.handle}}");
            site.set(
                "pool",
                json!({ "cluster": handle, "name": "general", "size": size, "timeouts": timeouts }),
            );
        }
        site.init();
        site
    }

    pub fn of(distribution: Distribution, project: impl FnOnce(&World) -> Project) -> Self {
        let world = distribution.world();
        Self { project: project(&world), config: Config::new(), distribution, world }
    }

    /// One of `examples/`.
    pub fn example(on: Distribution, cli: Cli, name: &str) -> Self {
        Self::of(on, |world| world.example(cli, name))
    }

    pub fn running(self) -> Self {
        self.apply();
        self.log_in();
        self
    }

    pub fn log_in(&self) {
        let state = self.state(CLUSTER);
        for name in ["kubeconfig", "talosconfig"] {
            self.put(name, state[name].as_str().unwrap_or_default());
        }
    }

    pub fn set(&self, path: &str, value: impl Into<Value>) {
        self.config.set(&self.project, path, value.into());
    }

    pub fn unset(&self, path: &str) {
        self.set(path, Value::Null);
    }

    pub fn proxmox(&self) -> &Simulator {
        self.world.lab().proxmox()
    }

    /// Those that Slipway has made, in the order of their names.
    pub fn vms(&self) -> Vec<(String, u32, VmInfo)> {
        let named = |id| {
            let vm = self.proxmox().vm(id)?;
            Some((vm.config.get("name").filter(|it| it.starts_with("lab-"))?.clone(), id, vm))
        };
        let mut vms: Vec<_> = self.proxmox().vm_ids().into_iter().filter_map(named).collect();
        vms.sort_by_key(|(name, id, _)| (name.len(), name.clone(), *id));
        vms
    }

    /// The VMs of a pool, such as `cp`.
    pub fn names(&self, pool: &str) -> Vec<String> {
        let names = self.vms().into_iter().map(|(name, ..)| name);
        names.filter(|it| it.starts_with(&format!("lab-{pool}-"))).collect()
    }

    #[track_caller]
    pub fn vm(&self, name: &str) -> (u32, VmInfo) {
        let (_, id, vm) = self.vms().into_iter().find(|(own, ..)| own == name).expect(name);
        (id, vm)
    }

    pub fn hosts_of(&self, pool: &str) -> Vec<String> {
        let mut hosts: Vec<_> = self.names(pool).iter().map(|it| self.vm(it).1.node).collect();
        hosts.sort();
        hosts
    }

    /// Calls Proxmox as its administrator would. `path` is below the VM's own.
    pub fn by_hand(&self, name: &str, method: &str, path: &str, params: &[(&str, &str)]) {
        let (id, vm) = self.vm(name);
        let path = format!("/nodes/{}/qemu/{id}{path}", vm.node);
        self.world.wait(self.proxmox().call(method, &path, params)).unwrap();
        self.proxmox().refresh_statistics();
    }

    pub fn delete_by_hand(&self, name: &str) {
        self.by_hand(name, "POST", "/status/stop", &[]);
        self.by_hand(name, "DELETE", "", &[]);
    }

    pub fn status(&self) -> Ran {
        self.exec(env!("CARGO_BIN_EXE_slipway"), &["status"]).ok()
    }

    /// Each volume that the lab did not start with.
    pub fn new_volumes(&self) -> Vec<String> {
        let volumes = self.proxmox().volumes().into_iter().map(|it| it.volid);
        volumes
            .filter(|it| {
                !it.contains("-9000-")
                    && !it.contains("-9001-")
                    && it != slipway_lab::proxmox::TALOS_ISO
            })
            .collect()
    }

    /// The VMs, the Nodes, etcd's members, the claims and the disks all agree, and no image is left.
    #[track_caller]
    pub fn assert_whole(&self) {
        let vms = self.vms();
        let mut names: Vec<_> = vms.iter().map(|(name, ..)| name.clone()).collect();
        names.sort();
        assert_eq!(self.node_names(), names);
        assert_eq!(self.nodes("spec.unschedulable"), [""; 0]);
        let control_planes = self.names("cp");
        if !self.config_of(&control_planes[0]).contains("mysql://") {
            assert_eq!(self.members(&control_planes[0]), control_planes);
        }
        let claims = "get leases -n kube-system -l slipway/claim -o jsonpath={.items[*].spec.holderIdentity}";
        let mut holders: Vec<_> =
            self.kubectl(claims).stdout.split_whitespace().map(String::from).collect();
        holders.sort();
        names.retain(|it| self.vm(it).1.config["ipconfig0"] != "ip=dhcp");
        assert_eq!(holders, names);
        let all = Vec::from_iter(
            self.proxmox().vm_ids().into_iter().filter_map(|id| self.proxmox().vm(id)),
        );
        let is_used = |volume: &String| {
            all.iter().any(|vm| vm.config.values().any(|it| it.split(',').next() == Some(volume)))
        };
        for volume in self.new_volumes() {
            let is_ours = !volume.ends_with(".iso") || volume.contains("slipway_");
            assert!(
                !is_ours || is_used(&volume) && !volume.ends_with(".iso"),
                "{volume} is left over"
            );
        }
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        assert_eq!((self.proxmox().vm_ids(), self.new_volumes()), (vec![9000], vec![]));
    }
}

/// Checks that the phrases come in this order.
#[track_caller]
pub fn says_in_order(ran: &Ran, phrases: &[&str]) {
    let text = ran.text();
    let mut rest = text.as_str();
    for phrase in phrases {
        let (_, after) = rest
            .split_once(phrase)
            .unwrap_or_else(|| panic!("no {phrase:?} in its place:\n{}", ran.stdout));
        rest = after;
    }
}
