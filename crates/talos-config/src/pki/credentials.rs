use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::DnType::{self, OrganizationName};
use secrecy::{ExposeSecret, SecretString};
use slipway_pki::Pair;

use super::{
    Authority, Secrets,
    x509::{self, Algorithm, Validity},
};
use crate::{Result, value::Value, yaml};

/// What a client needs for mutual TLS, as PEM texts.
#[derive(Clone, Debug)]
pub struct ClientCredentials {
    pub ca_pem: String,
    pub certificate_pem: String,
    /// A Talos key has the label `ED25519 PRIVATE KEY` around PKCS#8, which rustls' PEM reader skips.
    pub key_pem: SecretString,
}

impl ClientCredentials {
    /// Reads the three values as talosconfigs, kubeconfigs and Terraform state hold them.
    pub fn from_base64(ca: &str, certificate: &str, key: &str) -> Result<Self> {
        let pem = |name: &str, base64: &str| {
            x509::decode_pem(base64)
                .and_then(|pem| x509::der(&pem).map(|_| pem))
                .map_err(|error| error.at(name))
        };
        Ok(Self {
            ca_pem: pem("CA certificate", ca)?,
            certificate_pem: pem("client certificate", certificate)?,
            key_pem: pem("client key", key)?.into(),
        })
    }

    /// Those of a talosconfig's current context.
    pub fn from_talosconfig(text: &str) -> Result<Self> {
        let file = yaml::read_one(text)?;
        let name = file.get("context").and_then(yaml::Node::text);
        let context = name.and_then(|name| file.get("contexts")?.get(name));
        let part = |key| {
            let missing = || crate::ConfigError::new(format!("its current context has no `{key}`"));
            context.and_then(|it| it.get(key)?.text()).ok_or_else(missing)
        };
        Self::from_base64(part("ca")?, part("crt")?, part("key")?)
    }

    /// The CA, the certificate and the key, each as base64 of its PEM text.
    pub fn to_base64(&self) -> (String, String, SecretString) {
        let encode = |pem: &str| BASE64_STANDARD.encode(pem);
        (
            encode(&self.ca_pem),
            encode(&self.certificate_pem),
            encode(self.key_pem.expose_secret()).into(),
        )
    }
}

impl Secrets {
    /// Issues an `os:admin` certificate for the Talos API that ends `lifetime` from now.
    pub fn issue_admin(&self, lifetime: Duration) -> Result<ClientCredentials> {
        let (not_before, not_after) = x509::from_now(lifetime)?;
        self.issue_admin_between(not_before, not_after)
    }

    pub fn issue_admin_between(
        &self,
        not_before: SystemTime,
        not_after: SystemTime,
    ) -> Result<ClientCredentials> {
        self.certs.os.issue_admin_between(not_before, not_after)
    }
}

impl Authority {
    /// As [`Secrets::issue_admin_between`], for the Talos CA by itself.
    pub fn issue_admin_between(
        &self,
        not_before: SystemTime,
        not_after: SystemTime,
    ) -> Result<ClientCredentials> {
        self.issue_client(
            Algorithm::Ed25519,
            &[(OrganizationName, "os:admin")],
            (not_before, not_after),
        )
        .map_err(|error| error.at("certs.os"))
    }

    pub(super) fn issue_client(
        &self,
        algorithm: Algorithm,
        subject: &[(DnType, &str)],
        validity: Validity,
    ) -> Result<ClientCredentials> {
        let ca = Pair {
            certificate: x509::decode_pem(&self.cert)?,
            key: x509::decode_pem(self.key.expose_secret())?.into(),
        };
        let Pair { certificate, key } =
            slipway_pki::issue_client(&ca, algorithm, subject, validity)?;
        Ok(ClientCredentials { ca_pem: ca.certificate, certificate_pem: certificate, key_pem: key })
    }
}

/// The client configuration that talosctl reads, with one context named after the cluster.
pub fn talosconfig(
    cluster_name: &str,
    credentials: &ClientCredentials,
    endpoints: &[String],
    nodes: &[String],
) -> SecretString {
    let list = |items: &[String]| Value::List(items.iter().cloned().map(Value::Text).collect());
    let (ca, certificate, key) = credentials.to_base64();
    let context = [
        Some(("endpoints", list(endpoints))),
        (!nodes.is_empty()).then(|| ("nodes", list(nodes))),
        Some(("ca", Value::Text(ca))),
        Some(("crt", Value::Text(certificate))),
        Some(("key", key.expose_secret().into())),
    ];
    let context = Value::Map(
        context.into_iter().flatten().map(|(name, value)| (name.to_owned(), value)).collect(),
    );
    let file = Value::map([
        ("context", cluster_name.into()),
        ("contexts", Value::map([(cluster_name, context)])),
    ]);
    yaml::write(&file).into()
}
