//! Pods that cannot be ready until a Kubernetes upgrade has reached every control plane.
//!
//! KubePrism may hand a scheduler any node's API server. An older one lacks kinds that a newer
//! scheduler watches, as 1.33 does for 1.34, so to wait for that scheduler would stop the upgrade.

use futures_util::future::join_all;
use slipway_version::Version;

use crate::control_planes::member_addresses;
use crate::static_pods::{API_SERVER, StaticPod};
use crate::{TalosAddress, TalosConnection};

impl TalosConnection {
    /// Whether the pod runs, is only not ready, and is of a newer release than some API server.
    pub(crate) async fn is_held_back(&self, pod: &StaticPod) -> bool {
        let Some(own) = pod.version().filter(|_| pod.has_started_unready()) else { return false };
        let members = member_addresses(self).await.unwrap_or_default();
        let versions = join_all(members.iter().map(|(_, it)| self.api_server_version_at(it))).await;
        versions.into_iter().flatten().any(|other| other.minor < own.minor)
    }

    async fn api_server_version_at(&self, control_plane: &TalosAddress) -> Option<Version> {
        let pods = self.forwarding_to(control_plane).static_pods("").await.ok()?;
        pods.iter().find(|pod| pod.component == API_SERVER)?.version()
    }
}
