//! The resources that a node has, each as protobuf and as YAML.

use prost::Message;
use serde_json::{Value, json};

use super::{cluster, control_plane, network, status};
use crate::Node;
use crate::proto::resources::resource_definition_spec::{PrintColumn, Sensitivity};
use crate::proto::resources::{
    DiskSpec, HostnameStatusSpec, MachineConfigSpec, NodenameSpec, ResourceDefinitionSpec,
    SystemInformationSpec,
};
use crate::proto::static_pods::PlatformMetadataSpec;
use crate::state::State;
use crate::static_pods::StaticPod;

pub(super) struct Kind {
    pub namespace: &'static str,
    pub name: &'static str,
    /// The singular comes first.
    aliases: &'static [&'static str],
    /// The fields that `talosctl get` shows in its table.
    columns: &'static [&'static str],
    pub sensitive: bool,
    pub source: Source,
}

pub(super) enum Source {
    /// Read and numbered in one step, so that versions follow the order of the changes.
    Own(fn(&State) -> Vec<Item>),
    /// It depends on other machines, or is too costly to make at every change.
    OnDemand(fn(&Node) -> Vec<Item>),
}

pub(super) struct Item {
    pub id: String,
    pub proto: Vec<u8>,
    pub yaml: Value,
}

pub(super) static KINDS: [Kind; 24] = [
    Kind {
        namespace: "meta",
        name: "ResourceDefinitions.meta.cosi.dev",
        aliases: &["ResourceDefinition", "rd"],
        columns: &["aliases"],
        sensitive: false,
        source: Source::OnDemand(definitions),
    },
    Kind {
        namespace: "config",
        name: "MachineConfigs.config.talos.dev",
        aliases: &["MachineConfig", "mc"],
        columns: &[],
        sensitive: true,
        source: Source::Own(configs),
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
        source: Source::Own(disks),
    },
    Kind {
        namespace: "k8s",
        name: "Nodenames.kubernetes.talos.dev",
        aliases: &["Nodename"],
        columns: &["nodename"],
        sensitive: false,
        source: Source::Own(nodename),
    },
    Kind {
        namespace: "k8s",
        name: "NodeStatuses.kubernetes.talos.dev",
        aliases: &["NodeStatus"],
        columns: &["nodeReady", "unschedulable"],
        sensitive: false,
        source: Source::Own(node_status),
    },
    Kind {
        namespace: "network",
        name: "HostnameStatuses.net.talos.dev",
        aliases: &["HostnameStatus", "hostname"],
        columns: &["hostname", "domainname"],
        sensitive: false,
        source: Source::Own(hostname),
    },
    Kind {
        namespace: "hardware",
        name: "SystemInformations.hardware.talos.dev",
        aliases: &["SystemInformation"],
        columns: &["manufacturer", "uuid"],
        sensitive: false,
        source: Source::Own(smbios),
    },
    Kind {
        namespace: "network",
        name: "AddressStatuses.net.talos.dev",
        aliases: &["AddressStatus", "address", "addresses"],
        columns: &["address", "linkName"],
        sensitive: false,
        source: Source::OnDemand(network::address_statuses),
    },
    Kind {
        namespace: "cluster",
        name: "Members.cluster.talos.dev",
        aliases: &["Member"],
        columns: &["hostname", "machineType", "operatingSystem", "addresses"],
        sensitive: false,
        source: Source::OnDemand(cluster::members),
    },
    Kind {
        namespace: "controlplane",
        name: "Manifests.kubernetes.talos.dev",
        aliases: &["Manifest"],
        columns: &[],
        sensitive: false,
        source: Source::OnDemand(cluster::rendered_manifests),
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
        source: Source::OnDemand(network::node_addresses),
    },
    Kind {
        namespace: "runtime",
        name: "PlatformMetadatas.talos.dev",
        aliases: &["PlatformMetadata"],
        columns: &["platform"],
        sensitive: false,
        source: Source::Own(platform),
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
];

pub(super) fn item(id: &str, spec: &impl Message, yaml: Value) -> Item {
    Item { id: id.to_owned(), proto: spec.encode_to_vec(), yaml }
}

fn definitions(_: &Node) -> Vec<Item> {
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
    KINDS.iter().map(define).collect()
}

fn configs(state: &State) -> Vec<Item> {
    let live = Some(&state.boot.config).filter(|config| !config.text.is_empty());
    let configs = [("v1alpha1", live), ("persistent", state.boot.saved_config.as_ref())];
    let items = configs.into_iter().filter_map(|(id, config)| {
        let text = &config?.text;
        Some(item(id, &MachineConfigSpec { yaml_marshalled: text.clone().into() }, json!(text)))
    });
    items.collect()
}

fn disks(state: &State) -> Vec<Item> {
    let disks = state.hardware.disks.iter().map(|disk| {
        let spec = DiskSpec {
            size: disk.bytes,
            pretty_size: disk.pretty_size(),
            io_size: 512,
            sector_size: 512,
            modalias: disk.modalias().into(),
            bus_path: disk.bus_path(),
            sub_system: "/sys/class/block".into(),
            symlinks: vec![disk.symlink()],
            model: disk.model().into(),
            serial: disk.serial.clone(),
            transport: "virtio".into(),
            rotational: disk.rotational,
            dev_path: disk.path(),
            ..DiskSpec::default()
        };
        let yaml = json!({
            "dev_path": spec.dev_path,
            "size": spec.size,
            "pretty_size": spec.pretty_size,
            "io_size": spec.io_size,
            "sector_size": spec.sector_size,
            "modalias": spec.modalias,
            "bus_path": spec.bus_path,
            "sub_system": spec.sub_system,
            "symlinks": spec.symlinks,
            "model": spec.model,
            "serial": spec.serial,
            "transport": spec.transport,
            "rotational": spec.rotational,
            "readonly": spec.readonly,
            "cdrom": spec.cdrom,
        });
        item(&disk.name, &spec, yaml)
    });
    disks.collect()
}

fn nodename(state: &State) -> Vec<Item> {
    let config = &state.boot.config;
    let spec = NodenameSpec {
        nodename: state.nodename(),
        hostname_version: "1".into(),
        skip_node_registration: config.machine.kubelet.skip_node_registration == Some(true),
    };
    let yaml = json!({
        "nodename": spec.nodename,
        "hostnameVersion": spec.hostname_version,
        "skipNodeRegistration": spec.skip_node_registration,
    });
    Vec::from_iter(config.is_complete().then(|| item("nodename", &spec, yaml)))
}

fn node_status(state: &State) -> Vec<Item> {
    Vec::from_iter(state.boot.kubernetes_node.as_ref().map(|spec| {
        let yaml = json!({
            "nodename": spec.nodename,
            "nodeReady": spec.node_ready,
            "unschedulable": spec.unschedulable,
            "labels": spec.labels,
            "annotations": spec.annotations,
        });
        item(&spec.nodename, spec, yaml)
    }))
}

fn hostname(state: &State) -> Vec<Item> {
    let domainname = state.fqdn().split_once('.').unwrap_or_default().1.to_owned();
    let spec = HostnameStatusSpec { hostname: state.hostname(), domainname };
    let yaml = json!({"hostname": spec.hostname, "domainname": spec.domainname});
    let has_name = state.boot.config.is_complete() || state.hardware.hostname.is_some();
    Vec::from_iter(has_name.then(|| item("hostname", &spec, yaml)))
}

fn smbios(state: &State) -> Vec<Item> {
    let spec = SystemInformationSpec {
        manufacturer: "QEMU".into(),
        product_name: "Standard PC (i440FX + PIIX, 1996)".into(),
        uuid: state.hardware.uuid.clone(),
    };
    let yaml = json!({
        "manufacturer": spec.manufacturer,
        "productName": spec.product_name,
        "uuid": spec.uuid,
    });
    Vec::from_iter((!state.hardware.is_container()).then(|| item("systeminformation", &spec, yaml)))
}

fn platform(state: &State) -> Vec<Item> {
    let spec = PlatformMetadataSpec {
        platform: state.hardware.platform.name().into(),
        hostname: state.hardware.hostname.clone().unwrap_or_default(),
    };
    let yaml = json!({"platform": spec.platform, "hostname": spec.hostname});
    vec![item("platformmetadata", &spec, yaml)]
}
