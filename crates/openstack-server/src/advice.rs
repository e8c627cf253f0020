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
            "The project has reached this quota. Free some of it, or ask the cloud's operator to raise it."
        }
        Kind::Unauthenticated => {
            "Check `auth_url`, the credentials, their domain and the project, and that none has expired."
        }
        Kind::Denied => {
            "The cloud's policy keeps this from the user's roles. Leave the argument out, or ask for the role."
        }
        Kind::Unreachable => "Check `auth_url` and `endpoint_type`, or set `endpoint_overrides`.",
        Kind::Untrusted => {
            "Set `cacert_file` to the cloud's CA, and `cert` and `key` if it wants a client certificate. `insecure = true` skips our check."
        }
        Kind::TimedOut => {
            "The work may still be going on. The next apply looks again; a `timeouts` block allows more time."
        }
        Kind::Unavailable | Kind::Uncertain | Kind::Cancelled => {
            "The next apply goes on from where this one stopped."
        }
        _ => return None,
    })
}
