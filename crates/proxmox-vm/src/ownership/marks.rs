//! A VM is known by its SMBIOS UUID, and a new clone by a name that we gave it.

use slipway_proxmox::Snapshot;
use uuid::Uuid;

use crate::config::system_uuid;
use crate::model::VmIdentity;

/// The name that a clone bears until we know its UUID. It is part of the VM's identity and not a
/// note, since the CLIs withhold private state when they replace a tainted resource.
pub fn mark_of(uuid: Uuid) -> String {
    format!("slipway-{}", uuid.simple())
}

pub fn is_mark(name: &str) -> bool {
    name.strip_prefix("slipway-").is_some_and(|rest| Uuid::try_parse(rest).is_ok())
}

#[derive(PartialEq, Eq)]
pub(crate) enum Owner {
    Us,
    /// The ID was reused.
    Another,
    /// It is being made or destroyed, and shows no identity.
    Unclear,
}

pub(crate) fn owner(vm: &VmIdentity, snapshot: &Snapshot) -> Owner {
    let mark = vm.name.as_deref().filter(|name| is_mark(name));
    let is_ours = match (vm.uuid, mark) {
        (Some(uuid), _) => system_uuid(&snapshot.config) == Some(uuid),
        (None, Some(mark)) => snapshot.config.get("name") == Some(mark),
        // Another provider's state, or a VM that has no UUID: there is only the ID to go by.
        (None, None) => true,
    };
    match is_ours {
        _ if snapshot.lock.is_some() && snapshot.config.keys().all(|key| key == "description") => {
            Owner::Unclear
        }
        true => Owner::Us,
        false => Owner::Another,
    }
}
