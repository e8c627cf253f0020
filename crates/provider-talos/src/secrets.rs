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

/// The keys of a cluster, made offline. No change to this resource ever makes new ones.
#[derive(Model)]
pub(crate) struct SecretsResource {
    /// Always `machine_secrets`.
    #[tf(computed)]
    id: Option<String>,
    /// The Talos release whose kinds of key are made, such as `v1.12`. It counts only at creation.
    #[tf(optional, computed, unrecorded, check = is_talos_version)]
    talos_version: Option<String>,
    /// The keys.
    #[tf(computed)]
    machine_secrets: Option<MachineSecrets>,
    /// An administrator's credentials for a year. An apply in their last month renews them.
    #[tf(computed)]
    client_configuration: Option<IssuedClient>,
    /// The keys as the file that `talosctl gen config --with-secrets` reads.
    #[tf(computed)]
    secrets_yaml: Option<SecretString>,
}

/// New keys at every plan and apply, to be handed to a secret store's write-only argument.
#[derive(Model)]
pub(crate) struct EphemeralSecrets {
    /// The Talos release whose kinds of key are made, such as `v1.12`.
    #[tf(optional, computed, check = is_talos_version)]
    talos_version: Option<String>,
    /// The keys.
    #[tf(computed)]
    machine_secrets: Option<MachineSecrets>,
    /// An administrator's credentials for a year.
    #[tf(computed)]
    client_configuration: Option<IssuedClient>,
}

/// A `client_configuration` whose CA stays known while the rest is renewed.
#[derive(Model)]
struct IssuedClient {
    /// Base64 of the Talos CA's PEM certificate.
    #[tf(computed)]
    ca_certificate: Option<String>,
    /// Base64 of the client's PEM certificate.
    #[tf(computed)]
    client_certificate: Option<String>,
    /// Base64 of its PEM key.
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
        secrets.ok_or_else(|| unusable_secrets("The state holds none."))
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
            let detail = format!("It ends at {end}. Rotate it with `talosctl rotate-ca`.");
            cx.report(Diagnostic::warning("The Talos CA expires within a year", detail));
        }
        if is_due(&credentials.certificate_pem, USUAL_WINDOW) {
            // The CA stays known, which tells its users that the cluster is the same.
            let client = Path::from(Self::CLIENT_CONFIGURATION);
            plan.set_unknown(client.attribute(IssuedClient::CLIENT_CERTIFICATE.name()));
            plan.set_unknown(client.attribute(IssuedClient::CLIENT_KEY.name()));
            cx.report(Diagnostic::warning(
                "The Talos client certificate is near its end",
                "This apply renews it. No node is touched, and the cluster's keys stay.",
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
                .advise("The ID is the path of a file from `talosctl gen secrets`.")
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
