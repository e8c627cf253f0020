//! One attempt at one call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use reqwest::RequestBuilder;
use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::Value;
use tokio::sync::Mutex;
use tokio_util::io::ReaderStream;
use url::Url;

use crate::login::Session;
use crate::{Config, Error, Kind, Object, Request, Result, Service};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
pub(crate) const REQUEST_LIMIT: Duration = Duration::from_secs(120);
/// Apache closes an idle connection after 5 s. A write sent just then would be lost.
const IDLE_LIMIT: Duration = Duration::from_secs(4);
const LARGEST_REPLY: usize = 64 << 20;
const UPLOAD_CHUNK: usize = 1 << 20;

pub struct Tuning {
    pub renews_token: bool,
    /// A limit on the retries of one call, beside the limit on their time.
    pub max_retries: Option<u32>,
    pub bypasses_caches: bool,
    /// Logs each request's method, URL and status at level info rather than debug.
    pub is_verbose: bool,
}

pub struct Client {
    pub(crate) http: reqwest::Client,
    pub(crate) config: Config,
    pub(crate) tuning: Tuning,
    pub(crate) session: Mutex<Option<Result<Arc<Session>>>>,
    /// The newest microversion of each endpoint that has refused one.
    newest: Mutex<HashMap<Url, u32>>,
}

pub(crate) struct Reply {
    pub headers: HeaderMap,
    pub body: Object,
}

impl Reply {
    pub fn request_id(&self) -> Option<&str> {
        self.headers.get("x-openstack-request-id")?.to_str().ok()
    }
}

impl Client {
    pub fn new(config: Config, tuning: Tuning) -> Result<Self> {
        Service::Keystone.roots(&config.auth_url)?;
        let mut headers = HeaderMap::new();
        headers.insert("accept", HeaderValue::from_static("application/json"));
        if tuning.bypasses_caches {
            headers.insert("cache-control", HeaderValue::from_static("no-cache"));
        }
        let http = reqwest::Client::builder()
            .user_agent(concat!("slipway/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .connect_timeout(CONNECT_LIMIT)
            .pool_idle_timeout(IDLE_LIMIT)
            // The token would follow a redirect to any host.
            .redirect(reqwest::redirect::Policy::none());
        let http = config.tls.apply(http)?.build().map_err(|cause| {
            let cause = std::error::Error::source(&cause).unwrap_or(&cause).to_string();
            Error::refused(format!("the TLS settings are not usable: {cause}"))
        })?;
        Ok(Self { http, config, tuning, session: Mutex::default(), newest: Mutex::default() })
    }

    /// The region of what names none.
    pub fn region(&self) -> &str {
        &self.config.region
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
            match self.exchange(request.service, http, &request.body).await {
                Err(error) if error.kind == Kind::Unauthenticated && !is_renewed => {
                    (session, is_renewed) = (self.session(Some(&session)).await?, true);
                }
                // Asking only now saves a request on every cloud that is new enough.
                Err(error) if error.kind == Kind::Unsupported && newest.is_none() => {
                    let http = self.http.get(document.clone()).timeout(REQUEST_LIMIT);
                    let http = http.header("x-auth-token", &session.token);
                    let reply = self.exchange(request.service, http, &Value::Null).await?;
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
            return Err(Error::refused(format!("{odd:?} is neither an ID nor a name")));
        }
        let mut url = base.clone();
        url.path_segments_mut().expect("it is an HTTP URL").extend(segments);
        let mut http = self.http.request(request.method.clone(), url).query(&request.query);

        let version = request.best.min(newest.unwrap_or(u32::MAX));
        if version < *least {
            let (least, newest) = (service.spell(*least), service.spell(version));
            let message = format!(
                "{feature} needs version {least} of {service:?}'s API, and this cloud ends at {newest}"
            );
            return Err(Error::new(Kind::Unsupported, message));
        }
        if version > 0 {
            let name = if *service == Service::Cinder { "volume" } else { "compute" };
            http =
                http.header("openstack-api-version", format!("{name} {}", service.spell(version)));
        }

        if let Some(path) = &request.file {
            let bad = |cause| Error::refused(format!("cannot read {}: {cause}", path.display()));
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

    pub(crate) async fn exchange(
        &self,
        service: Service,
        http: RequestBuilder,
        sent: &Value,
    ) -> Result<Reply> {
        let unfit = |_| Error::refused("the token holds characters that no token has");
        let request = http.build().map_err(unfit)?;
        let (method, url) = (request.method().clone(), request.url().clone());
        let origin = url.origin().ascii_serialization();
        let failed = |cause| Error::of_transport(service, &origin, cause);

        let mut response = self.http.execute(request).await.map_err(failed)?;
        let (status, mut bytes) = (response.status(), Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            bytes.extend(chunk);
            if bytes.len() > LARGEST_REPLY {
                let message = format!("{service:?} sent more than 64 MiB");
                return Err(Error::new(Kind::Uncertain, message));
            }
        }
        let mut reply = Reply { headers: response.headers().clone(), body: Object::default() };
        let line = format!(
            "{method} {origin}{} {status} {}",
            url.path(),
            reply.request_id().unwrap_or("-")
        );
        if self.tuning.is_verbose {
            tracing::info!("{line}")
        } else {
            tracing::debug!("{line}")
        }

        if status.is_redirection() {
            let target =
                reply.headers.get("location").and_then(|it| url.join(it.to_str().ok()?).ok());
            let target = target.map_or("nowhere".into(), |it| it.origin().ascii_serialization());
            return Err(Error::refused(format!(
                "{service:?} at {origin} redirects to {target}, and credentials follow no redirect. \
                 If that address is right, put it in `auth_url` or `endpoint_overrides`"
            )));
        }
        if !status.is_success() {
            let text = String::from_utf8_lossy(&bytes);
            let error = Error::of_reply(service, status.as_u16(), &text, reply.request_id(), sent);
            return Err(Error { retry_after: retry_after(&reply.headers), ..error });
        }
        match serde_json::from_slice(&bytes) {
            Ok(body) => reply.body = Object(body),
            // Cinder's 202 is at times a line of text.
            Err(_) if bytes.is_empty() || status == 202 => {}
            Err(_) => {
                let message = format!("{service:?} at {origin} answered {status}, but not in JSON");
                return Err(Error::new(Kind::Uncertain, message));
            }
        }
        Ok(reply)
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("retry-after")?.to_str().ok()?;
    let until = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(until)
}

/// Nova's document holds one version, and Cinder's a list.
fn newest_microversion(document: &Object) -> Option<u32> {
    let versions = document.children("versions").into_iter().chain([document.child("version")]);
    versions.filter_map(|it| it.text("version").split_once('.')?.1.parse().ok()).max()
}
