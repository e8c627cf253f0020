//! The kinds of resource that a node has.

use serde_json::json;

use super::{Item, control_plane, item, machine, os_image, status, volumes};
use crate::Release;
use crate::proto::resources::ResourceDefinitionSpec;
use crate::proto::resources::resource_definition_spec::{PrintColumn, Sensitivity};
use crate::state::State;
use crate::static_pods::StaticPod;

pub(crate) struct Kind {
    pub namespace: &'static str,
    pub name: &'static str,
    /// The singular comes first.
    aliases: &'static [&'static str],
    /// The fields that `talosctl get` shows in its table.
    columns: &'static [&'static str],
    pub sensitive: bool,
    pub source: Source,
}

pub(crate) enum Source {
    /// Read and numbered in one step, so that versions follow the order of the changes.
    Own(fn(&State) -> Vec<Item>),
    /// It depends on other machines, or is too costly to make at every change.
    OnDemand(OnDemand),
}

#[derive(Clone, Copy)]
pub(crate) enum OnDemand {
    Definitions,
    AddressStatuses,
    NodeAddresses,
    Members,
    Manifests,
}

pub(crate) static KINDS: [Kind; 33] = [
    Kind {
        namespace: "meta",
        name: "ResourceDefinitions.meta.cosi.dev",
        aliases: &["ResourceDefinition", "rd"],
        columns: &["aliases"],
        sensitive: false,
        source: Source::OnDemand(OnDemand::Definitions),
    },
    Kind {
        namespace: "config",
        name: "MachineConfigs.config.talos.dev",
        aliases: &["MachineConfig", "mc"],
        columns: &[],
        sensitive: true,
        source: Source::Own(machine::configs),
    },
    Kind {
        namespace: "runtime",
        name: "MachineStatuses.runtime.talos.dev",
        aliases: &["MachineStatus"],
        columns: &["stage", "status.ready"],
        sensitive: false,
        source: Source::Own(status::machine_status),
    },
    Kind {
        namespace: "runtime",
        name: "Disks.block.talos.dev",
        aliases: &["Disk"],
        columns: &["size", "transport", "model"],
        sensitive: false,
        source: Source::Own(machine::disks),
    },
    Kind {
        namespace: "k8s",
        name: "Nodenames.kubernetes.talos.dev",
        aliases: &["Nodename"],
        columns: &["nodename"],
        sensitive: false,
        source: Source::Own(machine::nodename),
    },
    Kind {
        namespace: "k8s",
        name: "NodeStatuses.kubernetes.talos.dev",
        aliases: &["NodeStatus"],
        columns: &["nodeReady", "unschedulable"],
        sensitive: false,
        source: Source::Own(machine::node_status),
    },
    Kind {
        namespace: "network",
        name: "HostnameStatuses.net.talos.dev",
        aliases: &["HostnameStatus", "hostname"],
        columns: &["hostname", "domainname"],
        sensitive: false,
        source: Source::Own(machine::hostname),
    },
    Kind {
        namespace: "hardware",
        name: "SystemInformations.hardware.talos.dev",
        aliases: &["SystemInformation"],
        columns: &["manufacturer", "uuid"],
        sensitive: false,
        source: Source::Own(machine::smbios),
    },
    Kind {
        namespace: "network",
        name: "AddressStatuses.net.talos.dev",
        aliases: &["AddressStatus", "address", "addresses"],
        columns: &["address", "linkName"],
        sensitive: false,
        source: Source::OnDemand(OnDemand::AddressStatuses),
    },
    Kind {
        namespace: "cluster",
        name: "Members.cluster.talos.dev",
        aliases: &["Member"],
        columns: &["hostname", "machineType", "operatingSystem", "addresses"],
        sensitive: false,
        source: Source::OnDemand(OnDemand::Members),
    },
    Kind {
        namespace: "controlplane",
        name: "Manifests.kubernetes.talos.dev",
        aliases: &["Manifest"],
        columns: &[],
        sensitive: false,
        source: Source::OnDemand(OnDemand::Manifests),
    },
    Kind {
        namespace: "controlplane",
        name: StaticPod::ApiServer.resource_type(),
        aliases: &["APIServerConfig"],
        columns: &[],
        sensitive: false,
        source: Source::Own(|state| control_plane::component(state, StaticPod::ApiServer)),
    },
    Kind {
        namespace: "controlplane",
        name: StaticPod::ControllerManager.resource_type(),
        aliases: &["ControllerManagerConfig"],
        columns: &[],
        sensitive: false,
        source: Source::Own(|state| control_plane::component(state, StaticPod::ControllerManager)),
    },
    Kind {
        namespace: "controlplane",
        name: StaticPod::Scheduler.resource_type(),
        aliases: &["SchedulerConfig"],
        columns: &[],
        sensitive: false,
        source: Source::Own(|state| control_plane::component(state, StaticPod::Scheduler)),
    },
    Kind {
        namespace: "k8s",
        name: "StaticPods.kubernetes.talos.dev",
        aliases: &["StaticPod"],
        columns: &[],
        sensitive: false,
        source: Source::Own(control_plane::static_pods),
    },
    Kind {
        namespace: "k8s",
        name: "StaticPodStatuses.kubernetes.talos.dev",
        aliases: &["StaticPodStatus", "podstatus"],
        columns: &["phase"],
        sensitive: false,
        source: Source::Own(control_plane::static_pod_statuses),
    },
    Kind {
        namespace: "k8s",
        name: "KubeletSpecs.kubernetes.talos.dev",
        aliases: &["KubeletSpec"],
        columns: &[],
        sensitive: false,
        source: Source::Own(control_plane::kubelet_spec),
    },
    Kind {
        namespace: "controlplane",
        name: "ConfigStatuses.kubernetes.talos.dev",
        aliases: &["ConfigStatus"],
        columns: &["ready", "version"],
        sensitive: false,
        source: Source::Own(control_plane::config_status),
    },
    Kind {
        namespace: "controlplane",
        name: "SecretStatuses.kubernetes.talos.dev",
        aliases: &["SecretStatus"],
        columns: &["ready", "version"],
        sensitive: false,
        source: Source::Own(control_plane::secret_status),
    },
    Kind {
        namespace: "etcd",
        name: "EtcdMembers.etcd.talos.dev",
        aliases: &["EtcdMember"],
        columns: &["memberID"],
        sensitive: false,
        source: Source::Own(control_plane::etcd_member),
    },
    Kind {
        namespace: "network",
        name: "NodeAddresses.net.talos.dev",
        aliases: &["NodeAddress"],
        columns: &["addresses"],
        sensitive: false,
        source: Source::OnDemand(OnDemand::NodeAddresses),
    },
    Kind {
        namespace: "runtime",
        name: "PlatformMetadatas.talos.dev",
        aliases: &["PlatformMetadata"],
        columns: &["platform"],
        sensitive: false,
        source: Source::Own(machine::platform),
    },
    Kind {
        namespace: "runtime",
        name: "TimeStatuses.v1alpha1.talos.dev",
        aliases: &["TimeStatus"],
        columns: &["synced"],
        sensitive: false,
        source: Source::Own(status::time),
    },
    Kind {
        namespace: "runtime",
        name: "Services.v1alpha1.talos.dev",
        aliases: &["Service", "svc"],
        columns: &["running", "healthy", "unknown"],
        sensitive: false,
        source: Source::Own(status::services),
    },
    Kind {
        namespace: "runtime",
        name: "VolumeStatuses.block.talos.dev",
        aliases: &["VolumeStatus"],
        columns: &["phase", "size"],
        sensitive: false,
        source: Source::Own(volumes::statuses),
    },
    Kind {
        namespace: "runtime",
        name: "Diagnostics.runtime.talos.dev",
        aliases: &["Diagnostic"],
        columns: &["message"],
        sensitive: false,
        source: Source::Own(status::diagnostics),
    },
    Kind {
        namespace: "controlplane",
        name: "BootstrapManifestsConfigs.kubernetes.talos.dev",
        aliases: &["BootstrapManifestsConfig"],
        columns: &[],
        sensitive: false,
        source: Source::Own(control_plane::manifests_config),
    },
    Kind {
        namespace: "runtime",
        name: "ExtensionStatuses.runtime.talos.dev",
        aliases: &["ExtensionStatus", "extensions"],
        columns: &["metadata.name", "metadata.version"],
        sensitive: false,
        source: Source::Own(os_image::extensions),
    },
    Kind {
        namespace: "runtime",
        name: "ImageFactorySchematics.runtime.talos.dev",
        aliases: &["ImageFactorySchematic"],
        columns: &["schematicId"],
        sensitive: false,
        source: Source::Own(os_image::schematic),
    },
    Kind {
        namespace: "runtime",
        name: "UnattendedInstallStatuses.runtime.talos.dev",
        aliases: &["UnattendedInstallStatus"],
        columns: &["phase"],
        sensitive: false,
        source: Source::Own(os_image::unattended_install),
    },
    Kind {
        namespace: "runtime",
        name: "Versions.runtime.talos.dev",
        aliases: &["Version"],
        columns: &["version"],
        sensitive: false,
        source: Source::Own(os_image::version),
    },
    Kind {
        namespace: "runtime",
        name: "SecurityStates.talos.dev",
        aliases: &["SecurityState"],
        columns: &["secureBoot"],
        sensitive: false,
        source: Source::Own(os_image::security),
    },
    Kind {
        namespace: "cluster",
        name: "Identities.cluster.talos.dev",
        aliases: &["Identity"],
        columns: &["nodeId"],
        sensitive: false,
        source: Source::Own(machine::identity),
    },
];

/// The kinds that Talos 1.6 lacks, each with the first minor release that has it.
const ADDED: [(&str, u32); 6] = [
    ("Diagnostics.runtime.talos.dev", 8),
    ("Disks.block.talos.dev", 8),
    ("VolumeStatuses.block.talos.dev", 8),
    ("Versions.runtime.talos.dev", 10),
    ("ImageFactorySchematics.runtime.talos.dev", 14),
    ("UnattendedInstallStatuses.runtime.talos.dev", 14),
];

pub(crate) fn kinds_of(release: Release) -> impl Iterator<Item = &'static Kind> {
    KINDS.iter().filter(move |kind| {
        ADDED.iter().all(|(name, minor)| *name != kind.name || release.is_from(*minor))
    })
}

pub(crate) fn definitions(release: Release) -> Vec<Item> {
    let column =
        |field: &&str| PrintColumn { name: (*field).into(), json_path: format!("{{.{field}}}") };
    let define = |kind: &Kind| {
        let plural = kind.name.split('.').take(1);
        let aliases: Vec<_> =
            plural.chain(kind.aliases.iter().copied()).map(str::to_lowercase).collect();
        let sensitivity =
            if kind.sensitive { Sensitivity::Sensitive } else { Sensitivity::NonSensitive };
        let spec = ResourceDefinitionSpec {
            resource_type: kind.name.into(),
            display_type: kind.aliases[0].into(),
            default_namespace: kind.namespace.into(),
            aliases: aliases.clone(),
            all_aliases: aliases,
            print_columns: kind.columns.iter().map(column).collect(),
            sensitivity: sensitivity.into(),
        };
        let yaml = json!({
            "type": spec.resource_type,
            "displayType": spec.display_type,
            "defaultNamespace": spec.default_namespace,
            "aliases": spec.aliases,
            "allAliases": spec.all_aliases,
        });
        item(&kind.name.to_lowercase(), &spec, yaml)
    };
    kinds_of(release).map(define).collect()
}
