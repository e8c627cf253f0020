use std::time::Duration;

use reqwest::{Method, Response, StatusCode};
use slipway_api::http::{HttpSettings, Redirects};
use slipway_api::tls::{ServerTrust, TlsSettings};
use slipway_api::{Error, Result};
use url::Url;

use crate::Source;
use crate::failure::in_full;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);

/// How to reach a URL. The usual proxy variables apply, and redirects are followed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Transport {
    /// Accept any certificate.
    pub insecure: bool,
    pub tls13_only: bool,
}

impl Transport {
    /// Returns once the headers of a whole file have arrived. Any other answer is `Refused`.
    pub(crate) async fn request(&self, method: Method, url: &Url) -> Result<Response> {
        let source = Source::Url(url.clone());
        let trust = if self.insecure { ServerTrust::Any } else { ServerTrust::System };
        let http = HttpSettings {
            tls: TlsSettings { trust, identity: None, tls13_only: self.tls13_only },
            redirects: Redirects::Anywhere,
            connect_timeout: Some(CONNECT_LIMIT),
            ..HttpSettings::default()
        };
        let response =
            http.client()?.request(method, url.clone()).send().await.map_err(|cause| {
                let cause = cause.without_url();
                let message = format!("cannot get {source}: {}", in_full(&cause));
                Error::from(cause).with_message(message)
            })?;
        match response.status() {
            StatusCode::OK => Ok(response),
            status => {
                Err(Error::refused(format!("cannot get {source}: the server answered {status}")))
            }
        }
    }
}
