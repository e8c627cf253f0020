use std::time::Duration;

use reqwest::{Client, Method, Response, StatusCode, tls};
use url::Url;

use crate::{Error, Result, Source};

const CONNECT_LIMIT: Duration = Duration::from_secs(30);

/// How to reach a URL. The usual proxy variables apply, and redirects are followed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Transport {
    /// Accept any certificate.
    pub insecure: bool,
    pub tls13_only: bool,
}

impl Transport {
    /// Returns once the headers of a whole file have arrived.
    pub(crate) async fn request(&self, method: Method, url: &Url) -> Result<Response> {
        let source = Source::Url(url.clone());
        let failed = |error: reqwest::Error| Error::unavailable(&source, &error.without_url());
        let oldest = if self.tls13_only { tls::Version::TLS_1_3 } else { tls::Version::TLS_1_2 };
        let client = Client::builder()
            .user_agent(concat!("slipway/", env!("CARGO_PKG_VERSION")))
            .tls_danger_accept_invalid_certs(self.insecure)
            .tls_version_min(oldest)
            .connect_timeout(CONNECT_LIMIT)
            // A Referer would hand a signed query to the target of a redirect.
            .referer(false)
            // Some servers send a .gz file with a Content-Encoding; its checksum is of those bytes.
            .no_gzip()
            .no_zstd()
            .build()
            .map_err(failed)?;
        let response = client.request(method, url.clone()).send().await.map_err(failed)?;
        match response.status() {
            StatusCode::OK => Ok(response),
            status => Err(Error::Status { image: source.to_string(), status }),
        }
    }
}
