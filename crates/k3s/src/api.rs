//! The API servers of a cluster, as one of its nodes reaches them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_ok;
use slipway_api::{Error, Kind, Result};
use slipway_kubernetes::{ApiServer, Kubernetes, KubernetesCredentials};

use crate::route::Tunnel;
use crate::{Host, K3sAddress, K3sCluster, NodeObject};

/// Of the certificates that an operation makes for itself. They never leave the process.
pub(crate) const LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Api {
    /// The declared servers, and then the outgoing ones.
    pub servers: Vec<Server>,
    pub endpoint: Server,
    pub kubernetes: Kubernetes,
}

pub(crate) struct Server {
    pub address: K3sAddress,
    pub api: ApiServer,
    tunnel: Tunnel,
}

pub(crate) enum Health {
    /// Nothing that holds this cluster's keys answers.
    Absent(String),
    NotReady(String),
    Ready,
}

pub(crate) fn credentials(cluster: &K3sCluster) -> Result<KubernetesCredentials> {
    let pair = cluster.issue("slipway", "system:masters", LIFETIME)?;
    let ca = cluster.authorities.server().to_string();
    Ok(KubernetesCredentials { ca, certificate: pair.certificate, key: pair.key })
}

impl Api {
    pub async fn open(
        node: &Arc<Host>,
        cluster: &K3sCluster,
        outgoing: &[K3sAddress],
    ) -> Result<Self> {
        let mut tunnels = Vec::new();
        let urls = cluster.servers.iter().chain(outgoing).map(|server| cluster.url_of(server));
        for url in urls.chain([cluster.endpoint.clone()]) {
            tunnels.push((url.host.clone(), Tunnel::open(node.clone(), url).await?));
        }
        let urls = tunnels.iter().map(|(address, it)| (address.to_string(), it.url.clone()));
        let kubernetes = Kubernetes::new(urls, &credentials(cluster)?)?;
        let server = |(address, tunnel): (K3sAddress, Tunnel)| {
            Ok(Server { address, api: kubernetes.api_server(&tunnel.url)?, tunnel })
        };
        let mut servers = tunnels.into_iter().map(server).collect::<Result<Vec<_>>>()?;
        let endpoint = servers.pop().expect("the endpoint came last");
        Ok(Self { servers, endpoint, kubernetes })
    }

    /// Asks all servers, and takes the first that answers.
    async fn read<'a, T, F>(&'a self, ask: impl Fn(&'a ApiServer) -> F) -> Result<(T, &'a Server)>
    where
        F: Future<Output = Result<T>> + Send + 'a,
    {
        let mut tries = Vec::new();
        for server in self.servers.iter().chain([&self.endpoint]) {
            let answer = ask(&server.api);
            tries.push(async move { Ok((server.explain(answer.await)?, server)) }.boxed());
        }
        select_ok(tries).await.map(|(answer, _)| answer)
    }

    pub async fn node(&self, name: &str) -> Result<Option<NodeObject>> {
        Ok(self.read(|api| api.node(name)).await?.0.map(NodeObject))
    }

    /// When a kubelet last renewed its Lease, by its own clock.
    pub async fn lease_renewal(&self, name: &str) -> Result<Option<String>> {
        let (lease, _) = self.read(|api| api.node_lease(name)).await?;
        Ok(lease.and_then(|lease| Some(lease.spec?.renew_time?.0.to_string())))
    }

    /// The Nodes that have a role, such as `etcd`.
    pub async fn nodes_with_role(&self, role: &str) -> Result<Vec<NodeObject>> {
        let label = format!("node-role.kubernetes.io/{role}");
        let (nodes, _) = self.read(|api| api.nodes_with_label(&label)).await?;
        Ok(nodes.into_iter().map(NodeObject).collect())
    }

    /// A node that never got as far as registering leaves its password behind, and the next
    /// machine of that name would be refused for ever.
    pub async fn forget_password(&self, name: &str) -> Result<()> {
        let (None, server) = self.read(|api| api.node(name)).await? else {
            return Err(Error::new(
                Kind::Unavailable,
                format!("a Node named {name} still exists in Kubernetes"),
            ));
        };
        let (secret, what) =
            (format!("{name}.node-password.k3s"), "deleting the node's old password");
        server.explain(server.api.delete_secret("kube-system", &secret, what).await)
    }

    pub async fn mark(
        &self,
        name: &str,
        patch: impl FnOnce(&NodeObject) -> Option<serde_json::Value>,
    ) -> Result<()> {
        let (node, server) = self.read(|api| api.node(name)).await?;
        let Some(patch) = node.and_then(|node| patch(&NodeObject(node))) else {
            return Ok(());
        };
        server.explain(server.api.patch_node(name, &patch, "setting the labels and taints").await)
    }
}

impl Server {
    /// The client sees only the near end of the tunnel, which knows better why nothing answered.
    fn explain<T>(&self, reply: Result<T>) -> Result<T> {
        reply.map_err(|error| match self.tunnel.failure() {
            _ if !error.is_outage() => error,
            Some(why) => error.with_message(why),
            None => error.context(format!("no answer from {}", self.address)),
        })
    }

    pub async fn health(&self) -> Health {
        match self.explain(self.api.readyz().await) {
            Ok(()) => Health::Ready,
            Err(error) if error.is_outage() => Health::Absent(error.message),
            Err(error) => Health::NotReady(error.message),
        }
    }
}
