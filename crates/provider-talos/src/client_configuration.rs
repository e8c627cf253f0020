//! The data source `talos_client_configuration`.

use secrecy::SecretString;
use slipway_plugin::{Context, DataSource, Model, Result, async_trait};
use slipway_talos_config::{ClientCredentials, talosconfig};

use crate::arguments::{ClientConfiguration, Texts, texts};
use crate::provider::Talos;

/// A talosconfig, for talosctl.
#[derive(Model)]
pub(crate) struct Talosconfig {
    /// The cluster's name.
    #[tf(computed)]
    id: Option<String>,
    /// Names the context.
    cluster_name: String,
    /// From `talos_machine_secrets`.
    client_configuration: ClientConfiguration,
    /// The control planes that talosctl dials.
    endpoints: Texts,
    /// The nodes that it acts on by default.
    nodes: Texts,
    /// The file.
    #[tf(computed)]
    talos_config: Option<SecretString>,
}

pub fn render(
    cluster_name: &str,
    credentials: &ClientCredentials,
    lists: [&Texts; 2],
) -> Option<SecretString> {
    let [endpoints, nodes] = lists.map(texts);
    Some(talosconfig(cluster_name, credentials, &endpoints, &nodes))
}

#[async_trait]
impl DataSource for Talosconfig {
    type Provider = Talos;

    async fn read(self, _: &Talos, _: &Context) -> Result<Self> {
        let credentials = self.client_configuration.credentials()?;
        let talos_config = render(&self.cluster_name, &credentials, [&self.endpoints, &self.nodes]);
        Ok(Self { id: Some(self.cluster_name.clone()), talos_config, ..self })
    }
}
