//! Asking one API server, and no other, whether it serves.

use std::io::ErrorKind;
use std::net::IpAddr;

use hyper::Uri;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Api;
use slipway_api::{Error, Kind, Result};
use slipway_version::Version;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::client::{CONNECT_LIMIT, client_of};
use crate::{Kubernetes, get_text};

const HTTPS_PORT: u16 = 443;

#[derive(Debug, Clone)]
pub enum Readiness {
    /// It passes `/readyz`, and is of this version.
    Ready(Option<Version>),
    /// Something listens, and says this.
    NotReady(String),
    /// The machine is there, and nothing listens.
    Refused,
    /// Nothing came back, which says more about the network than about the server.
    OutOfReach(String),
}

impl Kubernetes {
    pub async fn readiness(&self, url: &str) -> Readiness {
        let cluster_url: Uri = match url.parse() {
            Ok(url) => url,
            Err(cause) => return Readiness::OutOfReach(format!("{url}: {cause}")),
        };
        let host = cluster_url.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = cluster_url.port_u16().unwrap_or(HTTPS_PORT);
        match timeout(CONNECT_LIMIT, TcpStream::connect((host, port))).await {
            Ok(Ok(_)) => {}
            Ok(Err(cause)) if cause.kind() == ErrorKind::ConnectionRefused => {
                return Readiness::Refused;
            }
            Ok(Err(cause)) => {
                return Readiness::OutOfReach(Error::from_cause(Kind::Unreachable, cause).message);
            }
            Err(_) => return Readiness::OutOfReach("the connection timed out".into()),
        }
        let ask = async {
            let client = client_of(cluster_url, &self.settings)?;
            get_text(&client, "/readyz").await?;
            client.apiserver_version().await
        };
        match ask.await {
            Ok(info) => Readiness::Ready(Version::of(&info.git_version)),
            Err(kube::Error::Api(status)) => Readiness::NotReady(failed_checks(&status.message)),
            Err(cause) => Readiness::NotReady(Error::from_cause(Kind::Uncertain, cause).message),
        }
    }

    /// The addresses behind the `kubernetes` Service. An API server adds its own once it passes
    /// `/readyz`, and takes it out when it stops.
    pub async fn api_server_addresses(&self) -> Result<Vec<IpAddr>> {
        let get = |client| async {
            Api::<EndpointSlice>::namespaced(client, "default").get_opt("kubernetes").await
        };
        let endpoints = self.read(get).await?.0.into_iter().flat_map(|slice| slice.endpoints);
        Ok(endpoints.flat_map(|it| it.addresses).filter_map(|it| it.parse().ok()).collect())
    }
}

/// `/readyz` lists every check, with `[-]` before those that fail.
fn failed_checks(reply: &str) -> String {
    let failed = reply.lines().filter_map(|line| line.strip_prefix("[-]"));
    let names: Vec<_> = failed.filter_map(|line| line.split_whitespace().next()).collect();
    match names.as_slice() {
        [] => reply.lines().last().unwrap_or_default().into(),
        _ => format!("these /readyz checks fail: {}", names.join(", ")),
    }
}
