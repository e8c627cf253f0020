//! Kubernetes's version skew policy, applied to a plan as a whole.

use crate::{Cluster, Role, Version};

/// How many minor releases a kubelet may lag behind an API server.
pub(crate) const KUBELET_LAG: u32 = 3;

impl Cluster {
    /// Adds the version that a node will have, and refuses one that cannot run beside those added
    /// before. Whichever of two such nodes is planned second gets the error.
    pub fn check_skew(&self, address: &str, role: Role, version: Version) -> Result<(), String> {
        let versions = &mut self.shared().versions;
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

type Planned<'a> = (&'a str, Role, Version);

fn clash((server, leads, newest): Planned, (node, role, version): Planned) -> Option<String> {
    let lag = i64::from(newest.minor) - i64::from(version.minor);
    let rule = match (leads, role) {
        (Role::ControlPlane, Role::ControlPlane) if lag > 1 => {
            "Control planes may differ by one minor release."
        }
        (Role::ControlPlane, Role::Worker) if lag < 0 => {
            "A worker may not be of a newer minor release than a control plane."
        }
        (Role::ControlPlane, Role::Worker) if lag > KUBELET_LAG.into() => {
            "A worker may lag three minor releases behind a control plane."
        }
        _ => return None,
    };
    Some(format!("{node} would run Kubernetes {version}, and {server} {newest}. {rule}"))
}
