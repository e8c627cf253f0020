//! Replies that come from something between the client and the server.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::StatusCode;
use hyper::body::Frame;
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, LOCATION};

use super::reply::{Response, plain};
use crate::error::ApiError;

const TICK: Duration = Duration::from_millis(1);

pub(super) fn html(status: u16) -> Response {
    let reason = StatusCode::from_u16(status).ok().and_then(|code| code.canonical_reason());
    let error = ApiError::new(status, reason.unwrap_or("Error"));
    let title = format!("{status} {}", error.message);
    let page =
        format!("<html><head><title>{title}</title></head><body><h1>{title}</h1></body></html>");
    let mut response = plain(&error, page);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/html"));
    response
}

pub(super) fn redirect(url: &str) -> Response {
    let mut response = plain(&ApiError::new(307, "Temporary Redirect"), String::new());
    response.headers_mut().insert(LOCATION, url.parse().expect("the fault names a URL"));
    response
}

/// The pause before each chunk lets the one before it leave.
fn streamed(chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static) -> Response {
    let frames = chunks.then(|chunk| async {
        tokio::time::sleep(TICK).await;
        chunk.map(Frame::data)
    });
    Response::new(StreamBody::new(frames).boxed_unsync())
}

pub(super) async fn cut_off(response: Response) -> Option<Response> {
    let (mut head, body) = response.into_parts();
    let bytes = body.collect().await.ok()?.to_bytes();
    head.headers.insert(CONTENT_LENGTH, bytes.len().into());
    let chunks = [Ok(bytes.slice(..bytes.len() / 2)), Err(io::ErrorKind::BrokenPipe.into())];
    Some(Response::from_parts(head, streamed(stream::iter(chunks)).into_body()))
}

pub(super) fn endless(pace: usize) -> Response {
    streamed(stream::repeat(Bytes::from(vec![b' '; pace])).map(Ok))
}
