//! `talos_machine_configuration`.

use std::sync::atomic::Ordering::Relaxed;

use secrecy::SecretString;
use slipway_plugin::{
    Context, DataSource, Diagnostic, Model, Parsed, Partial, Result, async_trait,
};
use slipway_talos::{apply_patches, config_warning};
use slipway_talos_config::{Input, MachineType, Secrets, check_endpoint, generate};

use crate::arguments::{Patches, check_known_patches};
use crate::bundle::MachineSecrets;
use crate::defaults::is_talos_version;
use crate::notices::{diagnostic, report};
use crate::provider::Talos;

/// Generates a Talos machine config, as `talosctl gen config` does. It contacts no node.
#[derive(Model)]
pub(crate) struct Configuration {
    /// The name of the cluster.
    #[tf(computed)]
    id: Option<String>,
    /// The name of the cluster, as used in kubeconfigs.
    cluster_name: String,
    /// The URL of the Kubernetes API, such as `https://192.0.2.10:6443`.
    #[tf(check = is_endpoint)]
    cluster_endpoint: String,
    /// The cluster's keys and tokens, usually `machine_secrets` of `talos_machine_secrets`.
    machine_secrets: MachineSecrets,
    /// The role of the node: `controlplane` or `worker`.
    machine_type: Parsed<MachineType>,
    /// Strategic merge or JSON6902 patches for the machine config, applied in order. A null is
    /// skipped, and `@path` reads a patch from a file.
    #[tf(sensitive)]
    config_patches: Patches,
    /// The version of Kubernetes, such as `v1.34.3`. Defaults to the version that the provider's
    /// `siderolabs_defaults` selects, which is 1.36.0 if that is unset.
    #[tf(optional, computed)]
    kubernetes_version: Option<String>,
    /// The Talos config version (the "config contract"), from `v1.0` to `v1.14`. It selects the
    /// format and the defaults of the generated config, not the release that runs. Defaults to the
    /// version that the provider's `siderolabs_defaults` selects, which is `v1.13` if that is
    /// unset.
    #[tf(optional, computed, check = is_talos_version)]
    talos_version: Option<String>,
    /// Accepted for compatibility with siderolabs/talos, where it adds documentation to the config
    /// as comments. This provider writes no comments, so only `false` is allowed. Defaults to
    /// `false`.
    #[tf(check = without_comments)]
    docs: Option<bool>,
    /// Accepted for compatibility with siderolabs/talos, where it adds examples to the config as
    /// comments. This provider writes no comments, so only `false` is allowed. Defaults to `false`.
    #[tf(check = without_comments)]
    examples: Option<bool>,
    /// The generated machine config with the patches applied, as YAML.
    #[tf(computed)]
    machine_configuration: Option<SecretString>,
}

fn is_endpoint(url: String) -> Result<(), String> {
    check_endpoint(&url).map_err(|cause| format!("{cause}."))
}

fn without_comments(wanted: bool) -> Result<(), String> {
    let refusal = "This provider writes no comments into a config. Remove this argument. Doing \
                   so changes no setting on any node.";
    if wanted { Err(refusal.into()) } else { Ok(()) }
}

#[async_trait]
impl DataSource for Configuration {
    type Provider = Talos;

    // With new secrets it is read only in the apply, when the machines may exist already.
    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        if let Err(error) = check_known_patches(config, Self::CONFIG_PATCHES) {
            cx.report(error);
        }
    }

    async fn read(mut self, talos: &Talos, cx: &Context) -> Result<Self> {
        let secrets = Secrets::from(&self.machine_secrets);
        talos.session.learn(&secrets.certs.os);
        let (defaults, release) = (&talos.defaults, talos.defaults.release);
        if self.talos_version.is_none() || self.kubernetes_version.is_none() {
            defaults.unpinned().into_iter().for_each(|warning| cx.report(warning));
        }
        let talos_version = self.talos_version.get_or_insert(release.contract.to_string());
        let (contract, warning) = defaults.contract(talos_version)?;
        talos.has_capped_contract.fetch_or(defaults.is_chosen && warning.is_some(), Relaxed);
        warning.into_iter().for_each(|warning| cx.report(warning.at(Self::TALOS_VERSION)));
        let input = Input {
            contract,
            machine_type: *self.machine_type,
            cluster_name: &self.cluster_name,
            cluster_endpoint: &self.cluster_endpoint,
            secrets: &secrets,
            kubernetes_version: self
                .kubernetes_version
                .get_or_insert(release.kubernetes.trim_start_matches('v').into()),
            install_disk: Some("/dev/sda"),
            install_image: Some(&release.installer()),
            hostname: None,
            extra_sans: &[],
        };
        let mut config = generate(&input).map_err(Diagnostic::invalid)?;
        let patches = self.config_patches.as_deref().unwrap_or_default();
        report(apply_patches(&mut config, patches).map_err(diagnostic)?, cx);
        // Only a warning, since the upstream provider accepts these configs.
        report(config_warning(&config), cx);
        let (id, machine_configuration) = (Some(self.cluster_name.clone()), Some(config.to_yaml()));
        Ok(Self { id, machine_configuration, ..self })
    }
}
