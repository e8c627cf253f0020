//! The ephemeral resources that issue credentials from a cluster's secrets, asking no node.

use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::SecretString;
use slipway_plugin::{Context, DataSource, Diagnostic, Model, Result, async_trait};
use slipway_talos_config::{Authority, Secrets, certificate_validity};

use super::access::{ClientConfiguration, unusable_secrets};
use super::bundle::MachineSecrets;
use super::kubeconfig::KubernetesClient;
use super::{Talos, client_configuration};

const USUAL_LIFETIME: Duration = Duration::from_secs(87_600 * 3600);
/// For an API server whose clock is behind.
const BACKDATE: Duration = Duration::from_secs(60);

/// An administrator's credentials for the Talos API, issued anew at every plan and apply.
#[derive(Model)]
pub struct OfflineTalosconfig {
    /// Names the context.
    cluster_name: String,
    /// From `talos_machine_secrets`.
    machine_secrets: MachineSecrets,
    /// The control planes that talosctl dials.
    endpoints: Option<Vec<String>>,
    /// The nodes that it acts on by default.
    nodes: Option<Vec<String>>,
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
pub struct OfflineKubeconfig {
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
    let (start, lifetime) = match (not_before, lifetime) {
        (None, None) => {
            let pem = BASE64_STANDARD.decode(&authority.cert).map_err(unusable_secrets)?;
            return certificate_validity(&String::from_utf8_lossy(&pem)).map_err(unusable_secrets);
        }
        (None, Some(lifetime)) => (SystemTime::now() - BACKDATE, lifetime.saturating_add(BACKDATE)),
        (Some(text), lifetime) => {
            let start =
                time::OffsetDateTime::parse(text, &time::format_description::well_known::Rfc3339);
            let start = start.map_err(|cause| {
                Diagnostic::invalid(format!(
                    "{text:?} is not a time like \"2030-01-31T12:00:00Z\": {cause}."
                ))
                .at(OfflineKubeconfig::NOT_BEFORE)
            })?;
            (start.into(), lifetime.unwrap_or(USUAL_LIFETIME))
        }
    };
    let too_long = || Diagnostic::invalid("It is too long.").at(OfflineKubeconfig::CRT_TTL);
    Ok((start, start.checked_add(lifetime).ok_or_else(too_long)?))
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
