use secrecy::{ExposeSecret, SecretString};
use slipway_k3s::{Address, Cluster};
use slipway_plugin::{Diagnostic, Model, Parsed, Result};

/// What `k3s_cluster` hands to the other types. Its parts are apart so that a plan can know one
/// while another is unknown.
#[derive(Model, Clone)]
pub struct Handle {
    /// Stays the same for as long as the cluster does.
    pub id: String,
    /// The servers' addresses.
    pub servers: Option<Vec<Parsed<Address>>>,
    /// The tokens, the CAs and the shared settings, in a form that only the provider reads.
    pub settings: SecretString,
}

impl Handle {
    pub fn new(id: String, cluster: &Cluster) -> Self {
        let rest = Cluster { servers: Vec::new(), ..cluster.clone() };
        let settings = serde_json::to_string(&rest).expect("every key is a text").into();
        Self { id, servers: Some(cluster.servers.iter().cloned().map(Parsed).collect()), settings }
    }

    /// For an imported node, until its first apply: a host cannot tell which resource is its cluster.
    pub fn placeholder() -> Self {
        Self { id: String::new(), servers: None, settings: "".into() }
    }

    pub fn is_placeholder(&self) -> bool {
        self.id.is_empty()
    }

    pub fn addresses(&self) -> Vec<String> {
        self.servers.iter().flatten().map(ToString::to_string).collect()
    }

    pub fn open(&self) -> Result<Cluster> {
        // The cause is left out, since it may quote a secret.
        let cluster = serde_json::from_str(self.settings.expose_secret()).map_err(|_| {
            Diagnostic::error("Invalid cluster", "Write `cluster = k3s_cluster.<name>.handle`.")
        })?;
        Ok(Cluster {
            servers: self.servers.iter().flatten().map(|it| it.0.clone()).collect(),
            ..cluster
        })
    }
}
