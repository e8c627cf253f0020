//! The API as an administrator uses it, with none of the provider's code.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use std::{env, fmt};

use serde_json::Value;
use slipway_driver::{Clock, Project};
use slipway_provider_proxmox::Proxmox;

use crate::site::Site;

pub type Params<'a> = &'a [(&'a str, &'a str)];

pub trait Server {
    /// Waits for the task, if the call starts one.
    fn request(&self, method: &str, path: &str, params: Params<'_>) -> Result<Value, String>;

    fn new_project(&self) -> Project;

    /// Returns once the listing, which a refresh goes by, shows what is so now.
    fn await_listing(&self);

    #[track_caller]
    fn list(&self, path: &str, params: Params<'_>) -> Vec<Value> {
        self.request("GET", path, params).unwrap().as_array().unwrap().clone()
    }

    fn look(&self, id: u32) -> SeenVm {
        let listing = self.list("/cluster/resources", &[("type", "vm")]);
        let node = text(&listing.iter().find(|vm| vm["vmid"] == id).unwrap()["node"]);
        let path = format!("/nodes/{node}/qemu/{id}");
        let status = self.request("GET", &format!("{path}/status/current"), &[]).unwrap();
        let mut vm = SeenVm { process: status["pid"].as_u64(), ..SeenVm::default() };
        for row in self.list(&format!("{path}/pending"), &[]) {
            let key = text(&row["key"]);
            let [live, next] = ["value", "pending"].map(|it| row.get(it).map(text));
            let is_deleted = row["delete"].as_u64().is_some_and(|flag| flag > 0);
            vm.pending.extend((is_deleted || next.is_some()).then(|| key.clone()));
            vm.live.extend(live.clone().map(|value| (key.clone(), value)));
            vm.config.extend(next.or(live).filter(|_| !is_deleted).map(|value| (key, value)));
        }
        for storage in ["local", "local-lvm", "shared"] {
            let content = format!("/nodes/{node}/storage/{storage}/content");
            let owned = self.list(&content, &[("content", "images"), ("vmid", &id.to_string())]);
            let size = |volume: &Value| volume["size"].as_u64().unwrap();
            vm.volumes.extend(owned.iter().map(|volume| (text(&volume["volid"]), size(volume))));
        }
        SeenVm { node, path, ..vm }
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), Into::into)
}

#[derive(Default)]
pub struct SeenVm {
    pub node: String,
    pub path: String,
    /// The ID of its QEMU process, if it runs.
    pub process: Option<u64>,
    pub live: BTreeMap<String, String>,
    /// With the pending changes in it.
    pub config: BTreeMap<String, String>,
    pub pending: BTreeSet<String>,
    /// What the storages hold under its ID, with the sizes in bytes.
    pub volumes: BTreeMap<String, u64>,
}

impl SeenVm {
    /// A key, or `key:property`.
    pub fn stored(&self, place: &str) -> Option<&str> {
        let Some((key, property)) = place.split_once(':') else {
            return self.config.get(place).map(String::as_str);
        };
        let mut parts = self.config.get(key)?.split(',');
        parts.find_map(|part| part.strip_prefix(property)?.strip_prefix('='))
    }

    /// The volume of the disk in a slot.
    pub fn disk(&self, slot: &str) -> Option<&str> {
        let drive = self.config.get(slot).filter(|drive| !drive.contains("media=cdrom"));
        drive?.split(',').next()
    }
}

impl fmt::Display for SeenVm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "on {}, process {:?}, volumes {:?}",
            self.node,
            self.process,
            self.volumes.keys()
        )?;
        self.live.iter().try_for_each(|(key, value)| write!(f, " {key}: {value};"))?;
        let next = |key| self.config.get(key).map_or("(removed)", String::as_str);
        self.pending.iter().try_for_each(|key| write!(f, " pending {key}: {};", next(key)))
    }
}

impl Server for Site {
    fn request(&self, method: &str, path: &str, params: Params<'_>) -> Result<Value, String> {
        let reply = self.world.wait(self.call(method, path, params));
        self.refresh_statistics();
        reply.map_err(|error| error.to_string())
    }

    fn new_project(&self) -> Project {
        self.project("")
    }

    fn await_listing(&self) {
        self.refresh_statistics();
    }
}

/// The node that the provider's variables name.
pub struct RealNode {
    clock: Clock,
    client: reqwest::Client,
}

const VARIABLES: [&str; 3] = ["PROXMOX_VE_ENDPOINT", "PROXMOX_VE_API_TOKEN", "PROXMOX_VE_INSECURE"];

impl RealNode {
    pub fn from_environment() -> Self {
        let is_insecure = env::var(VARIABLES[2]).is_ok_and(|flag| flag == "true");
        let client = reqwest::Client::builder().tls_danger_accept_invalid_certs(is_insecure);
        // The server closes an idle connection after a few seconds.
        Self { clock: Clock::real(), client: client.pool_max_idle_per_host(0).build().unwrap() }
    }

    async fn send(&self, method: &str, path: &str, params: Params<'_>) -> Result<Value, String> {
        let [endpoint, token] = [0, 1].map(|it| env::var(VARIABLES[it]).expect(VARIABLES[it]));
        let url = format!("{}/api2/json{path}", endpoint.trim_end_matches('/'));
        let request = self.client.request(method.parse().unwrap(), url);
        let has_body = matches!(method, "POST" | "PUT");
        let request = if has_body { request.form(params) } else { request.query(params) };
        let reply = request.header("Authorization", format!("PVEAPIToken={token}")).send();
        let reply = reply.await.unwrap();
        let (status, mut body) = (reply.status(), reply.json::<Value>().await.unwrap());
        if status.is_success() { Ok(body["data"].take()) } else { Err(format!("{status} {body}")) }
    }

    fn try_request(&self, method: &str, path: &str, params: Params<'_>) -> Result<Value, String> {
        self.clock.wait(async {
            let reply = self.send(method, path, params).await?;
            let Some(task) = reply.as_str().filter(|it| it.starts_with("UPID:")) else {
                return Ok(reply);
            };
            let status = format!("/nodes/{}/tasks/{task}/status", task.split(':').nth(1).unwrap());
            loop {
                match self.send("GET", &status, &[]).await?["exitstatus"].as_str() {
                    None => tokio::time::sleep(Duration::from_millis(200)).await,
                    Some(end) if end == "OK" || end.starts_with("WARNINGS") => return Ok(reply),
                    Some(failure) => return Err(failure.to_owned()),
                }
            }
        })
    }
}

impl Server for RealNode {
    /// Each try waits ten seconds for the VM's lock.
    fn request(&self, method: &str, path: &str, params: Params<'_>) -> Result<Value, String> {
        let mut tries = (0..5).map(|_| self.try_request(method, path, params));
        let answer =
            tries.find(|it| !it.as_ref().is_err_and(|why| why.contains("can't lock file")));
        answer.expect("the VM's lock is freed")
    }

    fn new_project(&self) -> Project {
        let mut project = Project::new(&self.clock).with::<Proxmox>();
        for name in VARIABLES {
            env::var_os(name).into_iter().for_each(|value| project.set_env(name, value));
        }
        project
    }

    /// The node takes a sample every ten seconds, and one from before may still be on its way.
    fn await_listing(&self) {
        std::thread::sleep(Duration::from_secs(21));
    }
}
