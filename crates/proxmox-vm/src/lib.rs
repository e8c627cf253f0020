//! The Proxmox VM engine. It knows nothing of Terraform.
//!
//! [`ProxmoxSettings::connect`] gives a [`ProxmoxCluster`], whose methods create, read, change and
//! delete VMs. A [`VmSpec`] says what is wanted, a [`VmRecord`] what was last known, and an
//! [`ObservedVm`] what the server has. Every operation takes one path: obtain the VM, compare it
//! with what is wanted, and apply the difference.

mod caller;
mod change;
mod cluster;
pub mod config;
mod create;
mod delete;
mod disks;
pub mod edit;
mod guest;
mod machine;
mod model;
mod ownership;
mod power;
pub mod preflight;
mod read;
mod seed;
mod settings;

pub use caller::{VmCaller, VmCheckpoint, VmWarning};
pub use cluster::{HaSettings, NodeAddress, NodeShell, ProxmoxCluster, list_names};
pub use disks::{DepartedDisk, explain_shrinking, slots_to_repair};
pub use guest::{can_show_it_is_back, static_address};
pub use model::{
    AddressWait, CloneSpec, Naming, ObservedVm, PowerState, RestartPolicy, VmConfig, VmDeletion,
    VmIdentity, VmRecord, VmSpec, VmTimeouts, WantedConfig, vm_label,
};
pub use ownership::{is_mark, mark_of};
pub use power::{owes_restart, owes_start};
pub use read::VmLookup;
pub use settings::{
    NodeSshSettings, ProxmoxSetting, ProxmoxSettings, ProxmoxSettingsError, RequestLogSettings,
    TLS_VERSIONS, TlsDefaults,
};
