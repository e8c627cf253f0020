//! A Node, as far as a pool cares.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::Node;
use serde::{Deserialize, Serialize};
use slipway_kubernetes::NodeSummary;
use slipway_version::Version;

use crate::Mark;

pub const POOL_LABEL: &str = "slipway/pool";
/// A copy of the machine's mark, which outlives the machine.
pub const MARK_ANNOTATION: &str = "slipway/mark";
const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Health {
    Healthy,
    /// Its kubelet reports, and is not Ready.
    Ailing(String),
    /// Its kubelet does not report.
    Down(String),
    /// Kubernetes did not answer.
    #[default]
    Unseen,
}

impl Health {
    pub fn problem(&self) -> Option<&str> {
        match self {
            Self::Healthy => None,
            Self::Ailing(why) | Self::Down(why) => Some(why),
            Self::Unseen => Some("the Kubernetes API does not answer"),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterNode {
    pub name: String,
    pub pool: Option<String>,
    pub is_control_plane: bool,
    pub address: Option<Ipv4Addr>,
    pub health: Health,
    /// It is not Ready, only because no network plugin runs on it.
    pub lacks_cni: bool,
    pub is_cordoned: bool,
    pub is_cordoned_by_us: bool,
    /// Such as `v1.34.3`.
    pub kubelet: String,
    /// Such as `Talos (v1.12.6)`.
    pub system: String,
    pub boot_id: String,
    #[serde(skip)]
    pub mark: Option<Box<Mark>>,
}

impl ClusterNode {
    pub fn of(node: Node) -> Self {
        let summary = NodeSummary::of(&node);
        let (status, name) =
            (node.status.unwrap_or_default(), node.metadata.name.unwrap_or_default());
        let ready = status.conditions.into_iter().flatten().find(|it| it.type_ == "Ready");
        let (verdict, message) =
            ready.map(|it| (it.status, it.message.unwrap_or_default())).unwrap_or_default();
        let (mut labels, info) =
            (node.metadata.labels.unwrap_or_default(), status.node_info.unwrap_or_default());
        let mark = node.metadata.annotations.and_then(|mut it| it.remove(MARK_ANNOTATION));
        let mark = mark.and_then(|it| serde_json::from_str::<Box<Mark>>(&it).ok());
        Self {
            pool: labels.remove(POOL_LABEL),
            is_control_plane: labels.contains_key(CONTROL_PLANE_LABEL),
            address: summary.addresses.iter().find_map(|it| it.parse().ok()),
            health: match verdict.as_str() {
                "True" => Health::Healthy,
                "False" => Health::Ailing(format!("its Node is not Ready: {message}")),
                _ => Health::Down("its kubelet has stopped reporting".into()),
            },
            lacks_cni: verdict == "False" && message.to_lowercase().contains("cni"),
            is_cordoned: node.spec.is_some_and(|spec| spec.unschedulable == Some(true)),
            is_cordoned_by_us: summary.is_cordoned_by_us,
            kubelet: info.kubelet_version,
            system: info.os_image,
            boot_id: info.boot_id,
            // A kubelet can write its own Node's annotations, and must not speak for another.
            mark: mark.filter(|mark| mark.name == name),
            name,
        }
    }

    /// No Node of a cluster is Ready until it has a CNI, which may be installed only later.
    pub(crate) fn has_cni(all: &[Self]) -> bool {
        all.iter().any(|it| it.health == Health::Healthy)
    }

    pub(crate) fn health_given(&self, has_cni: bool) -> Health {
        if self.lacks_cni && !has_cni { Health::Healthy } else { self.health.clone() }
    }

    pub fn kubernetes(&self) -> Option<Version> {
        Version::of(&self.kubelet)
    }

    pub fn system_version(&self) -> Option<Version> {
        Version::of(self.system.split_once('(')?.1.trim_end_matches(')'))
    }
}
