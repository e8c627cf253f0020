//! The `machine_secrets` object.

use secrecy::SecretString;
use slipway_plugin::Model;
use slipway_talos_config as config;

/// Everything that makes a cluster itself.
#[derive(Model, Clone)]
pub(crate) struct MachineSecrets {
    /// Its identity in the discovery service.
    cluster: ClusterIdentity,
    /// Kubernetes's secrets.
    secrets: ClusterSecrets,
    /// What admits a machine.
    trustdinfo: TrustdInfo,
    /// The certificate authorities.
    certs: Certs,
}

#[derive(Model, Clone)]
struct ClusterIdentity {
    /// Names the cluster.
    id: String,
    /// Encrypts what its machines tell the service.
    secret: SecretString,
}

#[derive(Model, Clone)]
struct ClusterSecrets {
    /// Admits a kubelet.
    bootstrap_token: SecretString,
    /// Encrypts Secrets in etcd.
    secretbox_encryption_secret: SecretString,
    /// The same, in a cluster made with Talos 1.2 or older.
    aescbc_encryption_secret: Option<SecretString>,
}

#[derive(Model, Clone)]
struct TrustdInfo {
    /// The machine token.
    token: SecretString,
}

#[derive(Model, Clone)]
struct Certs {
    /// For etcd.
    etcd: Authority,
    /// For Kubernetes.
    k8s: Authority,
    /// For Kubernetes's aggregation layer.
    k8s_aggregator: Authority,
    /// For service accounts' tokens.
    k8s_serviceaccount: ServiceAccount,
    /// For the Talos API.
    os: Authority,
}

#[derive(Model, Clone)]
struct Authority {
    /// Base64 of a PEM certificate.
    cert: String,
    /// Base64 of its PEM key.
    key: SecretString,
}

#[derive(Model, Clone)]
struct ServiceAccount {
    /// Base64 of a PEM key.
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
