//! What the VM engine needs from us. The marks hold all unfinished work, so its notes can go.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde_json::value::RawValue;
use slipway_proxmox_vm::{VmCaller, VmCheckpoint, VmWarning};
use slipway_wait::Deadline;

use crate::ProxmoxPool;

#[derive(Default)]
pub(crate) struct Warnings(Mutex<Vec<String>>);

impl Warnings {
    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub(crate) struct Caller<'a> {
    deadline: &'a Deadline,
    warnings: &'a Warnings,
    notes: Mutex<HashMap<String, Box<RawValue>>>,
}

impl ProxmoxPool {
    pub(crate) fn caller<'a>(&'a self, deadline: &'a Deadline) -> Caller<'a> {
        Caller { deadline, warnings: &self.warnings, notes: Mutex::default() }
    }
}

impl VmCaller for Caller<'_> {
    fn deadline(&self, limit: Duration) -> Deadline {
        self.deadline.renewed().within(limit)
    }

    fn warn(&self, warning: VmWarning) {
        let text = format!("{}: {}", warning.summary(), warning.detail());
        self.warnings.0.lock().unwrap_or_else(PoisonError::into_inner).push(text);
    }

    fn checkpoint(&self, _: VmCheckpoint<'_>) {}

    fn note(&self, name: &str) -> Option<Box<RawValue>> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    fn set_note(&self, name: &str, value: &RawValue) {
        self.notes
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(name.into(), value.to_owned());
    }
}
