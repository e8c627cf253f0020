//! The resources that describe a machine's config, hardware and names.

use serde_json::json;

use super::{Item, item};
use crate::proto::resources::{
    DiskSpec, HostnameStatusSpec, IdentitySpec, MachineConfigSpec, NodenameSpec,
    SystemInformationSpec,
};
use crate::proto::static_pods::PlatformMetadataSpec;
use crate::state::State;

pub(super) fn configs(state: &State) -> Vec<Item> {
    let live = Some(&state.boot.config).filter(|config| !config.text.is_empty());
    let saved = state.boot.saved_config.as_ref().filter(|_| state.boot.release.is_from(10));
    let configs = [("v1alpha1", live), ("persistent", saved)];
    let items = configs.into_iter().filter_map(|(id, config)| {
        let text = &config?.text;
        Some(item(id, &MachineConfigSpec { yaml_marshalled: text.clone().into() }, json!(text)))
    });
    items.collect()
}

pub(super) fn identity(state: &State) -> Vec<Item> {
    Vec::from_iter(state.disk.node_id.clone().map(|node_id| {
        let yaml = json!({"nodeId": node_id});
        item("local", &IdentitySpec { node_id }, yaml)
    }))
}

pub(super) fn disks(state: &State) -> Vec<Item> {
    let disks = state.hardware.disks.iter().map(|disk| {
        let spec = DiskSpec {
            size: disk.bytes,
            pretty_size: disk.pretty_size(),
            io_size: 512,
            sector_size: 512,
            modalias: disk.modalias().into(),
            bus_path: disk.bus_path(),
            sub_system: "/sys/class/block".into(),
            symlinks: Vec::from_iter(state.boot.release.is_from(10).then(|| disk.symlink())),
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

pub(super) fn nodename(state: &State) -> Vec<Item> {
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

pub(super) fn node_status(state: &State) -> Vec<Item> {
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

pub(super) fn hostname(state: &State) -> Vec<Item> {
    let domainname = state.fqdn().split_once('.').unwrap_or_default().1.to_owned();
    let spec = HostnameStatusSpec { hostname: state.hostname(), domainname };
    let yaml = json!({"hostname": spec.hostname, "domainname": spec.domainname});
    let has_name = state.boot.config.is_complete() || state.hardware.hostname.is_some();
    Vec::from_iter(has_name.then(|| item("hostname", &spec, yaml)))
}

pub(super) fn smbios(state: &State) -> Vec<Item> {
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

pub(super) fn platform(state: &State) -> Vec<Item> {
    let spec = PlatformMetadataSpec {
        platform: state.hardware.platform.name().into(),
        hostname: state.hardware.hostname.clone().unwrap_or_default(),
    };
    let yaml = json!({"platform": spec.platform, "hostname": spec.hostname});
    vec![item("platformmetadata", &spec, yaml)]
}
