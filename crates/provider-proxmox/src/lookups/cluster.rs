use slipway_plugin::{Context, DataSource, Model, Result, async_trait};

use super::look_up::look_up;
use crate::provider::Proxmox;

/// To two places.
fn rounded(share: f64) -> f64 {
    (share * 100.0).round() / 100.0
}

/// The version of the node behind the endpoint.
#[derive(Model)]
pub(crate) struct Version {
    /// Always `version`.
    #[tf(computed)]
    id: Option<String>,
    /// Such as `9.1`.
    #[tf(computed)]
    release: Option<String>,
    /// Such as `9.1.4`.
    #[tf(computed)]
    version: Option<String>,
    /// The revision that it was built from.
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

/// The cluster's nodes, as parallel lists in the order of their names.
#[derive(Model)]
pub(crate) struct Nodes {
    /// Always `nodes`.
    #[tf(computed)]
    id: Option<String>,
    /// Names.
    #[tf(computed)]
    names: Option<Vec<String>>,
    /// Whether each is up.
    #[tf(computed)]
    online: Option<Vec<bool>>,
    /// Logical CPUs; 1 for a node that is down.
    #[tf(computed)]
    cpu_count: Option<Vec<u64>>,
    /// CPU use, from 0 to 1.
    #[tf(computed)]
    cpu_utilization: Option<Vec<f64>>,
    /// Installed memory, in bytes.
    #[tf(computed)]
    memory_available: Option<Vec<u64>>,
    /// Memory in use, in bytes.
    #[tf(computed)]
    memory_used: Option<Vec<u64>>,
    /// The fingerprints of their certificates.
    #[tf(computed)]
    ssl_fingerprints: Option<Vec<String>>,
    /// Subscription levels.
    #[tf(computed)]
    support_levels: Option<Vec<String>>,
    /// Seconds since each started.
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

/// One node's hardware and load.
#[derive(Model)]
pub(crate) struct Node {
    /// The node.
    node_name: String,
    /// The same as `node_name`.
    #[tf(computed)]
    id: Option<String>,
    /// The CPU's model.
    #[tf(computed)]
    cpu_model: Option<String>,
    /// Sockets.
    #[tf(computed)]
    cpu_sockets: Option<u64>,
    /// Physical cores.
    #[tf(computed)]
    cpu_cores: Option<u64>,
    /// Logical CPUs. Before bpg 0.95 it was what `cpu_cores` is.
    #[tf(computed)]
    cpu_count: Option<u64>,
    /// CPU use, from 0 to 1.
    #[tf(computed)]
    cpu_utilization: Option<f64>,
    /// Installed memory, in bytes.
    #[tf(computed)]
    memory_total: Option<u64>,
    /// Memory in use, in bytes.
    #[tf(computed)]
    memory_used: Option<u64>,
    /// Free memory, in bytes.
    #[tf(computed)]
    memory_available: Option<u64>,
    /// Seconds since it started.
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
