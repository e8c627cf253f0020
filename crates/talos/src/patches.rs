//! A list of patches, and what is found wrong with the result.

use std::borrow::Cow;
use std::fmt::Display;

use slipway_talos_config::{Finding, MachineConfig, Patch, Severity};

use crate::{SpecField, TalosNotice};

/// Applies the patches in order, and returns their warnings. `@path` reads a file. `None` is
/// skipped, so that a conditional patch leaves the others their numbers.
pub fn apply_patches(
    config: &mut MachineConfig,
    patches: &[Option<String>],
) -> Result<Vec<TalosNotice>, TalosNotice> {
    let mut warnings = Vec::new();
    for (index, patch) in patches.iter().enumerate() {
        let Some(patch) = patch else { continue };
        let (name, at) = (format!("config_patches[{index}]"), SpecField::Patch(index));
        let invalid =
            |cause: &dyn Display| TalosNotice::error(format!("Invalid patch {name}"), cause).at(at);
        let text = match patch.strip_prefix('@') {
            Some(path) => slipway_input::read(path)
                .map_err(|cause| invalid(&format_args!("{path}: {cause}")))?
                .into(),
            None => Cow::from(patch),
        };
        let found = Patch::parse(&text).and_then(|patch| config.apply(&patch));
        let found = found.map_err(|cause| invalid(&cause))?.into_iter();
        warnings.extend(found.map(|it| TalosNotice::warning(format!("Check {name}"), it).at(at)));
    }
    Ok(warnings)
}

/// All that `validate` finds as one warning, for a caller that leaves the verdict to the node.
pub fn config_warning(config: &MachineConfig) -> Option<TalosNotice> {
    warning_of(&config.validate())
}

/// One error and one warning at most, since one mistake often shows in several places.
pub(crate) fn summarize(findings: impl Iterator<Item = Finding>) -> Vec<TalosNotice> {
    let (errors, warnings): (Vec<_>, Vec<_>) =
        findings.partition(|finding| finding.severity == Severity::Error);
    let error = lines(&errors).map(|lines| TalosNotice::error("Invalid machine config", lines));
    error.into_iter().chain(warning_of(&warnings)).collect()
}

fn warning_of(findings: &[Finding]) -> Option<TalosNotice> {
    lines(findings).map(|lines| TalosNotice::warning("Check the machine config", lines))
}

fn lines(findings: &[Finding]) -> Option<String> {
    (!findings.is_empty())
        .then(|| Vec::from_iter(findings.iter().map(Finding::to_string)).join("\n"))
}
