//! The ephemeral `slipway_kubeconfig`.

use std::time::Duration;

use secrecy::SecretString;
use slipway_plugin::{Context, DataSource, Model, Result, async_trait};

use crate::Slipway;
use crate::handle::Handle;

const LIFETIMES: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(60)..=Duration::from_secs(7 * 24 * 3600);

/// A short-lived administrator's kubeconfig for a `slipway_cluster`, which is stored in neither the
/// plan nor the state. Slipway signs it locally with the keys in the handle, so the cluster does
/// not need to be reachable.
#[derive(Model)]
pub(crate) struct ShortLivedKubeconfig {
    /// The `handle` output of the `slipway_cluster`, passed unchanged.
    cluster: Handle,
    /// How long the kubeconfig is valid, from one minute to one week, such as `"30m"`. It must be
    /// longer than the apply that uses it.
    #[tf(default = "1h", check = is_lifetime)]
    lifetime: Duration,
    /// The complete kubeconfig file, as YAML.
    #[tf(computed)]
    kubeconfig: Option<SecretString>,
    /// The URL of the Kubernetes API.
    #[tf(computed)]
    endpoint: Option<String>,
    /// The CA certificate of the Kubernetes API, as PEM.
    #[tf(computed)]
    ca_certificate: Option<String>,
    /// The administrator's client certificate, as PEM.
    #[tf(computed)]
    client_certificate: Option<String>,
    /// The private key of `client_certificate`, as PEM.
    #[tf(computed)]
    client_key: Option<SecretString>,
}

fn is_lifetime(lifetime: Duration) -> Result<(), String> {
    LIFETIMES
        .contains(&lifetime)
        .then_some(())
        .ok_or("The lifetime must be from a minute to a week.".into())
}

#[async_trait]
impl DataSource for ShortLivedKubeconfig {
    type Provider = Slipway;

    async fn read(self, _: &Slipway, _: &Context) -> Result<Self> {
        self.cluster.check_whole()?;
        let issued = self.cluster.issue(self.lifetime)?;
        Ok(Self {
            kubeconfig: Some(issued.kubeconfig),
            endpoint: Some(issued.endpoint),
            ca_certificate: Some(issued.ca_certificate),
            client_certificate: Some(issued.client_certificate),
            client_key: Some(issued.client_key),
            ..self
        })
    }
}
