//! What to tell the user about an error.

use slipway_api::{Error, Kind};

/// The error's message, as a sentence.
pub fn sentence(error: &Error) -> String {
    let mut sentence = format!("{}.", error.message.trim_end_matches('.'));
    if let Some(first) = sentence.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    sentence
}

/// The next step, where the kind of error tells it.
pub fn advice(error: &Error) -> Option<&'static str> {
    Some(match error.kind {
        Kind::Quota => {
            "The project has reached this quota. Delete resources that you do not need, or ask \
             the cloud's operator to raise the quota."
        }
        Kind::Unauthenticated => {
            "Check `auth_url`, the credentials, their domain and the project. Also check that the \
             password, token or application credential has not expired."
        }
        Kind::Denied => {
            "The cloud's policy does not allow this for the user's roles. Remove any argument \
             that needs an administrator, or ask the cloud's operator for the role."
        }
        Kind::Unreachable => "Check `auth_url` and `endpoint_type`, or set `endpoint_overrides`.",
        Kind::Untrusted => {
            "Set `cacert_file` to the cloud's CA certificate. If the cloud requires a client \
             certificate, also set `cert` and `key`. `insecure = true` turns off the verification \
             of the cloud's certificate."
        }
        Kind::TimedOut => {
            "OpenStack may still be working on the request, so check the object's status before \
             you try again. On a resource, a `timeouts` block allows more time."
        }
        Kind::Unavailable | Kind::Uncertain | Kind::Cancelled => {
            "Try again. If an apply left an object partly created, the object is tainted, and the \
             next apply replaces it."
        }
        _ => return None,
    })
}
