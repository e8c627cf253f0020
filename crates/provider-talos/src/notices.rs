//! The engine's notices as diagnostics.

use std::fmt::Display;

use slipway_plugin::{Context, Diagnostic, Path, Result};
use slipway_talos::{SpecField, TalosNotice};
use slipway_talos_config::Severity;

pub(crate) fn diagnostic(notice: TalosNotice) -> Diagnostic {
    let TalosNotice { severity, summary, detail, field } = notice;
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

pub(crate) fn unusable_secrets(cause: impl Display) -> Diagnostic {
    diagnostic(TalosNotice::unusable_secrets(cause))
}

pub(crate) fn no_credentials() -> Diagnostic {
    Diagnostic::error(
        "No credentials",
        "The resource has none. Write-only ones are not stored, so a destroy cannot use them.",
    )
    .advise("Give `client_configuration` or `machine_secrets` to the provider too.")
}
