//! Whether a whole cluster is well, asked through the Talos API alone.

use futures_util::future::join_all;
use slipway_api::{Error, Kind, Result};
use slipway_membership::{NodeRole, Presence};

use crate::control_planes::member_addresses;
use crate::notice::node_label;
use crate::probe::Probe;
use crate::serving::Serving;
use crate::{TalosAddress, TalosRoute};

pub struct ExpectedNodes {
    pub control_planes: Vec<TalosRoute>,
    pub workers: Vec<TalosRoute>,
    /// Otherwise only etcd and the nodes' own services count.
    pub kubernetes: bool,
}

/// Looks once. An error names each node and the check that it fails. Members of etcd that are
/// not expected are checked too. What is odd but no fault comes back as warnings.
pub async fn check_health(expected: &ExpectedNodes) -> Result<Vec<String>> {
    let mut warnings = Vec::new();
    let mut control_planes = expected.control_planes.clone();
    let mut needs_ready = expected.kubernetes;
    let mut probes = look(&control_planes, NodeRole::ControlPlane).await;
    let lister = probes.iter().find(|it| it.service_problem("etcd").is_none());
    if let Some(connection) = lister.and_then(|it| it.connection.clone()) {
        needs_ready &= connection.config(false).await?.installs_cni();
        let members = member_addresses(&connection).await?;
        if members.len() > control_planes.len() {
            let is_listed =
                |address: &TalosAddress| control_planes.iter().any(|it| it.node == *address);
            let others: Vec<_> =
                members.into_iter().map(|(_, it)| it).filter(|it| !is_listed(it)).collect();
            warnings.extend(others.iter().map(|it| {
                format!("{it} is a member of etcd, but is not listed as a control plane.")
            }));
            control_planes = others.iter().map(|address| control_planes[0].to(address)).collect();
            probes.extend(look(&control_planes, NodeRole::ControlPlane).await);
        }
    }

    let mut faults = Vec::new();
    let workers = look(&expected.workers, NodeRole::Worker).await;
    let all = probes.iter().map(|it| (it, true)).chain(workers.iter().map(|it| (it, false)));
    for (probe, has_etcd) in all {
        let address = node_label(probe.machine.name.as_deref(), &probe.machine.address);
        let mut services = ["apid", "kubelet"].into_iter().chain(has_etcd.then_some("etcd"));
        let mut down = services.find_map(|id| probe.service_problem(id));
        if has_etcd && expected.kubernetes && down.is_none() && probe.machine.is_healthy() {
            down = Serving::problem_of(probe).await;
        }
        match (&probe.machine.presence, down, &probe.node) {
            (Presence::Installed { .. } | Presence::Waiting, Some(down), _) => {
                faults.push(format!("{address}: {down}"))
            }
            (Presence::Installed { .. }, ..) if !expected.kubernetes => {}
            (Presence::Installed { problem: None }, _, Some(node)) if !node.node_ready => {
                match needs_ready {
                    true => faults.push(format!("{address}: its Node is not Ready")),
                    false => warnings.push(format!(
                        "{address} is not Ready. That is expected until you install a CNI."
                    )),
                }
            }
            (Presence::Installed { problem: None }, _, node) => {
                let is_cordoned = node.as_ref().is_some_and(|node| node.unschedulable);
                warnings.extend(is_cordoned.then(|| format!("{address} is cordoned.")));
            }
            _ => faults.push(probe.machine.describe()),
        }
    }
    if faults.is_empty() {
        Ok(warnings)
    } else {
        Err(Error::new(Kind::Unavailable, faults.join("; ")))
    }
}

async fn look(routes: &[TalosRoute], role: NodeRole) -> Vec<Probe> {
    join_all(routes.iter().map(|route| Probe::of(route, role))).await
}
