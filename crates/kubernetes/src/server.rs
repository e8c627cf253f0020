//! Calls to one API server, for a caller that must know which of them answers.
//!
//! An error is `Uncertain` if the server gave no answer.

use std::time::Duration;

use hyper::{StatusCode, Uri};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Namespace, Node, Secret};
use kube::api::{ListParams, Patch};
use kube::core::Status;
use kube::{Api, Client};
use serde_json::Value;
use slipway_api::{Error, Kind, Result};
use slipway_version::Version;

use crate::client::client_of;
use crate::{Kubernetes, get_text, is_missing};

/// For connecting too, since the way may lead through SSH and a bastion.
const CALL_LIMIT: Duration = Duration::from_secs(10);

pub struct ApiServer(Client);

impl Kubernetes {
    /// The server at a URL, with this client's credentials.
    pub fn api_server(&self, url: &str) -> Result<ApiServer> {
        let mut settings = self.settings.clone();
        settings.connect_timeout = Some(CALL_LIMIT);
        let url = url.parse::<Uri>().map_err(|it| Error::from_cause(Kind::Invalid, it))?;
        client_of(url, &settings).map(ApiServer).map_err(|it| Error::from_cause(Kind::Invalid, it))
    }
}

impl ApiServer {
    pub async fn readyz(&self) -> Result<()> {
        call("/readyz", get_text(&self.0, "/readyz")).await.map(drop)
    }

    pub async fn version(&self) -> Option<Version> {
        Version::of(&call("/version", self.0.apiserver_version()).await.ok()?.git_version)
    }

    /// The UID of `kube-system`, which a copy of the cluster's data keeps. A new cluster has none
    /// for a moment.
    pub async fn cluster_uid(&self) -> Result<Option<String>> {
        let namespaces = Api::<Namespace>::all(self.0.clone());
        let found = call("/api/v1/namespaces/kube-system", namespaces.get("kube-system")).await;
        Ok(optional(found)?.and_then(|namespace| namespace.metadata.uid))
    }

    pub async fn node(&self, name: &str) -> Result<Option<Node>> {
        optional(call(&format!("/api/v1/nodes/{name}"), self.nodes().get(name)).await)
    }

    pub async fn nodes_with_label(&self, selector: &str) -> Result<Vec<Node>> {
        let labelled = ListParams::default().labels(selector);
        Ok(call("/api/v1/nodes", self.nodes().list(&labelled)).await?.items)
    }

    /// The Lease that a Node's kubelet renews.
    pub async fn node_lease(&self, name: &str) -> Result<Option<Lease>> {
        let leases = Api::<Lease>::namespaced(self.0.clone(), "kube-node-lease");
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/{name}");
        optional(call(&path, leases.get(name)).await)
    }

    /// Sends a merge patch. One that the server will never take is `Refused`. `what` names the
    /// change in an error.
    pub async fn patch_node(&self, name: &str, patch: &Value, what: &str) -> Result<()> {
        let (nodes, options, patch) = (self.nodes(), Default::default(), Patch::Merge(patch));
        let patched = call(what, nodes.patch(name, &options, &patch)).await;
        patched.map(drop).map_err(|error| match error.find_cause() {
            Some(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
                error.with_kind(Kind::Refused)
            }
            _ => error,
        })
    }

    /// Succeeds also if there is none. `what` names the change in an error.
    pub async fn delete_secret(&self, namespace: &str, name: &str, what: &str) -> Result<()> {
        let secrets = Api::<Secret>::namespaced(self.0.clone(), namespace);
        optional(call(what, secrets.delete(name, &Default::default())).await).map(drop)
    }

    fn nodes(&self) -> Api<Node> {
        Api::all(self.0.clone())
    }
}

async fn call<T>(what: &str, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    let reply = tokio::time::timeout(CALL_LIMIT, Box::pin(request)).await;
    let reply = reply.map_err(|_| Error::new(Kind::Uncertain, "operation timed out"))?;
    reply.map_err(|error| match &error {
        // An API server that is starting gives all sorts of refusals.
        kube::Error::Api(status) => {
            Error::new(Kind::Unavailable, refusal(what, status)).with_cause(error)
        }
        _ => Error::from_cause(Kind::Uncertain, error),
    })
}

fn optional<T>(reply: Result<T>) -> Result<Option<T>> {
    match reply {
        Err(error) if error.find_cause().is_some_and(is_missing) => Ok(None),
        reply => reply.map(Some),
    }
}

fn refusal(what: &str, status: &Status) -> String {
    let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    // `/readyz` lists every check, with `[-]` before those that fail.
    let failed_check = status.message.lines().find(|line| line.starts_with("[-]"));
    let words: String = match code {
        StatusCode::UNAUTHORIZED => "the server does not know the credential".into(),
        _ => failed_check.unwrap_or(&status.message).chars().take(300).collect(),
    };
    let colon = if words.is_empty() { "" } else { ": " };
    format!("{what} gave {code}{colon}{words}")
}
