//! What concerns the whole cluster, or a node of it.

use std::collections::BTreeMap;

use reqwest::Method;
use serde::Deserialize;
use slipway_api::{Error, Kind, Result};

use crate::loose::{as_text, flag, optional, parsed};
use crate::{Params, ProxmoxClient};

#[derive(Deserialize)]
pub struct ProxmoxVersion {
    pub version: String,
    pub release: String,
    pub repoid: String,
}

impl ProxmoxVersion {
    pub fn major(&self) -> u32 {
        self.release.split('.').next().and_then(|major| major.parse().ok()).unwrap_or_default()
    }
}

/// A VM or a container in the cluster's listing. Its node, pool and HA state are current; the
/// rest comes from statistics that can be ten seconds old, and that a new VM lacks.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Guest {
    #[serde(deserialize_with = "parsed")]
    pub vmid: u32,
    #[serde(rename = "type")]
    pub kind: String,
    pub node: String,
    pub pool: Option<String>,
    pub hastate: Option<String>,
    #[serde(deserialize_with = "optional")]
    pub name: Option<String>,
    pub status: String,
    #[serde(deserialize_with = "flag")]
    pub template: bool,
    #[serde(deserialize_with = "parsed")]
    pub tags: String,
    /// The size of the boot disk.
    #[serde(deserialize_with = "parsed")]
    pub maxdisk: u64,
    /// Its memory, in bytes.
    #[serde(deserialize_with = "parsed")]
    pub maxmem: u64,
    /// What the server is doing with it, such as `create`.
    pub lock: Option<String>,
}

/// A storage on one node, in the cluster's listing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ListedStorage {
    pub storage: String,
    pub node: String,
    pub plugintype: String,
    /// Content types, separated by commas.
    pub content: String,
    /// `available`, or `unknown` once the node has not reached it for some minutes.
    pub status: String,
    #[serde(deserialize_with = "flag")]
    pub shared: bool,
}

#[derive(Default)]
pub struct Resources {
    pub guests: Vec<Guest>,
    pub storages: Vec<ListedStorage>,
    pub nodes: Vec<ListedNode>,
}

impl Resources {
    pub fn is_shared(&self, storage: &str) -> bool {
        self.storages.iter().any(|listed| listed.storage == storage && listed.shared)
    }

    /// Like the next two, it says no of a storage that is not listed at all.
    pub fn is_local(&self, storage: &str) -> bool {
        self.kind_of(storage).is_some() && !self.is_shared(storage)
    }

    /// Whether only other nodes have the storage.
    pub fn lacks(&self, node: &str, storage: &str) -> bool {
        self.kind_of(storage).is_some()
            && !self.storages.iter().any(|listed| listed.storage == storage && listed.node == node)
    }

    /// Such as `lvmthin`.
    pub fn kind_of(&self, storage: &str) -> Option<&str> {
        self.storages.iter().find(|listed| listed.storage == storage).map(|it| &*it.plugintype)
    }

    /// Whether half of the nodes or more are down. A QDevice may still make a majority.
    pub fn may_lack_quorum(&self) -> bool {
        let down = self.nodes.iter().filter(|node| node.status != "online").count();
        down > 0 && 2 * down >= self.nodes.len()
    }
}

impl Guest {
    pub fn is_vm(&self) -> bool {
        self.kind != "lxc"
    }

    pub fn is_running(&self) -> Option<bool> {
        match self.status.as_str() {
            "running" => Some(true),
            "stopped" => Some(false),
            _ => None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ListedNode {
    pub node: String,
    pub status: String,
    pub level: String,
    pub ssl_fingerprint: String,
    #[serde(deserialize_with = "parsed")]
    pub cpu: f64,
    #[serde(deserialize_with = "parsed")]
    pub maxcpu: u64,
    #[serde(deserialize_with = "parsed")]
    pub mem: u64,
    #[serde(deserialize_with = "parsed")]
    pub maxmem: u64,
    #[serde(deserialize_with = "parsed")]
    pub uptime: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    #[serde(deserialize_with = "parsed")]
    pub cpu: f64,
    pub cpuinfo: Processors,
    pub memory: NodeMemory,
    #[serde(deserialize_with = "parsed")]
    pub uptime: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Processors {
    pub model: String,
    #[serde(deserialize_with = "parsed")]
    pub cores: u64,
    #[serde(deserialize_with = "parsed")]
    pub cpus: u64,
    #[serde(deserialize_with = "parsed")]
    pub sockets: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeMemory {
    #[serde(deserialize_with = "parsed")]
    pub free: u64,
    #[serde(deserialize_with = "parsed")]
    pub used: u64,
    #[serde(deserialize_with = "parsed")]
    pub total: u64,
}

impl ProxmoxClient {
    pub async fn version(&self) -> Result<ProxmoxVersion> {
        self.get(&["version"], Params::new()).await
    }

    /// The caller's own privileges, on the top paths and on each path that has a grant.
    pub async fn privileges(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let held: BTreeMap<String, BTreeMap<String, serde::de::IgnoredAny>> =
            self.get(&["access", "permissions"], Params::new()).await?;
        Ok(held.into_iter().map(|(path, names)| (path, names.into_keys().collect())).collect())
    }

    pub async fn nodes(&self) -> Result<Vec<ListedNode>> {
        self.get(&["nodes"], Params::new()).await
    }

    /// Of the node's own architecture. A custom one is listed only to those who may see it.
    pub async fn cpu_models(&self, node: &str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Model {
            name: String,
        }
        let path = ["nodes", node, "capabilities", "qemu", "cpu"];
        let models: Vec<Model> = self.get(&path, Params::new()).await?;
        Ok(models.into_iter().map(|model| model.name).collect())
    }

    pub async fn node_status(&self, node: &str) -> Result<NodeStatus> {
        self.get(&["nodes", node, "status"], Params::new()).await
    }

    /// The address of the node's interface that has a gateway. Failing that, the one by which the
    /// other nodes know it, and then any.
    pub async fn node_address(&self, node: &str) -> Result<Option<String>> {
        #[derive(Deserialize)]
        struct Interface {
            address: Option<String>,
            gateway: Option<String>,
            address6: Option<String>,
            gateway6: Option<String>,
        }
        #[derive(Deserialize)]
        struct Member {
            name: String,
            ip: Option<String>,
        }
        let interfaces: Vec<Interface> =
            self.get(&["nodes", node, "network"], Params::new()).await?;
        let each = || interfaces.iter();
        let routed = (each().find_map(|it| it.gateway.as_ref().and(it.address.clone())))
            .or_else(|| each().find_map(|it| it.gateway6.as_ref().and(it.address6.clone())));
        if routed.is_some() {
            return Ok(routed);
        }
        let members: Vec<Member> = match self.get(&["cluster", "status"], Params::new()).await {
            Err(error) if error.kind == Kind::Denied => Vec::new(),
            members => members?,
        };
        let recorded = members.into_iter().filter(|it| it.name == node).find_map(|it| it.ip);
        Ok(recorded.or_else(|| each().find_map(|it| it.address.clone())))
    }

    /// Leaves out, without saying so, whatever the caller may not audit.
    pub async fn resources(&self) -> Result<Resources> {
        let entries: Vec<serde_json::Value> =
            self.get(&["cluster", "resources"], Params::new()).await?;
        let garbled = |cause| {
            Error::from_cause(Kind::Uncertain, cause)
                .context("cannot parse the list of cluster resources from Proxmox")
        };
        let mut found = Resources::default();
        for entry in &entries {
            match entry["type"].as_str() {
                Some("qemu" | "lxc") => {
                    found.guests.push(Guest::deserialize(entry).map_err(garbled)?)
                }
                Some("storage") => {
                    found.storages.push(ListedStorage::deserialize(entry).map_err(garbled)?)
                }
                Some("node") => found.nodes.push(ListedNode::deserialize(entry).map_err(garbled)?),
                _ => {}
            }
        }
        Ok(found)
    }

    /// It needs `Sys.Audit`. A node that is in no cluster has its quorum.
    pub async fn is_quorate(&self) -> Result<bool> {
        let entries: Vec<serde_json::Value> =
            self.get(&["cluster", "status"], Params::new()).await?;
        let mut cluster = entries.iter().filter(|entry| entry["type"] == "cluster");
        Ok(cluster.all(|entry| as_text(&entry["quorate"]).as_deref() == Some("1")))
    }

    /// The VMs of one node, as they are now. The entries name neither node nor pool.
    pub async fn vms_on(&self, node: &str) -> Result<Vec<Guest>> {
        self.get(&["nodes", node, "qemu"], Params::new()).await
    }

    /// The lowest free ID in the cluster's range. It reserves nothing.
    pub async fn next_id(&self) -> Result<u32> {
        #[derive(Deserialize)]
        struct Id(#[serde(deserialize_with = "parsed")] u32);
        self.get(&["cluster", "nextid"], Params::new()).await.map(|Id(id)| id)
    }

    /// Unlike the listing, this does not depend on privileges, so it can prove that a VM is gone.
    pub async fn is_id_free(&self, id: u32) -> Result<bool> {
        let params = Params::new().with("vmid", id);
        match self.get::<serde::de::IgnoredAny>(&["cluster", "nextid"], params).await {
            Err(error) if error.kind == Kind::Exists => Ok(false),
            reply => reply.map(|_| true),
        }
    }

    /// Puts a VM under HA, or changes its entry.
    pub async fn join_ha(&self, id: u32, is_member: bool, params: Params) -> Result<()> {
        let sid = format!("vm:{id}");
        if is_member {
            self.call(Method::PUT, &["cluster", "ha", "resources", &sid], &params).await
        } else {
            self.call(Method::POST, &["cluster", "ha", "resources"], &params.with("sid", sid)).await
        }
    }

    /// The state that HA is asked to keep a VM in, and its group.
    pub async fn ha_entry(&self, id: u32) -> Result<(String, Option<String>)> {
        #[derive(Deserialize)]
        struct Entry {
            state: Option<String>,
            group: Option<String>,
        }
        let path = ["cluster", "ha", "resources", &format!("vm:{id}")];
        let Entry { state, group } = self.get(&path, Params::new()).await?;
        Ok((state.unwrap_or_else(|| "started".into()), group))
    }

    /// Version 9 turns HA groups into rules, once every node has been upgraded.
    pub async fn takes_ha_groups(&self) -> Result<bool> {
        if self.version().await?.major() < 9 {
            return Ok(true);
        }
        let path = ["cluster", "ha", "groups"];
        match self.get::<serde::de::IgnoredAny>(&path, Params::new()).await {
            Err(error) if matches!(error.kind, Kind::Refused | Kind::Denied) => Ok(false),
            listed => listed.map(|_| true),
        }
    }

    pub async fn leave_ha(&self, id: u32) -> Result<()> {
        let path = ["cluster", "ha", "resources", &format!("vm:{id}")];
        self.call(Method::DELETE, &path, &Params::new()).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_reads_alike_whatever_types_the_server_picks() {
        for entry in [
            r#"{"vmid":100,"name":7,"template":1,"maxdisk":512,"new":{"a":[]}}"#,
            r#"{"vmid":"100","name":"7","template":"1","maxdisk":"512","tags":null}"#,
            r#"{"vmid":100,"name":"7","template":true,"maxdisk":512,"pool":null}"#,
        ] {
            let Guest { vmid, name, template, maxdisk, .. } = serde_json::from_str(entry).unwrap();
            assert_eq!((vmid, name.as_deref(), template, maxdisk), (100, Some("7"), true, 512));
        }
    }
}
