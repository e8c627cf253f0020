//! What the private state says of where an object's state comes from.

use slipway_plugin::Context;

const PROJECT: &str = "project";
const IMPORTED: &str = "imported";
const AS_WRITTEN: &str = "as_written";
const DESTROYED: &str = "destroyed";

/// The ID of the project in which the object was last seen.
pub fn project(cx: &Context) -> Option<String> {
    cx.recall(PROJECT)
}

pub fn note_project(id: &str, cx: &Context) {
    cx.remember(PROJECT, &id);
}

/// Whether the state bears no trace of Slipway. An apply of the official provider drops ours.
pub fn is_foreign(cx: &Context) -> bool {
    project(cx).is_none() && !was_imported(cx)
}

pub fn note_import(cx: &Context) {
    cx.remember(IMPORTED, &true);
    record_as_written(cx);
}

pub fn note_write(cx: &Context) {
    if is_imported(cx) {
        cx.remember(IMPORTED, &false);
    }
}

/// Whether the state comes from an import, and has not been written since.
pub fn is_imported(cx: &Context) -> bool {
    cx.recall(IMPORTED) == Some(true)
}

/// Whether the state came from an import at some time.
pub fn was_imported(cx: &Context) -> bool {
    cx.recall::<bool>(IMPORTED).is_some()
}

pub fn record_as_written(cx: &Context) {
    cx.remember(AS_WRITTEN, &true);
}

/// Whether the state follows the configuration even where the cloud needs no change, as the
/// official provider's does. Other state may hold more or less than is written, with an empty plan.
pub fn records_as_written(cx: &Context) -> bool {
    cx.is_upstream_state() || cx.recall(AS_WRITTEN) == Some(true)
}

/// Whether the next update is the one that brings an import's state in line with what is written.
pub fn awaits_record(cx: &Context) -> bool {
    is_imported(cx) && records_as_written(cx)
}

pub fn note_final_destroy(cx: &Context) {
    cx.remember(DESTROYED, &true);
}

/// Whether a delete is certainly not the first half of a replacement.
pub fn is_final_destroy(cx: &Context) -> bool {
    cx.recall(DESTROYED) == Some(true)
}
