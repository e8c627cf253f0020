//! As much of S3 as k3s's snapshots need: one bucket, in memory, over plain HTTP.

mod signature;

use std::collections::BTreeMap;
use std::net::SocketAddrV4;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use anyhow::Result;
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use percent_encoding::percent_decode_str;
use tokio::net::TcpListener;

use crate::GATEWAY;

pub const S3_ENDPOINT: SocketAddrV4 = SocketAddrV4::new(GATEWAY, 9000);
pub const S3_BUCKET: &str = "lab";
pub const S3_ACCESS_KEY: &str = "access-key-of-the-lab";
pub const S3_SECRET_KEY: &str = "secret-key-of-the-lab";
const MAX_OBJECT: usize = 256 << 20;

type Objects = BTreeMap<String, (SystemTime, Bytes)>;

/// A status, and S3's code for the error.
#[derive(Clone, Copy)]
struct Refusal(u16, &'static str);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0).expect("the statuses are valid");
        (status, format!("<Error><Code>{}</Code></Error>", self.1)).into_response()
    }
}

/// Opens the port. The future serves it.
pub(crate) async fn listen() -> Result<impl Future<Output = ()>> {
    let listener = TcpListener::bind(S3_ENDPOINT).await?;
    let router = Router::new().fallback(answer).layer(DefaultBodyLimit::max(MAX_OBJECT));
    Ok(async {
        if let Err(error) = axum::serve(listener, router.with_state(Arc::default())).await {
            tracing::warn!("S3 has stopped: {error}");
        }
    })
}

async fn answer(
    State(objects): State<Arc<Mutex<Objects>>>,
    request: Parts,
    body: Bytes,
) -> Result<Response, Refusal> {
    signature::check(&request, &body)?;
    let path = decode(request.uri.path().trim_start_matches('/'));
    let (bucket, key) = path.split_once('/').unwrap_or((&path, ""));
    if bucket != S3_BUCKET {
        return Err(Refusal(404, "NoSuchBucket"));
    }
    let (mut objects, parameters) = (objects.lock().unwrap(), parameters(&request));
    let parameter = |name| parameters.get(name).map_or("", String::as_str);
    match (request.method, key) {
        (Method::HEAD, "") => Ok(().into_response()),
        (Method::GET, "") if parameter("list-type") == "2" => {
            Ok(list(&objects, parameter("prefix")).into_response())
        }
        _ if key.is_empty() || !parameters.is_empty() => Err(Refusal(501, "NotImplemented")),
        (Method::GET | Method::HEAD, _) => {
            let (_, bytes) = objects.get(key).ok_or(Refusal(404, "NoSuchKey"))?;
            Ok(bytes.clone().into_response())
        }
        (Method::PUT, _) => {
            objects.insert(key.into(), (SystemTime::now(), body));
            Ok(().into_response())
        }
        (Method::DELETE, _) => {
            objects.remove(key);
            Ok(StatusCode::NO_CONTENT.into_response())
        }
        _ => Err(Refusal(405, "MethodNotAllowed")),
    }
}

fn list(objects: &Objects, prefix: &str) -> String {
    let describe = |(key, (time, bytes)): (&String, &(SystemTime, Bytes))| {
        let key = key.replace('&', "&amp;").replace('<', "&lt;");
        let (time, size) = (humantime::format_rfc3339_millis(*time), bytes.len());
        format!(
            "<Contents><Key>{key}</Key><LastModified>{time}</LastModified>\
             <Size>{size}</Size></Contents>"
        )
    };
    let found: String =
        objects.iter().filter(|(key, _)| key.starts_with(prefix)).map(describe).collect();
    format!("<ListBucketResult><IsTruncated>false</IsTruncated>{found}</ListBucketResult>")
}

fn parameters(request: &Parts) -> BTreeMap<String, String> {
    let pairs = request.uri.query().into_iter().flat_map(|query| query.split('&'));
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.map(|(name, value)| (decode(name), decode(value))).collect()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}
