use slipway_plugin::{Context, DataSource, Model, Result, async_trait};

use super::look_up::look_up;
use crate::provider::Proxmox;

/// To two places.
fn rounded(share: f64) -> f64 {
    (share * 100.0).round() / 100.0
}

/// Reads the Proxmox VE version of the node that the provider's endpoint points to.
#[derive(Model)]
pub(crate) struct Version {
    /// Always `version`.
    #[tf(computed)]
    id: Option<String>,
    /// The major and minor version, such as `9.1`.
    #[tf(computed)]
    release: Option<String>,
    /// The full version, such as `9.1.4`.
    #[tf(computed)]
    version: Option<String>,
    /// The source revision from which this version was built.
    #[tf(computed)]
    repository_id: Option<String>,
}

#[async_trait]
impl DataSource for Version {
    type Provider = Proxmox;

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let found = look_up("the version", cx, || proxmox.cluster.client.version()).await?;
        Ok(Self {
            id: Some("version".into()),
            release: Some(found.release),
            version: Some(found.version),
            repository_id: Some(found.repoid),
        })
    }
}

/// Lists the nodes of the Proxmox cluster. Each output is a list with one element for each node,
/// sorted by node name.
#[derive(Model)]
pub(crate) struct Nodes {
    /// Always `nodes`.
    #[tf(computed)]
    id: Option<String>,
    /// The name of each node.
    #[tf(computed)]
    names: Option<Vec<String>>,
    /// Whether each node is online.
    #[tf(computed)]
    online: Option<Vec<bool>>,
    /// The number of logical CPUs of each node. It is 1 for a node that is offline.
    #[tf(computed)]
    cpu_count: Option<Vec<u64>>,
    /// The CPU usage of each node, from 0 to 1.
    #[tf(computed)]
    cpu_utilization: Option<Vec<f64>>,
    /// The installed (not free) memory of each node, in bytes.
    #[tf(computed)]
    memory_available: Option<Vec<u64>>,
    /// The memory in use on each node, in bytes.
    #[tf(computed)]
    memory_used: Option<Vec<u64>>,
    /// The fingerprint of each node's TLS certificate.
    #[tf(computed)]
    ssl_fingerprints: Option<Vec<String>>,
    /// The subscription level of each node.
    #[tf(computed)]
    support_levels: Option<Vec<String>>,
    /// The uptime of each node, in seconds.
    #[tf(computed)]
    uptime: Option<Vec<u64>>,
}

#[async_trait]
impl DataSource for Nodes {
    type Provider = Proxmox;

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let mut nodes = look_up("the nodes", cx, || proxmox.cluster.client.nodes()).await?;
        nodes.sort_by(|a, b| a.node.cmp(&b.node));
        let each = || nodes.iter();
        Ok(Self {
            id: Some("nodes".into()),
            names: Some(each().map(|node| node.node.clone()).collect()),
            online: Some(each().map(|node| node.status == "online").collect()),
            cpu_count: Some(each().map(|node| node.maxcpu.max(1)).collect()),
            cpu_utilization: Some(each().map(|node| rounded(node.cpu)).collect()),
            memory_available: Some(each().map(|node| node.maxmem).collect()),
            memory_used: Some(each().map(|node| node.mem).collect()),
            ssl_fingerprints: Some(each().map(|node| node.ssl_fingerprint.clone()).collect()),
            support_levels: Some(each().map(|node| node.level.clone()).collect()),
            uptime: Some(each().map(|node| node.uptime).collect()),
        })
    }
}

/// Reads the hardware and current load of one Proxmox node.
#[derive(Model)]
pub(crate) struct Node {
    /// The name of the node to read.
    node_name: String,
    /// The name of the node, as in `node_name`.
    #[tf(computed)]
    id: Option<String>,
    /// The model name of the node's CPU.
    #[tf(computed)]
    cpu_model: Option<String>,
    /// The number of CPU sockets.
    #[tf(computed)]
    cpu_sockets: Option<u64>,
    /// The number of physical CPU cores.
    #[tf(computed)]
    cpu_cores: Option<u64>,
    /// The number of logical CPUs. Before version 0.95, bpg's provider reported physical cores
    /// here, as `cpu_cores` does.
    #[tf(computed)]
    cpu_count: Option<u64>,
    /// The node's CPU usage, from 0 to 1.
    #[tf(computed)]
    cpu_utilization: Option<f64>,
    /// The node's installed memory, in bytes.
    #[tf(computed)]
    memory_total: Option<u64>,
    /// The memory in use on the node, in bytes.
    #[tf(computed)]
    memory_used: Option<u64>,
    /// The node's free memory, in bytes.
    #[tf(computed)]
    memory_available: Option<u64>,
    /// The node's uptime, in seconds.
    #[tf(computed)]
    uptime: Option<u64>,
}

#[async_trait]
impl DataSource for Node {
    type Provider = Proxmox;

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let name = &self.node_name;
        let status =
            look_up(&format!("node {name}"), cx, || proxmox.cluster.client.node_status(name))
                .await?;
        Ok(Self {
            id: Some(name.clone()),
            cpu_model: Some(status.cpuinfo.model),
            cpu_sockets: Some(status.cpuinfo.sockets),
            cpu_cores: Some(status.cpuinfo.cores),
            cpu_count: Some(status.cpuinfo.cpus),
            cpu_utilization: Some(rounded(status.cpu)),
            memory_total: Some(status.memory.total),
            memory_used: Some(status.memory.used),
            memory_available: Some(status.memory.free),
            uptime: Some(status.uptime),
            ..self
        })
    }
}
