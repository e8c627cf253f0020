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

/// An administrator's credentials for the Talos API, issued anew at every plan and apply.
#[derive(Model)]
pub(crate) struct OfflineTalosconfig {
    /// Names the context.
    cluster_name: String,
    /// From `talos_machine_secrets`.
    machine_secrets: MachineSecrets,
    /// The control planes that talosctl dials.
    endpoints: Texts,
    /// The nodes that it acts on by default.
    nodes: Texts,
    /// When the certificate starts, in RFC 3339. With neither this nor `crt_ttl`, it is valid while its CA is.
    not_before: Option<String>,
    /// How long it lasts from `not_before`, or from now. Defaults to `87600h`.
    crt_ttl: Option<Duration>,
    /// The credentials.
    #[tf(computed, sensitive)]
    client_configuration: Option<ClientConfiguration>,
    /// The same as a talosconfig.
    #[tf(computed)]
    talos_config: Option<SecretString>,
}

/// An administrator's kubeconfig, issued anew at every plan and apply.
#[derive(Model)]
pub(crate) struct OfflineKubeconfig {
    /// Names the cluster and its context.
    cluster_name: String,
    /// The URL of the Kubernetes API.
    endpoint: String,
    /// From `talos_machine_secrets`.
    machine_secrets: MachineSecrets,
    /// When the certificate starts, in RFC 3339. With neither this nor `crt_ttl`, it is valid while its CA is.
    not_before: Option<String>,
    /// How long it lasts from `not_before`, or from now. Defaults to `87600h`.
    crt_ttl: Option<Duration>,
    /// The file.
    #[tf(computed)]
    kubeconfig_raw: Option<SecretString>,
    /// What the file holds.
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
    let too_long = || Diagnostic::invalid("It is too long.").at(OfflineKubeconfig::CRT_TTL);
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
