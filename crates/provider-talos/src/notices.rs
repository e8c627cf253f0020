//! The engine's notices as diagnostics.

use std::fmt::Display;

use slipway_api::Error;
use slipway_plugin::{Context, Diagnostic, Path, Result};
use slipway_talos::{SpecField, TalosNotice};
use slipway_talos_config::Severity;

pub(crate) fn diagnostic(notice: TalosNotice) -> Diagnostic {
    let TalosNotice { severity, summary, detail, field, .. } = notice;
    let diagnostic = match severity {
        Severity::Error => Diagnostic::error(summary, detail),
        Severity::Warning => Diagnostic::warning(summary, detail),
    };
    diagnostic.at(field.map(argument).unwrap_or_default())
}

fn argument(field: SpecField) -> Path {
    let named = |name| Path::default().attribute(name);
    match field {
        SpecField::Role => named("machine_type"),
        SpecField::InstallImage => named("install_image"),
        SpecField::KubernetesVersion => named("kubernetes_version"),
        SpecField::Patches => named("config_patches"),
        SpecField::Patch(index) => named("config_patches").index(index),
        SpecField::RestoreSnapshot => named("restore_snapshot"),
    }
}

pub(crate) fn report(notices: impl IntoIterator<Item = TalosNotice>, cx: &Context) {
    notices.into_iter().for_each(|notice| cx.report(diagnostic(notice)));
}

/// Reports what a check has gathered, also when the check ends in an error.
pub(crate) fn report_check<T>(
    result: Result<T, TalosNotice>,
    notices: Vec<TalosNotice>,
    cx: &Context,
) -> Result<T> {
    report(notices, cx);
    result.map_err(diagnostic)
}

pub(crate) fn cannot(verb: &str, node: &str, cause: impl Display) -> Diagnostic {
    diagnostic(TalosNotice::cannot(verb, node, cause))
}

/// Warns that a refresh could not read the node, and says what to do about a refused connection.
pub(crate) fn keep_state(node: &str, error: &Error, cx: &Context) {
    let mut cause = error.to_string();
    // A probe keeps only the words of its error. The second form is that of Windows.
    if cause.contains("Connection refused") || cause.contains("actively refused") {
        cause += ".\n\nWait a minute and plan again. A worker's Talos API starts only after a \
                  control plane has signed its certificate. If the warning stays, check the \
                  node's address and the machine's console. See docs/runbooks/dead-node.md in \
                  Slipway's manual.";
    }
    cx.keep_state(format!("Node {node}"), "the node", cause);
}

pub(crate) fn unusable_secrets(cause: impl Display) -> Diagnostic {
    diagnostic(TalosNotice::unusable_secrets(cause))
}

pub(crate) fn no_credentials(node: &str) -> Diagnostic {
    Diagnostic::error(
        format!("No Talos API credentials for node {node}"),
        "The resource has no `client_configuration`. Terraform does not store \
         `client_configuration_wo`, and does not pass it to the provider during a destroy.",
    )
    .advise(
        "Set `client_configuration` or `machine_secrets` in the `provider \"talos\"` block, and \
         try again. Both accept ephemeral values, which stay out of the state.",
    )
}
