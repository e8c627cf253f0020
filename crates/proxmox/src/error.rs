use std::collections::BTreeMap;

use slipway_wait::GaveUp;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What a caller can do about an error. Proxmox answers nearly everything with a 500, so this
/// module is the one place that reads its wording.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// No connection was made, so nothing happened.
    Unreachable,
    /// The server's certificate was not accepted, so nothing was sent.
    Untrusted,
    /// The reply was lost or garbled: a write may have happened.
    Uncertain,
    /// The credentials were refused.
    Unauthenticated,
    /// A privilege is missing.
    Denied,
    Missing,
    Exists,
    /// Something else holds a lock.
    Busy,
    /// The config changed since it was read.
    Stale,
    /// The VM runs, and the call needs it stopped.
    Running,
    /// The guest agent does not answer yet.
    AgentSilent,
    /// A clone cannot go straight to another node.
    NotShared,
    /// The server refused, and would refuse again.
    Refused,
    TimedOut,
    Cancelled,
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

const WORDING: &[(&str, Kind)] = &[
    ("Permission check failed", Kind::Denied),
    ("only root can", Kind::Denied),
    ("Only root can", Kind::Denied),
    ("got timeout", Kind::Busy),
    ("got lock request timeout", Kind::Busy),
    ("is locked (", Kind::Busy),
    ("checksum mismatch (file change", Kind::Stale),
    ("detected modified configuration", Kind::Stale),
    ("unable to find configuration file for VM", Kind::Missing),
    ("already exists", Kind::Exists),
    // A clone whose ID is in use on another node.
    (".conf' failed: File exists", Kind::Exists),
    ("is running - destroy failed", Kind::Running),
    ("already running", Kind::Running),
    ("guest agent is not running", Kind::AgentSilent),
    ("non-shared storage", Kind::NotShared),
    ("uses local storage", Kind::NotShared),
];

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// An error in the server's words, from a reply or from a task.
    pub(crate) fn worded(words: &str) -> Self {
        let is_absent = words.ends_with("does not exist")
            && (words.starts_with("Configuration file") || words.contains("pool '"));
        let kind = match WORDING.iter().find(|(phrase, _)| words.contains(phrase)) {
            Some((_, kind)) => *kind,
            None if is_absent => Kind::Missing,
            None => Kind::Refused,
        };
        Self::new(kind, words)
    }

    pub(crate) fn from_reply(status: u16, reason: &str, body: &[u8]) -> Self {
        #[derive(Default, serde::Deserialize)]
        struct Body {
            message: Option<String>,
            #[serde(default)]
            errors: BTreeMap<String, String>,
        }
        let body: Body = serde_json::from_slice(body).unwrap_or_default();
        let mut words = body.message.as_deref().unwrap_or(reason).trim().to_owned();
        for (parameter, fault) in &body.errors {
            words += &format!("\n  {parameter}: {}", fault.trim());
        }
        let kind = match status {
            401 => Kind::Unauthenticated,
            403 => Kind::Denied,
            // 595: the node that we asked could not reach the node that holds the object.
            595 => Kind::Unreachable,
            408 | 429 | 502..=504 | 596..=599 => Kind::Uncertain,
            _ => return Self::worded(&words),
        };
        Self::new(kind, format!("{words} (HTTP {status})"))
    }

    pub(crate) fn from_transport(error: &reqwest::Error, endpoint: &str) -> Self {
        let mut cause: &(dyn std::error::Error + 'static) = error;
        loop {
            // An `io::Error` hides what it wraps from `source`.
            let wrapped = cause.downcast_ref::<std::io::Error>().and_then(|io| io.get_ref());
            match wrapped.map(|inner| inner as _).or(cause.source()) {
                Some(deeper) => cause = deeper,
                None => break,
            }
        }
        if let Some(rustls::Error::InvalidCertificate(why)) = cause.downcast_ref() {
            let message = format!("the certificate of {endpoint} is not trusted: {why}");
            Self::new(Kind::Untrusted, message)
        } else if error.is_connect() {
            Self::new(Kind::Unreachable, format!("cannot connect to {endpoint}: {cause}"))
        } else {
            Self::new(Kind::Uncertain, format!("no whole reply from {endpoint}: {cause}"))
        }
    }

    /// Whether the node could not activate a storage.
    pub fn blames_a_storage(&self) -> bool {
        ["activate storage", "is not online", "connection check for storage", "mount error"]
            .iter()
            .any(|phrase| self.message.contains(phrase))
    }

    /// Whether the server is out of reach, as opposed to having said no.
    pub fn is_outage(&self) -> bool {
        matches!(self.kind, Kind::Unreachable | Kind::Uncertain | Kind::TimedOut)
    }
}

impl From<GaveUp> for Error {
    fn from(cause: GaveUp) -> Self {
        let kind = match cause {
            GaveUp::Expired { .. } => Kind::TimedOut,
            GaveUp::Cancelled { .. } => Kind::Cancelled,
        };
        Self::new(kind, cause.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_server_puts_its_message_only_in_the_reason_phrase() {
        let reason = "Configuration file 'nodes/a/qemu-server/7.conf' does not exist";
        let error = Error::from_reply(500, reason, br#"{"data":null}"#);
        assert_eq!((error.kind, error.message.as_str()), (Kind::Missing, reason));
    }

    #[test]
    fn a_missing_storage_or_volume_is_not_a_missing_vm() {
        for words in ["storage 'fast' does not exist", "volume 'local:iso/a.iso' does not exist"] {
            assert_eq!(Error::worded(words).kind, Kind::Refused);
        }
    }

    #[test]
    fn every_faulty_parameter_is_named() {
        let body = br#"{"errors":{"cores":"too small\n","name":"not a DNS name"}}"#;
        let error = Error::from_reply(400, "Parameter verification failed.", body);
        let expected = "Parameter verification failed.\n  cores: too small\n  name: not a DNS name";
        assert_eq!(error.message, expected);
    }

    #[test]
    fn a_proxys_error_page_leaves_the_outcome_open() {
        let error = Error::from_reply(502, "Bad Gateway", b"<html>upstream</html>");
        assert_eq!(
            (error.kind, error.message.as_str()),
            (Kind::Uncertain, "Bad Gateway (HTTP 502)")
        );
    }
}
