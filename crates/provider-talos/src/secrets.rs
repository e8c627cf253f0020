//! `talos_machine_secrets`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use secrecy::{ExposeSecret, SecretString};
use slipway_pki::renewal::{USUAL_WINDOW, is_due};
use slipway_plugin::{
    Context, DataSource, Diagnostic, Model, Path, Plan, Resource, Result, Stored, async_trait,
};
use slipway_talos_config::{Secrets, certificate_validity};

use crate::arguments::ClientConfiguration;
use crate::bundle::MachineSecrets;
use crate::defaults::is_talos_version;
use crate::notices::unusable_secrets;
use crate::provider::Talos;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const ID: &str = "machine_secrets";

/// Generates the certificate authorities, keys and tokens of a Talos cluster, and keeps them in the
/// state. It contacts no node, and no change to an argument generates new keys.
///
/// Destroying this resource removes the keys from the state, and they cannot be generated again.
/// Replacing it generates the keys of a different cluster.
#[derive(Model)]
pub(crate) struct SecretsResource {
    /// Always `machine_secrets`.
    #[tf(computed)]
    id: Option<String>,
    /// The Talos version that decides which kinds of key are generated, such as `v1.12`. Defaults
    /// to the version that the provider's `siderolabs_defaults` selects, which is `v1.13` if that
    /// is unset. A change after creation is only recorded, and keeps the existing keys.
    #[tf(optional, computed, unrecorded, check = is_talos_version)]
    talos_version: Option<String>,
    /// The generated keys and tokens, for the `machine_secrets` argument of other resources.
    #[tf(computed)]
    machine_secrets: Option<MachineSecrets>,
    /// An administrator's credentials for the Talos API, valid for one year. An apply during their
    /// last month renews them.
    #[tf(computed)]
    client_configuration: Option<IssuedClient>,
    /// The keys and tokens as the YAML file that `talosctl gen config --with-secrets` reads.
    #[tf(computed)]
    secrets_yaml: Option<SecretString>,
}

/// Generates new certificate authorities, keys and tokens for a Talos cluster during every plan and
/// apply, and stores nothing in the state. Pass them to a write-only argument of a secret store.
#[derive(Model)]
pub(crate) struct EphemeralSecrets {
    /// The Talos version that decides which kinds of key are generated, such as `v1.12`. Defaults
    /// to the version that the provider's `siderolabs_defaults` selects, which is `v1.13` if that
    /// is unset.
    #[tf(optional, computed, check = is_talos_version)]
    talos_version: Option<String>,
    /// The generated keys and tokens, for the `machine_secrets` argument of other resources.
    #[tf(computed)]
    machine_secrets: Option<MachineSecrets>,
    /// An administrator's credentials for the Talos API, valid for one year.
    #[tf(computed)]
    client_configuration: Option<IssuedClient>,
}

/// A `client_configuration` whose CA stays known while the rest is renewed.
#[derive(Model)]
struct IssuedClient {
    /// The certificate of the Talos CA, as base64-encoded PEM.
    #[tf(computed)]
    ca_certificate: Option<String>,
    /// The client certificate, as base64-encoded PEM.
    #[tf(computed)]
    client_certificate: Option<String>,
    /// The private key of the client certificate, as base64-encoded PEM.
    #[tf(computed)]
    client_key: Option<SecretString>,
}

impl IssuedClient {
    fn new(secrets: &Secrets) -> Result<Self> {
        let credentials = secrets.issue_admin(YEAR).map_err(unusable_secrets)?;
        let (_, certificate, key) = credentials.to_base64();
        Ok(Self {
            ca_certificate: Some(secrets.certs.os.cert.clone()),
            client_certificate: Some(certificate),
            client_key: Some(key),
        })
    }

    fn whole(&self) -> Option<ClientConfiguration> {
        Some(ClientConfiguration {
            ca_certificate: self.ca_certificate.clone()?,
            client_certificate: self.client_certificate.clone()?,
            client_key: self.client_key.clone()?,
        })
    }
}

/// The state that releases before 0.2 of siderolabs' provider wrote.
#[derive(Model)]
struct SecretsV0 {
    /// As `talosctl gen secrets` writes them.
    machine_secrets: SecretString,
}

impl SecretsResource {
    async fn generate(talos_version: Option<String>, talos: &Talos) -> Result<Self> {
        let talos_version = talos_version.unwrap_or(talos.defaults.release.contract.to_string());
        let (contract, _) = talos.defaults.contract(&talos_version)?;
        let secrets = tokio::task::spawn_blocking(move || Secrets::generate(contract)).await;
        let secrets = secrets.map_err(unusable_secrets)?.map_err(unusable_secrets)?;
        Self::of(secrets, talos_version)
    }

    /// Keys that were made elsewhere get the oldest version that has their kinds.
    fn adopt(secrets: Secrets) -> Result<Self> {
        let is_aescbc = secrets.secrets.aescbc_encryption_secret.is_some();
        Self::of(secrets, if is_aescbc { "v1.2" } else { "v1.3" }.into())
    }

    fn of(secrets: Secrets, talos_version: String) -> Result<Self> {
        Ok(Self {
            id: Some(ID.into()),
            talos_version: Some(talos_version),
            client_configuration: Some(IssuedClient::new(&secrets)?),
            secrets_yaml: Some(secrets.to_yaml()),
            machine_secrets: Some(secrets.into()),
        })
    }

    fn secrets(&self) -> Result<Secrets> {
        let secrets = self.machine_secrets.as_ref().map(Secrets::from);
        secrets
            .ok_or_else(|| unusable_secrets("The state of this resource has no `machine_secrets`."))
    }
}

#[async_trait]
impl Resource for SecretsResource {
    type Provider = Talos;
    const SCHEMA_VERSION: i64 = 1;

    async fn plan(plan: &mut Plan<Self>, talos: Option<&Talos>, cx: &Context) -> Result<()> {
        let Some(client) =
            plan.prior().and_then(|prior| prior.client_configuration.as_ref()?.whole())
        else {
            if let Some(talos) = talos {
                talos.planned_secrets.add(cx);
                talos.seems_unpinned.fetch_or(!plan.config().is_set(Self::TALOS_VERSION), Relaxed);
            }
            return Ok(());
        };
        talos.inspect(|talos| talos.planned_secrets.keep(&client.ca_certificate, cx));
        let credentials = client.credentials()?;
        let (_, end) = certificate_validity(&credentials.ca_pem).map_err(unusable_secrets)?;
        if end < SystemTime::now() + YEAR {
            let end = humantime::format_rfc3339_seconds(end);
            let detail = format!(
                "The CA's certificate is valid until {end}. After that, the nodes' Talos API \
                 cannot be used. Slipway cannot rotate the CA, so plan a move to a new cluster \
                 before then. If you run `talosctl rotate-ca` instead, the secrets in the state \
                 no longer match the nodes, and `talos_machine_config` can no longer manage \
                 them. Do not replace this resource or set `allow_cluster_rebuild` to get a new \
                 CA: new secrets belong to a new, empty cluster. See docs/day-2.md in Slipway's \
                 manual."
            );
            cx.report(Diagnostic::warning("The Talos CA expires within a year", detail));
        }
        if is_due(&credentials.certificate_pem, USUAL_WINDOW) {
            // The CA stays known, which tells its users that the cluster is the same.
            let client = Path::from(Self::CLIENT_CONFIGURATION);
            plan.set_unknown(client.attribute(IssuedClient::CLIENT_CERTIFICATE.name()));
            plan.set_unknown(client.attribute(IssuedClient::CLIENT_KEY.name()));
            cx.report(Diagnostic::warning(
                "The Talos client certificate is due for renewal",
                "Applying this plan renews the certificate. The renewal changes no node and \
                 none of the cluster's keys.",
            ));
        }
        Ok(())
    }

    async fn create(self, talos: &Talos, _: &Context) -> Result<Self> {
        let made = Self::generate(self.talos_version, talos).await?;
        let authority = made.secrets()?.certs.os;
        talos.session.learn(&authority);
        talos.session.cluster(&authority.cert).meet_new_secrets();
        Ok(made)
    }

    async fn read(self, talos: &Talos, _: &Context) -> Result<Option<Self>> {
        let secrets = self.secrets()?;
        talos.session.learn(&secrets.certs.os);
        talos.has_refreshed.store(true, Relaxed);
        Ok(Some(Self { secrets_yaml: Some(secrets.to_yaml()), ..self }))
    }

    async fn update(mut self, prior: Self, _: &Talos, _: &Context) -> Result<Self> {
        if self.client_configuration.as_ref().and_then(IssuedClient::whole).is_none() {
            self.client_configuration = Some(IssuedClient::new(&prior.secrets()?)?);
        }
        Ok(self)
    }

    async fn delete(self, _: &Talos, _: &Context) -> Result<()> {
        Ok(())
    }

    async fn import(path: &str, _: &Talos, _: &Context) -> Result<Self> {
        let unreadable = |cause: &dyn std::fmt::Display| {
            Diagnostic::error(format!("Cannot import {path}"), cause)
                .advise("The import ID is the path of a file from `talosctl gen secrets`.")
        };
        let text = slipway_input::read(path).map_err(|cause| unreadable(&cause))?;
        let secrets = Secrets::from_yaml(&text).map_err(|cause| unreadable(&cause))?;
        Self::adopt(secrets)
    }

    fn upgrade(stored: &Stored<'_>) -> Result<Self> {
        if stored.version != 0 {
            return stored.decode();
        }
        let text = stored.decode::<SecretsV0>()?.machine_secrets;
        Self::adopt(Secrets::from_yaml(text.expose_secret()).map_err(unusable_secrets)?)
    }
}

#[async_trait]
impl DataSource for EphemeralSecrets {
    type Provider = Talos;

    async fn read(self, talos: &Talos, _: &Context) -> Result<Self> {
        let SecretsResource { talos_version, machine_secrets, client_configuration, .. } =
            SecretsResource::generate(self.talos_version, talos).await?;
        Ok(Self { talos_version, machine_secrets, client_configuration })
    }
}
