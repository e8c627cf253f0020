//! Patch files that are edited between a plan and its apply.
//!
//! The CLI plans again during the apply, and blames the provider if the two plans differ. The
//! second plan sees nothing of the first but the refreshed state, so a refresh records the files.
//! A plan with `-refresh=false` looks just like that second plan, so a difference is no error.
//!
//! A digest lets a reader of the state guess a weak secret in a file. So the files are recorded
//! only where the state already holds the patched config, or the secrets that it is made from.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use slipway_plugin::{Context, Diagnostic};
use slipway_talos::patch_file;

use crate::arguments::Patches;

/// In the private state.
const PATCH_FILES: &str = "patch_files";

/// The SHA-256 of each file, by its path.
type Digests = BTreeMap<String, String>;

fn digests(patches: &Patches) -> Digests {
    let paths = patches.iter().flatten().flatten().filter_map(|patch| patch_file(patch));
    let read = |path: &str| {
        let text = slipway_input::read(path).ok()?;
        Some((path.to_owned(), hex::encode(digest(&SHA256, text.as_bytes()))))
    };
    paths.filter_map(read).collect()
}

fn record(now: &Digests, cx: &Context) {
    if *now != cx.recall::<Digests>(PATCH_FILES).unwrap_or_default() {
        cx.remember(PATCH_FILES, now);
    }
}

/// For a refresh.
pub(crate) fn remember_files(patches: &Patches, has_secrets_in_state: bool, cx: &Context) {
    if has_secrets_in_state { record(&digests(patches), cx) } else { forget_files(cx) }
}

/// Also for a plan that takes the secrets out of the state.
pub(crate) fn forget_files(cx: &Context) {
    record(&Digests::new(), cx);
}

/// For a plan. `patches` are those of the state.
pub(crate) fn warn_of_edits(node: &str, patches: &Patches, cx: &Context) {
    let Some(refreshed) = cx.recall::<Digests>(PATCH_FILES) else { return };
    for (path, now) in digests(patches) {
        if refreshed.get(&path).is_some_and(|then| *then != now) {
            let summary =
                format!("The patch file {path} has changed since node {node} was refreshed");
            let detail = "If the file was edited after the plan was made, the apply leaves this \
                          node as it is and fails with \"Provider produced inconsistent final \
                          plan\". The edit is the cause of that error. Plan again, and apply \
                          the new plan.";
            let warning = Diagnostic::warning(summary, detail);
            cx.report(warning.advise(
                "If you planned with `-refresh=false` after the edit, ignore this warning.",
            ));
        }
    }
}
