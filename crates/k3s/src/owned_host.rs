//! What is done to a host that a pool has made or adopts, apart from k3s itself.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use ipnet::Ipv4Net;
use serde::{Deserialize, Serialize};
use slipway_api::{Error, Result};
use slipway_wait::Deadline;

use crate::script::Script;
use crate::{ConfigScope, DEFAULT_DATA_DIR, Host, K3sCluster, K3sConfig, K3sRole, Networks, Setup};

const LIBRARY: &str = include_str!("shell/pooled.sh");
const GROW_ROOT: &str = include_str!("shell/grow-root.sh");
/// The kubelet, Flannel's VXLAN and WireGuard, the embedded registry, and ingress.
const NODE_PORTS: &str = "10250/tcp 8472/udp 51820-51821/udp 5001/tcp 80/tcp 443/tcp";

pub struct OwnedHost(pub(crate) Arc<Host>);

/// What a running node was found to have. Its JSON is in users' state.
#[derive(Clone, Serialize, Deserialize)]
pub struct FoundK3sNode {
    pub version: String,
    /// Without its name, its tokens, its datastore and the way that it joined.
    pub config: K3sConfig,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<String>,
    pub registries: Option<String>,
    pub environment: BTreeMap<String, String>,
    /// The CA of its cluster's API, as PEM.
    pub ca_certificate: String,
}

/// The same, with what only the import itself needs.
pub struct FoundK3sHost {
    pub name: String,
    pub node: FoundK3sNode,
    /// The URL through which it joins.
    pub server: Option<String>,
    /// Whether a pool has given it kube-vip.
    pub has_kube_vip: bool,
    pub uuid: Option<String>,
    /// With the length of its subnet's prefix.
    pub gateway: Option<Ipv4Net>,
}

fn script(role: K3sRole) -> Script {
    Script::new(role, DEFAULT_DATA_DIR).line(LIBRARY)
}

impl OwnedHost {
    /// Waits for the first boot to end, and returns the public half of a key that the host has made.
    pub async fn stage_host_key(&self, deadline: &Deadline) -> Result<String> {
        self.0.await_boot(script(K3sRole::Agent).call("probe", &[]), deadline).await?;
        let stage = script(K3sRole::Agent).call("stage_host_key", &[]);
        Ok(self.0.ask(stage, deadline).await?.text("key").into())
    }

    /// Makes sshd show that key from now on, and turns cloud-init off. It is safe to repeat.
    pub async fn use_staged_host_key(&self, deadline: &Deadline) -> Result<()> {
        self.0.await_boot(script(K3sRole::Agent).call("probe", &[]), deadline).await?;
        let switch = script(K3sRole::Agent).call("grow_root_at_boot", &[GROW_ROOT]);
        self.0.run(switch.call("use_staged_host_key", &[]), deadline).await.map(drop)
    }

    /// Makes one try to become root.
    pub async fn check_login(&self, deadline: &Deadline) -> Result<()> {
        self.0.run(script(K3sRole::Agent), deadline).await.map(drop)
    }

    /// Makes an account that this key opens, and that may become root.
    pub async fn add_login(&self, user: &str, key: &str, deadline: &Deadline) -> Result<()> {
        self.0.run(script(K3sRole::Agent).call("add_login", &[user, key]), deadline).await.map(drop)
    }

    /// The key that the host has shown.
    pub fn host_key(&self) -> Option<String> {
        self.0.keys().host
    }

    /// It changes nothing.
    pub async fn inspect(&self, role: K3sRole, deadline: &Deadline) -> Result<FoundK3sHost> {
        let folder = self.0.inspect(role, deadline).await?.text("data_dir").to_owned();
        let look = Script::new(role, &folder).line(LIBRARY).call("probe_all", &[]);
        let probe = self.0.ask(look.call("probe_machine", &[]), deadline).await?;
        let whole = probe.whole_config();
        let runs = probe.has_service(role) && probe.has_joined() && probe.is_running();
        let Some(version) = probe.version().filter(|_| runs) else {
            return Err(Error::refused(format!("it does not run a k3s {role}")));
        };
        if let Some(why) = whole.why_unmanageable() {
            return Err(Error::refused(why));
        }
        let mut config = whole.part_for(ConfigScope::Server);
        config.extend(&whole.part_for(ConfigScope::Cluster).appending());
        let label = |text: &String| text.split_once('=').map(|(key, it)| (key.into(), it.into()));
        let router = probe.text("gateway").parse::<Ipv4Addr>().ok();
        let mut networks = probe.all("network").filter_map(|it| it.parse::<Ipv4Net>().ok());
        Ok(FoundK3sHost {
            name: probe.node_name(),
            server: whole.text("server"),
            has_kube_vip: probe.has("kube_vip"),
            uuid: probe.has("uuid").then(|| probe.text("uuid").to_lowercase()),
            gateway: router.and_then(|router| {
                Ipv4Net::new(router, networks.find(|it| it.contains(&router))?.prefix_len()).ok()
            }),
            node: FoundK3sNode {
                version: version.to_string(),
                config,
                labels: whole.items("node-label").iter().filter_map(label).collect(),
                taints: whole.items("node-taint"),
                registries: probe.registries(),
                environment: probe.environment(),
                ca_certificate: probe.file("ca").unwrap_or_default(),
            },
        })
    }

    /// Reads the secrets and the datastore from a server.
    pub async fn read_cluster(&self, deadline: &Deadline) -> Result<K3sCluster> {
        let address = self.0.login().target.host.parse()?;
        crate::cluster::read_from_server(&self.0, address, deadline).await
    }
}

/// Makes SELinux and firewalld let the node run, or says why they cannot.
pub(crate) async fn prepare(
    host: &Host,
    setup: &Setup,
    files: &BTreeMap<String, String>,
    deadline: &Deadline,
) -> Result<()> {
    host.await_boot(setup.script().call("probe", &[]), deadline).await?;
    let shared = &setup.cluster.config;
    let Networks { pods, services, .. } = Networks::of(shared);
    let networks = Vec::from_iter(pods.iter().chain(&services).map(ToString::to_string));
    let range = shared.text("service-node-port-range").unwrap_or("30000-32767".into());
    let mut ports = format!("{NODE_PORTS} {range}/tcp {range}/udp");
    // An agent's embedded registry listens on the servers' port too.
    ports += &format!(" {}/tcp", setup.cluster.port());
    if setup.role == K3sRole::Server {
        ports += " 2379-2380/tcp";
    }
    let mut script = setup.download_script().line(LIBRARY).line("set -f");
    script = script.call("prepare_selinux", &[]);
    script = script.call("prepare_firewalld", &[&networks.join(" "), &ports]);
    for (path, text) in files {
        let path = slipway_ssh::quote(path);
        script =
            script.line(&format!("[ -s {path} ] || write 600 {path} {}", slipway_ssh::quote(text)));
    }
    let prepared = host.run(script, deadline).await;
    prepared.map(drop).map_err(|error| {
        let message = setup.redact(&error.message);
        error.with_message(message)
    })
}
