use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use slipway_pki::Pair;

use crate::yaml;

/// A kubeconfig with one context.
pub struct KubeconfigFile<'a> {
    pub cluster: &'a str,
    pub context: &'a str,
    pub user: &'a str,
    pub namespace: &'a str,
    pub server: &'a str,
    pub ca_certificate: &'a str,
    pub credential: Credential<'a>,
}

#[derive(Clone, Copy)]
pub enum Credential<'a> {
    Token(&'a SecretString),
    Certificate(&'a Pair),
}

impl KubeconfigFile<'_> {
    pub fn write(&self) -> SecretString {
        let data = |pem: &str| BASE64_STANDARD.encode(pem);
        let credential = match self.credential {
            Credential::Token(token) => json!({ "token": token.expose_secret() }),
            Credential::Certificate(pair) => json!({
                "client-certificate-data": data(&pair.certificate),
                "client-key-data": data(pair.key.expose_secret()),
            }),
        };
        let Self { cluster, context, user, namespace, server, .. } = self;
        let file = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "preferences": {},
            "clusters": [{
                "name": cluster,
                "cluster": { "server": server, "certificate-authority-data": data(self.ca_certificate) },
            }],
            "contexts": [{
                "name": context,
                "context": { "cluster": cluster, "namespace": namespace, "user": user },
            }],
            "current-context": context,
            "users": [{ "name": user, "user": credential }],
        });
        yaml::write(&file).into()
    }
}
