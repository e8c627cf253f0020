//! The calls on one VM. Each is one request; what may be repeated is for the caller to judge.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use slipway_api::{Kind, Result};

use crate::config::Row;
use crate::{Config, Params, ProxmoxClient, ProxmoxTask, Snapshot, loose};

/// A VM on a node. One that has moved to another node answers as missing.
#[derive(Clone)]
pub struct Qemu<'a> {
    client: &'a ProxmoxClient,
    pub node: String,
    pub id: u32,
}

/// A network interface, as the guest agent sees it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct GuestInterface {
    pub name: String,
    pub hardware_address: String,
    ip_addresses: Vec<GuestAddress>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct GuestAddress {
    #[serde(deserialize_with = "loose::optional")]
    ip_address: Option<IpAddr>,
}

impl GuestInterface {
    pub fn new(
        name: String,
        hardware_address: String,
        addresses: impl IntoIterator<Item = IpAddr>,
    ) -> Self {
        let ip_addresses = addresses.into_iter().map(|it| GuestAddress { ip_address: Some(it) });
        Self { name, hardware_address, ip_addresses: ip_addresses.collect() }
    }

    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.ip_addresses.iter().filter_map(|address| address.ip_address)
    }
}

impl ProxmoxClient {
    pub fn qemu(&self, node: &str, id: u32) -> Qemu<'_> {
        Qemu { client: self, node: node.to_owned(), id }
    }
}

impl<'a> Qemu<'a> {
    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        below: &[&str],
        params: Params,
    ) -> Result<T> {
        let id = self.id.to_string();
        self.client
            .call(method, &[&["nodes", &self.node, "qemu", &id], below].concat(), &params)
            .await
    }

    async fn submit(
        &self,
        method: Method,
        below: &[&str],
        params: Params,
    ) -> Result<ProxmoxTask<'a>> {
        Ok(ProxmoxTask::new(self.client, self.call(method, below, params).await?))
    }

    pub async fn snapshot(&self) -> Result<Snapshot> {
        self.call::<Vec<Row>>(Method::GET, &["pending"], Params::new()).await.map(Snapshot::from)
    }

    /// The config that one of the VM's own snapshots holds.
    async fn config_at(&self, snapshot: &str) -> Result<Config> {
        let params = Params::new().with("snapshot", snapshot);
        let values: BTreeMap<String, Value> = self.call(Method::GET, &["config"], params).await?;
        let mut config = Config::default();
        for (key, value) in &values {
            config.set(key, loose::as_text(value).unwrap_or_default());
        }
        Ok(config)
    }

    /// The name and the config of each of the VM's own snapshots.
    pub async fn snapshot_configs(&self) -> Result<Vec<(String, Config)>> {
        #[derive(Deserialize)]
        struct Entry {
            name: String,
        }
        let entries: Vec<Entry> = self.call(Method::GET, &["snapshot"], Params::new()).await?;
        let mut configs = Vec::new();
        for Entry { name } in entries.into_iter().filter(|entry| entry.name != "current") {
            let config = self.config_at(&name).await?;
            configs.push((name, config));
        }
        Ok(configs)
    }

    pub async fn is_running(&self) -> Result<bool> {
        #[derive(Deserialize)]
        struct Status {
            status: String,
        }
        let Status { status } =
            self.call(Method::GET, &["status", "current"], Params::new()).await?;
        Ok(status == "running")
    }

    pub async fn interfaces(&self) -> Result<Vec<GuestInterface>> {
        #[derive(Deserialize)]
        struct Reply {
            #[serde(default)]
            result: Vec<GuestInterface>,
        }
        let below = ["agent", "network-get-interfaces"];
        self.call(Method::GET, &below, Params::new()).await.map(|Reply { result }| result)
    }

    /// The network data that Proxmox would give cloud-init. It falls back on the host's DNS servers.
    pub async fn network_data(&self) -> Result<String> {
        self.call(Method::GET, &["cloudinit", "dump"], Params::new().with("type", "network")).await
    }

    pub async fn create(&self, params: Params) -> Result<ProxmoxTask<'a>> {
        let path = ["nodes", &self.node, "qemu"];
        self.client.submit(Method::POST, &path, &params.with("vmid", self.id)).await
    }

    pub async fn clone_to(&self, id: u32, params: Params) -> Result<ProxmoxTask<'a>> {
        self.submit(Method::POST, &["clone"], params.with("newid", id)).await
    }

    /// Sent twice, it would allocate twice; `seen` makes the second one fail instead.
    pub async fn configure(&self, seen: &Snapshot, changes: Params) -> Result<ProxmoxTask<'a>> {
        self.submit(Method::POST, &["config"], changes.maybe("digest", seen.digest.as_ref())).await
    }

    /// Has the server check the values and our privileges, and write nothing. It looks at the digest
    /// only after those, and no config has this one.
    pub async fn dry_run(&self, changes: Params) -> Result<()> {
        let params = changes.with("digest", "0".repeat(40));
        match self.call::<IgnoredAny>(Method::PUT, &["config"], params).await {
            Err(error) if error.kind == Kind::Stale => Ok(()),
            reply => reply.map(drop),
        }
    }

    pub async fn resize(&self, disk: &str, bytes: u64) -> Result<ProxmoxTask<'a>> {
        let params =
            Params::new().with("disk", disk).with("size", format!("{}M", bytes.div_ceil(1 << 20)));
        self.submit(Method::PUT, &["resize"], params).await
    }

    pub async fn move_disk(
        &self,
        seen: &Snapshot,
        disk: &str,
        storage: &str,
        format: Option<&str>,
    ) -> Result<ProxmoxTask<'a>> {
        let params =
            Params::new().with("disk", disk).with("storage", storage).maybe("format", format);
        let params = params.flag("delete", true).maybe("digest", seen.digest.as_ref());
        self.submit(Method::POST, &["move_disk"], params).await
    }

    /// Gives a disk of this VM, which must be off, to another on the same node.
    pub async fn reassign_disk(
        &self,
        seen: &Snapshot,
        disk: &str,
        (target, its_disk): (u32, &str),
        target_seen: &Snapshot,
    ) -> Result<ProxmoxTask<'a>> {
        let params = Params::new().with("disk", disk).maybe("digest", seen.digest.as_ref());
        let params = params.with("target-vmid", target).with("target-disk", its_disk);
        let params = params.maybe("target-digest", target_seen.digest.as_ref());
        self.submit(Method::POST, &["move_disk"], params).await
    }

    /// Works whether or not the VM runs, and takes its local disks along.
    pub async fn migrate(&self, target: &str, storage: Option<&str>) -> Result<ProxmoxTask<'a>> {
        let params = Params::new().with("target", target).maybe("targetstorage", storage);
        let params = params.flag("online", true).flag("with-local-disks", true);
        self.submit(Method::POST, &["migrate"], params).await
    }

    pub async fn make_template(&self) -> Result<ProxmoxTask<'a>> {
        self.submit(Method::POST, &["template"], Params::new()).await
    }

    pub async fn start(&self) -> Result<ProxmoxTask<'a>> {
        self.submit(Method::POST, &["status", "start"], Params::new()).await
    }

    /// Asks the guest to shut down, and cuts the power after `grace`.
    pub async fn shut_down(&self, grace: Duration) -> Result<ProxmoxTask<'a>> {
        let params = Params::new().with("timeout", grace.as_secs()).flag("forceStop", true);
        self.submit(Method::POST, &["status", "shutdown"], params).await
    }

    /// Cuts the power, even while a shutdown holds the VM's lock.
    pub async fn stop(&self) -> Result<ProxmoxTask<'a>> {
        let params = Params::new().flag("overrule-shutdown", true);
        self.submit(Method::POST, &["status", "stop"], params).await
    }

    pub async fn destroy(&self, purge: bool, unreferenced_disks: bool) -> Result<ProxmoxTask<'a>> {
        let params = Params::new().flag("purge", purge);
        self.submit(
            Method::DELETE,
            &[],
            params.flag("destroy-unreferenced-disks", unreferenced_disks),
        )
        .await
    }
}
