//! Requests to a server's port 6443. A client that verifies nothing cannot be given a credential.

use std::time::Duration;

use reqwest::header::CONTENT_TYPE;
use reqwest::{
    Certificate, Client, ClientBuilder, Identity, Method, RequestBuilder, StatusCode, redirect,
};
use rustls::CertificateError;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};

use crate::{Bundle, Credential, Error, Result};

const REQUEST_LIMIT: Duration = Duration::from_secs(10);
const MOST_BYTES: usize = 1 << 20;

pub struct Https {
    client: Client,
    base: String,
    token: Option<SecretString>,
}

pub struct Reply {
    pub status: StatusCode,
    pub body: String,
}

impl Https {
    /// Sends no credential, and takes any certificate.
    pub fn unverified(base: &str) -> Result<Self> {
        Self::build(base, Client::builder().tls_danger_accept_invalid_certs(true), None)
    }

    /// Checks the server's certificate and name against `ca`, or else against the system's roots.
    pub fn verified(
        base: &str,
        ca: Option<&Bundle>,
        credential: Option<Credential<'_>>,
    ) -> Result<Self> {
        let unusable = |cause| Error::Invalid(format!("cannot use a certificate: {cause}"));
        let mut builder = Client::builder();
        if let Some(Bundle(roots)) = ca {
            let roots: Result<Vec<_>, _> =
                roots.iter().map(|it| Certificate::from_der(it)).collect();
            builder = builder.tls_certs_only(roots.map_err(unusable)?);
        }
        match credential {
            Some(Credential::Certificate(pair)) => {
                let both = format!("{}{}", pair.certificate, pair.key.expose_secret());
                let identity = Identity::from_pem(both.as_bytes()).map_err(unusable)?;
                Self::build(base, builder.identity(identity), None)
            }
            Some(Credential::Token(token)) => Self::build(base, builder, Some(token.clone())),
            None => Self::build(base, builder, None),
        }
    }

    fn build(base: &str, builder: ClientBuilder, token: Option<SecretString>) -> Result<Self> {
        let is_local = ["127.", "localhost:", "[::1]"]
            .iter()
            .any(|host| base.trim_start_matches("https://").starts_with(host));
        // Like Go's client, which never asks a proxy for this machine.
        let builder = if is_local { builder.no_proxy() } else { builder };
        let client = (builder.https_only(true).redirect(redirect::Policy::none()))
            .timeout(REQUEST_LIMIT)
            .build()
            .map_err(|cause| Error::Invalid(format!("cannot set up TLS: {}", deepest(&cause))))?;
        Ok(Self { client, base: base.trim_end_matches('/').into(), token })
    }

    pub async fn get(&self, path: &str) -> Result<Reply> {
        self.request(Method::GET, path, None).await
    }

    pub(crate) async fn request(
        &self,
        method: Method,
        path: &str,
        patch: Option<&Value>,
    ) -> Result<Reply> {
        let request = self.client.request(method, format!("{}{path}", self.base));
        self.send(match patch {
            Some(patch) => request.header(CONTENT_TYPE, "application/merge-patch+json").json(patch),
            None => request,
        })
        .await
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
        let failed = |error| transport_error(&self.base, &error);
        let mut response = request.send().await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend(chunk);
            if body.len() > MOST_BYTES {
                return Err(Error::Failed(format!("{} sent more than 1 MiB", self.base)));
            }
        }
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
            StatusCode::UNAUTHORIZED => "the server does not know the credential",
            status if status.is_redirection() => "redirects are not followed",
            _ => &words,
        };
        let colon = if hint.is_empty() { "" } else { ": " };
        Err(Error::Unavailable(format!("{what} gave {}{colon}{hint}", self.status)))
    }
}

pub(crate) fn deepest<'a>(
    mut cause: &'a (dyn std::error::Error + 'static),
) -> &'a (dyn std::error::Error + 'static) {
    // An `io::Error` hides what it wraps from `source`.
    while let Some(deeper) = (cause.downcast_ref::<std::io::Error>())
        .and_then(|io| io.get_ref().map(|inner| inner as _))
        .or(cause.source())
    {
        cause = deeper;
    }
    cause
}

fn transport_error(base: &str, error: &reqwest::Error) -> Error {
    use CertificateError::{NotValidForName, NotValidForNameContext, NotValidYetContext};
    let cause = deepest(error);
    let Some(rustls::Error::InvalidCertificate(why)) = cause.downcast_ref() else {
        return Error::Unavailable(format!("no answer from {base}: {cause}"));
    };
    let advice = match why {
        // A new server's clock may be a moment ahead.
        NotValidYetContext { .. } => return Error::Unavailable(format!("{base}: {why}")),
        NotValidForName | NotValidForNameContext { .. } => "; add this address to `tls-san`",
        _ => "",
    };
    Error::Untrusted(format!("the certificate of {base} is not trusted: {why}{advice}"))
}
