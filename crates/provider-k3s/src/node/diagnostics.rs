//! What the user is told when the engine fails.

use slipway_api::Error;
use slipway_k3s::{NodeJobError, is_unexpected_host_key};
use slipway_node_resource::Verb;
use slipway_plugin::{Context, Diagnostic};

const AFTER_NEW_KEY: &str = "If the machine was made anew, give the node a new `machine_id`, or \
    plan with -replace. If only its key changed, set `host_key`. Otherwise someone may be \
    intercepting the connection.";

pub fn job_not_started(verb: Verb, name: &str, error: NodeJobError) -> Diagnostic {
    match error {
        NodeJobError::Host(error) => {
            let is_new_key = is_unexpected_host_key(&error);
            let found = Diagnostic::error(format!("Cannot {verb} node {name}"), error);
            if is_new_key { found.advise(AFTER_NEW_KEY) } else { found }
        }
        NodeJobError::Channel(error) => unknown_channel(error),
        NodeJobError::UnsupportedUpgrade(why) => unsupported_upgrade(why),
        NodeJobError::GaveUp(why) => why.into(),
    }
}

pub fn unknown_channel(error: Error) -> Diagnostic {
    Diagnostic::error("Cannot look up the channel", error)
}

pub fn unsupported_upgrade(why: String) -> Diagnostic {
    Diagnostic::error("Unsupported upgrade", why)
}

pub fn never_applied(name: &str) -> Diagnostic {
    let detail = "It was imported and never applied, so its cluster is not known.";
    Diagnostic::error(format!("Cannot remove node {name}"), detail)
        .advise("Apply it once, or take it out of the state.")
}

/// Even a refused login only warns: the plan may be the one that repairs or replaces the node.
pub fn warn_of_failed_refresh(name: &str, error: &Error, cx: &Context) {
    if !is_unexpected_host_key(error) {
        return cx.keep_state("A node", name, error);
    }
    let detail = format!("{error}.\n\nThe plan uses the last known state of {name}.");
    cx.report(Diagnostic::warning("A node has another SSH key", detail).advise(AFTER_NEW_KEY));
}
