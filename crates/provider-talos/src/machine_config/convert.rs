//! Between `talos_machine_config` and the engine's plain values.

use std::path::PathBuf;
use std::sync::Arc;

use slipway_membership::{Consent, Coordinator, Joined, NodeRecord, NodeRole, Survey};
use slipway_node_resource::snapshot_folder;
use slipway_plugin::{Context, Model, Parsed, Result};
use slipway_talos::{
    ApplyMode, PriorTalosNode, TalosAddress, TalosNode, TalosNodeOrigin, TalosNodeSpec,
    TalosNodeState, TalosNodeStatus, node_label,
};
use slipway_talos_config::Secrets;

use super::model::{NodeConfig, NodeType};
use crate::arguments::address;
use crate::provider::Talos;

/// In the private state.
const ETCD_MEMBER: &str = "etcd_member";
const SCHEMATIC: &str = "schematic";
const WAS_READY: &str = "was_ready";
const KEEPS_MARKS: &str = "keeps_marks";

impl NodeConfig {
    /// The state of a node that another tool made. The first apply records the rest.
    pub(super) fn imported(node: &str) -> Result<Self> {
        address(node)?;
        Self::from_fields([
            Self::NODE.encode(&node.into()),
            Self::MACHINE_TYPE.encode(&NodeType::Imported),
            Self::CLUSTER_NAME.encode(&String::new()),
            Self::CLUSTER_ENDPOINT.encode(&String::new()),
            Self::CONTROL_PLANE_NODES.encode(&Vec::new()),
        ])
    }

    pub(super) fn is_imported(&self) -> bool {
        self.machine_type == NodeType::Imported
    }

    /// An imported node is not counted among the control planes.
    fn role(&self) -> NodeRole {
        match self.machine_type {
            NodeType::ControlPlane => NodeRole::ControlPlane,
            NodeType::Worker | NodeType::Imported => NodeRole::Worker,
        }
    }

    /// The name of its Node, or the one that it is to get.
    pub(super) fn known_name(&self) -> Option<&str> {
        self.node_name.as_deref().or(self.hostname.as_deref())
    }

    /// What messages call the node.
    pub(super) fn label(&self) -> String {
        node_label(self.known_name(), &self.node)
    }

    fn control_planes(&self) -> Result<Vec<TalosAddress>> {
        self.control_plane_nodes.iter().map(|it| address(it)).collect()
    }

    pub(super) fn secrets(&self, talos: &Talos) -> Result<Secrets> {
        talos.secrets(self.machine_secrets.as_ref())
    }

    pub(super) fn spec(&self) -> Result<TalosNodeSpec> {
        let endpoints = self.control_plane_endpoints.iter().flatten();
        let endpoints = endpoints.map(|(node, endpoint)| Ok((address(node)?, address(endpoint)?)));
        Ok(TalosNodeSpec {
            label: self.label(),
            address: address(&self.node)?,
            endpoint: self.endpoint.as_deref().map(address).transpose()?,
            role: self.role(),
            machine_id: self.machine_id.clone().filter(|_| self.verify_machine_id),
            control_planes: self.control_planes()?,
            control_plane_endpoints: endpoints.collect::<Result<_>>()?,
            cluster_name: self.cluster_name.clone(),
            cluster_endpoint: self.cluster_endpoint.clone(),
            hostname: self.hostname.clone(),
            additional_sans: self.additional_sans.clone().unwrap_or_default(),
            install_disk: self.install_disk.clone(),
            install_image: self.install_image.clone(),
            contract: self.talos_version.map(|Parsed(contract)| contract),
            kubernetes_version: self.kubernetes_version.as_deref().cloned(),
            patches: self.config_patches.clone().unwrap_or_default(),
            apply_mode: ApplyMode::named(&self.apply_mode),
            max_unavailable: self.max_unavailable,
            drain_timeout: self.drain_timeout,
            snapshot_folder: snapshot_folder(&self.snapshot_directory),
            has_secrets_in_state: self.machine_secrets.is_some(),
            restore_snapshot: self.restore_snapshot.as_ref().map(PathBuf::from),
            inherited: Vec::new(),
            updates_manifests: self.update_manifests,
            may_rebuild: self.allow_cluster_rebuild,
            reboots_after_reset: self.reboot_after_reset,
        })
    }

    pub(super) fn state(&self, cx: &Context) -> TalosNodeState {
        TalosNodeState {
            status: self.status.map(|Parsed(status)| status),
            config_digest: self.config_digest.clone(),
            node_name: self.node_name.clone(),
            machine_uuid: self.machine_uuid.clone(),
            talos_version: self.running_talos_version.clone(),
            kubernetes_version: self.running_kubernetes_version.clone(),
            schematic: cx.recall(SCHEMATIC),
            etcd_member: cx.recall(ETCD_MEMBER),
            was_ready: cx.recall(WAS_READY) == Some(true),
            keeps_marks: cx.recall(KEEPS_MARKS) == Some(true),
        }
    }

    /// Takes the outputs, and writes the rest to the private state.
    pub(super) fn with_state(self, state: TalosNodeState, cx: &Context) -> Self {
        if let Some(id) = state.etcd_member {
            cx.remember(ETCD_MEMBER, &id);
        }
        if state.schematic != cx.recall(SCHEMATIC) {
            cx.remember(SCHEMATIC, &state.schematic);
        }
        if state.was_ready {
            cx.remember(WAS_READY, &true);
        }
        if state.keeps_marks {
            cx.remember(KEEPS_MARKS, &true);
        }
        Self {
            status: state.status.map(Parsed),
            config_digest: state.config_digest,
            node_name: state.node_name,
            machine_uuid: state.machine_uuid,
            running_talos_version: state.talos_version,
            running_kubernetes_version: state.kubernetes_version,
            ..self
        }
    }

    pub(super) fn as_prior(&self, talos: &Talos, cx: &Context) -> Result<PriorTalosNode> {
        let origin = match self.machine_type {
            NodeType::Imported => TalosNodeOrigin::Imported,
            NodeType::ControlPlane | NodeType::Worker => TalosNodeOrigin::Applied {
                spec: self.spec()?.into(),
                secrets: self.secrets(talos).ok().map(Box::new),
            },
        };
        Ok(PriorTalosNode { origin, state: self.state(cx), has_joined: self.has_joined() })
    }

    /// Whether it has ever been seen healthy.
    fn has_joined(&self) -> bool {
        self.running_kubernetes_version.is_some()
            || self.status.is_some_and(|it| it.0 == TalosNodeStatus::Joined)
    }

    pub(super) fn record(&self) -> Result<NodeRecord> {
        let address = address(&self.node)?.to_string();
        Ok(NodeRecord {
            machine: Some(address.clone()),
            machine_id: self.machine_id.clone(),
            address,
            name: self.known_name().map(String::from),
            role: self.role(),
            control_planes: self.control_planes()?.iter().map(TalosAddress::to_string).collect(),
            joined: if self.has_joined() { Joined::Yes } else { Joined::No },
            has_external_datastore: false,
            restore_snapshot: self.restore_snapshot.clone(),
        })
    }

    pub(super) fn consent(&self) -> Consent {
        let restore_snapshot = self.restore_snapshot.clone();
        Consent { may_rebuild: self.allow_cluster_rebuild, restore_snapshot }
    }

    pub(super) fn cluster(&self, talos: &Talos) -> Result<Arc<Coordinator>> {
        Ok(talos.session.cluster(&self.secrets(talos)?.certs.os.cert))
    }

    /// One look at the node and its cluster, for a plan.
    pub(super) async fn survey(&self, talos: &Talos, cx: &Context) -> Option<Survey> {
        let (secrets, spec) = (&self.secrets(talos).ok()?, &self.spec().ok()?);
        let prior = self.as_prior(talos, cx).ok()?;
        TalosNode { session: &talos.session, spec, secrets }.survey(&prior).await
    }
}
