//! The settings that come into force only with a boot, whatever the node says.
//!
//! Talos 1.14 takes every change without a reboot. Earlier releases ask for one for these parts of
//! `machine`, but not for the others: nothing restarts etcd, or a service for its environment.

use slipway_membership::NodeRole;
use slipway_talos_config::{MachineConfig, changed_paths};

use crate::role_of;

const READ_AT_BOOT: [&str; 6] = [
    "EnvironmentConfig",
    "machine.disks",
    "machine.env",
    "machine.features.diskQuotaSupport",
    "machine.files",
    "machine.systemDiskEncryption",
];

/// Whether going from `old` to `new` changes such a setting.
pub(crate) fn changes_boot_setting(old: &MachineConfig, new: &MachineConfig) -> bool {
    let runs_etcd = role_of(new) == NodeRole::ControlPlane;
    changed_paths(old, new).iter().any(|path| {
        let is_etcd = path.starts_with("cluster.etcd") && !path.starts_with("cluster.etcd.ca");
        (runs_etcd && is_etcd) || READ_AT_BOOT.iter().any(|it| path.starts_with(it))
    })
}
