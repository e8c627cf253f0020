//! One request and its reply.

use std::io::Write;
use std::time::Duration;

use futures_util::FutureExt;
use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use slipway_api::http::read_body;
use slipway_api::{Error, Kind, Result};

use crate::{ProxmoxEndpoint, failure};

/// The server gives up on a call to another node after 30 s.
const REQUEST_LIMIT: Duration = Duration::from_secs(45);
const LARGEST_REPLY: usize = 64 << 20;

/// A file with a line for each request: its method, path and outcome, and never its parameters.
pub struct RequestLog {
    pub file: std::fs::File,
    pub only_failures: bool,
    /// The server's errors can repeat what it was sent.
    pub hide_secrets: fn(&str) -> String,
}

pub(crate) struct Transport {
    pub http: reqwest::Client,
    pub endpoint: ProxmoxEndpoint,
    pub log: Option<RequestLog>,
    /// The user's own, which a ticket must not displace.
    pub cookies: Option<String>,
}

impl Transport {
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.http.request(method, self.endpoint.join(path))
    }

    pub async fn exchange<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let transport = |error| failure::of_transport(error, &self.endpoint.to_string());
        let mut request = request.build().map_err(|cause| transport(cause.into()))?;
        request.timeout_mut().get_or_insert(REQUEST_LIMIT);
        let line = format!("{} {}", request.method(), request.url().path());

        let outcome = match self.http.execute(request).boxed().await {
            Ok(response) => read(response, transport).await,
            Err(cause) => Err(transport(cause.into())),
        };
        let verdict = outcome.as_ref().map_or_else(Error::to_string, |_| "ok".into());
        tracing::debug!("{line}: {verdict}");
        if let Some(log) = self.log.as_ref().filter(|log| outcome.is_err() || !log.only_failures) {
            // A full disk must not fail a write that has already happened.
            let _ = (&log.file)
                .write_all((log.hide_secrets)(&format!("{line}: {verdict}\n")).as_bytes());
        }
        outcome
    }
}

async fn read<T: DeserializeOwned>(
    mut response: Response,
    transport: impl Fn(Error) -> Error,
) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Envelope<T> {
        data: T,
    }
    let body = read_body(&mut response, LARGEST_REPLY).boxed().await.map_err(transport)?;
    let body =
        body.ok_or_else(|| Error::new(Kind::Uncertain, "the reply is larger than 64 MiB"))?;
    let status = response.status();
    if status.is_redirection() {
        let message =
            format!("the server redirects (HTTP {status}). Set the endpoint to the final address");
        return Err(Error::refused(message));
    }
    if !status.is_success() {
        let reason = match response.extensions().get::<hyper::ext::ReasonPhrase>() {
            Some(phrase) => String::from_utf8_lossy(phrase.as_bytes()),
            None => status.canonical_reason().unwrap_or_default().into(),
        };
        return Err(failure::of_reply(status.as_u16(), &reason, &body));
    }
    serde_json::from_slice(&body).map(|Envelope { data }| data).map_err(|cause| {
        Error::from_cause(Kind::Uncertain, cause).context(
            "the reply is not what the Proxmox API sends, so check the endpoint and any proxy in \
             front of it. The reply cannot be read as the API's JSON",
        )
    })
}
