//! Proxmox answers nearly everything with a 500, so this is the one place that reads its wording.

use std::collections::BTreeMap;

use slipway_api::{Error, Kind, tls};

use crate::url_secrets::hide_url_secrets;

/// What keeps a VM from taking a call. It is the cause of an error of [`Kind::Conflict`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum VmCondition {
    #[error("the VM is running, and must be stopped for this operation")]
    Running,
    #[error("the guest agent is not responding yet")]
    AgentSilent,
    #[error("a clone cannot go straight to another node")]
    NotShared,
}

impl VmCondition {
    pub fn error(self, message: impl std::fmt::Display) -> Error {
        Error::new(Kind::Conflict, message).with_cause(self)
    }

    pub fn caused(self, error: &Error) -> bool {
        error.find_cause() == Some(&self)
    }
}

/// The server has killed the task's process before that began its work.
const NO_WORKER: &str = "start worker failed";

const WORDING: &[(&str, Kind)] = &[
    ("Permission check failed", Kind::Denied),
    ("only root can", Kind::Denied),
    ("Only root can", Kind::Denied),
    ("got timeout", Kind::Busy),
    ("got lock request timeout", Kind::Busy),
    ("is locked (", Kind::Busy),
    (NO_WORKER, Kind::Busy),
    ("checksum mismatch (file change", Kind::Stale),
    ("detected modified configuration", Kind::Stale),
    ("unable to find configuration file for VM", Kind::Missing),
    ("already exists", Kind::Exists),
    // A clone whose ID is in use on another node.
    (".conf' failed: File exists", Kind::Exists),
];

const CONDITIONS: &[(&str, VmCondition)] = &[
    ("is running - destroy failed", VmCondition::Running),
    ("already running", VmCondition::Running),
    ("guest agent is not running", VmCondition::AgentSilent),
    ("non-shared storage", VmCondition::NotShared),
    ("uses local storage", VmCondition::NotShared),
];

/// An error in the server's words, from a reply or from a task.
pub(crate) fn worded(words: &str) -> Error {
    let words = hide_url_secrets(words);
    if let Some((_, kind)) = WORDING.iter().find(|(phrase, _)| words.contains(phrase)) {
        return Error::new(*kind, words);
    }
    if let Some((_, condition)) = CONDITIONS.iter().find(|(phrase, _)| words.contains(phrase)) {
        return condition.error(words);
    }
    let is_absent = words.ends_with("does not exist")
        && (words.starts_with("Configuration file") || words.contains("pool '"));
    Error::new(if is_absent { Kind::Missing } else { Kind::Refused }, words)
}

pub(crate) fn of_reply(status: u16, reason: &str, body: &[u8]) -> Error {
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
        _ => return worded(&words),
    };
    Error::new(kind, format!("{} (HTTP {status})", hide_url_secrets(&words)))
}

pub(crate) fn of_transport(error: Error, endpoint: &str) -> Error {
    let untrusted = |why| {
        let why = tls::describe_certificate_error(why);
        format!("the certificate of {endpoint} is not trusted: {why}")
    };
    match (tls::certificate_error(&error).map(untrusted), error.kind) {
        (Some(message), _) => error.with_message(message),
        // rustls says this with a link to its own manual.
        (_, Kind::Uncertain) if error.message.contains("close_notify") => error.with_message(
            format!("no complete reply from {endpoint}: the connection was closed early"),
        ),
        (_, Kind::Uncertain) => error.context(format!("no complete reply from {endpoint}")),
        _ => error.context(format!("cannot connect to {endpoint}")),
    }
}

/// Whether the node could not activate a storage.
pub fn blames_a_storage(error: &Error) -> bool {
    ["activate storage", "is not online", "connection check for storage", "mount error"]
        .iter()
        .any(|phrase| error.message.contains(phrase))
}

/// Whether the handler ran, and its task never did.
pub fn lost_its_worker(error: &Error) -> bool {
    error.message.contains(NO_WORKER)
}

/// Without quorum the cluster's file system is read-only, which is all that most writes report.
pub fn lacks_quorum(error: &Error) -> bool {
    let says = |phrase| error.message.contains(phrase);
    says("no quorum") || (says("'/etc/pve/") && says("Permission denied"))
}

/// Whether a `lock` in the VM's config was in the way.
pub fn blames_a_lock(error: &Error) -> bool {
    error.message.contains("VM is locked (")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_server_puts_its_message_only_in_the_reason_phrase() {
        let reason = "Configuration file 'nodes/a/qemu-server/7.conf' does not exist";
        let error = of_reply(500, reason, br#"{"data":null}"#);
        assert_eq!((error.kind, error.message.as_str()), (Kind::Missing, reason));
    }

    #[test]
    fn a_missing_storage_or_volume_is_not_a_missing_vm() {
        for words in ["storage 'fast' does not exist", "volume 'local:iso/a.iso' does not exist"] {
            assert_eq!(worded(words).kind, Kind::Refused);
        }
    }

    #[test]
    fn a_vms_condition_is_neither_a_refusal_nor_retried() {
        let error = worded("VM 7 already running").context("cannot start");
        assert!(VmCondition::Running.caused(&error) && !VmCondition::NotShared.caused(&error));
        assert_eq!((error.kind, error.is_transient()), (Kind::Conflict, false));
    }

    #[test]
    fn every_faulty_parameter_is_named() {
        let body = br#"{"errors":{"cores":"too small\n","name":"not a DNS name"}}"#;
        let error = of_reply(400, "Parameter verification failed.", body);
        let expected = "Parameter verification failed.\n  cores: too small\n  name: not a DNS name";
        assert_eq!(error.message, expected);
    }

    #[test]
    fn a_proxys_error_page_leaves_the_outcome_open() {
        let error = of_reply(502, "Bad Gateway", b"<html>upstream</html>");
        assert_eq!(
            (error.kind, error.message.as_str()),
            (Kind::Uncertain, "Bad Gateway (HTTP 502)")
        );
    }
}
