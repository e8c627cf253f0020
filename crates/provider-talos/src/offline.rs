//! The ephemeral resources that issue credentials from a cluster's secrets, asking no node.

use std::time::{Duration, SystemTime};

use secrecy::SecretString;
use slipway_plugin::{Context, DataSource, Diagnostic, Model, Result, async_trait};
use slipway_talos_config::{Authority, Secrets, validity_from};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::arguments::{ClientConfiguration, Texts};
use crate::bundle::MachineSecrets;
use crate::client_configuration;
use crate::kubeconfig::KubernetesClient;
use crate::notices::unusable_secrets;
use crate::provider::Talos;

/// Issues an administrator's credentials for the Talos API from the cluster's secrets, anew during
/// every plan and apply. It contacts no node, and stores nothing in the state.
#[derive(Model)]
pub(crate) struct OfflineTalosconfig {
    /// The name of the cluster, which names the context in the talosconfig.
    cluster_name: String,
    /// The cluster's keys and tokens, usually `machine_secrets` of `talos_machine_secrets`.
    machine_secrets: MachineSecrets,
    /// The addresses of the control planes that talosctl connects to.
    endpoints: Texts,
    /// The addresses of the nodes that talosctl acts on when a command has no `--nodes`.
    nodes: Texts,
    /// The time at which the certificate becomes valid, in RFC 3339 format, such as
    /// `"2030-01-31T12:00:00Z"`. Defaults to the current time if `crt_ttl` is set. With neither
    /// argument, the certificate is valid for the same period as its CA.
    not_before: Option<String>,
    /// How long the certificate is valid, counted from `not_before` or else from now. Defaults to
    /// `87600h` (ten years) if `not_before` is set. With neither argument, the certificate is valid
    /// for the same period as its CA.
    crt_ttl: Option<Duration>,
    /// The issued credentials, for a `client_configuration_wo` argument or the provider block.
    #[tf(computed, sensitive)]
    client_configuration: Option<ClientConfiguration>,
    /// The talosconfig file, as YAML.
    #[tf(computed)]
    talos_config: Option<SecretString>,
}

/// Issues an administrator's kubeconfig from the cluster's secrets, anew during every plan and
/// apply. It contacts no node, and stores nothing in the state.
#[derive(Model)]
pub(crate) struct OfflineKubeconfig {
    /// The name of the cluster, which names the cluster and the context in the kubeconfig.
    cluster_name: String,
    /// The URL of the Kubernetes API, such as `https://192.0.2.10:6443`.
    endpoint: String,
    /// The cluster's keys and tokens, usually `machine_secrets` of `talos_machine_secrets`.
    machine_secrets: MachineSecrets,
    /// The time at which the certificate becomes valid, in RFC 3339 format, such as
    /// `"2030-01-31T12:00:00Z"`. Defaults to the current time if `crt_ttl` is set. With neither
    /// argument, the certificate is valid for the same period as its CA.
    not_before: Option<String>,
    /// How long the certificate is valid, counted from `not_before` or else from now. Defaults to
    /// `87600h` (ten years) if `not_before` is set. With neither argument, the certificate is valid
    /// for the same period as its CA.
    crt_ttl: Option<Duration>,
    /// The kubeconfig file, as YAML.
    #[tf(computed)]
    kubeconfig_raw: Option<SecretString>,
    /// The API URL and the credentials from the kubeconfig, as separate values for other providers.
    #[tf(computed)]
    kubernetes_client_configuration: Option<KubernetesClient>,
}

fn validity(
    authority: &Authority,
    not_before: Option<&str>,
    lifetime: Option<Duration>,
) -> Result<(SystemTime, SystemTime)> {
    if not_before.is_none() && lifetime.is_none() {
        return authority.validity().map_err(unusable_secrets);
    }
    let parse = |text: &str| {
        OffsetDateTime::parse(text, &Rfc3339).map(SystemTime::from).map_err(|cause| {
            let detail = format!("{text:?} is not a time like \"2030-01-31T12:00:00Z\": {cause}.");
            Diagnostic::invalid(detail).at(OfflineKubeconfig::NOT_BEFORE)
        })
    };
    let too_long = || {
        Diagnostic::invalid(
            "The certificate would expire too far in the future. Use a shorter `crt_ttl`.",
        )
        .at(OfflineKubeconfig::CRT_TTL)
    };
    validity_from(not_before.map(parse).transpose()?, lifetime).ok_or_else(too_long)
}

#[async_trait]
impl DataSource for OfflineTalosconfig {
    type Provider = Talos;

    async fn read(self, _: &Talos, _: &Context) -> Result<Self> {
        let authority = Secrets::from(&self.machine_secrets).certs.os;
        let (start, end) = validity(&authority, self.not_before.as_deref(), self.crt_ttl)?;
        let issued = authority.issue_admin_between(start, end).map_err(Diagnostic::invalid)?;
        let lists = [&self.endpoints, &self.nodes];
        let talos_config = client_configuration::render(&self.cluster_name, &issued, lists);
        Ok(Self { talos_config, client_configuration: Some((&issued).into()), ..self })
    }
}

#[async_trait]
impl DataSource for OfflineKubeconfig {
    type Provider = Talos;

    async fn read(self, _: &Talos, _: &Context) -> Result<Self> {
        let secrets = Secrets::from(&self.machine_secrets);
        let (start, end) = validity(&secrets.certs.k8s, self.not_before.as_deref(), self.crt_ttl)?;
        let issued =
            secrets.admin_kubeconfig_between(&self.cluster_name, &self.endpoint, start, end);
        let (kubeconfig_raw, kubernetes_client_configuration) =
            KubernetesClient::outputs(issued.map_err(Diagnostic::invalid)?);
        Ok(Self { kubeconfig_raw, kubernetes_client_configuration, ..self })
    }
}
