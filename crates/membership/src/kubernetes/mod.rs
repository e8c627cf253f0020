//! Nodes, pods and manifests, through whichever control plane answers.

mod readiness;

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::FutureExt;
use futures_util::future::select_ok;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DynamicObject, EvictParams, GroupVersionKind, ListParams, Patch, PatchParams};
use kube::discovery::{Scope, pinned_kind};
use kube::{Api, Client, Config, ResourceExt};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use slipway_wait::{Deadline, GaveUp};

pub use self::readiness::Readiness;
use crate::{Failure, NodeObject, Version};

/// Marks a cordon as ours, so that a later apply lifts it and leaves an operator's alone.
pub const CORDON_MARK: &str = "slipway/cordoned";
const MIRROR_POD: &str = "kubernetes.io/config.mirror";
const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const REPLY_LIMIT: Duration = Duration::from_secs(15);

/// PEM texts.
pub struct Credentials {
    pub ca: String,
    pub certificate: String,
    pub key: SecretString,
}

pub struct Kubernetes {
    servers: Vec<(String, Client)>,
    /// Those of every client, but for its URL.
    settings: Config,
}

fn client_of(url: hyper::Uri, settings: &Config) -> kube::Result<Client> {
    let mut config = settings.clone();
    config.cluster_url = url;
    Client::try_from(config)
}

fn passing(error: kube::Error) -> Failure {
    Failure::Passing(match error {
        kube::Error::Api(status) => format!("Kubernetes says: {}", status.message),
        error => format!("the Kubernetes API does not answer: {error}"),
    })
}

fn is_missing(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.code == 404)
}

impl Kubernetes {
    /// Each server is a control plane's declared address, and the URL of its API server. The
    /// cluster's endpoint is no use here: it may lead to the very node that is being changed.
    pub fn new(
        servers: impl IntoIterator<Item = (String, String)>,
        credentials: &Credentials,
    ) -> Result<Self, String> {
        let roots = pem::parse_many(&credentials.ca).map_err(|cause| format!("the CA: {cause}"))?;
        let mut settings = Config::new(Default::default());
        settings.root_cert = Some(roots.iter().map(|root| root.contents().to_vec()).collect());
        // Every API server has this name, whatever address leads to it.
        settings.tls_server_name = Some("kubernetes".into());
        settings.connect_timeout = Some(CONNECT_LIMIT);
        settings.read_timeout = Some(REPLY_LIMIT);
        // A refused eviction is a 429, which is an answer and not a reason to ask again.
        settings.default_retry = false;
        let login = &mut settings.auth_info;
        login.client_certificate_data = Some(BASE64_STANDARD.encode(&credentials.certificate));
        login.client_key_data =
            Some(BASE64_STANDARD.encode(credentials.key.expose_secret()).into());
        let connect = |(address, url): (String, String)| {
            let cluster_url = url.parse().map_err(|cause| format!("{url}: {cause}"))?;
            Ok((address, client_of(cluster_url, &settings).map_err(|cause| cause.to_string())?))
        };
        let servers = servers.into_iter().map(connect).collect::<Result<_, String>>()?;
        Ok(Self { servers, settings })
    }

    /// Asks all servers, and takes the first that answers.
    async fn read<T, F>(&self, ask: impl Fn(Client) -> F) -> Result<(T, Client), Failure>
    where
        F: Future<Output = kube::Result<T>> + Send,
    {
        if self.servers.is_empty() {
            return Err(Failure::Passing("no API server is known".into()));
        }
        let tries = self.servers.iter().map(|(_, client)| {
            let answer = ask(client.clone());
            async move { Ok((answer.await?, client.clone())) }.boxed()
        });
        select_ok(tries).await.map(|(answer, _)| answer).map_err(passing)
    }

    /// A Node, and a client whose server is up and reaches its datastore.
    pub async fn find_node(&self, name: &str) -> Result<(Option<Node>, Client), Failure> {
        self.read(|client| async { Api::<Node>::all(client).get_opt(name).await }).await
    }

    pub async fn nodes(&self) -> Result<(Vec<Node>, Client), Failure> {
        let all = ListParams::default();
        self.read(|client| async { Ok(Api::<Node>::all(client).list(&all).await?.items) }).await
    }

    pub async fn pod(&self, namespace: &str, name: &str) -> Result<Option<Pod>, Failure> {
        let get = |client| async { Api::<Pod>::namespaced(client, namespace).get_opt(name).await };
        Ok(self.read(get).await?.0)
    }

    /// The version of the API server at a control plane's address.
    pub async fn server_version(&self, address: &str) -> Option<Version> {
        let (_, client) = self.servers.iter().find(|(own, _)| own == address)?;
        Version::of(&client.apiserver_version().await.ok()?.git_version)
    }

    /// Succeeds only once the Node is gone. k3s puts finalizers on each, and the controller that
    /// lifts them may first have to be elected.
    pub async fn delete_node(&self, name: &str) -> Result<(), Failure> {
        let (_, client) = self.find_node(name).await?;
        let staying = match Api::<Node>::all(client).delete(name, &Default::default()).await {
            Err(error) if is_missing(&error) => None,
            reply => reply.map_err(passing)?.left(),
        };
        match staying.as_ref().map(Node::finalizers) {
            None | Some([]) => Ok(()),
            Some(finalizers) => Err(Failure::Passing(format!(
                "Node {name} is deleted, but waits for its finalizers: {}",
                finalizers.join(", ")
            ))),
        }
    }

    pub(crate) async fn uncordon(&self, name: &str) -> Result<(), Failure> {
        match self.find_node(name).await? {
            (Some(node), client) if node.annotations().contains_key(CORDON_MARK) => {
                set_cordon(client, name, false).await
            }
            _ => Ok(()),
        }
    }

    /// Cordons a Node and evicts its pods. With no other Node to take them, it does neither.
    pub(crate) async fn drain(&self, name: &str, deadline: &Deadline) -> Result<(), GaveUp> {
        let mut wait = deadline.waiting_for(format!("the pods of Node {name} to go"));
        while let Err(held_up) = wait.race(self.evict(name)).await? {
            wait.pause(held_up).await?;
        }
        Ok(())
    }

    async fn evict(&self, name: &str) -> Result<(), Failure> {
        let (nodes, client) = self.nodes().await?;
        let own = nodes.iter().find(|node| node.name_any() == name).filter(|_| nodes.len() > 1);
        let Some(own) = own else { return Ok(()) };
        if own.spec.as_ref().and_then(|spec| spec.unschedulable) != Some(true) {
            set_cordon(client.clone(), name, true).await?;
        }
        let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
        let pods = Api::<Pod>::all(client.clone()).list(&on_node).await.map_err(passing)?;
        let mut left = Vec::new();
        for pod in pods.iter().filter(|pod| must_move(pod)) {
            let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
            let api = Api::<Pod>::namespaced(client.clone(), &namespace);
            let state = match pod.metadata.deletion_timestamp {
                Some(_) => "is stopping".into(),
                None => match api.evict(&name, &EvictParams::default()).await {
                    Ok(_) => "is stopping".into(),
                    Err(error) if is_missing(&error) => continue,
                    Err(kube::Error::Api(refusal)) => {
                        // The causes name the PodDisruptionBudget.
                        let causes = refusal.details.iter().flat_map(|details| &details.causes);
                        let causes: Vec<_> = causes.map(|cause| cause.message.as_str()).collect();
                        format!("cannot be evicted: {} {}", refusal.message, causes.join(" "))
                    }
                    Err(error) => return Err(passing(error)),
                },
            };
            left.push(format!("pod {namespace}/{name} {state}"));
        }
        if left.is_empty() { Ok(()) } else { Err(Failure::Passing(left.join("; "))) }
    }

    /// Applies objects on the server's side, in order, as the field manager `manager`.
    pub async fn apply(&self, objects: &[Value], manager: &str) -> Result<(), Failure> {
        let (_, client) = self.nodes().await?;
        for object in objects {
            let malformed =
                |cause: String| Failure::Lasting(format!("A manifest is malformed: {cause}"));
            let object: DynamicObject =
                serde_json::from_value(object.clone()).map_err(|it| malformed(it.to_string()))?;
            let kind = GroupVersionKind::try_from(object.types.clone().unwrap_or_default())
                .map_err(|it| malformed(it.to_string()))?;
            let (resource, traits) = pinned_kind(&client, &kind).await.map_err(passing)?;
            let api = match (traits.scope, object.namespace()) {
                (Scope::Cluster, _) => Api::<DynamicObject>::all_with(client.clone(), &resource),
                (_, namespace) => {
                    let namespace = namespace.as_deref().unwrap_or("default");
                    Api::namespaced_with(client.clone(), namespace, &resource)
                }
            };
            let (name, as_manager) = (object.name_any(), PatchParams::apply(manager).force());
            match api.patch(&name, &as_manager, &Patch::Apply(&object)).await {
                Err(kube::Error::Api(status)) if matches!(status.code, 400 | 422) => {
                    return Err(Failure::Lasting(format!(
                        "{} {name}: {}",
                        kind.kind, status.message
                    )));
                }
                patched => drop(patched.map_err(passing)?),
            }
        }
        Ok(())
    }
}

async fn set_cordon(client: Client, name: &str, cordoned: bool) -> Result<(), Failure> {
    let patch = Patch::Merge(json!({
        "metadata": { "annotations": { CORDON_MARK: cordoned.then_some("true") } },
        "spec": { "unschedulable": cordoned.then_some(true) },
    }));
    Api::<Node>::all(client)
        .patch(name, &PatchParams::default(), &patch)
        .await
        .map(drop)
        .map_err(passing)
}

/// A DaemonSet's pod would come straight back, and a static or finished one has nowhere to go.
fn must_move(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    !matches!(phase, Some("Succeeded" | "Failed"))
        && !pod.annotations().contains_key(MIRROR_POD)
        && !pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet")
}

impl NodeObject {
    pub fn of(node: &Node, target_address: &str) -> Self {
        let status = node.status.clone().unwrap_or_default();
        let mut conditions = status.conditions.into_iter().flatten();
        Self {
            is_ready: conditions.any(|it| it.type_ == "Ready" && it.status == "True"),
            is_at_target: status.addresses.iter().flatten().any(|it| it.address == target_address),
            is_cordoned_by_us: node.annotations().contains_key(CORDON_MARK),
            kubelet: status.node_info.and_then(|info| Version::of(&info.kubelet_version)),
        }
    }
}
