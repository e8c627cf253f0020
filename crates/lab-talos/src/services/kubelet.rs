//! A simulated kubelet. It logs in, registers its Node and keeps it and its pods current.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{node_object, pods};
use crate::Node;
use crate::clients::kubernetes::{Kubernetes, Login};
use crate::manifests::KUBE_PROXY;
use crate::pki::{self, Authority, Identity, Subject};
use crate::state::State;

const ID: &str = "kubelet";
const RETRY: Duration = Duration::from_millis(250);
const SYNC_PERIOD: Duration = Duration::from_secs(1);

pub(super) async fn run(node: &Node) -> Infallible {
    let inputs = |state: &State| {
        let (machine, cluster) = (&state.boot.config.machine, &state.boot.config.cluster);
        let trust = (cluster.token.clone(), cluster.ca.clone(), cluster.accepted_cas.clone());
        (state.nodename(), machine.kubelet.clone(), trust)
    };
    node.follow(inputs, |(name, ..)| serve(node, name)).await
}

async fn serve(node: &Node, name: String) {
    node.update(|state| state.boot.kubernetes_node = None);
    let config = node.config();
    if let Err(error) = node.site.tools.pull(&config.kubelet_image()) {
        return node.set_failed(ID, &error);
    }
    node.set_up(ID);
    if config.machine.kubelet.skip_node_registration == Some(true) {
        return;
    }
    // A real kubelet too registers only when it starts, so a deleted Node stays deleted.
    let client = loop {
        match register(node, &name).await {
            Ok(client) => break client,
            Err(error) => node.note(error.context("kubelet cannot register")),
        }
        sleep(RETRY).await;
    };
    loop {
        let before = node.read(|state| {
            (state.boot.stage, state.boot.config.text.clone(), state.boot.api_server)
        });
        if let Err(error) = sync(node, &name, &client).await {
            node.note(error.context("cannot update the Node"));
        }
        let changed = node.until(|state| {
            state.boot.stage != before.0
                || state.boot.config.text != before.1
                || state.boot.api_server != before.2
        });
        timeout(SYNC_PERIOD, changed).await.ok();
    }
}

async fn register(node: &Node, name: &str) -> Result<Kubernetes> {
    let key = (name.to_owned(), node.config().cluster.ca.crt.to_string());
    let identity = match node.read(|state| state.disk.kubelet_identities.get(&key).cloned()) {
        Some(identity) => identity,
        None => request_certificate(node, name).await?,
    };
    let client = Kubernetes::new(node, Login::Certificate(&identity))?;
    node.update(|state| state.disk.kubelet_identities.insert(key, identity));
    client.create("/api/v1/nodes", &node_object::new(name)).await?;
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
    node.site.nodes().into_iter().find(|other| {
        other.read(State::serves_kubernetes)
            && pki::certificate(&other.config().cluster.ca.crt)
                .is_ok_and(|ca| trusted.contains(&ca))
    })
}

async fn sync(node: &Node, name: &str, kubelet: &Kubernetes) -> Result<()> {
    let path = format!("/api/v1/nodes/{name}");
    let Some(mut object) = kubelet.get(&path).await? else {
        node.update(|state| state.boot.kubernetes_node = None);
        return Ok(());
    };
    let has_network =
        node_object::ready_status(&object) == Some("True") || has_network(node).await?;
    if let Some(patch) = node.read(|state| node_object::status_patch(state, &object, has_network)) {
        object = kubelet.merge(&format!("{path}/status"), &patch).await?;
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
    pods::sync(node, kubelet, &object).await.and(refusal)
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
