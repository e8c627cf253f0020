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
            Self::AgentDenied { label, .. } => format!("Cannot query the guest agent of {label}"),
            Self::NoAddress { .. } => "No address from the guest agent".into(),
            Self::DisksLeftOver { id, .. } => format!("Disks of VM {id} may be left over"),
            Self::SeedLeftOver { iso, .. } => format!("{iso} may be left over"),
            Self::StorageNotSearched { label, .. } => {
                format!("A storage was not searched for disks of {label}")
            }
            Self::DanglingVolume { id, key, .. } => {
                format!("{key} of VM {id} refers to a volume that no longer exists")
            }
            Self::LockedStub { id, .. } => format!("An empty VM {id} is left over"),
            Self::FirmwareNotInherited { label, slot } => {
                format!("{label} does not inherit {slot} from its source")
            }
            Self::MayExist { label, .. } => format!("{label} may exist already"),
        }
    }

    pub fn detail(&self) -> String {
        match self {
            Self::NeedsRestart { .. } => {
                "Some changes are pending, because `reboot_after_update` (`automatic_reboot` \
                 on `proxmox_vm_qemu`) is false. Stop and start the VM through Proxmox to \
                 apply them. A reboot from inside the guest is not enough."
                    .into()
            }
            Self::AgentDenied { cause, .. } => format!(
                "{cause}.\n\nTo read the VM's IP addresses, grant the missing privilege to the \
                 provider's user or API token."
            ),
            Self::SeedLeftOver { cause, .. } => cause.to_string(),
            Self::NoAddress { cause } => format!(
                "{cause}.\n\nCheck on the VM's console that the QEMU guest agent runs and that \
                 the network is configured."
            ),
            Self::DisksLeftOver { id, node, cause } => {
                format!(
                    "{cause}\n\nLook for volumes named vm-{id}-* on the storages of {node}. \
                     Delete them only if no VM has the ID {id}."
                )
            }
            Self::StorageNotSearched { id, cause, .. } => {
                format!(
                    "{cause}.\n\nWhen the storage is online again, look on it for leftover \
                     volumes named vm-{id}-*."
                )
            }
            Self::DanglingVolume { cause, .. } => {
                format!(
                    "The entry blocks migration of the VM, and the provider could not \
                     remove it: {cause}."
                )
            }
            Self::LockedStub { id, node } => format!(
                "Proxmox keeps VM {id} locked, and only root can remove it. Run `qm unlock \
                 {id}` and `qm destroy {id}` on {node}."
            ),
            Self::FirmwareNotInherited { .. } => {
                "The source's volume was created with different settings, so the clone gets a \
                 new one, without the source's boot entries, keys or secrets."
                    .into()
            }
            Self::MayExist { id, node, sign, .. } => format!(
                "VM {id} on {node} {sign}. This is expected while `create_before_destroy` \
                 replaces that VM. If that VM is in no Terraform state, because the apply that \
                 created it was killed, import it as `{node}/{id}`. Otherwise, applying this \
                 plan creates a second VM."
            ),
        }
    }
}
