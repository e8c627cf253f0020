//! The ephemeral `slipway_kubeconfig`.

use std::time::Duration;

use secrecy::SecretString;
use slipway_plugin::{Context, DataSource, Diagnostic, Model, Result, async_trait};
use slipway_talos_config::validity_from;

use crate::Slipway;
use crate::handle::Handle;

const LIFETIMES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(60)..=Duration::from_secs(7 * 24 * 3600);

/// An administrator's kubeconfig that soon expires, and that reaches neither plan nor state. It is
/// signed with the keys in the handle, so the cluster need not answer.
#[derive(Model)]
pub(crate) struct ShortLivedKubeconfig {
    /// The `handle` of the cluster.
    cluster: Handle,
    /// How long it lasts, from a minute to a week. It must outlast the apply that uses it.
    #[tf(default = "1h", check = is_lifetime)]
    lifetime: Duration,
    /// The whole file.
    #[tf(computed)]
    kubeconfig: Option<SecretString>,
    /// The URL of the Kubernetes API.
    #[tf(computed)]
    endpoint: Option<String>,
    /// The CA of the Kubernetes API, as PEM.
    #[tf(computed)]
    ca_certificate: Option<String>,
    /// The administrator's certificate, as PEM.
    #[tf(computed)]
    client_certificate: Option<String>,
    /// That certificate's key, as PEM.
    #[tf(computed)]
    client_key: Option<SecretString>,
}

fn is_lifetime(lifetime: Duration) -> Result<(), String> {
    LIFETIMES.contains(&lifetime).then_some(()).ok_or("It must be from a minute to a week.".into())
}

#[async_trait]
impl DataSource for ShortLivedKubeconfig {
    type Provider = Slipway;

    async fn read(self, _: &Slipway, _: &Context) -> Result<Self> {
        let (secrets, endpoint) = (self.cluster.secrets()?, self.cluster.defaults()?.endpoint);
        let validity = validity_from(None, Some(self.lifetime));
        let (start, end) =
            validity.ok_or_else(|| Diagnostic::invalid("It is too long.").at(Self::LIFETIME))?;
        let issued = secrets.admin_kubeconfig_between(&self.cluster.name, &endpoint, start, end);
        let issued = issued.map_err(|cause| Diagnostic::error("Unusable secrets", cause))?;
        Ok(Self {
            kubeconfig: Some(issued.raw),
            endpoint: Some(issued.host),
            ca_certificate: Some(issued.credentials.ca_pem),
            client_certificate: Some(issued.credentials.certificate_pem),
            client_key: Some(issued.credentials.key_pem),
            ..self
        })
    }
}
