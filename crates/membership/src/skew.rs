//! Kubernetes's version skew policy, applied to a plan as a whole.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use slipway_version::Version;

use crate::NodeRole;

/// How many minor releases a kubelet may lag behind an API server.
pub const KUBELET_LAG: u32 = 3;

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
            "Control planes may differ by only one minor release. Upgrade them one minor release \
             at a time."
        }
        (NodeRole::ControlPlane, NodeRole::Worker) if lag < 0 => {
            "A worker may not run a newer minor release than a control plane. Upgrade the \
             control planes first."
        }
        (NodeRole::ControlPlane, NodeRole::Worker) if lag > KUBELET_LAG.into() => {
            "A worker may be at most three minor releases behind a control plane. Upgrade the \
             worker first."
        }
        _ => return None,
    };
    Some(format!(
        "With this plan, node {node} would run Kubernetes {version} while control plane {server} \
         runs {newest}. {rule}"
    ))
}

#[cfg(test)]
mod tests {
    use super::NodeRole::{ControlPlane, Worker};
    use super::*;

    #[test]
    fn a_plan_is_refused_for_version_skew_whichever_node_comes_second() {
        for (role, minor, rule) in [
            (ControlPlane, 33, None),
            (ControlPlane, 32, Some("Control planes may differ by only one minor release.")),
            (Worker, 35, Some("may not run a newer minor release than a control plane.")),
            (Worker, 31, None),
            (Worker, 30, Some("at most three minor releases behind a control plane.")),
        ] {
            let (server, node) = (("a", ControlPlane, 34), ("b", role, minor));
            for order in [[server, node], [node, server]] {
                let skew = SkewCheck::default();
                let [first, second] = order.map(|(address, role, minor)| {
                    skew.check(address, role, Version::new(minor, 0))
                });
                assert_eq!(first, Ok(()));
                match rule {
                    Some(rule) => assert!(second.unwrap_err().contains(rule)),
                    None => assert_eq!(second, Ok(())),
                }
            }
        }
    }

    #[test]
    fn a_node_that_is_planned_again_does_not_clash_with_itself() {
        let skew = SkewCheck::default();
        for minor in [30, 34] {
            assert_eq!(skew.check("a", ControlPlane, Version::new(minor, 0)), Ok(()));
        }
    }
}
