use secrecy::{ExposeSecret, SecretString};

use super::K3sCluster;
use crate::K3sAddress;

/// What a node is given of its cluster.
#[derive(Clone)]
pub struct ClusterHandle {
    /// Stays the same for as long as the cluster does, also when its CAs are rotated.
    pub id: String,
    pub cluster: K3sCluster,
}

impl ClusterHandle {
    /// The handle of a cluster that has had none.
    pub fn new(cluster: K3sCluster) -> Self {
        Self { id: cluster.authorities.server().hash().to_string(), cluster }
    }

    /// All but the ID and the servers, as users' state holds it.
    pub fn encode_settings(&self) -> SecretString {
        let rest = K3sCluster { servers: Vec::new(), ..self.cluster.clone() };
        serde_json::to_string(&rest).expect("every key is a text").into()
    }

    /// Gives no cause for settings that do not parse, since it may quote a secret.
    pub fn decode(id: String, servers: Vec<K3sAddress>, settings: &SecretString) -> Option<Self> {
        let cluster = serde_json::from_str(settings.expose_secret()).ok()?;
        Some(Self { id, cluster: K3sCluster { servers, ..cluster } })
    }

    pub fn server_addresses(&self) -> Vec<String> {
        self.cluster.servers.iter().map(K3sAddress::to_string).collect()
    }
}
