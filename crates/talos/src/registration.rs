//! A kubelet registers only as it starts, so a Node that was deleted stays away.

use slipway_kubernetes::Kubernetes;
use slipway_membership::{MachineStatus, Presence};

use crate::probe::UNREGISTERED;

/// The node alone cannot tell that from an API that does not answer.
pub(crate) async fn has_lost_its_node(machine: &MachineStatus, kubernetes: &Kubernetes) -> bool {
    let is_unregistered =
        machine.presence == Presence::Installed { problem: Some(UNREGISTERED.into()) };
    let Some(name) = machine.name.as_ref().filter(|_| is_unregistered) else { return false };
    kubernetes.find_node(name).await.is_ok_and(|(node, _)| node.is_none())
}
