//! Kubernetes's version skew policy, applied to a plan as a whole.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use slipway_version::Version;

use crate::NodeRole;

/// How many minor releases a kubelet may lag behind an API server.
pub(crate) const KUBELET_LAG: u32 = 3;

/// The version of Kubernetes that the plan gives each node.
#[derive(Default)]
pub struct SkewCheck(Mutex<BTreeMap<String, (NodeRole, Version)>>);

impl SkewCheck {
    /// Adds the version that a node will have, and refuses one that cannot run beside those added
    /// before. Whichever of two such nodes is planned second gets the error.
    pub fn check(&self, address: &str, role: NodeRole, version: Version) -> Result<(), String> {
        let versions = &mut self.0.lock().unwrap_or_else(PoisonError::into_inner);
        versions.remove(address);
        let own = (address, role, version);
        let clash = versions.iter().find_map(|(other, &(role, version))| {
            let other = (other.as_str(), role, version);
            clash(own, other).or_else(|| clash(other, own))
        });
        versions.insert(address.to_owned(), (role, version));
        clash.map_or(Ok(()), Err)
    }
}

type Planned<'a> = (&'a str, NodeRole, Version);

fn clash((server, leads, newest): Planned, (node, role, version): Planned) -> Option<String> {
    let lag = i64::from(newest.minor) - i64::from(version.minor);
    let rule = match (leads, role) {
        (NodeRole::ControlPlane, NodeRole::ControlPlane) if lag > 1 => {
            "Control planes may differ by one minor release."
        }
        (NodeRole::ControlPlane, NodeRole::Worker) if lag < 0 => {
            "A worker may not be of a newer minor release than a control plane."
        }
        (NodeRole::ControlPlane, NodeRole::Worker) if lag > KUBELET_LAG.into() => {
            "A worker may lag three minor releases behind a control plane."
        }
        _ => return None,
    };
    Some(format!("{node} would run Kubernetes {version}, and {server} {newest}. {rule}"))
}
