//! Restarts and starts that an operation may end before, and that the next one must then do.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::caller::{Note, VmCaller};
use crate::edit::ConfigEdit;
use crate::machine::Machine;

pub(super) const RESTART_OWED: Note<Owed> = Note::named("restart_owed");
pub(crate) const START_OWED: Note<bool> = Note::named("start_owed");

/// What was written to a running VM and may not have reached the guest.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Owed {
    pub keys: BTreeSet<String>,
    /// Something changed that the server does not count as pending, such as cloud-init data.
    pub regardless: bool,
}

impl Owed {
    pub fn is_due<'a>(&self, mut pending: impl Iterator<Item = &'a String>) -> bool {
        self.regardless || pending.any(|key| self.keys.contains(key))
    }
}

/// Whether an earlier change ended before the restart that it needs. `pending` are the VM's keys
/// that wait for its next start.
pub fn owes_restart<'a>(pending: impl Iterator<Item = &'a String>, caller: &dyn VmCaller) -> bool {
    RESTART_OWED.get(caller).unwrap_or_default().is_due(pending)
}

/// Whether we stopped the VM to restart it, and have not seen it run since.
pub fn owes_start(caller: &dyn VmCaller) -> bool {
    START_OWED.get(caller) == Some(true)
}

impl Machine<'_> {
    /// Notes that the guest must boot again, whatever is pending.
    pub fn owe_boot(&self) {
        let owed = RESTART_OWED.get(self.caller).unwrap_or_default();
        RESTART_OWED.set(self.caller, &Owed { regardless: true, ..owed });
    }

    /// Notes, before the write, what may call for a restart.
    pub fn owe_restart(&self, edit: &ConfigEdit) {
        let keys = edit.changed_keys();
        if self.running != Some(true) || keys.is_empty() {
            return;
        }
        let mut owed = RESTART_OWED.get(self.caller).unwrap_or_default();
        owed.regardless |= keys.iter().any(|key| edit.takes_a_boot(key));
        owed.keys.extend(keys);
        RESTART_OWED.set(self.caller, &owed);
    }
}
