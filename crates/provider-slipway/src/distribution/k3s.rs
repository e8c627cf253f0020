//! The settings of a pool's k3s nodes.

use std::net::Ipv4Addr;

use slipway_cluster_k3s::{FoundNodes, Inherited, K3sSettings};
use slipway_k3s::{K3sDatastore, check_labels, check_manifests};
use slipway_plugin::{Diagnostic, Result};

use crate::arguments::k3s_version;
use crate::handle::{Confidential, Handle, K3sSecrets, damaged};
use crate::wiring::{Group, path};

pub fn settings(
    group: &Group,
    handle: &Handle,
    vip: Option<Ipv4Addr>,
    found: Option<FoundNodes>,
) -> Result<K3sSettings> {
    let (defaults, Confidential { registries, k3s, .. }) =
        (handle.defaults()?, handle.confidential()?);
    let K3sSecrets { cluster, seed, environment, inherited } = match k3s {
        Some(secrets) => secrets,
        // The first plan of a pool does not know them.
        None if handle.id.is_none() => {
            K3sSecrets::new(&handle.name, &defaults.endpoint, K3sDatastore::Etcd, None)?
        }
        None => return Err(damaged()),
    };
    let (own, shared) =
        (group.k3s.clone().unwrap_or_default(), defaults.k3s.clone().unwrap_or_default());
    let (is_imported, mut found) = (found.is_some(), found.unwrap_or_default());
    let keeps_imported = group.keeps_imported(&defaults);
    if !keeps_imported {
        found.give_up_settings();
    }
    let version = group.kubernetes_version.as_ref().unwrap_or(&handle.kubernetes_version);
    let taint = |it: &String| {
        it.trim().parse().map_err(|why| Diagnostic::invalid(why).at(group.path("taints")))
    };
    let has_external_datastore = matches!(cluster.datastore, K3sDatastore::External(_));
    Ok(K3sSettings {
        name: group.pool_name(handle),
        cluster_id: handle.id.clone().unwrap_or_default(),
        cluster,
        seed,
        version: k3s_version(version)
            .map_err(|why| Diagnostic::invalid(why).at(path(&["kubernetes_version"])))?,
        vip,
        kube_vip_image: shared.kube_vip_image,
        config: own.config(),
        airgap: shared.airgap,
        environment: [environment, own.environment]
            .into_iter()
            .flatten()
            .reduce(|all, more| all.into_iter().chain(more).collect()),
        registries: registries.iter().map(|(host, it)| (host.clone(), it.into())).collect(),
        labels: group.labels.clone().unwrap_or_default(),
        taints: group.taints.iter().flatten().map(taint).collect::<Result<_>>()?,
        manifests: group.manifests(),
        has_more_cards: group.has_more_cards(&defaults),
        snapshot_folder: group.snapshot_folder.clone().filter(|_| !has_external_datastore),
        inherited: match (is_imported, keeps_imported) {
            (true, _) => found.inherited(),
            (false, true) => inherited,
            (false, false) => Inherited::default(),
        },
        found,
    })
}

pub fn review(settings: &K3sSettings, group: &Group) -> Result<()> {
    let invalid = |at| |cause: slipway_api::Error| Diagnostic::invalid(format!("{cause}.")).at(at);
    group.k3s.iter().try_for_each(|it| it.check())?;
    check_labels(&settings.labels).map_err(invalid(group.path("labels")))?;
    if let Some(name) = settings.manifests.keys().find(|it| it.starts_with("slipway-")) {
        let detail = format!(
            "{name:?} starts with `slipway-`, which is reserved for Slipway's own manifests. \
             Choose another name."
        );
        return Err(Diagnostic::invalid(detail).at(path(&["manifests"])));
    }
    check_manifests(&settings.manifests).map_err(invalid(path(&["manifests"])))
}
