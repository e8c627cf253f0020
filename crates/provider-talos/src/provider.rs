//! The provider's settings, and what its types share.

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError};

use slipway_node_resource::parallelism;
use slipway_plugin::{Context, Diagnostic, Model, Parsed, Result};
use slipway_talos::factory::ImageFactory;
use slipway_talos::{TalosAccess, TalosSession};
use slipway_talos_config::{Authority, Secrets};
use url::Url;

use crate::apply::Rivals;
use crate::arguments::{ClientConfiguration, address};
use crate::bundle::MachineSecrets;
use crate::defaults::{Defaults, is_release};
use crate::notices::diagnostic;
use crate::planned_secrets::PlannedSecrets;

/// Builds, upgrades and repairs Talos clusters. It also has every resource and data source of
/// `siderolabs/talos` 0.11.
#[derive(Model)]
pub struct TalosSettings {
    /// The URL of the Talos Image Factory. Defaults to the environment variable
    /// `TALOS_IMAGE_FACTORY_URL`, or else to `https://factory.talos.dev`.
    image_factory_url: Option<Parsed<Url>>,
    /// The cluster's keys and tokens, for each `talos_machine_config` that sets no
    /// `machine_secrets` of its own. The value may be ephemeral, which keeps the secrets out of the
    /// plan and the state.
    machine_secrets: Option<MachineSecrets>,
    /// The credentials for the Talos API with which to refresh and reset a resource that uses
    /// `client_configuration_wo`. Terraform does not pass write-only arguments to those operations.
    /// Without it, credentials are issued from `machine_secrets`, if that is set.
    client_configuration: Option<ClientConfiguration>,
    /// The release of `siderolabs/talos` that you are switching from, from `0.5` to `0.11`. The
    /// resources and data sources of that provider then use that release's default Talos,
    /// Kubernetes and installer versions, and generate no config for a newer Talos than it
    /// supported. Without it, the default versions are those of `0.11`.
    #[tf(check = is_release)]
    siderolabs_defaults: Option<String>,
}

pub struct Talos {
    pub(crate) factory: ImageFactory,
    pub(crate) defaults: Defaults,
    pub(crate) session: TalosSession,
    secrets: Option<Secrets>,
    client: Option<ClientConfiguration>,
    /// Only a plan refreshes, so this tells it from an apply. It only shortens a health check.
    pub(crate) has_refreshed: AtomicBool,
    pub(crate) planned_secrets: PlannedSecrets,
    /// The plan makes secrets with no `talos_version`, so its configs may well name none.
    pub(crate) seems_unpinned: AtomicBool,
    /// `siderolabs_defaults` has given a config an older contract than its `talos_version`.
    pub(crate) has_capped_contract: AtomicBool,
    pub(crate) rivals: Rivals,
    bootstrapped_nodes: Mutex<HashSet<String>>,
}

impl Talos {
    pub(crate) fn new(settings: TalosSettings, cx: &Context) -> Result<Self> {
        let url = settings.image_factory_url.map(|Parsed(url)| url);
        Ok(Self {
            factory: ImageFactory::at(url, cx.environment()).map_err(Diagnostic::invalid)?,
            defaults: Defaults::of(settings.siderolabs_defaults.as_deref())
                .map_err(Diagnostic::invalid)?,
            session: TalosSession::new(parallelism(cx.environment())),
            secrets: settings.machine_secrets.as_ref().map(Secrets::from),
            client: settings.client_configuration,
            has_refreshed: false.into(),
            planned_secrets: PlannedSecrets::default(),
            seems_unpinned: false.into(),
            has_capped_contract: false.into(),
            rivals: Rivals::default(),
            bootstrapped_nodes: Mutex::default(),
        })
    }

    /// The `node` of each stored `talos_machine_bootstrap` whose cluster is unknown, since its
    /// credentials were write-only.
    pub(crate) fn bootstrapped_nodes(&self) -> MutexGuard<'_, HashSet<String>> {
        self.bootstrapped_nodes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A resource's own secrets, or else the provider's.
    pub(crate) fn secrets(&self, own: Option<&MachineSecrets>) -> Result<Secrets> {
        let detail = "Set `machine_secrets` on this resource, or in the provider block.";
        let secrets = own.map(Secrets::from).or_else(|| self.secrets.clone());
        secrets.ok_or_else(|| Diagnostic::error("No machine secrets", detail))
    }

    /// Prefers a certificate of our own, which cannot have expired, if we hold the client's CA.
    pub(crate) fn access(
        &self,
        client: &ClientConfiguration,
        node: &str,
        endpoint: Option<&str>,
    ) -> Result<TalosAccess> {
        let ca = &client.ca_certificate;
        if let Some(authority) = self.session.authority(ca) {
            return self.access_with_authority(&authority, node, endpoint);
        }
        let credentials = client.credentials()?;
        let (node, endpoint) = (address(node)?, endpoint.map(address).transpose()?);
        self.session.access_as(&credentials, ca, node, endpoint).map_err(diagnostic)
    }

    /// For a resource whose own credentials may be write-only, and so absent.
    pub(crate) fn access_or_own(
        &self,
        client: Option<&ClientConfiguration>,
        node: &str,
        endpoint: Option<&str>,
    ) -> Option<Result<TalosAccess>> {
        Some(match client.or(self.client.as_ref()) {
            Some(client) => self.access(client, node, endpoint),
            None => self.access_with_authority(&self.secrets.as_ref()?.certs.os, node, endpoint),
        })
    }

    fn access_with_authority(
        &self,
        authority: &Authority,
        node: &str,
        endpoint: Option<&str>,
    ) -> Result<TalosAccess> {
        let (node, endpoint) = (address(node)?, endpoint.map(address).transpose()?);
        self.session.access(authority, node, endpoint).map_err(diagnostic)
    }
}
