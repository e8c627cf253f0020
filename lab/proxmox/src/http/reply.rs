//! The shape of the server's replies.

use std::io;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::StatusCode;
use hyper::ext::ReasonPhrase;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use serde_json::{Value, json};

use crate::error::ApiError;

pub(super) type Response = hyper::Response<UnsyncBoxBody<Bytes, io::Error>>;

fn whole(body: String) -> Response {
    Response::new(Full::from(body).map_err(|never| match never {}).boxed_unsync())
}

pub(super) fn json_response(body: Value) -> Response {
    let mut response = whole(body.to_string());
    let json = HeaderValue::from_static("application/json;charset=UTF-8");
    response.headers_mut().insert(CONTENT_TYPE, json);
    response
}

fn with_status(mut response: Response, error: &ApiError) -> Response {
    *response.status_mut() =
        StatusCode::from_u16(error.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if let Ok(reason) = ReasonPhrase::try_from(error.reason().as_bytes()) {
        response.extensions_mut().insert(reason);
    }
    response
}

/// An error of the front end, which never reached a handler.
pub(super) fn plain(error: &ApiError, body: String) -> Response {
    with_status(whole(body), error)
}

pub(super) fn failure(error: &ApiError) -> Response {
    if error.status >= 595 {
        return plain(error, String::new());
    }
    let mut body = json!({ "data": null, "message": error.message });
    if !error.errors.is_empty() {
        body["errors"] = json!(error.errors);
    }
    with_status(json_response(body), error)
}

pub(super) fn injected(status: u16, reason: &str) -> Response {
    failure(&ApiError::new(status, format!("{reason}\n")))
}
