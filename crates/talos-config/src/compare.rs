//! What a change from one config to another means for a node.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    MachineConfig,
    error::Path,
    identity::{AGGREGATOR_CA, ETCD_CA, KUBERNETES_CA, Material, TALOS_CA},
    pki,
    value::Value,
};

/// The parts of `machine` that Talos 1.12 changes on a running node.
const LIVE_MACHINE: [&str; 18] = [
    "acceptedCAs",
    "ca",
    "certSANs",
    "controlPlane",
    "install",
    "kernel",
    "kubelet",
    "logging",
    "network",
    "nodeAnnotations",
    "nodeLabels",
    "nodeTaints",
    "pods",
    "registries",
    "seccompProfiles",
    "sysctls",
    "sysfs",
    "time",
];
const LIVE_FEATURES: [&str; 5] =
    ["hostDNS", "imageCache", "kubePrism", "kubernetesTalosAPIAccess", "nodeAddressSortAlgorithm"];

/// The paths whose values differ, never the values. It is empty exactly when the digests are equal.
///
/// What only one side has is named by its outermost path, and a list whose length changed by the list's.
pub fn changed_paths(old: &MachineConfig, new: &MachineConfig) -> Vec<String> {
    let mut pairs = BTreeMap::new();
    let mut orders = BTreeMap::new();
    for (side, config) in [old, new].into_iter().enumerate() {
        for document in &config.documents {
            pairs.entry(&document.id).or_insert([&Value::Null; 2])[side] = &document.body;
        }
    }
    for (side, config) in [old, new].into_iter().enumerate() {
        for id in config.documents.iter().map(|document| &document.id) {
            if pairs[id].iter().all(|body| !body.is_null()) {
                orders.entry(&id.kind).or_insert([Vec::new(), Vec::new()])[side].push(id);
            }
        }
    }

    let mut paths = Vec::new();
    let nothing = Value::map([]);
    for (id, bodies) in pairs {
        // The main document has no label to stand for it, so its sections do.
        let [old, new] =
            bodies.map(|body| if id.is_main() && body.is_null() { &nothing } else { body });
        differences(old, new, &Path::Root(&id.label()), &mut paths);
    }
    paths.extend(
        orders
            .into_iter()
            .filter(|(_, [old, new])| old != new)
            .map(|(kind, _)| format!("{kind} (order)")),
    );
    paths
}

fn differences(old: &Value, new: &Value, path: &Path<'_>, paths: &mut Vec<String>) {
    match (old, new) {
        (Value::Map(old), Value::Map(new)) => {
            for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
                match old.get(key).zip(new.get(key)) {
                    Some((old, new)) => differences(old, new, &Path::Key(path, key), paths),
                    None => paths.push(Path::Key(path, key).to_string()),
                }
            }
        }
        (Value::List(old), Value::List(new)) if old.len() == new.len() => {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                differences(old, new, &Path::Index(path, index), paths);
            }
        }
        _ if old != new => paths.push(path.to_string()),
        _ => {}
    }
}

/// Whether Talos 1.12 reboots to go from one config to the other in its `auto` mode.
pub fn needs_reboot(old: &MachineConfig, new: &MachineConfig) -> bool {
    let differs = |old: &Value, new: &Value, live: &[&str]| {
        old.is_null() != new.is_null()
            || old
                .entries()
                .chain(new.entries())
                .any(|(key, _)| !live.contains(&key) && old.key(key) != new.key(key))
    };
    let (old, new) = (old.main(), new.main());
    differs(old, new, &["debug", "cluster", "machine"])
        || differs(
            old.key("machine"),
            new.key("machine"),
            &[LIVE_MACHINE.as_slice(), &["features"]].concat(),
        )
        || differs(old.at("machine.features"), new.at("machine.features"), &LIVE_FEATURES)
}

/// The paths, in `old`, of each CA, service-account key and secrets-encryption key that `new`
/// replaces, renames or drops. Moving one to the document that a newer contract has for it is no
/// change, and neither is adding one.
pub fn changed_identity(old: &MachineConfig, new: &MachineConfig) -> Vec<String> {
    let materials = |config: &MachineConfig| -> Vec<Material> {
        let authorities = [TALOS_CA, KUBERNETES_CA, AGGREGATOR_CA, ETCD_CA]
            .map(|setting| config.authority(setting));
        authorities.into_iter().chain([config.service_account()]).collect()
    };
    let content = |pem: &Option<String>| {
        pem.as_ref().map(|pem| pki::der(pem).unwrap_or_else(|_| pem.clone().into()))
    };
    let is_lost =
        |old: &Option<String>, new: &Option<String>| old.is_some() && content(old) != content(new);
    let mut paths: Vec<_> = std::iter::zip(materials(old), materials(new))
        .filter(|(old, new)| {
            is_lost(&old.certificate, &new.certificate) || is_lost(&old.key, &new.key)
        })
        .map(|(old, _)| old.path)
        .collect();

    let kept: BTreeSet<_> =
        new.encryption_keys().iter().map(|key| (key.provider, key.name, key.secret)).collect();
    let keys = old.encryption_keys().into_iter();
    paths.extend(
        keys.filter(|key| !kept.contains(&(key.provider, key.name, key.secret)))
            .map(|key| key.path),
    );
    paths.dedup();
    paths
}
