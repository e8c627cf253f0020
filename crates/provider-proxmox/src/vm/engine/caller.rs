use std::time::Duration;

use serde_json::value::RawValue;
use slipway_plugin::{Context, Diagnostic};
use slipway_proxmox_vm::{VmCaller, VmCheckpoint, VmWarning};
use slipway_wait::Deadline;

type OnCheckpoint<'a> = &'a (dyn Fn(VmCheckpoint<'_>) + Sync);

/// One call from the CLI, as the engine sees it. Its notes are the resource's private state.
pub(crate) struct Caller<'a> {
    cx: &'a Context,
    on_checkpoint: Option<OnCheckpoint<'a>>,
}

impl<'a> Caller<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, on_checkpoint: None }
    }

    /// For a create or an update.
    pub fn saving(cx: &'a Context, on_checkpoint: OnCheckpoint<'a>) -> Self {
        Self { cx, on_checkpoint: Some(on_checkpoint) }
    }
}

impl VmCaller for Caller<'_> {
    fn deadline(&self, limit: Duration) -> Deadline {
        self.cx.deadline(limit)
    }

    fn warn(&self, warning: VmWarning) {
        self.cx.report(Diagnostic::warning(warning.summary(), warning.detail()));
    }

    fn checkpoint(&self, checkpoint: VmCheckpoint<'_>) {
        if let Some(save) = self.on_checkpoint {
            save(checkpoint);
        }
    }

    fn note(&self, name: &str) -> Option<Box<RawValue>> {
        self.cx.recall(name)
    }

    fn set_note(&self, name: &str, value: &RawValue) {
        self.cx.remember(name, &value);
    }
}
