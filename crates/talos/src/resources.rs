//! Reading a node's COSI resources.

use std::net::IpAddr;

use prost::Message;
use prost_types::value::Kind as Json;
use slipway_api::{Error, Kind, Result};
use slipway_membership::NodeRole;
use slipway_talos_config::MachineConfig;
use slipway_version::Version;
use tonic::Code;

use crate::connection::{READ_LIMIT, decode};
use crate::proto::cosi::resource::{ListRequest, ListResponse, Metadata};
use crate::proto::machine::ReadRequest;
use crate::proto::resources::member_spec::MachineType;
use crate::proto::resources::unattended_install_status_spec::Phase;
use crate::proto::resources::{
    MachineConfigSpec, MachineStatusSpec, ManifestSpec, MemberSpec, NodeStatusSpec, NodenameSpec,
    SystemInformationSpec, UnattendedInstallStatusSpec,
};
use crate::proto::static_pods::PlatformMetadataSpec;
use crate::status::has_code;
use crate::{TalosAddress, TalosConnection};

const FIRST_TO_LIST_SAVED_CONFIG: u32 = 10;
/// Where earlier releases have it.
const SAVED_CONFIG: &str = "/system/state/config.yaml";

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

    /// `None` if the node's release has no such kind.
    pub(crate) async fn list_if_known<M: Message + Default>(
        &self,
        namespace: &str,
        kind: &str,
    ) -> Result<Option<Vec<(Metadata, M)>>> {
        match self.list(namespace, kind).await {
            Err(error) if is_unknown_kind(&error) => Ok(None),
            listed => listed.map(Some),
        }
    }

    pub(crate) async fn only<M: Message + Default>(
        &self,
        namespace: &str,
        kind: &str,
    ) -> Result<Option<M>> {
        Ok(self.list(namespace, kind).await?.pop().map(|(_, spec)| spec))
    }

    /// The text of the config in force or, with `staged`, of the one that the next boot uses.
    pub async fn config_text(&self, staged: bool) -> Result<String> {
        let configs = self.list::<MachineConfigSpec>("config", "MachineConfigs.config").await?;
        let find = |id: &str| configs.iter().find(|(metadata, _)| metadata.id == id);
        if staged && find("persistent").is_none() && self.hides_saved_config().await? {
            let saved = self.read_bytes("Read", ReadRequest { path: SAVED_CONFIG.into() }).await?;
            return Ok(String::from_utf8_lossy(&saved).into_owned());
        }
        // There is no saved one from a boot until the next change.
        let found = find("persistent").filter(|_| staged).or_else(|| find("v1alpha1"));
        let (_, spec) = found.ok_or_else(|| {
            Error::new(Kind::Unavailable, "the node has not loaded its config yet")
        })?;
        Ok(String::from_utf8_lossy(&spec.yaml_marshalled).into_owned())
    }

    async fn hides_saved_config(&self) -> Result<bool> {
        let release = Version::of(&self.version().await?);
        Ok(release.is_some_and(|it| it.minor < FIRST_TO_LIST_SAVED_CONFIG))
    }

    pub async fn config(&self, staged: bool) -> Result<MachineConfig> {
        MachineConfig::parse(&self.config_text(staged).await?)
            .map_err(|cause| Error::refused(format!("the node's config cannot be parsed: {cause}")))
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

    /// Such as `nocloud`.
    pub(crate) async fn platform(&self) -> Result<String> {
        let found = self.only::<PlatformMetadataSpec>("runtime", "PlatformMetadatas").await?;
        Ok(found.unwrap_or_default().platform)
    }

    /// Talos in a container has no disks, and installs nothing.
    pub(crate) async fn is_container(&self) -> Result<bool> {
        Ok(self.platform().await? == "container")
    }

    /// How far an install has come that runs during the boot, as from Talos 1.14, unless it is done.
    pub(crate) async fn unfinished_install(&self) -> Result<Option<String>> {
        let kind = "UnattendedInstallStatuses.runtime";
        let found = self.list_if_known::<UnattendedInstallStatusSpec>("runtime", kind).await?;
        let mut statuses = found.into_iter().flatten().map(|(_, status)| status);
        Ok(statuses.find(|it| it.phase() != Phase::Installed).map(|it| match &*it.error {
            "" => "Talos is being installed".into(),
            error => format!("Talos is not installed: {error}"),
        }))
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

fn is_unknown_kind(error: &Error) -> bool {
    has_code(error, Code::PermissionDenied) && error.to_string().ends_with("is not supported")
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
