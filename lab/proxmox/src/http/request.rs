//! Reads a request's credentials, parameters and uploaded file.

use std::io::{self, Write};

use http_body_util::BodyExt;
use hyper::Method;
use hyper::body::Incoming;
use hyper::http::request::Parts;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::access::Credentials;
use crate::error::{ApiError, Result};
use crate::model::File;
use crate::schema::RawParams;
use crate::spool::Spool;

const MAX_BODY: usize = 512 * 1024;

#[derive(Default)]
pub(super) struct Input {
    pub params: RawParams,
    pub upload: Option<File>,
}

fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    head.headers.get(name)?.to_str().ok()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

pub(super) fn credentials(head: &Parts) -> Credentials {
    let find = |name: &str, key: &str| {
        let mut values = header(head, name)?.split(';').map(str::trim);
        values.find_map(|value| value.strip_prefix(key)?.strip_prefix(['=', ' '])).map(decode)
    };
    Credentials {
        token: find("authorization", "PVEAPIToken"),
        ticket: find("cookie", "PVEAuthCookie").or_else(|| find("authorization", "PVEAuthCookie")),
        csrf: header(head, "csrfpreventiontoken").map(String::from),
    }
}

fn refuse(problem: impl ToString) -> ApiError {
    ApiError::new(501, problem.to_string())
}

pub(super) async fn read(head: &Parts, body: &mut Incoming) -> Result<Input> {
    let method = &head.method;
    if ![Method::GET, Method::POST, Method::PUT, Method::DELETE].contains(method) {
        return Err(refuse(format_args!("method '{method}' not available")));
    }
    if header(head, "transfer-encoding").is_some() {
        return Err(refuse("chunked transfer encoding not supported"));
    }
    let length = header(head, "content-length").and_then(|n| n.parse().ok()).unwrap_or(0usize);
    let query = form(head.uri.query().unwrap_or_default());
    if length == 0 {
        return Ok(Input { params: query, upload: None });
    }
    if method != Method::POST && method != Method::PUT {
        return Err(refuse(format_args!("Unexpected content for method '{method}'")));
    }
    let content_type = header(head, "content-type").unwrap_or_default();
    if head.uri.path().ends_with("/upload") {
        let boundary = multer::parse_boundary(content_type).map_err(|_| {
            refuse("upload Content-Type is not multipart/form-data with a boundary")
        })?;
        return upload(query, body, boundary).await.map_err(refuse);
    }
    if length > MAX_BODY {
        return Err(refuse("for data too large"));
    }
    let bytes = body.collect().await.map_err(refuse)?.to_bytes();
    let mut params = match content_type.split(';').next().unwrap_or_default().trim() {
        "application/json" => serde_json::from_slice(&bytes).map_err(ApiError::failed)?,
        "" | "application/x-www-form-urlencoded" => form(&String::from_utf8_lossy(&bytes)),
        _ => return Err(ApiError::new(506, "upload 'Content-Type' not implemented")),
    };
    params.extend(query);
    Ok(Input { params, upload: None })
}

/// Unlike other servers, this one also splits at `;`, and cuts a value at a bare `=`.
fn form(text: &str) -> RawParams {
    let mut params = RawParams::new();
    for pair in text.split(['&', ';']).filter(|pair| !pair.is_empty()) {
        let mut parts = pair.split('=').map(|part| decode(&part.replace('+', " ")));
        let (name, value) = (parts.next().unwrap_or_default(), Value::from(parts.next()));
        let value = match params.remove(&name) {
            Some(earlier) => Value::Array(vec![earlier, value]),
            None => value,
        };
        params.insert(name, value);
    }
    params
}

async fn upload(mut params: RawParams, body: &mut Incoming, boundary: String) -> io::Result<Input> {
    let mut parts = multer::Multipart::new(body.into_data_stream(), boundary);
    while let Some(mut part) = parts.next_field().await.map_err(io::Error::other)? {
        let name = part.name().unwrap_or_default().to_owned();
        let Some(file_name) = part.file_name() else {
            if !["content", "checksum", "checksum-algorithm"].contains(&name.as_str()) {
                return Err(io::Error::other(format!("unexpected field '{name}' in upload")));
            }
            params.insert(name, part.text().await.map_err(io::Error::other)?.trim().into());
            continue;
        };
        if name != "filename" {
            let problem = format!("wrong field name '{name}' for file upload, expected 'filename'");
            return Err(io::Error::other(problem));
        }
        params.insert(name, file_name.into());
        let mut spool = Spool::new()?;
        while let Some(chunk) = part.chunk().await.map_err(io::Error::other)? {
            spool.write_all(&chunk)?;
        }
        // The server takes everything after the file's headers for the file, so later fields are lost.
        return Ok(Input { params, upload: Some(spool.finish()?) });
    }
    Ok(Input { params, upload: None })
}
