//! The data source `talos_client_configuration`.

use secrecy::SecretString;
use slipway_plugin::{Context, DataSource, Model, Result, async_trait};
use slipway_talos_config::{ClientCredentials, talosconfig};

use crate::arguments::{ClientConfiguration, Texts, texts};
use crate::provider::Talos;

/// Generates a talosconfig, the client configuration file of talosctl. It contacts no node.
#[derive(Model)]
pub(crate) struct Talosconfig {
    /// The name of the cluster.
    #[tf(computed)]
    id: Option<String>,
    /// The name of the cluster, which names the context in the talosconfig.
    cluster_name: String,
    /// The credentials for the Talos API, usually `client_configuration` of
    /// `talos_machine_secrets`.
    client_configuration: ClientConfiguration,
    /// The addresses of the control planes that talosctl connects to.
    endpoints: Texts,
    /// The addresses of the nodes that talosctl acts on when a command has no `--nodes`.
    nodes: Texts,
    /// The talosconfig file, as YAML.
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
