//! The settings of a pool's Talos nodes.

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use slipway_cluster::PoolName;
use slipway_cluster_talos::{FoundNodes, Inheritance, TalosImage, TalosSettings};
use slipway_membership::NodeRole;
use slipway_plugin::{Context, Diagnostic, Result};
use slipway_talos::SpecField;
use slipway_talos_config::{Contract, Secrets, Severity};

use crate::Slipway;
use crate::arguments::check_compatible;
use crate::handle::{Confidential, Handle, damaged};
use crate::wiring::{Group, path};

/// Lets the first plan check a config whose secrets do not exist yet. This contract's keys are quick to make.
static THROWAWAY: LazyLock<Option<Secrets>> =
    LazyLock::new(|| Secrets::generate(Contract::V1_6).ok());

#[derive(Clone)]
pub(crate) struct Talos {
    pub settings: TalosSettings,
    pub secrets: Secrets,
    pub found: FoundNodes,
}

impl Talos {
    pub fn of(
        group: &Group,
        handle: &Handle,
        vip: Option<Ipv4Addr>,
        found: Option<FoundNodes>,
        provider: &Slipway,
    ) -> Result<Self> {
        let (defaults, Confidential { mut patches, registries, inherited, .. }) =
            (handle.defaults()?, handle.confidential()?);
        let secrets = match handle.id {
            Some(_) => handle.secrets()?,
            None => THROWAWAY.clone().ok_or_else(|| {
                Diagnostic::error(
                    "Cannot generate keys",
                    "Slipway could not generate the temporary keys with which a plan checks the \
                     machine config. Try again.",
                )
            })?,
        };
        let own = group.talos.clone().unwrap_or_default();
        patches.extend(own.config_patches.into_iter().flatten());
        let release = own.version.or(handle.talos_version.clone()).ok_or_else(damaged)?;
        let extensions =
            defaults.extensions.iter().cloned().chain(own.extensions.into_iter().flatten());
        let kubernetes = group.kubernetes_version.as_ref().unwrap_or(&handle.kubernetes_version);
        let unfit = |why: String| Diagnostic::invalid(why).at(path(&["kubernetes_version"]));
        let kubernetes = kubernetes.parse().map_err(|cause| unfit(format!("{cause}.")))?;
        check_compatible(&release, &kubernetes).map_err(unfit)?;
        let taints =
            group.taints.iter().flatten().map(|it| it.parse().map_err(Diagnostic::invalid));
        let subnet = group.subnet(&defaults)?.filter(|_| group.has_more_cards(&defaults));
        let mut settings = TalosSettings {
            name: group.pool_name(handle),
            endpoint: defaults.endpoint.clone(),
            vip,
            contract: defaults
                .contract
                .as_deref()
                .ok_or_else(damaged)?
                .parse()
                .map_err(Diagnostic::invalid)?,
            image: TalosImage::new(&release, extensions, &provider.factory)
                .map_err(Diagnostic::invalid)?,
            kubernetes,
            dns_servers: defaults.network.dns_servers(),
            node_subnet: subnet.map(|it| it.gateway.trunc().to_string()),
            labels: group.labels.clone().unwrap_or_default(),
            taints: taints.collect::<Result<_>>()?,
            registries: registries.iter().map(|(host, it)| (host.clone(), it.into())).collect(),
            manifests: group.manifests(),
            syncs_manifests: group.syncs_manifests,
            patches,
            inheritance: Inheritance::of_cluster(inherited),
            snapshot_folder: group.snapshot_folder.clone(),
            has_secrets_in_state: !group.has_own_secrets,
        };
        if let Some(found) = &found {
            settings.inheritance = settings.inheritance_from(found).map_err(Diagnostic::invalid)?;
        }
        if !group.keeps_imported(&defaults) {
            settings.inheritance.give_up_settings();
        }
        Ok(Self { settings, secrets, found: found.unwrap_or_default() })
    }

    pub fn review(&self, group: &Group, handle: &Handle, cx: &Context) -> Result<bool> {
        let Self { settings: talos, secrets, .. } = self;
        let is_control_plane = talos.name.role() == NodeRole::ControlPlane;
        let own = group.talos.iter().flat_map(|it| it.config_patches.iter().flatten());
        let shared = talos.patches.len() - own.count();
        // A pool's patch may build on one of the cluster's, which its first plan does not know.
        let is_partial = handle.secrets.is_none() && handle.defaults()?.has_patches;
        let mut is_valid = true;
        for notice in talos.review(secrets) {
            let at = match notice.field {
                Some(SpecField::Patch(index)) if index < shared && !is_control_plane => {
                    path(&["cluster"])
                }
                Some(SpecField::Patch(index)) if index < shared => {
                    path(&["talos", "config_patches"]).index(index)
                }
                Some(SpecField::Patch(index)) if is_control_plane => {
                    path(&["talos", "control_plane_patches"]).index(index - shared)
                }
                Some(SpecField::Patch(index)) => {
                    path(&["talos", "config_patches"]).index(index - shared)
                }
                _ if notice.detail.contains("machine.nodeLabels") => group.path("labels"),
                _ if notice.detail.contains("machine.nodeTaints") => group.path("taints"),
                _ if notice.detail.contains("cluster.inlineManifests") => path(&["manifests"]),
                _ => path(&["talos"]),
            };
            is_valid &= notice.severity != Severity::Error;
            cx.report(match notice.severity {
                Severity::Error if !is_partial || talos.patches.is_empty() => {
                    Diagnostic::error(notice.summary, notice.detail).at(at)
                }
                _ => Diagnostic::warning(notice.summary, notice.detail).at(at),
            });
        }
        if is_valid && is_control_plane && shared > 0 {
            let worker = TalosSettings {
                name: PoolName { pool: "pool".into(), ..talos.name.clone() },
                patches: talos.patches[..shared].into(),
                inheritance: Inheritance::default(),
                ..talos.clone()
            };
            for notice in
                worker.review(secrets).into_iter().filter(|it| it.severity == Severity::Error)
            {
                let warning = Diagnostic::warning("No pool can use these patches", notice.detail);
                let advice = "`config_patches` also applies to workers. Move the settings that \
                    only a control plane has to `control_plane_patches`.";
                cx.report(warning.advise(advice).at(path(&["talos", "config_patches"])));
            }
        }
        Ok(is_valid)
    }

    /// An imported node that trusts another cluster's CA.
    pub fn stranger(&self) -> Result<Option<String>> {
        let (_, found) = self.found.sample().map_err(Diagnostic::invalid)?;
        let is_own = found.certs.k8s.cert == self.secrets.certs.k8s.cert;
        Ok(self.found.0.keys().next().filter(|_| !is_own).cloned())
    }

    pub fn departures(&self) -> Result<Vec<String>> {
        self.settings.departures(&self.found, &self.secrets).map_err(Diagnostic::invalid)
    }

    pub fn describe_inheritance(&self) -> [Vec<String>; 2] {
        let [kept, mut lost] = self.settings.inheritance.describe();
        let is_ours = |image: &String| {
            image.rsplit('/').next() == self.settings.image.installer.rsplit('/').next()
        };
        if !self.found.0.values().all(|(_, it)| it.installer.as_ref().is_some_and(is_ours)) {
            lost.push(
                "anything other than official extensions in the imported nodes' installer image \
                 (the next upgrade removes that from the imported nodes too)"
                    .into(),
            );
        }
        [kept, lost]
    }
}
