//! The one place where the client's errors become diagnostics.

use slipway_api::Error;
use slipway_openstack_server::{advice, sentence};
use slipway_plugin::Diagnostic;

pub fn explain(summary: impl Into<String>, error: &Error) -> Diagnostic {
    advice(error).into_iter().fold(Diagnostic::error(summary, sentence(error)), Diagnostic::advise)
}
