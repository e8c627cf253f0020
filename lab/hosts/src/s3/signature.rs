//! AWS Signature Version 4, as S3 checks it in the `Authorization` header.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::hmac;
use hyper::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{Refusal, S3_ACCESS_KEY, S3_SECRET_KEY, parameters};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const REGION: &str = "us-east-1";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub(super) fn check(request: &Parts, body: &[u8]) -> Result<(), Refusal> {
    let header = |name: &str| request.headers.get(name).and_then(|value| value.to_str().ok());
    let fields = header("authorization").and_then(|value| value.strip_prefix(ALGORITHM));
    let fields = fields.ok_or(Refusal(403, "AccessDenied"))?;
    let malformed = Refusal(400, "AuthorizationHeaderMalformed");
    let field =
        |name| fields.split(',').find_map(|it| it.trim().strip_prefix(name)).ok_or(malformed);
    let (access_key, scope) = field("Credential=")?.split_once('/').ok_or(malformed)?;
    if access_key != S3_ACCESS_KEY {
        return Err(Refusal(403, "InvalidAccessKeyId"));
    }
    let time = header("x-amz-date").ok_or(Refusal(403, "AccessDenied"))?;
    if scope != format!("{time:.8}/{REGION}/s3/aws4_request") {
        return Err(malformed);
    }

    let payload = header("x-amz-content-sha256").ok_or(Refusal(400, "InvalidRequest"))?;
    let names = field("SignedHeaders=")?;
    let line = |name| format!("{name}:{}\n", header(name).unwrap_or_default().trim());
    let headers: String = names.split(';').map(line).collect();
    let (method, path, query) = (&request.method, request.uri.path(), canonical_query(request));
    let canonical = format!("{method}\n{path}\n{query}\n{headers}\n{names}\n{payload}");
    let text = format!("{ALGORITHM}\n{time}\n{scope}\n{}", sha256(canonical.as_bytes()));
    let secret = format!("AWS4{S3_SECRET_KEY}").into_bytes();
    let signature = scope.split('/').chain([&*text]).fold(secret, |key, part| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
    });
    if field("Signature=")? != hex::encode(signature) {
        Err(Refusal(403, "SignatureDoesNotMatch"))
    } else if payload != "UNSIGNED-PAYLOAD" && payload != sha256(body) {
        Err(Refusal(400, "XAmzContentSHA256Mismatch"))
    } else {
        Ok(())
    }
}

fn canonical_query(request: &Parts) -> String {
    let escape = |text| utf8_percent_encode(text, ESCAPED);
    let parameters = parameters(request);
    let pairs =
        parameters.iter().map(|(name, value)| format!("{}={}", escape(name), escape(value)));
    pairs.collect::<Vec<_>>().join("&")
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}
