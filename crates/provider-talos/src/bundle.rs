//! The `machine_secrets` object.

use secrecy::SecretString;
use slipway_plugin::Model;
use slipway_talos_config as config;

/// The keys and tokens that identify a cluster.
#[derive(Model, Clone)]
pub(crate) struct MachineSecrets {
    /// The cluster's identity in the Talos discovery service.
    cluster: ClusterIdentity,
    /// The tokens and encryption keys that Kubernetes uses.
    secrets: ClusterSecrets,
    /// The credentials with which a machine joins the cluster.
    trustdinfo: TrustdInfo,
    /// The cluster's certificate authorities (CAs) and its service account key.
    certs: Certs,
}

#[derive(Model, Clone)]
struct ClusterIdentity {
    /// The unique ID of the cluster.
    id: String,
    /// The key that encrypts what the nodes send to the discovery service.
    secret: SecretString,
}

#[derive(Model, Clone)]
struct ClusterSecrets {
    /// The token with which a kubelet joins the cluster.
    bootstrap_token: SecretString,
    /// The secretbox key that encrypts Kubernetes Secrets in etcd.
    secretbox_encryption_secret: SecretString,
    /// The AES-CBC key that encrypts Kubernetes Secrets in etcd, in a cluster that was created with
    /// Talos 1.2 or older.
    aescbc_encryption_secret: Option<SecretString>,
}

#[derive(Model, Clone)]
struct TrustdInfo {
    /// The machine token, with which a node requests its Talos API certificate from a control
    /// plane.
    token: SecretString,
}

#[derive(Model, Clone)]
struct Certs {
    /// The CA of etcd.
    etcd: Authority,
    /// The CA of Kubernetes.
    k8s: Authority,
    /// The CA of the Kubernetes API aggregation layer.
    k8s_aggregator: Authority,
    /// The key that signs service account tokens.
    k8s_serviceaccount: ServiceAccount,
    /// The CA of the Talos API.
    os: Authority,
}

#[derive(Model, Clone)]
struct Authority {
    /// The CA's certificate, as base64-encoded PEM.
    cert: String,
    /// The CA's private key, as base64-encoded PEM.
    key: SecretString,
}

#[derive(Model, Clone)]
struct ServiceAccount {
    /// The private signing key, as base64-encoded PEM.
    key: SecretString,
}

/// The config engine's types have the same fields, and know nothing of Terraform.
macro_rules! mirror {
    ($($ours:ident = $theirs:ident { $($field:ident),* })*) => {$(
        impl From<config::$theirs> for $ours {
            fn from(from: config::$theirs) -> Self {
                Self { $($field: from.$field.into()),* }
            }
        }

        impl From<$ours> for config::$theirs {
            fn from(from: $ours) -> Self {
                Self { $($field: from.$field.into()),* }
            }
        }
    )*};
}

mirror! {
    MachineSecrets = Secrets { cluster, secrets, trustdinfo, certs }
    ClusterIdentity = ClusterIdentity { id, secret }
    ClusterSecrets = ClusterSecrets { bootstrap_token, secretbox_encryption_secret, aescbc_encryption_secret }
    TrustdInfo = TrustdInfo { token }
    Certs = Certs { etcd, k8s, k8s_aggregator, k8s_serviceaccount, os }
    Authority = Authority { cert, key }
    ServiceAccount = ServiceAccount { key }
}

impl From<&MachineSecrets> for config::Secrets {
    fn from(secrets: &MachineSecrets) -> Self {
        secrets.clone().into()
    }
}
