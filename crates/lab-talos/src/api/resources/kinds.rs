//! The resources that a node has, each as protobuf and as YAML.

use prost::Message;
use serde_json::{Value, json};

use super::cluster;
use crate::Node;
use crate::proto::resources::resource_definition_spec::{PrintColumn, Sensitivity};
use crate::proto::resources::{
    DiskSpec, HostnameStatusSpec, MachineConfigSpec, MachineStage, MachineStatusSpec,
    MachineStatusStatus, NodenameSpec, ResourceDefinitionSpec, SystemInformationSpec,
    UnmetCondition,
};
use crate::services::{Phase, api_server};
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
    Surroundings(fn(&Node) -> Vec<Item>),
}

pub(super) struct Item {
    pub id: String,
    pub proto: Vec<u8>,
    pub yaml: Value,
}

pub(super) static KINDS: [Kind; 14] = [
    Kind {
        namespace: "meta",
        name: "ResourceDefinitions.meta.cosi.dev",
        aliases: &["ResourceDefinition", "rd"],
        columns: &["aliases"],
        sensitive: false,
        source: Source::Own(definitions),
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
        source: Source::Own(machine_status),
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
        source: Source::Surroundings(cluster::addresses),
    },
    Kind {
        namespace: "cluster",
        name: "Members.cluster.talos.dev",
        aliases: &["Member"],
        columns: &["hostname", "machineType", "operatingSystem", "addresses"],
        sensitive: false,
        source: Source::Surroundings(cluster::members),
    },
    Kind {
        namespace: "controlplane",
        name: "Manifests.kubernetes.talos.dev",
        aliases: &["Manifest"],
        columns: &[],
        sensitive: false,
        source: Source::Own(cluster::rendered_manifests),
    },
    Kind {
        namespace: "controlplane",
        name: StaticPod::ApiServer.resource_type(),
        aliases: &["APIServerConfig"],
        columns: &[],
        sensitive: false,
        source: Source::Own(|state| cluster::static_pod_config(state, StaticPod::ApiServer)),
    },
    Kind {
        namespace: "controlplane",
        name: StaticPod::ControllerManager.resource_type(),
        aliases: &["ControllerManagerConfig"],
        columns: &[],
        sensitive: false,
        source: Source::Own(|state| {
            cluster::static_pod_config(state, StaticPod::ControllerManager)
        }),
    },
    Kind {
        namespace: "controlplane",
        name: StaticPod::Scheduler.resource_type(),
        aliases: &["SchedulerConfig"],
        columns: &[],
        sensitive: false,
        source: Source::Own(|state| cluster::static_pod_config(state, StaticPod::Scheduler)),
    },
];

pub(super) fn item(id: &str, spec: &impl Message, yaml: Value) -> Item {
    Item { id: id.to_owned(), proto: spec.encode_to_vec(), yaml }
}

fn definitions(_: &State) -> Vec<Item> {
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

pub(in crate::api) fn machine_status_spec(state: &State) -> MachineStatusSpec {
    let stage = state.boot.stage;
    let is_checked = matches!(stage, MachineStage::Booting | MachineStage::Running);
    let unmet = if is_checked { unmet_conditions(state) } else { Vec::new() };
    let status = MachineStatusStatus { ready: unmet.is_empty(), unmet_conditions: unmet };
    MachineStatusSpec { stage: stage.into(), status: Some(status) }
}

fn machine_status(state: &State) -> Vec<Item> {
    let (stage, spec) = (state.boot.stage, machine_status_spec(state));
    let unmet = spec.status.clone().unwrap_or_default().unmet_conditions;
    let listed: Vec<_> =
        unmet.iter().map(|it| json!({"name": it.name, "reason": it.reason})).collect();
    let yaml = json!({
        "stage": format!("{stage:?}").to_lowercase(),
        "status": {"ready": unmet.is_empty(), "unmetConditions": listed},
    });
    vec![item("machine", &spec, yaml)]
}

fn unmet_conditions(state: &State) -> Vec<UnmetCondition> {
    let (boot, name) = (&state.boot, state.nodename());
    let down = boot.required_services().iter().filter(|id| !boot.is_up(id)).map(|id| {
        let is_running = boot.services.get(id).is_some_and(|it| it.phase == Phase::Running);
        format!("{id} not {}", if is_running { "healthy" } else { "running" })
    });
    let static_pods = match boot.api_server {
        api_server::Status::Pending => format!("kube-system/kube-apiserver-{name} pending"),
        _ => String::new(),
    };
    let node = match &boot.kubernetes_node {
        _ if boot.config.machine.kubelet.skip_node_registration == Some(true) => String::new(),
        None => format!("node {name:?} status is not available yet"),
        Some(node) if !node.node_ready => format!("node {name:?} is not ready"),
        Some(_) => String::new(),
    };
    [
        ("services", down.collect::<Vec<_>>().join(", ")),
        ("staticPods", static_pods),
        ("nodeReady", node),
    ]
    .into_iter()
    .filter(|(_, reason)| !reason.is_empty())
    .map(|(name, reason)| UnmetCondition { name: name.into(), reason })
    .collect()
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
    vec![item("systeminformation", &spec, yaml)]
}
