//! Requests to an API as a user's own client makes them: by the URL's name, through the system's
//! proxy, and maybe before its CA is known. A client that verifies nothing cannot be given a
//! credential.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode};
use rustls::CertificateError;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use slipway_api::http::{HttpProxy, HttpSettings, read_body};
use slipway_api::tls::{
    ClientIdentity, ServerTrust, TlsSettings, certificate_error, describe_certificate_error,
};
use slipway_api::{Error, Kind, Result, Retry};
use slipway_pki::Pair;
use slipway_wait::Deadline;

use crate::{Bundle, Credential};

const REQUEST_LIMIT: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 1 << 20;

pub(crate) struct Https {
    client: Client,
    base: String,
    token: Option<SecretString>,
}

pub(crate) struct Reply {
    pub status: StatusCode,
    pub body: String,
}

impl Https {
    /// Sends no credential, and takes any certificate.
    pub fn unverified(base: &str) -> Result<Self> {
        Self::build(base, TlsSettings { trust: ServerTrust::Any, ..Default::default() }, None)
    }

    /// Checks the server's certificate and name against `ca`, or else against the system's roots.
    pub fn verified(
        base: &str,
        ca: Option<&Bundle>,
        credential: Option<Credential<'_>>,
    ) -> Result<Self> {
        let mut tls =
            TlsSettings { trust: ca.map(Bundle::trust).unwrap_or_default(), ..Default::default() };
        match credential {
            Some(Credential::Certificate(pair)) => {
                let identity =
                    ClientIdentity::from_pem(&pair.certificate, pair.key.expose_secret());
                tls.identity = Some(identity.map_err(|it| it.context("cannot use a certificate"))?);
                Self::build(base, tls, None)
            }
            Some(Credential::Token(token)) => Self::build(base, tls, Some(token.clone())),
            None => Self::build(base, tls, None),
        }
    }

    fn build(base: &str, tls: TlsSettings, token: Option<SecretString>) -> Result<Self> {
        let is_local = ["127.", "localhost:", "[::1]"]
            .iter()
            .any(|host| base.trim_start_matches("https://").starts_with(host));
        // Like Go's client, which never asks a proxy for this machine.
        let proxy = if is_local { HttpProxy::Direct } else { HttpProxy::System };
        let timeout = Some(REQUEST_LIMIT);
        let settings = HttpSettings { tls, proxy, https_only: true, timeout, ..Default::default() };
        Ok(Self { client: settings.client()?, base: base.trim_end_matches('/').into(), token })
    }

    pub async fn get(&self, path: &str) -> Result<Reply> {
        self.send(self.client.get(format!("{}{path}", self.base))).await
    }

    /// Succeeds once the server takes the credential and is ready.
    pub async fn confirm(&self) -> Result<()> {
        // Anyone may be allowed to read /readyz, so it says nothing about the credential.
        let review =
            json!({ "apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview" });
        let url = format!("{}/apis/authentication.k8s.io/v1/selfsubjectreviews", self.base);
        let reply = self.send(self.client.post(url).json(&review)).await?;
        // Before Kubernetes 1.28 there is no such review, but a bad credential still gives 401.
        if reply.status != StatusCode::NOT_FOUND {
            reply.success("checking the credential")?;
        }
        self.get("/readyz").await?.success("/readyz").map(drop)
    }

    async fn send(&self, mut request: RequestBuilder) -> Result<Reply> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(token.expose_secret());
        }
        let failed = |error| explain(&self.base, error);
        let mut response = request.send().await.map_err(|cause| failed(cause.into()))?;
        let Some(body) = read_body(&mut response, MOST_BYTES).await.map_err(failed)? else {
            return Err(Error::new(Kind::Failed, format!("{} sent more than 1 MiB", self.base)));
        };
        Ok(Reply { status: response.status(), body: String::from_utf8_lossy(&body).into() })
    }
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub fn success(self, what: &str) -> Result<Self> {
        if self.status.is_success() {
            return Ok(self);
        }
        let (json, failed_check) =
            (self.json(), self.body.lines().find(|it| it.starts_with("[-]")));
        let words = json["message"].as_str().or(failed_check).unwrap_or_default();
        let words: String = words.chars().take(300).collect();
        let hint = match self.status {
            StatusCode::UNAUTHORIZED => "the server rejected the credential",
            status if status.is_redirection() => "redirects are not followed",
            _ => &words,
        };
        let colon = if hint.is_empty() { "" } else { ": " };
        Err(Error::new(Kind::Unavailable, format!("{what} returned {}{colon}{hint}", self.status)))
    }
}

/// Waits until the API at a URL takes a client certificate, and is ready.
pub async fn await_api(url: &str, ca: &Bundle, pair: &Pair, deadline: &Deadline) -> Result<()> {
    let https = Https::verified(url, Some(ca), Some(Credential::Certificate(pair)))?;
    Retry::new(deadline, format!("the Kubernetes API at {url}")).race(|| https.confirm()).await
}

/// Only a certificate that we refuse is final. A server that is starting may refuse ours.
fn explain(base: &str, error: Error) -> Error {
    use CertificateError::{NotValidForName, NotValidForNameContext, NotValidYetContext};
    let (kind, message) = match certificate_error(&error) {
        None => {
            let kind = if error.is_transient() { error.kind } else { Kind::Unavailable };
            (kind, format!("no answer from {base}: {error}"))
        }
        // A new server's clock may be a moment ahead.
        Some(why @ NotValidYetContext { .. }) => (Kind::Unavailable, format!("{base}: {why}")),
        Some(why) => {
            let is_about_name = matches!(why, NotValidForName | NotValidForNameContext { .. });
            let advice = if is_about_name { "; add this address to `tls-san`" } else { "" };
            let why = describe_certificate_error(why);
            (Kind::Untrusted, format!("the certificate of {base} is not trusted: {why}{advice}"))
        }
    };
    error.with_kind(kind).with_message(message)
}
