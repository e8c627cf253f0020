//! The Node: the kubelet registers it and reports on it, and Talos watches it and keeps its labels,
//! taints and cordon, whether or not the kubelet runs.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use super::lease::Lease;
use super::mirrors;
use crate::clients::kubernetes::{Kubernetes, Login};
use crate::manifests::KUBE_PROXY;
use crate::pki::{self, Authority, Identity, Subject};
use crate::state::{KUBELET, State};
use crate::{Node, node_object, times};

const RETRY: Duration = Duration::from_millis(250);
const SYNC_PERIOD: Duration = Duration::from_secs(1);

pub(super) async fn run(node: &Node) -> Infallible {
    let inputs = |state: &State| {
        let is_skipped = state.boot.config.machine.kubelet.skip_node_registration == Some(true);
        (state.nodename(), is_skipped, state.boot.rendered.kubelet_secrets.version)
    };
    let keep = |(name, is_skipped, _): (String, bool, u64)| async move {
        node.update(|state| state.boot.kubernetes_node = None);
        if !is_skipped {
            keep_node(node, &name).await;
        }
    };
    node.follow(inputs, keep).await
}

async fn keep_node(node: &Node, name: &str) {
    let kubelet_pid = |state: &State| {
        state.boot.kubelet.live.as_ref().filter(|live| live.nodename == name).map(|live| live.pid)
    };
    let news = |state: &State| {
        let boot = &state.boot;
        let pods = (boot.is_api_server_ready, boot.kubelet.pod_changes);
        (kubelet_pid(state), boot.stage, boot.config.identity(), pods)
    };
    let login = |identity| Kubernetes::new(node, Login::Certificate(&identity)).ok();
    let (mut client, mut registered_by) = (saved_identity(node, name).and_then(login), None);
    let mut lease = Lease::default();
    loop {
        let before = node.read(news);
        let pid = before.0;
        // A real kubelet too registers only when it starts, so a deleted Node stays deleted.
        if pid.is_some() && pid != registered_by {
            match register(node, name).await {
                Ok(registered) => (client, registered_by) = (Some(registered), pid),
                Err(error) => {
                    node.log(
                        KUBELET,
                        &format!("Unable to register node with API server: {error:#}"),
                    );
                    node.note(error.context("kubelet cannot register"));
                    sleep(RETRY).await;
                    continue;
                }
            }
        }
        if let Some(client) = &client
            && let Err(error) = sync(node, name, client, pid.map(|_| &mut lease)).await
        {
            node.note(error.context("cannot update the Node"));
        }
        timeout(SYNC_PERIOD, node.until(|state| news(state) != before)).await.ok();
    }
}

fn identity_key(node: &Node, name: &str) -> (String, String) {
    (name.to_owned(), node.config().cluster.ca.crt.to_string())
}

fn saved_identity(node: &Node, name: &str) -> Option<Identity> {
    let key = identity_key(node, name);
    node.read(|state| state.disk.kubelet_identities.get(&key).cloned())
}

async fn register(node: &Node, name: &str) -> Result<Kubernetes> {
    let key = identity_key(node, name);
    let identity = match saved_identity(node, name) {
        Some(identity) => identity,
        None => request_certificate(node, name).await?,
    };
    let client = Kubernetes::new(node, Login::Certificate(&identity))?;
    node.update(|state| state.disk.kubelet_identities.insert(key, identity));
    client.create("/api/v1/nodes", &node.read(|state| node_object::new(state, name))).await?;
    Ok(client)
}

/// The API server judges the token. The lab then signs in the controller manager's place.
async fn request_certificate(node: &Node, name: &str) -> Result<Identity> {
    let config = node.config();
    let user = format!("system:node:{name}");
    let request =
        rcgen::CertificateParams::default().serialize_request(&rcgen::KeyPair::generate()?)?;
    let request = json!({
        "metadata": {"generateName": "csr-"},
        "spec": {
            "request": BASE64_STANDARD.encode(request.pem()?),
            "signerName": "kubernetes.io/kube-apiserver-client-kubelet",
            "usages": ["digital signature", "client auth"],
        },
    });
    Kubernetes::new(node, Login::Token(&config.cluster.token))?
        .create("/apis/certificates.k8s.io/v1/certificatesigningrequests?dryRun=All", &request)
        .await?;

    let signer = control_plane(node).context("no control plane can sign the certificate")?;
    let subject = Subject { name: &user, group: Some("system:nodes"), ..Subject::default() };
    Authority::load(&signer.config().cluster.ca, "cluster.ca")?.issue(subject)
}

/// A live control plane of the cluster whose CA this node trusts.
fn control_plane(node: &Node) -> Option<Node> {
    let trusted = node.config().trusted_kubernetes_cas().ok()?;
    Node::all(&node.site).into_iter().find(|other| {
        other.read(State::serves_kubernetes)
            && pki::certificate(&other.config().cluster.ca.crt)
                .is_ok_and(|ca| trusted.contains(&ca))
    })
}

/// There is a `lease` while the kubelet runs.
async fn sync(
    node: &Node,
    name: &str,
    kubelet: &Kubernetes,
    lease: Option<&mut Lease>,
) -> Result<()> {
    let (path, is_live) = (format!("/api/v1/nodes/{name}"), lease.is_some());
    let Some(mut object) = kubelet.get(&path).await? else {
        node.update(|state| state.boot.kubernetes_node = None);
        return Ok(());
    };
    if let Some(lease) = lease.filter(|_| node.site.inventory().runs_controllers) {
        lease.renew_if_due(kubelet, &object).await?;
    }
    if is_live {
        if object["status"]["nodeInfo"]["bootID"] != node.read(|state| state.boot.id.clone()) {
            post_status(node, kubelet, &path, &mut object, false).await?;
            node.pause(times::POD_NETWORK).await;
        }
        let has_network =
            node_object::ready_status(&object) == Some("True") || has_network(node).await?;
        post_status(node, kubelet, &path, &mut object, has_network).await?;
    }

    let mut refusal = Ok(());
    if let Some(patch) = node.read(|state| node_object::settings_patch(state, &object)) {
        // A worker has only the kubelet's rights, which do not reach to roles or taints.
        let admin =
            node.config().is_control_plane().then(|| Kubernetes::admin(node)).transpose()?;
        refusal =
            admin.as_ref().unwrap_or(kubelet).merge(&path, &patch).await.map(|new| object = new);
    }
    node.update(|state| state.boot.kubernetes_node = Some(node_object::summary(&object)));
    if is_live {
        mirrors::sync(node, kubelet, &object).await?;
    }
    refusal
}

async fn post_status(
    node: &Node,
    kubelet: &Kubernetes,
    path: &str,
    object: &mut Value,
    has_network: bool,
) -> Result<()> {
    if let Some(patch) = node.read(|state| node_object::status_patch(state, object, has_network)) {
        *object = kubelet.merge(&format!("{path}/status"), &patch).await?;
        node.update(|state| state.boot.kubernetes_node = Some(node_object::summary(object)));
    }
    Ok(())
}

/// With `cni: none`, Nodes are not Ready until something that could be a CNI is deployed.
async fn has_network(node: &Node) -> Result<bool> {
    let control_plane = control_plane(node).context("no control plane is ready")?;
    let cluster = &control_plane.config().cluster;
    if &*cluster.network.cni.name != "none"
        || !cluster.inline_manifests.is_empty()
        || !cluster.extra_manifests.is_empty()
    {
        return Ok(true);
    }
    let admin = Kubernetes::admin(&control_plane)?;
    let daemon_sets = admin.list("/apis/apps/v1/daemonsets?limit=2").await?;
    Ok(daemon_sets.iter().any(|it| it["metadata"]["name"] != KUBE_PROXY))
}
