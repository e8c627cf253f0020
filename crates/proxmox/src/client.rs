use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::Write;
use std::time::Duration;

use futures_util::FutureExt;
use reqwest::{Method, RequestBuilder, Response, tls};
use serde::de::DeserializeOwned;

use crate::login::Session;
use crate::{Credentials, Endpoint, Error, Kind, Result, Task};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// The server gives up on a call to another node after 30 s.
const REQUEST_LIMIT: Duration = Duration::from_secs(45);
/// The server closes an idle connection after 5 s. A write sent just then would be lost.
const IDLE_LIMIT: Duration = Duration::from_secs(2);
const LARGEST_REPLY: usize = 64 << 20;

pub struct Settings {
    pub endpoint: Endpoint,
    pub credentials: Credentials,
    pub insecure: bool,
    /// PEM. It replaces the system's roots.
    pub ca_certificate: Option<String>,
    pub tls13_only: bool,
    /// It replaces the usual proxy variables.
    pub proxy: Option<String>,
    pub log: Option<RequestLog>,
}

/// A file with a line for each request: its method, path and outcome, and never its parameters.
pub struct RequestLog {
    pub file: std::fs::File,
    pub only_failures: bool,
    /// The server's errors can repeat what it was sent.
    pub hide_secrets: fn(&str) -> String,
}

/// The parameters of a call. They can hold secrets, so there is no `Debug`.
#[derive(Clone, Default, serde::Serialize)]
pub struct Params(BTreeMap<String, String>);

impl Params {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.0.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn maybe(self, name: &str, value: Option<impl Display>) -> Self {
        value.into_iter().fold(self, |params, value| params.with(name, value))
    }

    /// A form takes only 0 and 1 for a boolean.
    pub fn flag(self, name: &str, value: bool) -> Self {
        self.with(name, u8::from(value))
    }
}

pub struct Client {
    pub(crate) http: reqwest::Client,
    pub(crate) endpoint: Endpoint,
    pub(crate) credentials: Credentials,
    pub(crate) session: tokio::sync::Mutex<Option<Session>>,
    log: Option<RequestLog>,
    insecure: bool,
}

impl Client {
    pub fn new(settings: Settings) -> Result<Self> {
        let bad = |what: &str, cause: reqwest::Error| {
            Error::new(Kind::Refused, format!("{what} is not usable: {}", cause.without_url()))
        };
        let oldest =
            if settings.tls13_only { tls::Version::TLS_1_3 } else { tls::Version::TLS_1_2 };
        let mut http = reqwest::Client::builder()
            .user_agent(concat!("slipway/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_LIMIT)
            .pool_idle_timeout(IDLE_LIMIT)
            .redirect(reqwest::redirect::Policy::none())
            .tls_version_min(oldest)
            .tls_danger_accept_invalid_certs(settings.insecure);
        if let Some(pem) = &settings.ca_certificate {
            let roots = reqwest::Certificate::from_pem_bundle(slipway_pki::tidy(pem).as_bytes())
                .map_err(|cause| bad("the CA certificate", cause))?;
            if roots.is_empty() {
                return Err(Error::new(Kind::Refused, "the CA certificate is not in PEM form"));
            }
            http = http.tls_certs_only(roots);
        }
        if let Some(proxy) = &settings.proxy {
            http = http.proxy(reqwest::Proxy::all(proxy).map_err(|cause| bad("the proxy", cause))?);
        }
        Ok(Self {
            http: http.build().map_err(|cause| bad("the TLS configuration", cause))?,
            endpoint: settings.endpoint,
            credentials: settings.credentials,
            session: tokio::sync::Mutex::default(),
            log: settings.log,
            insecure: settings.insecure,
        })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Whether any certificate is accepted.
    pub fn is_insecure(&self) -> bool {
        self.insecure
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        params: Params,
    ) -> Result<T> {
        self.call(Method::GET, path, &params).await
    }

    /// Makes a call that answers with a task, or with nothing once it is done.
    pub(crate) async fn submit(
        &self,
        method: Method,
        path: &[&str],
        params: &Params,
    ) -> Result<Task<'_>> {
        Ok(Task::new(self, self.call(method, path, params).await?))
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        params: &Params,
    ) -> Result<T> {
        let mut may_log_in_again = true;
        loop {
            let request = self.http.request(method.clone(), self.endpoint.join(path));
            let request = match method {
                Method::GET | Method::DELETE => request.query(params),
                _ => request.form(params),
            };
            match self.exchange(request.headers(self.identity().boxed().await?)).await {
                Err(error) if error.kind == Kind::Unauthenticated && may_log_in_again => {
                    may_log_in_again = false;
                    if !self.forget_ticket().await {
                        return Err(error);
                    }
                }
                outcome => return outcome,
            }
        }
    }

    pub(crate) async fn exchange<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let transport = |error| Error::from_transport(&error, &self.endpoint.to_string());
        let mut request = request.build().map_err(transport)?;
        request.timeout_mut().get_or_insert(REQUEST_LIMIT);
        let line = format!("{} {}", request.method(), request.url().path());

        let outcome = match self.http.execute(request).boxed().await {
            Ok(response) => read(response, transport).await,
            Err(error) => Err(transport(error)),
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
    transport: impl Fn(reqwest::Error) -> Error,
) -> Result<T> {
    #[derive(serde::Deserialize)]
    struct Envelope<T> {
        data: T,
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().boxed().await.map_err(&transport)? {
        if body.len() + chunk.len() > LARGEST_REPLY {
            return Err(Error::new(Kind::Uncertain, "the reply is larger than 64 MiB"));
        }
        body.extend_from_slice(&chunk);
    }
    let status = response.status();
    if status.is_redirection() {
        let message = format!("the server redirects (HTTP {status}); give the final address");
        return Err(Error::new(Kind::Refused, message));
    }
    if !status.is_success() {
        let reason = match response.extensions().get::<hyper::ext::ReasonPhrase>() {
            Some(phrase) => String::from_utf8_lossy(phrase.as_bytes()),
            None => status.canonical_reason().unwrap_or_default().into(),
        };
        return Err(Error::from_reply(status.as_u16(), &reason, &body));
    }
    serde_json::from_slice(&body).map(|Envelope { data }| data).map_err(|cause| {
        Error::new(Kind::Uncertain, format!("the reply is not what the Proxmox API sends: {cause}"))
    })
}
