//! The static pods and the kubelet, and what Talos makes them from.

use serde_json::json;

use super::{Item, item, to_struct};
use crate::proto::node::{
    BootstrapManifestsConfigSpec, EtcdMemberSpec, KubeletSpec, RenderStatusSpec,
};
use crate::proto::resources::{ApiServerConfigSpec, ComponentConfigSpec};
use crate::proto::static_pods::{StaticPodSpec, StaticPodStatusSpec};
use crate::state::{State, Versioned};
use crate::static_pods::StaticPod;

pub(super) fn component(state: &State, pod: StaticPod) -> Vec<Item> {
    let rendered = &state.boot.rendered;
    let describe = |(prefix, component): (&str, Option<&Versioned>)| {
        let (id, yaml) = (format!("{prefix}{}", pod.name()), component?.spec.clone());
        let (enabled, image) = (pod.is_enabled(&rendered.config), pod.image(&rendered.config));
        Some(match pod {
            StaticPod::ApiServer => item(&id, &ApiServerConfigSpec { image }, yaml),
            _ => item(&id, &ComponentConfigSpec { enabled, image }, yaml),
        })
    };
    let both = [("", rendered.components.get(&pod)), ("final-", rendered.finals.get(&pod))];
    both.into_iter().filter_map(describe).collect()
}

pub(super) fn manifests_config(state: &State) -> Vec<Item> {
    let config = &state.boot.config;
    Vec::from_iter(config.is_control_plane().then(|| {
        let name = Some(&*config.cluster.network.cni.name).filter(|name| !name.is_empty());
        let cni_name = name.unwrap_or("flannel").to_owned();
        let yaml = json!({"cniName": cni_name});
        item("manifests", &BootstrapManifestsConfigSpec { cni_name }, yaml)
    }))
}

pub(super) fn config_status(state: &State) -> Vec<Item> {
    Vec::from_iter(state.boot.rendered.files.as_ref().map(|(_, version)| rendered(version.clone())))
}

pub(super) fn secret_status(state: &State) -> Vec<Item> {
    let version = state.boot.rendered.secrets.version;
    Vec::from_iter((version > 0).then(|| rendered(version.to_string())))
}

fn rendered(version: String) -> Item {
    let yaml = json!({"ready": true, "version": version});
    item("static-pods", &RenderStatusSpec { ready: true, version }, yaml)
}

pub(super) fn static_pods(state: &State) -> Vec<Item> {
    let pods = state.boot.rendered.static_pods.iter();
    let items = pods.map(|(pod, manifest)| {
        let spec = StaticPodSpec { pod: manifest.object.as_object().map(to_struct) };
        item(pod.name(), &spec, manifest.object.clone())
    });
    items.collect()
}

pub(super) fn static_pod_statuses(state: &State) -> Vec<Item> {
    let items = state.boot.kubelet.reported.iter().map(|(id, status)| {
        let spec = StaticPodStatusSpec { pod_status: status.as_object().map(to_struct) };
        item(id, &spec, status.clone())
    });
    items.collect()
}

pub(super) fn kubelet_spec(state: &State) -> Vec<Item> {
    let (version, yaml) = (state.boot.rendered.kubelet.version, &state.boot.rendered.kubelet.spec);
    let text = |key: &str| yaml[key].as_str().unwrap_or_default().to_owned();
    let spec = KubeletSpec {
        image: text("image"),
        args: serde_json::from_value(yaml["args"].clone()).unwrap_or_default(),
        expected_nodename: text("expectedNodename"),
        config: yaml["config"].as_object().map(to_struct),
    };
    Vec::from_iter((version > 0).then(|| item("kubelet", &spec, yaml.clone())))
}

pub(super) fn etcd_member(state: &State) -> Vec<Item> {
    Vec::from_iter(state.boot.etcd_member_id().map(|id| {
        let member_id = format!("{id:016x}");
        let yaml = json!({"memberID": member_id});
        item("local", &EtcdMemberSpec { member_id }, yaml)
    }))
}
