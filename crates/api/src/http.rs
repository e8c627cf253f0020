//! The HTTP set-up of every client, and what its failures mean.

use std::time::Duration;

use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use reqwest::{Client, Response};

use crate::tls::{self, TlsSettings};
use crate::{Error, Kind, Result};

#[derive(Default)]
pub struct HttpSettings {
    pub tls: TlsSettings,
    pub proxy: HttpProxy,
    pub redirects: Redirects,
    pub https_only: bool,
    /// Sent with every request.
    pub headers: HeaderMap,
    pub connect_timeout: Option<Duration>,
    /// For a whole request, unless the request sets its own.
    pub timeout: Option<Duration>,
    /// Keep it below the server's, or a write may be lost on a connection that is closing.
    pub idle_timeout: Option<Duration>,
}

#[derive(Default)]
pub enum HttpProxy {
    /// As the process's `HTTPS_PROXY`, `NO_PROXY` and the like say.
    #[default]
    System,
    Direct,
    Url(String),
}

/// Which redirects are followed. Any other is returned as the reply.
#[derive(Clone, Copy, Default)]
pub enum Redirects {
    /// For requests with credentials.
    #[default]
    Never,
    /// At most this many, within the same origin or to HTTPS on the same host.
    SameHost(usize),
    Anywhere,
}

impl HttpSettings {
    /// Cheap: it reads no file and makes no connection.
    pub fn client(self) -> Result<Client> {
        let unusable = |what: &str, error: Error| error.context(format!("{what} is not usable"));
        let mut tls = self.tls.config().map_err(|it| unusable("the TLS configuration", it))?;
        tls.alpn_protocols = vec![b"http/1.1".into()];
        let mut builder = Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("slipway/", env!("CARGO_PKG_VERSION")))
            .default_headers(self.headers)
            .https_only(self.https_only)
            .redirect(self.redirects.policy())
            // A Referer would hand a signed query to the target of a redirect.
            .referer(false)
            // Some servers send a .gz file with a Content-Encoding; its checksum is of those bytes.
            .no_gzip()
            .no_zstd();
        if let Some(limit) = self.connect_timeout {
            builder = builder.connect_timeout(limit);
        }
        if let Some(limit) = self.timeout {
            builder = builder.timeout(limit);
        }
        if let Some(limit) = self.idle_timeout {
            builder = builder.pool_idle_timeout(limit);
        }
        builder = match self.proxy {
            HttpProxy::System => builder,
            HttpProxy::Direct => builder.no_proxy(),
            HttpProxy::Url(url) => builder
                .proxy(reqwest::Proxy::all(url).map_err(|it| unusable("the proxy", it.into()))?),
        };
        builder.build().map_err(|it| unusable("the HTTP configuration", it.into()))
    }
}

impl Redirects {
    fn policy(self) -> Policy {
        match self {
            Self::Never => Policy::none(),
            Self::Anywhere => Policy::default(),
            Self::SameHost(most) => Policy::custom(move |attempt| {
                let (first, next) = (&attempt.previous()[0], attempt.url());
                let is_safe = first.origin() == next.origin()
                    || (first.host() == next.host() && next.scheme() == "https");
                let may_follow = is_safe && attempt.previous().len() <= most;
                if may_follow { attempt.follow() } else { attempt.stop() }
            }),
        }
    }
}

/// The kind is `Invalid`, `Untrusted`, `Unreachable` or `Uncertain`. The message is that of the
/// root cause, for the client to say which server it is about.
impl From<reqwest::Error> for Error {
    fn from(cause: reqwest::Error) -> Self {
        let kind = if cause.is_builder() {
            Kind::Invalid
        } else if tls::is_distrust(&cause) {
            Kind::Untrusted
        } else if cause.is_connect() {
            Kind::Unreachable
        } else {
            Kind::Uncertain
        };
        // A URL can hold a password or a signature.
        Self::from_cause(kind, cause.without_url())
    }
}

/// The whole body, or `None` if it is longer than `limit` bytes.
pub async fn read_body(response: &mut Response, limit: usize) -> Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}
