//! How the nodes talk to etcd and kube-apiserver. Every request goes through [`Https::send`].

pub(crate) mod etcd;
pub(crate) mod kubernetes;

use std::net::SocketAddrV4;
use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::{Method, RequestBuilder, StatusCode};
use rustls::ClientConfig;
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::pki_types::CertificateDer;
use serde_json::Value;

use crate::pki::Identity;
use crate::tls;

/// A server that is still starting accepts connections and leaves the handshake unanswered.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

struct Https(reqwest::Client);

impl Https {
    fn new(trusted: &[CertificateDer<'static>], identity: Option<&Identity>) -> Result<Self> {
        // Offered a share of P-384, the pinned etcd spends more time on it than on all else.
        let provider = CryptoProvider { kx_groups: vec![kx_group::X25519], ..default_provider() };
        let tls = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(tls::roots(trusted)?);
        let tls = match identity {
            Some(own) => tls.with_client_auth_cert(vec![own.certificate.clone()], own.key())?,
            None => tls.with_no_client_auth(),
        };
        let client = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(REQUEST_TIMEOUT);
        Ok(Self(client.build()?))
    }

    /// Fails only when no reply came. A body that is not JSON reads as null, and a stream of
    /// several values as a list.
    async fn send(
        &self,
        server: SocketAddrV4,
        method: Method,
        path: &str,
        prepare: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<(StatusCode, Value)> {
        ensure!(server.ip().is_loopback(), "the lab does not dial {server}");
        let request = self.0.request(method, format!("https://{server}{path}"));
        let response = prepare(request).send().await?;
        let status = response.status();
        let body = response.bytes().await?;
        let values = serde_json::Deserializer::from_slice(&body).into_iter();
        let mut values: Vec<Value> = values.collect::<Result<_, _>>().unwrap_or_default();
        Ok((
            status,
            if values.len() > 1 { values.into() } else { values.pop().unwrap_or_default() },
        ))
    }
}
