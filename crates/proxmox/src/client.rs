use std::time::Duration;

use futures_util::FutureExt;
use reqwest::header::COOKIE;
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use slipway_api::http::{HttpProxy, HttpSettings};
use slipway_api::tls::{ServerTrust, TlsSettings};
use slipway_api::{Error, Kind, Result};

use crate::login::Login;
use crate::transport::Transport;
use crate::{ExtraHeaders, Params, ProxmoxCredentials, ProxmoxEndpoint, RequestLog};

const CONNECT_LIMIT: Duration = Duration::from_secs(5);
/// The server closes an idle connection after 5 s.
const IDLE_LIMIT: Duration = Duration::from_secs(2);

pub struct ProxmoxClientSettings {
    pub endpoint: ProxmoxEndpoint,
    pub credentials: ProxmoxCredentials,
    pub insecure: bool,
    /// PEM. It replaces the system's roots.
    pub ca_certificate: Option<String>,
    pub tls13_only: bool,
    /// It replaces the usual proxy variables.
    pub proxy: Option<String>,
    pub headers: ExtraHeaders,
    pub log: Option<RequestLog>,
}

pub struct ProxmoxClient {
    pub(crate) transport: Transport,
    login: Login,
    insecure: bool,
}

impl ProxmoxClient {
    /// Sends nothing yet.
    pub fn new(settings: ProxmoxClientSettings) -> Result<Self> {
        let ProxmoxClientSettings {
            endpoint,
            credentials,
            insecure,
            ca_certificate,
            tls13_only,
            proxy,
            headers: ExtraHeaders(headers),
            log,
        } = settings;
        let authorities = ca_certificate.map(|pem| ServerTrust::from_pem(&slipway_pki::tidy(&pem)));
        let not_pem = |error: Error| error.with_message("the CA certificate is not in PEM form");
        let authorities = authorities.transpose().map_err(not_pem)?;
        let trust = if insecure { ServerTrust::Any } else { authorities.unwrap_or_default() };
        let cookies = headers.get(COOKIE).and_then(|it| it.to_str().ok()).map(str::to_owned);
        let http = HttpSettings {
            tls: TlsSettings { trust, identity: None, tls13_only },
            proxy: proxy.map_or(HttpProxy::System, HttpProxy::Url),
            headers,
            connect_timeout: Some(CONNECT_LIMIT),
            idle_timeout: Some(IDLE_LIMIT),
            ..HttpSettings::default()
        };
        let transport = Transport { http: http.client()?, endpoint, log, cookies };
        Ok(Self { transport, login: Login::new(credentials), insecure })
    }

    pub fn endpoint(&self) -> &ProxmoxEndpoint {
        &self.transport.endpoint
    }

    /// Whether any certificate is accepted.
    pub fn is_insecure(&self) -> bool {
        self.insecure
    }

    pub fn credentials(&self) -> &ProxmoxCredentials {
        &self.login.credentials
    }

    /// A request that says who we are.
    pub(crate) async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder> {
        let headers = self.login.headers(&self.transport).boxed().await?;
        Ok(self.transport.request(method, path).headers(headers))
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        path: &[&str],
        params: Params,
    ) -> Result<T> {
        self.call(Method::GET, path, &params).await
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        params: &Params,
    ) -> Result<T> {
        let mut may_log_in_again = true;
        loop {
            let request = self.request(method.clone(), path).await?;
            let request = match method {
                Method::GET | Method::DELETE => request.query(params),
                _ => request.form(params),
            };
            match self.transport.exchange(request).await {
                Err(error) if error.kind == Kind::Unauthenticated && may_log_in_again => {
                    may_log_in_again = false;
                    if !self.login.forget_ticket().await {
                        return Err(error);
                    }
                }
                outcome => return outcome,
            }
        }
    }
}
