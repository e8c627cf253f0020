//! Reading a node's COSI resources.

use std::net::IpAddr;

use prost::Message;
use prost_types::value::Kind as Json;
use slipway_api::{Error, Kind, Result};
use slipway_membership::NodeRole;
use slipway_talos_config::MachineConfig;

use crate::connection::{READ_LIMIT, decode};
use crate::proto::cosi::resource::{ListRequest, ListResponse, Metadata};
use crate::proto::resources::member_spec::MachineType;
use crate::proto::resources::{
    MachineConfigSpec, MachineStatusSpec, ManifestSpec, MemberSpec, NodeStatusSpec, NodenameSpec,
    SystemInformationSpec,
};
use crate::proto::static_pods::PlatformMetadataSpec;
use crate::{Disk, TalosAddress, TalosConnection};

impl TalosConnection {
    pub(crate) async fn list<M: Message + Default>(
        &self,
        namespace: &str,
        kind: &str,
    ) -> Result<Vec<(Metadata, M)>> {
        let r#type = format!("{kind}.talos.dev");
        let request = ListRequest { namespace: namespace.into(), r#type, options: None };
        let replies: Vec<ListResponse> =
            self.collect("/cosi.resource.State/List", request, READ_LIMIT).await?;
        let resources = replies.into_iter().filter_map(|reply| reply.resource);
        resources
            .map(|it| {
                Ok((
                    it.metadata.unwrap_or_default(),
                    decode(&it.spec.unwrap_or_default().proto_spec)?,
                ))
            })
            .collect()
    }

    async fn only<M: Message + Default>(&self, namespace: &str, kind: &str) -> Result<Option<M>> {
        Ok(self.list(namespace, kind).await?.pop().map(|(_, spec)| spec))
    }

    /// The text of the config in force or, with `staged`, of the one that the next boot uses.
    pub async fn config_text(&self, staged: bool) -> Result<String> {
        let configs = self.list::<MachineConfigSpec>("config", "MachineConfigs.config").await?;
        let find = |id: &str| configs.iter().find(|(metadata, _)| metadata.id == id);
        // There is no saved one from a boot until the next change.
        let found = find("persistent").filter(|_| staged).or_else(|| find("v1alpha1"));
        let (_, spec) =
            found.ok_or_else(|| Error::new(Kind::Unavailable, "it has not loaded its config"))?;
        Ok(String::from_utf8_lossy(&spec.yaml_marshalled).into_owned())
    }

    pub async fn config(&self, staged: bool) -> Result<MachineConfig> {
        MachineConfig::parse(&self.config_text(staged).await?)
            .map_err(|cause| Error::refused(format!("its config cannot be read: {cause}")))
    }

    /// When the config in force was set, in seconds on the node's clock.
    pub(crate) async fn config_changed_at(&self) -> Result<i64> {
        let configs = self.list::<()>("config", "MachineConfigs.config").await?;
        let live = configs.into_iter().find(|(metadata, ())| metadata.id == "v1alpha1");
        Ok(live.and_then(|(metadata, ())| metadata.updated).unwrap_or_default().seconds)
    }

    pub(crate) async fn status(&self) -> Result<MachineStatusSpec> {
        Ok(self.only("runtime", "MachineStatuses.runtime").await?.unwrap_or_default())
    }

    pub(crate) async fn node_name(&self) -> Result<Option<NodenameSpec>> {
        self.only("k8s", "Nodenames.kubernetes").await
    }

    /// What the node sees of its own Node, once that is registered.
    pub(crate) async fn node_status(&self) -> Result<Option<NodeStatusSpec>> {
        self.only("k8s", "NodeStatuses.kubernetes").await
    }

    /// The SMBIOS UUID, if the machine has one.
    pub async fn machine_uuid(&self) -> Result<Option<String>> {
        let found =
            self.only::<SystemInformationSpec>("hardware", "SystemInformations.hardware").await?;
        Ok(found.map(|it| it.uuid).filter(|uuid| !uuid.is_empty()))
    }

    /// Talos in a container has no disks, and installs nothing.
    pub(crate) async fn is_container(&self) -> Result<bool> {
        let platform = self.only::<PlatformMetadataSpec>("runtime", "PlatformMetadatas").await?;
        Ok(platform.is_some_and(|it| it.platform == "container"))
    }

    pub async fn disks(&self) -> Result<Vec<Disk>> {
        Ok(self.list("runtime", "Disks.block").await?.into_iter().map(|(_, disk)| disk).collect())
    }

    pub(crate) async fn addresses(&self) -> Result<Vec<IpAddr>> {
        let found = self.list::<()>("network", "AddressStatuses.net").await?;
        Ok(found.iter().filter_map(|(it, _)| it.id.rsplit('/').nth(1)?.parse().ok()).collect())
    }

    /// The addresses of each control plane that the node has found through discovery.
    pub async fn discovered_control_planes(&self) -> Result<Vec<Vec<TalosAddress>>> {
        Ok(self.discovered(NodeRole::ControlPlane).await?.into_iter().map(|(_, it)| it).collect())
    }

    /// The same for either role, each with the name of its Node.
    pub(crate) async fn discovered(
        &self,
        role: NodeRole,
    ) -> Result<Vec<(String, Vec<TalosAddress>)>> {
        let address = |bytes: &[u8]| {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from))
                .ok()
                .map(TalosAddress::from)
        };
        let members = self.list::<MemberSpec>("cluster", "Members.cluster").await?.into_iter();
        Ok(members
            .filter(|(_, it)| {
                (it.machine_type() == MachineType::TypeWorker) == (role == NodeRole::Worker)
            })
            .map(|(own, it)| {
                (own.id, it.addresses.iter().filter_map(|it| address(&it.ip)).collect())
            })
            .collect())
    }

    /// The objects that this control plane would create at a bootstrap, in order.
    pub(crate) async fn manifests(&self) -> Result<Vec<serde_json::Value>> {
        let mut found = self.list::<ManifestSpec>("controlplane", "Manifests.kubernetes").await?;
        found.sort_by(|(a, _), (b, _)| a.id.cmp(&b.id));
        let objects = found.into_iter().flat_map(|(_, spec)| spec.items).filter_map(|it| it.object);
        Ok(objects.map(json_object).collect())
    }
}

pub(crate) fn json_object(object: prost_types::Struct) -> serde_json::Value {
    json(Some(Json::StructValue(object)))
}

fn json(value: Option<Json>) -> serde_json::Value {
    match value {
        None | Some(Json::NullValue(_)) => serde_json::Value::Null,
        Some(Json::BoolValue(flag)) => flag.into(),
        Some(Json::StringValue(text)) => text.into(),
        // Protobuf has only floats, and Kubernetes takes none where it wants an integer.
        Some(Json::NumberValue(number)) if number.fract() == 0.0 => (number as i64).into(),
        Some(Json::NumberValue(number)) => number.into(),
        Some(Json::ListValue(list)) => list.values.into_iter().map(|it| json(it.kind)).collect(),
        Some(Json::StructValue(map)) => {
            map.fields.into_iter().map(|(k, v)| (k, json(v.kind))).collect()
        }
    }
}
