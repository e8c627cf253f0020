//! One attempt at one call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use reqwest::RequestBuilder;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::Value;
use slipway_api::http::HttpSettings;
use slipway_api::{Error, Kind, Result};
use tokio::sync::Mutex;
use tokio_util::io::ReaderStream;
use url::Url;

use crate::login::{Login, Session};
use crate::transport::{REQUEST_LIMIT, Reply, Transport};
use crate::{CloudConfig, Object, Request, Service};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// Apache closes an idle connection after 5 s.
const IDLE_LIMIT: Duration = Duration::from_secs(4);
const UPLOAD_CHUNK: usize = 1 << 20;

pub struct Tuning {
    pub renews_token: bool,
    /// A limit on the retries of one call, beside the limit on their time.
    pub max_retries: Option<u32>,
    pub bypasses_caches: bool,
    /// Logs each request's method, URL and status at level info rather than debug.
    pub is_verbose: bool,
}

pub struct OpenStackClient {
    transport: Transport,
    config: CloudConfig,
    pub(crate) tuning: Tuning,
    session: Mutex<Option<Result<Arc<Session>>>>,
    /// The newest microversion of each endpoint that has refused one.
    newest: Mutex<HashMap<Url, u32>>,
}

impl OpenStackClient {
    pub fn new(config: CloudConfig, tuning: Tuning) -> Result<Self> {
        Service::Keystone.roots(&config.auth_url)?;
        let mut headers = HeaderMap::new();
        headers.insert("accept", HeaderValue::from_static("application/json"));
        if tuning.bypasses_caches {
            headers.insert("cache-control", HeaderValue::from_static("no-cache"));
        }
        // It follows no redirect, because the token would go along to any host.
        let http = HttpSettings {
            tls: config.tls.read()?,
            headers,
            connect_timeout: Some(CONNECT_LIMIT),
            idle_timeout: Some(IDLE_LIMIT),
            ..HttpSettings::default()
        };
        let transport = Transport { http: http.client()?, is_verbose: tuning.is_verbose };
        Ok(Self { transport, config, tuning, session: Mutex::default(), newest: Mutex::default() })
    }

    /// The region of what names none.
    pub fn region(&self) -> &str {
        &self.config.region
    }

    /// The one session of all tasks. `refused` is one that a service has just turned down.
    pub(crate) async fn session(&self, refused: Option<&Arc<Session>>) -> Result<Arc<Session>> {
        let mut slot = self.session.lock().await;
        // A refusal is kept too: a wrong password, tried once for each resource, locks an account.
        if let Some(session) = slot.clone().transpose()? {
            let is_refused = refused.is_some_and(|other| Arc::ptr_eq(other, &session));
            if !self.tuning.renews_token || !(session.is_old() || is_refused) {
                return Ok(session);
            }
        }
        let outcome =
            Login { transport: &self.transport, config: &self.config }.log_in().await.map(Arc::new);
        if !outcome.as_ref().is_err_and(Error::is_transient) {
            *slot = Some(outcome.clone());
        }
        outcome
    }

    /// Sends the request, and again if it lacked only a new token or an older microversion.
    pub(crate) async fn send(&self, region: &str, request: &Request) -> Result<Reply> {
        let mut session = self.session(None).await?;
        let (base, document) = self.roots(&session, request.service, region)?;
        let mut is_renewed = !self.tuning.renews_token;
        loop {
            let newest = self.newest.lock().await.get(&base).copied();
            let http = self.prepare(request, &base, newest).await?;
            let http = http.header("x-auth-token", &session.token);
            match self.transport.exchange(request.service, http, &request.body).await {
                Err(error) if error.kind == Kind::Unauthenticated && !is_renewed => {
                    (session, is_renewed) = (self.session(Some(&session)).await?, true);
                }
                // Asking only now saves a request on every cloud that is new enough.
                Err(error) if error.kind == Kind::Unsupported && newest.is_none() => {
                    let http = self.transport.http.get(document.clone()).timeout(REQUEST_LIMIT);
                    let http = http.header("x-auth-token", &session.token);
                    let reply =
                        self.transport.exchange(request.service, http, &Value::Null).await?;
                    let newest = newest_microversion(&reply.body).ok_or(error)?;
                    self.newest.lock().await.insert(base.clone(), newest);
                }
                outcome => return outcome,
            }
        }
    }

    fn roots(&self, session: &Session, service: Service, region: &str) -> Result<(Url, Url)> {
        match service.types().iter().find_map(|kind| self.config.overrides.get(*kind)) {
            Some(url) => service.roots(url),
            None => service.roots(&session.endpoint(service, region, &self.config.interface)?),
        }
    }

    async fn prepare(
        &self,
        request: &Request,
        base: &Url,
        newest: Option<u32>,
    ) -> Result<RequestBuilder> {
        let Request { service, segments, least: (least, feature), .. } = request;
        // These would name the collection, or what lies above it.
        if let Some(odd) = segments.iter().find(|it| ["", ".", ".."].contains(&it.as_str())) {
            return Err(Error::invalid(format!("{odd:?} is not a valid ID or name")));
        }
        let mut url = base.clone();
        url.path_segments_mut().expect("it is an HTTP URL").extend(segments);
        let mut http =
            self.transport.http.request(request.method.clone(), url).query(&request.query);

        let version = request.best.min(newest.unwrap_or(u32::MAX));
        if version < *least {
            let (least, newest) = (service.spell(*least), service.spell(version));
            let message = format!(
                "{feature} needs microversion {least} of {service:?}'s API, but this cloud \
                 supports only up to {newest}"
            );
            return Err(Error::new(Kind::Unsupported, message));
        }
        if version > 0 {
            let name = if *service == Service::Cinder { "volume" } else { "compute" };
            http =
                http.header("openstack-api-version", format!("{name} {}", service.spell(version)));
        }

        if let Some(path) = &request.file {
            let bad = |cause| {
                Error::from_cause(Kind::Invalid, cause)
                    .context(format!("cannot read {}", path.display()))
            };
            let file = tokio::fs::File::open(path).await.map_err(bad)?;
            let http = http.header(CONTENT_LENGTH, file.metadata().await.map_err(bad)?.len());
            let body = reqwest::Body::wrap_stream(ReaderStream::with_capacity(file, UPLOAD_CHUNK));
            return Ok(http.header(CONTENT_TYPE, "application/octet-stream").body(body));
        }
        if request.method == reqwest::Method::PATCH {
            http = http.header(CONTENT_TYPE, "application/openstack-images-v2.1-json-patch");
        }
        let http = http.timeout(REQUEST_LIMIT);
        Ok(if request.body.is_null() { http } else { http.json(&request.body) })
    }
}

/// Nova's document holds one version, and Cinder's a list.
fn newest_microversion(document: &Object) -> Option<u32> {
    let versions = document.children("versions").into_iter().chain([document.child("version")]);
    versions.filter_map(|it| it.text("version").split_once('.')?.1.parse().ok()).max()
}
