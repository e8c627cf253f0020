//! `talos_cluster_kubeconfig`, as a resource and as a data source.

use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use slipway_api::Retry;
use slipway_pki::renewal::is_due;
use slipway_plugin::{
    Context, DataSource, Diagnostic, Model, Path, Plan, Resource, Result, async_trait,
};
use slipway_talos::TalosRoute;
use slipway_talos_config::Kubeconfig;

use crate::arguments::{
    ClientConfiguration, ReadTimeout, USUAL_TIMEOUT, is_address, plan_endpoint,
};
use crate::notices::cannot;
use crate::provider::Talos;

/// Credentials for the Kubernetes API.
#[derive(Model, Clone)]
pub(crate) struct KubernetesClient {
    /// The URL of the Kubernetes API.
    host: String,
    /// The certificate of the Kubernetes CA, as base64-encoded PEM.
    ca_certificate: String,
    /// The client certificate, as base64-encoded PEM.
    client_certificate: String,
    /// The private key of the client certificate, as base64-encoded PEM.
    client_key: SecretString,
}

impl KubernetesClient {
    pub fn outputs(kubeconfig: Kubeconfig) -> (Option<SecretString>, Option<Self>) {
        let (ca_certificate, client_certificate, client_key) = kubeconfig.credentials.to_base64();
        let parts = Self { host: kubeconfig.host, ca_certificate, client_certificate, client_key };
        (Some(kubeconfig.raw), Some(parts))
    }
}

/// Fetches an administrator's kubeconfig from a control plane and keeps it in the state. It is
/// fetched again when its certificate is about to expire, or when the cluster's Talos CA changes.
///
/// Destroying this resource only removes it from the state. The certificate stays valid until it
/// expires.
#[derive(Model)]
pub(crate) struct KubeconfigResource {
    /// The name of the cluster.
    #[tf(computed)]
    id: Option<String>,
    /// The IP address or host name of a control plane to fetch the kubeconfig from. A change is
    /// only recorded, and does not fetch a new kubeconfig.
    #[tf(check = is_address)]
    node: String,
    /// The address to connect to in order to reach the node: another address of the node, or a
    /// control plane that forwards requests to it. Defaults to `node`. A change is only recorded,
    /// and does not fetch a new kubeconfig.
    #[tf(optional, computed, check = is_address)]
    endpoint: Option<String>,
    /// The credentials for the Talos API, usually `client_configuration` of
    /// `talos_machine_secrets`. A change of the CA fetches a new kubeconfig, and any other change
    /// is only recorded.
    client_configuration: ClientConfiguration,
    /// How long before the client certificate expires an apply fetches a new kubeconfig. The
    /// renewal never happens before the last third of the certificate's lifetime.
    #[tf(default = "720h")]
    certificate_renewal_duration: Duration,
    /// How long to wait for the node to answer. Defaults to 10 minutes for each operation.
    timeouts: Option<FetchTimeouts>,
    /// The kubeconfig file, as YAML.
    #[tf(computed)]
    kubeconfig_raw: Option<SecretString>,
    /// The API URL and the credentials from the kubeconfig, as separate values for other providers.
    #[tf(computed)]
    kubernetes_client_configuration: Option<KubernetesClient>,
}

#[derive(Model, Clone)]
struct FetchTimeouts {
    /// How long the first fetch may wait for the node, such as `"30m"`. Defaults to 10 minutes.
    create: Option<Duration>,
    /// How long a renewal may wait for the node, such as `"30m"`. Defaults to 10 minutes.
    update: Option<Duration>,
}

/// Fetches a new administrator's kubeconfig from a control plane during every plan.
#[derive(Model)]
pub(crate) struct KubeconfigLookup {
    /// The name of the cluster.
    #[tf(computed)]
    id: Option<String>,
    /// The IP address or host name of a control plane to fetch the kubeconfig from.
    #[tf(check = is_address)]
    node: String,
    /// The address to connect to in order to reach the node: another address of the node, or a
    /// control plane that forwards requests to it. Defaults to `node`.
    #[tf(optional, computed, check = is_address)]
    endpoint: Option<String>,
    /// The credentials for the Talos API, usually `client_configuration` of
    /// `talos_machine_secrets`.
    client_configuration: ClientConfiguration,
    /// Whether to retry until the node answers or the timeout ends. With `false`, the node is asked
    /// only once. Defaults to `true`.
    wait: Option<bool>,
    /// How long to wait for the node to answer. Defaults to 10 minutes.
    timeouts: Option<ReadTimeout>,
    /// The kubeconfig file, as YAML.
    #[tf(computed)]
    kubeconfig_raw: Option<SecretString>,
    /// The API URL and the credentials from the kubeconfig, as separate values for other providers.
    #[tf(computed)]
    kubernetes_client_configuration: Option<KubernetesClient>,
}

/// The cluster's name, and a kubeconfig. Without a limit, the node gets one try.
async fn fetch(
    route: &TalosRoute,
    limit: Option<Duration>,
    cx: &Context,
) -> Result<(Option<String>, Kubeconfig)> {
    let ask = || async {
        let connection = route.configured().await?;
        let kubeconfig = connection.kubeconfig().await?;
        Ok((connection.config(false).await?.cluster_name().map(String::from), kubeconfig))
    };
    let fetched = match limit {
        Some(limit) => Retry::new(&cx.deadline(limit), "a kubeconfig").race(ask).await,
        None => ask().await,
    };
    fetched.map_err(|error| cannot("get a kubeconfig from", &route.node.to_string(), error))
}

impl KubeconfigResource {
    async fn fetched(self, limit: Option<Duration>, talos: &Talos, cx: &Context) -> Result<Self> {
        let access =
            talos.access(&self.client_configuration, &self.node, self.endpoint.as_deref())?;
        let (name, kubeconfig) = fetch(&access.route, limit.or(Some(USUAL_TIMEOUT)), cx).await?;
        let (kubeconfig_raw, kubernetes_client_configuration) =
            KubernetesClient::outputs(kubeconfig);
        Ok(Self { id: self.id.or(name), kubeconfig_raw, kubernetes_client_configuration, ..self })
    }
}

#[async_trait]
impl Resource for KubeconfigResource {
    type Provider = Talos;
    const SCHEMA_VERSION: i64 = 1;

    async fn plan(plan: &mut Plan<Self>, _: Option<&Talos>, cx: &Context) -> Result<()> {
        plan_endpoint(plan, Self::ENDPOINT, Self::NODE);
        let Some(prior) = plan.prior() else { return Ok(()) };
        let client = plan.planned().nested(Self::CLIENT_CONFIGURATION).pop();
        let authority = client.and_then(|client| client.get(ClientConfiguration::CA_CERTIFICATE));
        let is_same_cluster =
            authority.as_ref() == Some(&prior.client_configuration.ca_certificate);
        let window = plan.planned().get(Self::CERTIFICATE_RENEWAL_DURATION);
        let window = window.unwrap_or(prior.certificate_renewal_duration);
        let held = prior
            .kubeconfig_raw
            .as_ref()
            .and_then(|raw| Kubeconfig::parse(raw.expose_secret()).ok());
        let is_ending = held.is_none_or(|held| is_due(&held.credentials.certificate_pem, window));
        if is_ending {
            let summary = "The kubeconfig's client certificate is due for renewal";
            cx.report(Diagnostic::warning(summary, "Applying this plan fetches a new kubeconfig."));
        }
        if is_ending || !is_same_cluster {
            plan.set_unknown(Self::KUBECONFIG_RAW);
            plan.set_unknown(Path::from(Self::KUBERNETES_CLIENT_CONFIGURATION));
        }
        Ok(())
    }

    async fn create(self, talos: &Talos, cx: &Context) -> Result<Self> {
        let limit = self.timeouts.as_ref().and_then(|it| it.create);
        self.fetched(limit, talos, cx).await
    }

    async fn read(self, _: &Talos, _: &Context) -> Result<Option<Self>> {
        Ok(Some(self))
    }

    async fn update(self, _: Self, talos: &Talos, cx: &Context) -> Result<Self> {
        let limit = self.timeouts.as_ref().and_then(|it| it.update);
        if self.kubeconfig_raw.is_some() { Ok(self) } else { self.fetched(limit, talos, cx).await }
    }

    async fn delete(self, _: &Talos, _: &Context) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl DataSource for KubeconfigLookup {
    type Provider = Talos;

    async fn read(mut self, talos: &Talos, cx: &Context) -> Result<Self> {
        let endpoint = self.endpoint.get_or_insert(self.node.clone());
        let access = talos.access(&self.client_configuration, &self.node, Some(endpoint))?;
        let limit = (self.wait != Some(false)).then(|| ReadTimeout::of(&self.timeouts));
        let (id, kubeconfig) = fetch(&access.route, limit, cx).await?;
        let (kubeconfig_raw, kubernetes_client_configuration) =
            KubernetesClient::outputs(kubeconfig);
        Ok(Self { id, kubeconfig_raw, kubernetes_client_configuration, ..self })
    }
}
