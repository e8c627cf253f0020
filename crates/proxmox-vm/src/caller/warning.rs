use slipway_api::Error;
use slipway_proxmox::VolumeId;
use slipway_wait::GaveUp;

/// Something that the user should know, and that does not fail the operation. A `label` names a VM.
#[derive(Debug)]
pub enum VmWarning {
    /// A change is pending, and the restart policy forbids a restart.
    NeedsRestart {
        label: String,
    },
    AgentDenied {
        label: String,
        cause: Error,
    },
    NoAddress {
        cause: GaveUp,
    },
    DisksLeftOver {
        id: u32,
        node: String,
        cause: Error,
    },
    SeedLeftOver {
        iso: VolumeId,
        cause: Error,
    },
    StorageNotSearched {
        label: String,
        id: u32,
        cause: Error,
    },
    /// An `unusedN` key names a volume that is gone.
    DanglingVolume {
        id: u32,
        key: String,
        cause: Error,
    },
    /// A create whose task never started has left an empty config.
    LockedStub {
        id: u32,
        node: String,
    },
    /// A clone gets a new EFI disk or TPM state.
    FirmwareNotInherited {
        label: String,
        slot: &'static str,
    },
    /// Another VM may be an earlier try at this one. `sign` says why we think so.
    MayExist {
        label: String,
        id: u32,
        node: String,
        sign: &'static str,
    },
}

impl VmWarning {
    pub fn summary(&self) -> String {
        match self {
            Self::NeedsRestart { label } => format!("{label} needs a restart"),
            Self::AgentDenied { label, .. } => format!("Cannot ask the agent of {label}"),
            Self::NoAddress { .. } => "No address from the guest agent".into(),
            Self::DisksLeftOver { id, .. } => format!("Disks of VM {id} may be left over"),
            Self::SeedLeftOver { iso, .. } => format!("{iso} may be left over"),
            Self::StorageNotSearched { label, .. } => {
                format!("A storage was not searched for disks of {label}")
            }
            Self::DanglingVolume { id, key, .. } => {
                format!("{key} of VM {id} names a volume that is gone")
            }
            Self::LockedStub { id, .. } => format!("An empty VM {id} is left over"),
            Self::FirmwareNotInherited { label, slot } => {
                format!("{label} will not get {slot} of its source")
            }
            Self::MayExist { label, .. } => format!("{label} may exist already"),
        }
    }

    pub fn detail(&self) -> String {
        match self {
            Self::NeedsRestart { .. } => {
                "`reboot_after_update` is off. Stop and start it through Proxmox; a reboot from \
                 inside the guest is not enough."
                    .into()
            }
            Self::AgentDenied { cause, .. } | Self::SeedLeftOver { cause, .. } => cause.to_string(),
            Self::NoAddress { cause } => cause.to_string(),
            Self::DisksLeftOver { id, node, cause } => {
                format!("{cause}\n\nLook for vm-{id}-* on the storages of {node}.")
            }
            Self::StorageNotSearched { id, cause, .. } => {
                format!("{cause}.\n\nOnce it is back, look there for vm-{id}-*.")
            }
            Self::DanglingVolume { cause, .. } => {
                format!("It blocks a migration, and cannot be removed: {cause}.")
            }
            Self::LockedStub { id, node } => format!(
                "Proxmox keeps the ID locked, and only root can free it. Run `qm unlock {id}` and \
                 `qm destroy {id}` on {node}."
            ),
            Self::FirmwareNotInherited { .. } => {
                "The source's was made with other settings. The new one has none of its boot \
                 entries, keys or secrets."
                    .into()
            }
            Self::MayExist { id, node, sign, .. } => format!(
                "VM {id} on {node} {sign}. That is as it should be while `create_before_destroy` \
                 replaces that VM. If it is in no state, because the apply that made it was \
                 killed, import it as `{node}/{id}`: otherwise this apply makes a second one."
            ),
        }
    }
}
