//! What the user is told when the engine fails.

use slipway_api::{Error, Kind};
use slipway_k3s::{NodeJobError, is_unexpected_host_key};
use slipway_node_resource::Verb;
use slipway_plugin::{Context, Diagnostic};

const AFTER_NEW_KEY: &str = "If the machine was rebuilt, give the node a new `machine_id`, or \
                             plan with -replace. If only its host key changed, set \
                             `ssh.host_key` to the new key. Otherwise someone may be \
                             intercepting the connection.";

pub fn job_not_started(verb: Verb, name: &str, error: NodeJobError) -> Diagnostic {
    match error {
        NodeJobError::Host(error) => {
            let is_new_key = is_unexpected_host_key(&error);
            let found =
                Diagnostic::error(format!("Cannot {verb} node {name}"), with_sudo_advice(&error));
            if is_new_key { found.advise(AFTER_NEW_KEY) } else { found }
        }
        NodeJobError::Channel(error) => unknown_channel(error),
        NodeJobError::UnsupportedUpgrade(why) => unsupported_upgrade(why),
        NodeJobError::GaveUp(why) => why.into(),
    }
}

/// The engine cannot name `sudo_password`, since `slipway_cluster` has none for its nodes.
pub fn with_sudo_advice(error: &Error) -> String {
    match error.kind {
        Kind::Denied => {
            format!("{error}\n\nCheck `sudo_password` in the `ssh` of the node or of the provider.")
        }
        _ => error.to_string(),
    }
}

pub fn unknown_channel(error: Error) -> Diagnostic {
    Diagnostic::error("Cannot look up the k3s release channel", error)
}

pub fn unsupported_upgrade(why: String) -> Diagnostic {
    Diagnostic::error("Unsupported upgrade", why)
}

pub fn never_applied(name: &str) -> Diagnostic {
    let detail = "The node was imported but never applied, so Slipway does not know which \
                  cluster it belongs to.";
    Diagnostic::error(format!("Cannot remove node {name}"), detail).advise(
        "Apply once with the node in the configuration, and then remove it. To stop managing it \
         and leave it running, use `state rm`.",
    )
}

/// Even a refused login only warns: the plan may be the one that repairs or replaces the node.
pub fn warn_of_failed_refresh(name: &str, error: &Error, cx: &Context) {
    if !is_unexpected_host_key(error) {
        return cx.keep_state(format!("Node {name}"), name, with_sudo_advice(error));
    }
    let summary = format!("The SSH host key of node {name} has changed");
    let detail = format!("{error}.\n\nThe plan uses the last known state of {name}.");
    cx.report(Diagnostic::warning(summary, detail).advise(AFTER_NEW_KEY));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_failure_of_sudo_names_its_password() {
        for (kind, is_named) in [(Kind::Denied, true), (Kind::Unreachable, false)] {
            let error = NodeJobError::Host(Error::new(kind, "no"));
            let found = job_not_started(Verb::Create, "a", error);
            assert_eq!(found.detail.contains("`sudo_password`"), is_named);
        }
    }
}
