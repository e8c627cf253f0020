//! An administrator's credentials, which are signed with the keys in a handle.

use std::time::Duration;

use secrecy::SecretString;
use slipway_k3s::{Credential, KubeconfigFile};
use slipway_plugin::{Diagnostic, Result};
use slipway_talos::TalosAddress;
use slipway_talos_config::{talosconfig, validity_from};

use crate::handle::Handle;

pub(crate) struct Credentials {
    pub kubeconfig: SecretString,
    pub endpoint: String,
    pub ca_certificate: String,
    pub client_certificate: String,
    pub client_key: SecretString,
    pub talosconfig: Option<SecretString>,
    pub ssh_private_key: Option<SecretString>,
}

pub(crate) fn unusable_secrets(cause: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error("Unusable secrets", cause)
}

impl Handle {
    pub fn issue(&self, lifetime: Duration) -> Result<Credentials> {
        let (name, endpoint) = (&self.name, self.defaults()?.endpoint);
        if let Some(secrets) = self.confidential()?.k3s {
            let pair = secrets
                .cluster
                .issue("admin", "system:masters", lifetime)
                .map_err(unusable_secrets)?;
            let (user, ca_certificate) =
                (&format!("admin@{name}"), secrets.cluster.authorities.server().to_string());
            let file = KubeconfigFile {
                cluster: name,
                context: user,
                user,
                namespace: "default",
                server: &endpoint,
                ca_certificate: &ca_certificate,
                credential: Credential::Certificate(&pair),
            };
            return Ok(Credentials {
                kubeconfig: file.write(),
                endpoint,
                ca_certificate,
                client_certificate: pair.certificate,
                client_key: pair.key,
                talosconfig: None,
                ssh_private_key: Some(secrets.seed.login_key().map_err(unusable_secrets)?.private),
            });
        }
        let (secrets, validity) = (self.secrets()?, validity_from(None, Some(lifetime)));
        let (start, end) =
            validity.ok_or_else(|| unusable_secrets("the clock is too far ahead"))?;
        let admin = secrets
            .admin_kubeconfig_between(name, &endpoint, start, end)
            .map_err(unusable_secrets)?;
        let talos_admin = secrets.issue_admin_between(start, end).map_err(unusable_secrets)?;
        // A node's address would go out of date with each replacement.
        let hosts = Vec::from_iter(TalosAddress::of_url(&endpoint).map(|it| it.host));
        Ok(Credentials {
            kubeconfig: admin.raw,
            endpoint,
            ca_certificate: admin.credentials.ca_pem,
            client_certificate: admin.credentials.certificate_pem,
            client_key: admin.credentials.key_pem,
            talosconfig: Some(talosconfig(name, &talos_admin, &hosts, &[])),
            ssh_private_key: None,
        })
    }
}
