//! One request and its reply.

use std::time::{Duration, SystemTime};

use reqwest::RequestBuilder;
use reqwest::header::HeaderMap;
use serde_json::Value;
use slipway_api::http::read_body;
use slipway_api::{Error, Kind, Result};

use crate::{Object, Service, failure};

pub(crate) const REQUEST_LIMIT: Duration = Duration::from_secs(120);
const LARGEST_REPLY: usize = 64 << 20;

pub(crate) struct Transport {
    pub http: reqwest::Client,
    pub is_verbose: bool,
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

impl Transport {
    pub async fn exchange(
        &self,
        service: Service,
        http: RequestBuilder,
        sent: &Value,
    ) -> Result<Reply> {
        let unfit = |_| {
            Error::invalid("the token contains characters that are not valid in a Keystone token")
        };
        let request = http.build().map_err(unfit)?;
        let (method, url) = (request.method().clone(), request.url().clone());
        let origin = url.origin().ascii_serialization();
        let failed = |error| failure::of_transport(service, &origin, error);

        let mut response =
            self.http.execute(request).await.map_err(|cause| failed(cause.into()))?;
        let status = response.status();
        let too_large =
            || Error::new(Kind::Uncertain, format!("{service:?} sent more than 64 MiB"));
        let bytes = read_body(&mut response, LARGEST_REPLY).await.map_err(failed)?;
        let bytes = bytes.ok_or_else(too_large)?;
        let mut reply = Reply { headers: response.headers().clone(), body: Object::default() };
        let line = format!(
            "{method} {origin}{} {status} {}",
            url.path(),
            reply.request_id().unwrap_or("-")
        );
        if self.is_verbose {
            tracing::info!("{line}")
        } else {
            tracing::debug!("{line}")
        }

        if status.is_redirection() {
            let target =
                reply.headers.get("location").and_then(|it| url.join(it.to_str().ok()?).ok());
            let target = target.map_or("nowhere".into(), |it| it.origin().ascii_serialization());
            return Err(Error::refused(format!(
                "{service:?} at {origin} redirects to {target}, but Slipway does not follow \
                 redirects with credentials. If the new address is correct, set it in `auth_url` \
                 or `endpoint_overrides`"
            )));
        }
        if !status.is_success() {
            let text = String::from_utf8_lossy(&bytes);
            let mut error =
                failure::of_reply(service, status.as_u16(), &text, reply.request_id(), sent);
            error.retry_after = retry_after(&reply.headers);
            return Err(error);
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
