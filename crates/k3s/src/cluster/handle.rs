use secrecy::{ExposeSecret, SecretString};

use super::Cluster;
use crate::Address;

/// What a node is given of its cluster.
#[derive(Clone)]
pub struct ClusterHandle {
    /// Stays the same for as long as the cluster does, also when its CAs are rotated.
    pub id: String,
    pub cluster: Cluster,
}

impl ClusterHandle {
    /// The handle of a cluster that has had none.
    pub fn new(cluster: Cluster) -> Self {
        Self { id: cluster.authorities.server().hash().to_string(), cluster }
    }

    /// All but the ID and the servers, as users' state holds it.
    pub fn encode_settings(&self) -> SecretString {
        let rest = Cluster { servers: Vec::new(), ..self.cluster.clone() };
        serde_json::to_string(&rest).expect("every key is a text").into()
    }

    /// Gives no cause for settings that do not parse, since it may quote a secret.
    pub fn decode(id: String, servers: Vec<Address>, settings: &SecretString) -> Option<Self> {
        let cluster = serde_json::from_str(settings.expose_secret()).ok()?;
        Some(Self { id, cluster: Cluster { servers, ..cluster } })
    }

    pub fn server_addresses(&self) -> Vec<String> {
        self.cluster.servers.iter().map(Address::to_string).collect()
    }
}
