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

/// A machine config, as `talosctl gen config` makes it.
#[derive(Model)]
pub(crate) struct Configuration {
    /// The cluster's name.
    #[tf(computed)]
    id: Option<String>,
    /// Names the cluster in kubeconfigs.
    cluster_name: String,
    /// The URL of the Kubernetes API.
    #[tf(check = is_endpoint)]
    cluster_endpoint: String,
    /// From `talos_machine_secrets`.
    machine_secrets: MachineSecrets,
    /// `controlplane` or `worker`.
    machine_type: Parsed<MachineType>,
    /// Strategic merge or JSON6902 patches, applied in order. `@path` reads a file.
    #[tf(sensitive)]
    config_patches: Patches,
    /// Such as `v1.34.3`. The default comes from the provider's `siderolabs_defaults`.
    #[tf(optional, computed)]
    kubernetes_version: Option<String>,
    /// The config contract, `v1.0` to `v1.14`. The default comes from `siderolabs_defaults`.
    #[tf(optional, computed, check = is_talos_version)]
    talos_version: Option<String>,
    /// Only `false`: Talos's comments are not reproduced.
    #[tf(check = without_comments)]
    docs: Option<bool>,
    /// Only `false`: Talos's comments are not reproduced.
    #[tf(check = without_comments)]
    examples: Option<bool>,
    /// The config as YAML.
    #[tf(computed)]
    machine_configuration: Option<SecretString>,
}

fn is_endpoint(url: String) -> Result<(), String> {
    check_endpoint(&url).map_err(|cause| format!("{cause}."))
}

fn without_comments(wanted: bool) -> Result<(), String> {
    let refusal =
        "This provider writes no comments into a config. Remove the argument: no setting changes.";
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
