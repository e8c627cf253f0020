//! Where a config keeps the keys that make a cluster itself, in the shape of any contract.

use crate::{MachineConfig, config::Setting, pki::decode_pem, value::Value};

pub(crate) const TALOS_CA: Setting = Setting("machine.ca", "", "");
pub(crate) const KUBERNETES_CA: Setting =
    Setting("cluster.ca", "KubeAPIServerCAConfig", "issuingCA");
pub(crate) const AGGREGATOR_CA: Setting =
    Setting("cluster.aggregatorCA", "KubeAggregatorCAConfig", "issuingCA");
pub(crate) const ETCD_CA: Setting = Setting("cluster.etcd.ca", "", "");
const ACCOUNT_KEY: Setting =
    Setting("cluster.serviceAccount.key", "KubeServiceAccountConfig", "issuer.privateKey");

/// A certificate and a key as PEM texts, and where they are or would be.
pub(crate) struct Material {
    pub path: String,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

/// A key that encrypts Secrets in etcd.
pub(crate) struct EncryptionKey<'a> {
    pub path: String,
    pub provider: &'a str,
    pub name: Option<&'a str>,
    pub secret: Option<&'a str>,
}

impl MachineConfig {
    pub(crate) fn authority(&self, setting: Setting) -> Material {
        let (path, pair) = self.setting(setting);
        let key = pem(pair.key("key"));
        match pem(pair.key("crt")).or_else(|| pem(pair.key("cert"))) {
            // From contract 1.14 a worker has the CA only among those that it accepts.
            None if key.is_none() && !self.document(setting.1).key("acceptedCAs").is_null() => {
                Material {
                    path: format!("{}.acceptedCAs", setting.1),
                    certificate: self
                        .document(setting.1)
                        .key("acceptedCAs")
                        .items()
                        .first()
                        .and_then(pem),
                    key,
                }
            }
            certificate => Material { path, certificate, key },
        }
    }

    pub(crate) fn service_account(&self) -> Material {
        let (path, key) = self.setting(ACCOUNT_KEY);
        Material { path, certificate: None, key: pem(key) }
    }

    pub(crate) fn encryption_keys(&self) -> Vec<EncryptionKey<'_>> {
        let mut keys = Vec::new();
        for (provider, name) in [("secretbox", "key2"), ("aescbc", "key1")] {
            let path = format!("cluster.{provider}EncryptionSecret");
            if let secret @ Some(_) = self.main().at(&path).text() {
                keys.push(EncryptionKey { path, provider, name: Some(name), secret });
            }
        }
        let resources = self.document("KubeEtcdEncryptionConfig").at("config.resources").items();
        for (provider, settings) in
            resources.iter().flat_map(|r| r.key("providers").items()).flat_map(Value::entries)
        {
            keys.extend(settings.key("keys").items().iter().map(|key| EncryptionKey {
                path: "KubeEtcdEncryptionConfig.config".into(),
                provider,
                name: key.key("name").text(),
                secret: key.key("secret").text(),
            }));
        }
        keys
    }
}

/// The main document holds PEM in base64, and the others hold it as it is, which base64 never looks like.
fn pem(value: &Value) -> Option<String> {
    value.text().map(|text| decode_pem(text).unwrap_or_else(|_| text.to_owned()))
}
