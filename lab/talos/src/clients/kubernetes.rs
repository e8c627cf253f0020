//! The few calls that the nodes make to the Kubernetes API.

use std::net::SocketAddrV4;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use hyper::http::request::Parts;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, StatusCode};
use serde_json::Value;

use super::Https;
use crate::Node;
use crate::pki::{Authority, Identity, Subject};

pub(crate) enum Login<'a> {
    Certificate(&'a Identity),
    Token(&'a str),
}

pub(crate) struct Kubernetes {
    node: Node,
    https: Https,
    token: Option<String>,
    /// Otherwise, whichever answers of those that the node knows.
    only: Option<SocketAddrV4>,
}

impl Kubernetes {
    /// Trusts the CAs in the node's own config.
    pub fn new(node: &Node, login: Login) -> Result<Self> {
        let (identity, token) = match login {
            Login::Certificate(identity) => (Some(identity), None),
            Login::Token(token) => (None, Some(token.to_owned())),
        };
        let https = Https::new(&node.config().trusted_kubernetes_cas()?, identity)?;
        Ok(Self { node: node.clone(), https, token, only: None })
    }

    /// A control plane's access to its own API server.
    pub fn admin(node: &Node) -> Result<Self> {
        let subject =
            Subject { name: "talos:admin", group: Some("system:masters"), ..Subject::default() };
        let identity = Authority::load(&node.config().cluster.ca, "cluster.ca")?.issue(subject)?;
        let client = Self::new(node, Login::Certificate(&identity))?;
        Ok(Self { only: Some(node.api_server_address()), ..client })
    }

    pub async fn get(&self, path: &str) -> Result<Option<Value>> {
        self.send(Method::GET, path, None, Some(StatusCode::NOT_FOUND)).await
    }

    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        let items = self.get(path).await?.map(|mut list| list["items"].take());
        Ok(serde_json::from_value(items.unwrap_or_default())?)
    }

    /// Leaves an object that already exists as it is.
    pub async fn create(&self, path: &str, object: &Value) -> Result<()> {
        self.send(Method::POST, path, Some(object), Some(StatusCode::CONFLICT)).await.map(drop)
    }

    pub async fn delete(&self, path: &str, options: &Value) -> Result<()> {
        self.send(Method::DELETE, path, Some(options), Some(StatusCode::NOT_FOUND)).await.map(drop)
    }

    pub async fn merge(&self, path: &str, patch: &Value) -> Result<Value> {
        self.send(Method::PATCH, path, Some(patch), None).await.map(Option::unwrap_or_default)
    }

    /// Makes another client's request, and returns whatever the server answers.
    pub async fn relay(&self, head: Parts, body: Bytes) -> Result<(StatusCode, Value)> {
        let (server, path) = (self.node.api_server_address(), head.uri.to_string());
        let prepare = |request: reqwest::RequestBuilder| request.headers(head.headers).body(body);
        self.https.send(server, head.method, &path, prepare).await
    }

    async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        tolerated: Option<StatusCode>,
    ) -> Result<Option<Value>> {
        let mut failure = anyhow!("no API server is known at an address in the lab");
        for server in self.only.map_or_else(|| self.node.api_servers(), |only| vec![only]) {
            let sent = self.https.send(server, method.clone(), path, |mut request| {
                if let Some(token) = &self.token {
                    request = request.bearer_auth(token);
                }
                if method == Method::PATCH {
                    request = request.header(CONTENT_TYPE, "application/merge-patch+json");
                }
                body.into_iter().fold(request, reqwest::RequestBuilder::json)
            });
            match sent.await {
                Ok((status, reply)) if status.is_success() => return Ok(Some(reply)),
                Ok((status, _)) if Some(status) == tolerated => return Ok(None),
                Ok((status, reply)) => {
                    bail!(
                        "{method} {path}: {}",
                        reply["message"].as_str().unwrap_or(status.as_str())
                    )
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}
