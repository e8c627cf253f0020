use secrecy::SecretString;
use slipway_k3s::{ClusterHandle, K3sAddress};
use slipway_plugin::{Diagnostic, Field, Model, Parsed, Result, Shape, Value};

/// What `k3s_cluster` hands to the other types. Its parts are apart so that a plan can know one
/// while another is unknown.
#[derive(Model, Clone)]
pub struct Handle {
    /// The cluster's ID. It stays the same for the life of the cluster, even when the CAs are
    /// rotated.
    pub id: ClusterId,
    /// The addresses of the cluster's servers.
    pub servers: Option<Vec<Parsed<K3sAddress>>>,
    /// The cluster's tokens, CAs and shared settings, in a format that only the provider reads.
    pub settings: SecretString,
}

#[derive(Clone)]
pub enum ClusterId {
    /// That of an imported node, until its first apply: a host cannot tell which resource is its
    /// cluster. It is stored as an empty text.
    Imported,
    Known(String),
}

impl ClusterId {
    pub fn known(self) -> Option<String> {
        match self {
            Self::Imported => None,
            Self::Known(id) => Some(id),
        }
    }
}

impl Field for ClusterId {
    fn shape() -> Shape {
        String::shape()
    }

    fn decode(value: &Value) -> Result<Self> {
        let id = String::decode(value)?;
        Ok(if id.is_empty() { Self::Imported } else { Self::Known(id) })
    }

    fn encode(&self) -> Value {
        self.clone().known().unwrap_or_default().encode()
    }
}

impl From<&ClusterHandle> for Handle {
    fn from(handle: &ClusterHandle) -> Self {
        Self {
            id: ClusterId::Known(handle.id.clone()),
            servers: Some(handle.cluster.servers.iter().cloned().map(Parsed).collect()),
            settings: handle.encode_settings(),
        }
    }
}

impl Handle {
    pub fn imported() -> Self {
        Self { id: ClusterId::Imported, servers: None, settings: "".into() }
    }

    pub fn open(&self) -> Result<ClusterHandle> {
        let servers = self.servers.iter().flatten().map(|it| it.0.clone()).collect();
        let id = self.id.clone().known();
        id.and_then(|id| ClusterHandle::decode(id, servers, &self.settings)).ok_or_else(|| {
            Diagnostic::error("Invalid cluster", "Write `cluster = k3s_cluster.<name>.handle`.")
        })
    }
}
