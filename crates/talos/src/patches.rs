//! A list of patches, and what is found wrong with the result.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::Path;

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
        let text = match patch_file(patch) {
            Some(path) => slipway_input::read(path)
                .map_err(|cause| {
                    invalid(index, format_args!("Cannot read the file {path}: {cause}"))
                })?
                .into(),
            None => Cow::from(patch),
        };
        let found = Patch::parse(&text).and_then(|patch| config.apply(&patch));
        let found = found.map_err(|cause| invalid(index, cause))?.into_iter();
        let (summary, at) = (format!("Check config_patches[{index}]"), SpecField::Patch(index));
        warnings.extend(found.map(|it| TalosNotice::warning(summary.clone(), it).at(at)));
    }
    Ok(warnings)
}

/// Checks the patches before there is a config. A file may not exist yet, so none is read.
pub fn check_patches(patches: &[Option<String>]) -> Result<(), TalosNotice> {
    for (index, patch) in patches.iter().enumerate() {
        if let Some(text) = patch.as_ref().filter(|it| !it.starts_with('@') && !is_word(it)) {
            Patch::parse(text).map_err(|cause| invalid(index, cause))?;
        }
    }
    Ok(())
}

fn invalid(index: usize, cause: impl Display) -> TalosNotice {
    let summary = format!("Invalid patch config_patches[{index}]");
    TalosNotice::error(summary, cause).at(SpecField::Patch(index))
}

/// The file that a patch names. As in talosctl, a single word needs no `@`.
pub fn patch_file(patch: &str) -> Option<&str> {
    patch.strip_prefix('@').or((is_word(patch) && Path::new(patch).is_file()).then_some(patch))
}

fn is_word(patch: &str) -> bool {
    !patch.contains([' ', '\n']) && !patch.starts_with(['[', '{'])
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
