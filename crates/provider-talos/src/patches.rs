//! `config_patches`, and what is found wrong with the result.

use std::borrow::Cow;

use slipway_plugin::{Context, Diagnostic, Path, Result};
use slipway_talos_config::{Finding, MachineConfig, Patch, Severity};

/// A null is skipped, so that a patch can be conditional.
pub type Patches = Option<Vec<Option<String>>>;

const ARGUMENT: &str = "config_patches";

/// Applies the patches in order. Returns their warnings.
pub fn apply(config: &mut MachineConfig, patches: &Patches) -> Result<Vec<Diagnostic>> {
    let mut warnings = Vec::new();
    for (index, patch) in patches.iter().flatten().enumerate() {
        let Some(patch) = patch else { continue };
        let (name, at) =
            (format!("{ARGUMENT}[{index}]"), Path::default().attribute(ARGUMENT).index(index));
        let invalid = |cause: &dyn std::fmt::Display| {
            Diagnostic::error(format!("Invalid patch {name}"), cause).at(at.clone())
        };
        let text = match patch.strip_prefix('@') {
            Some(path) => std::fs::read_to_string(path)
                .map_err(|cause| invalid(&format_args!("{path}: {cause}")))?
                .into(),
            None => Cow::from(patch),
        };
        let found = Patch::parse(&text).and_then(|patch| config.apply(&patch));
        let found = found.map_err(|cause| invalid(&cause))?.into_iter();
        warnings.extend(
            found.map(|it| Diagnostic::warning(format!("Check {name}"), it).at(at.clone())),
        );
    }
    Ok(warnings)
}

/// For the peer's types, which only warn, as the peer accepts these configs.
pub fn review(config: &MachineConfig, cx: &Context) {
    report(config.validate().into_iter(), false, cx);
}

/// Reports what `validate` has found.
pub fn report(findings: impl Iterator<Item = Finding>, may_refuse: bool, cx: &Context) {
    let is_fatal = |finding: &Finding| may_refuse && finding.severity == Severity::Error;
    let (errors, warnings): (Vec<_>, Vec<_>) = findings.partition(is_fatal);
    // One mistake often shows in several places.
    let lines =
        |found: Vec<Finding>| Vec::from_iter(found.iter().map(Finding::to_string)).join("\n");
    if !errors.is_empty() {
        cx.report(Diagnostic::error("Invalid machine config", lines(errors)));
    }
    if !warnings.is_empty() {
        cx.report(Diagnostic::warning("Check the machine config", lines(warnings)));
    }
}
