//! The API servers of a cluster, as one of its nodes reaches them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use reqwest::{Method, StatusCode};
use serde_json::{Map, Value, json};
use slipway_kubernetes::{Kubernetes, KubernetesCredentials};

use crate::route::Tunnel;
use crate::{Address, Cluster, Credential, Error, Extras, Host, Https, Result, Taint, Version};

/// Of the certificates that an operation makes for itself. They never leave the process.
pub(crate) const LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub(crate) struct Api {
    /// The declared servers, and then the outgoing ones.
    pub servers: Vec<Server>,
    pub endpoint: Server,
    pub kubernetes: Kubernetes,
}

pub(crate) struct Server {
    pub address: Address,
    https: Https,
    tunnel: Tunnel,
}

pub(crate) enum Health {
    /// Nothing that holds this cluster's keys answers.
    Absent(String),
    NotReady(String),
    Ready,
}

/// A Node object.
#[derive(Clone)]
pub(crate) struct Registered(Value);

impl Api {
    pub async fn open(node: &Arc<Host>, cluster: &Cluster, outgoing: &[Address]) -> Result<Self> {
        let pair = cluster.issue("slipway", "system:masters", LIFETIME)?;
        let ca = cluster.authorities.server();
        let mut servers = Vec::new();
        let urls = cluster.servers.iter().chain(outgoing).map(|server| cluster.url_of(server));
        for url in urls.chain([cluster.endpoint.clone()]) {
            let tunnel = Tunnel::open(node.clone(), url.clone()).await?;
            let https =
                Https::verified(&tunnel.url, Some(&ca), Some(Credential::Certificate(&pair)))?;
            servers.push(Server { address: url.host, https, tunnel });
        }
        let urls = servers.iter().map(|it| (it.address.to_string(), it.tunnel.url.clone()));
        let credentials = KubernetesCredentials {
            ca: ca.to_string(),
            certificate: pair.certificate,
            key: pair.key,
        };
        let kubernetes =
            Kubernetes::new(urls, &credentials).map_err(|it| Error::Invalid(it.message))?;
        let endpoint = servers.pop().expect("the endpoint came last");
        Ok(Self { servers, endpoint, kubernetes })
    }

    /// An object, or `None` if there is no such thing, from the first server that answers.
    async fn get(&self, path: &str) -> Result<(Option<Value>, &Server)> {
        let tries = self.servers.iter().chain([&self.endpoint]).map(|server| {
            Box::pin(async move {
                match server.request(Method::GET, path, None).await? {
                    reply if reply.status == StatusCode::NOT_FOUND => Ok((None, server)),
                    reply => Ok((Some(reply.success(path)?.json()), server)),
                }
            })
        });
        select_ok(tries).await.map(|(found, _)| found)
    }

    pub async fn node(&self, name: &str) -> Result<Option<Registered>> {
        Ok(self.get(&format!("/api/v1/nodes/{name}")).await?.0.map(Registered))
    }

    /// When a kubelet last renewed its Lease, by its own clock.
    pub async fn lease_renewal(&self, name: &str) -> Result<Option<String>> {
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}");
        let lease = self.get(&path).await?.0.unwrap_or_default();
        Ok(lease["spec"]["renewTime"].as_str().map(String::from))
    }

    /// The Nodes that have a role, such as `etcd`.
    pub async fn nodes_with_role(&self, role: &str) -> Result<Vec<Registered>> {
        let path = format!("/api/v1/nodes?labelSelector=node-role.kubernetes.io%2F{role}");
        let list = self.get(&path).await?.0.unwrap_or_default();
        Ok(list["items"].as_array().into_iter().flatten().cloned().map(Registered).collect())
    }

    /// A node that never got as far as registering leaves its password behind, and the next
    /// machine of that name would be refused for ever.
    pub async fn forget_password(&self, name: &str) -> Result<()> {
        let (None, server) = self.get(&format!("/api/v1/nodes/{name}")).await? else {
            return Err(Error::Unavailable(format!("there is still a Node {name}")));
        };
        let path = format!("/api/v1/namespaces/kube-system/secrets/{name}.node-password.k3s");
        match server.request(Method::DELETE, &path, None).await? {
            reply if reply.status == StatusCode::NOT_FOUND => Ok(()),
            reply => reply.success("deleting the node's old password").map(drop),
        }
    }

    pub async fn mark(&self, name: &str, before: &Extras, wanted: &Extras) -> Result<()> {
        let path = format!("/api/v1/nodes/{name}");
        let (node, server) = self.get(&path).await?;
        let Some(patch) = node.and_then(|node| Registered(node).patch(before, wanted)) else {
            return Ok(());
        };
        let reply = server.request(Method::PATCH, &path, Some(&patch)).await?;
        let is_refused = matches!(reply.status.as_u16(), 400 | 403 | 422);
        match reply.success("setting the labels and taints") {
            Err(refusal) if is_refused => Err(Error::Failed(refusal.to_string())),
            outcome => outcome.map(drop),
        }
    }
}

impl Server {
    async fn request(
        &self,
        method: Method,
        path: &str,
        patch: Option<&Value>,
    ) -> Result<crate::https::Reply> {
        self.https.request(method, path, patch).await.map_err(|error| {
            let why = error.to_string().replace(&self.tunnel.url, self.address.as_str());
            Error::Unavailable(self.tunnel.failure().unwrap_or(why))
        })
    }

    pub async fn health(&self) -> Health {
        match self.request(Method::GET, "/readyz", None).await {
            Ok(reply) => match reply.success("/readyz") {
                Ok(_) => Health::Ready,
                Err(why) => Health::NotReady(why.to_string()),
            },
            Err(why) => Health::Absent(why.to_string()),
        }
    }

    pub async fn version(&self) -> Option<slipway_version::Version> {
        let reply = self.request(Method::GET, "/version", None).await.ok()?;
        slipway_version::Version::of(reply.json()["gitVersion"].as_str()?)
    }
}

impl Registered {
    pub(crate) fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][key].as_str()
    }

    /// The version that really runs.
    pub fn version(&self) -> Option<Version> {
        self.0["status"]["nodeInfo"]["kubeletVersion"].as_str()?.parse().ok()
    }

    pub(crate) fn condition(&self, kind: &str) -> &Value {
        let conditions = self.0["status"]["conditions"].as_array().into_iter().flatten();
        conditions.into_iter().find(|it| it["type"] == kind).unwrap_or(&Value::Null)
    }

    /// Why it is not Ready, unless it only waits for a CNI, which may be installed after it.
    pub fn problem(&self) -> Option<String> {
        let ready = self.condition("Ready");
        let message = ready["message"].as_str().unwrap_or("it has not reported yet");
        // A kubelet that has several complaints lists them in brackets.
        let lacks_cni = ready["status"] == "False"
            && message.contains("NetworkPluginNotReady")
            && !message.starts_with('[');
        (ready["status"] != "True" && !lacks_cni)
            .then(|| format!("its Node is not Ready: {message}"))
    }

    pub fn is_cordoned_by_us(&self) -> bool {
        self.annotation(slipway_kubernetes::CORDON_MARK).is_some()
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        serde_json::from_value(self.0["metadata"]["labels"].clone()).unwrap_or_default()
    }

    pub fn taints(&self) -> Vec<Taint> {
        self.raw_taints().iter().map(taint).collect()
    }

    fn raw_taints(&self) -> &[Value] {
        self.0["spec"]["taints"].as_array().map_or(&[], Vec::as_slice)
    }

    /// Touches only what `before` or `wanted` names. `None` if all is as wanted.
    pub(crate) fn patch(&self, before: &Extras, wanted: &Extras) -> Option<Value> {
        let present = self.labels();
        let keys = before.labels.keys().chain(wanted.labels.keys());
        let labels: Map<_, _> = (keys.filter(|key| present.get(*key) != wanted.labels.get(*key)))
            .map(|key| (key.clone(), json!(wanted.labels.get(key))))
            .collect();

        let is_kept = |raw: &&Value| {
            let (own, mut ours) = (taint(raw), before.taints.iter().chain(&wanted.taints));
            wanted.taints.contains(&own) || !ours.any(|it| it.same_slot(&own))
        };
        let missing = wanted.taints.iter().filter(|it| !self.taints().contains(it));
        let missing =
            missing.map(|it| json!({ "key": it.key, "value": it.value, "effect": it.effect }));
        let taints: Vec<_> =
            self.raw_taints().iter().filter(is_kept).cloned().chain(missing).collect();

        // The list is replaced whole, so the version guards against losing another's taint.
        let version = &self.0["metadata"]["resourceVersion"];
        (!labels.is_empty() || taints != self.raw_taints()).then(|| {
            json!({
                "metadata": { "resourceVersion": version, "labels": labels },
                "spec": { "taints": taints },
            })
        })
    }
}

fn taint(raw: &Value) -> Taint {
    let text = |key| raw[key].as_str().unwrap_or_default().to_owned();
    Taint { key: text("key"), value: text("value"), effect: text("effect") }
}
