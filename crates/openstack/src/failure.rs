//! What a failed call means, in words that hold no secret.

use serde_json::Value;
use slipway_api::{Error, Kind};

use crate::Service;

const LONGEST_MESSAGE: usize = 800;
const LONGEST_WORD: usize = 200;
/// Where a request's body holds what a service must not be quoted repeating.
const SECRET_KEYS: [&str; 6] = ["user_data", "contents", "adminPass", "password", "secret", "uri"];

#[derive(Debug, thiserror::Error)]
#[error("a proxy stopped waiting for the service")]
struct GatewayTimeout;

/// Whether we or a proxy stopped waiting, so that the service may well be still at work.
pub(crate) fn is_timeout(error: &Error) -> bool {
    error.find_cause::<GatewayTimeout>().is_some()
        || error.find_cause().is_some_and(reqwest::Error::is_timeout)
}

pub(crate) fn of_transport(service: Service, origin: &str, error: Error) -> Error {
    let what = match error.kind {
        Kind::Untrusted => "TLS failed with",
        Kind::Uncertain => "no reply came from",
        _ => "cannot reach",
    };
    error.context(format!("{what} {service:?} at {origin}"))
}

pub(crate) fn of_reply(
    service: Service,
    status: u16,
    text: &str,
    request_id: Option<&str>,
    sent: &Value,
) -> Error {
    let body: Value = serde_json::from_str(text).unwrap_or_default();
    // Glance's is flat, and the others wrap theirs in a key that varies.
    let inner = body.as_object().into_iter().flat_map(|body| body.values());
    let words = [&body].into_iter().chain(inner).find_map(|it| it["message"].as_str());
    let words = plain(&redact(words.or(body["NeutronError"].as_str()).unwrap_or(text), sent));
    let lower = words.to_lowercase();
    let kind = match status {
        403 | 409 | 413 if lower.contains("quota") || lower.contains("limitexceeded") => {
            Kind::Quota
        }
        401 => Kind::Unauthenticated,
        403 => Kind::Denied,
        // A proxy that has lost its back end says 404 too, and that object is not gone.
        404 if body.is_object() || request_id.is_some() => Kind::Missing,
        406 => Kind::Unsupported,
        409 => Kind::Conflict,
        408 | 429 => Kind::Unavailable,
        404 | 502..=504 => Kind::Uncertain,
        500.. => Kind::Failed,
        _ => Kind::Refused,
    };
    let request = request_id.map(|id| format!(" (request {id})")).unwrap_or_default();
    let message = format!("{service:?} answered {status}{request}: {words}");
    let error = Error::new(kind, message);
    if status == 504 { error.with_cause(GatewayTimeout) } else { error }
}

fn redact(text: &str, sent: &Value) -> String {
    let items = sent.as_array().into_iter().flatten();
    let text = items.fold(text.to_owned(), |text, item| redact(&text, item));
    let entries = sent.as_object().into_iter().flatten();
    entries.fold(text, |text, (key, value)| match value.as_str() {
        Some(secret) if secret.len() > 3 && SECRET_KEYS.contains(&key.as_str()) => {
            text.replace(secret, &format!("[{key}]"))
        }
        _ => redact(&text, value),
    })
}

/// One short line, without a page's markup.
fn plain(text: &str) -> String {
    let is_html = text.contains("</") || text.contains("<br");
    let after_tag = |piece| str::split_once(piece, '>').map_or(piece, |(_, rest)| rest);
    let pieces = if is_html { text.split('<').map(after_tag).collect() } else { vec![text] };
    // Only an echo of the request is so long, and it may not be exact enough to have been redacted.
    let shorten = |word| if str::len(word) > LONGEST_WORD { "[a long value]" } else { word };
    let words: Vec<_> = pieces.into_iter().flat_map(str::split_whitespace).map(shorten).collect();
    words.join(" ").chars().take(LONGEST_MESSAGE).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_proxys_404_does_not_mean_that_the_object_is_gone() {
        let page = "<html><h1>404 Not Found</h1>\n<hr>nginx</html>";
        let error = of_reply(Service::Nova, 404, page, None, &Value::Null);
        assert_eq!(error.kind, Kind::Uncertain);
        assert_eq!(error.message, "Nova answered 404: 404 Not Found nginx");
    }

    #[test]
    fn a_secret_is_removed_before_the_message_is_cut() {
        let secret = "c2VjcmV0".repeat(500);
        let reply = json!({"badRequest": {"message": format!("'{secret}' is too long")}});
        let sent = json!({"server": {"user_data": secret}});
        let error = of_reply(Service::Nova, 400, &reply.to_string(), Some("req-1"), &sent);
        assert_eq!(error.message, "Nova answered 400 (request req-1): '[user_data]' is too long");
    }
}
