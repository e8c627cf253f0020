//! The arguments that the cluster and its pools have in common.

mod checks;
mod k3s;
mod machine;
mod names;
mod network;
mod proxmox;
mod talos;

pub(crate) use checks::Check;
pub(crate) use k3s::{ClusterK3s, PoolK3s, k3s_version};
pub(crate) use machine::{ExtraDisk, MachineSize};
pub(crate) use names::{are_labels, are_taints, is_generation, is_name, is_pool_name};
pub(crate) use network::{Network, PoolNetwork, Subnet};
pub(crate) use proxmox::{ExtraCard, Proxmox};
pub(crate) use talos::{
    ClusterTalos, PoolTalos, Registry, are_registries, check_compatible, is_kubernetes_version,
};
