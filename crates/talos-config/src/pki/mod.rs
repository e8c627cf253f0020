//! The secrets bundle, and the client credentials that can be made from it offline.

mod credentials;
mod kubeconfig;
mod secrets;
mod validity;
mod x509;

pub use credentials::{ClientCredentials, talosconfig};
pub use kubeconfig::Kubeconfig;
pub use secrets::{
    Authority, Certs, ClusterIdentity, ClusterSecrets, Secrets, ServiceAccount, TrustdInfo,
};
pub use validity::validity_from;
pub use x509::certificate_validity;
pub(crate) use x509::{check_authority, decode_pem, der, read_key};
