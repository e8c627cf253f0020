use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use rand::{Rng, seq::IndexedRandom};
use rcgen::DnType::{self, OrganizationName};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use slipway_pki::Pair;

use super::x509::{self, Algorithm};
use crate::{ConfigError, Contract, Result, schema, value::Value, yaml};

/// Everything that makes a cluster itself. The fields and their values are those of the
/// `machine_secrets` object in the siderolabs provider's state.
#[derive(Clone, Debug)]
pub struct Secrets {
    pub cluster: ClusterIdentity,
    pub secrets: ClusterSecrets,
    pub trustdinfo: TrustdInfo,
    pub certs: Certs,
}

#[derive(Clone, Debug)]
pub struct ClusterIdentity {
    pub id: String,
    pub secret: SecretString,
}

#[derive(Clone, Debug)]
pub struct ClusterSecrets {
    pub bootstrap_token: SecretString,
    /// Empty in a bundle that has the AES-CBC secret.
    pub secretbox_encryption_secret: SecretString,
    /// Only in bundles from Talos 1.2 and older.
    pub aescbc_encryption_secret: Option<SecretString>,
}

#[derive(Clone, Debug)]
pub struct TrustdInfo {
    pub token: SecretString,
}

#[derive(Clone, Debug)]
pub struct Certs {
    pub etcd: Authority,
    pub k8s: Authority,
    pub k8s_aggregator: Authority,
    pub k8s_serviceaccount: ServiceAccount,
    pub os: Authority,
}

/// A CA. Both parts are base64 of a PEM text.
#[derive(Clone, Debug)]
pub struct Authority {
    pub cert: String,
    pub key: SecretString,
}

#[derive(Clone, Debug)]
pub struct ServiceAccount {
    /// Base64 of a PEM text.
    pub key: SecretString,
}

impl Secrets {
    /// Makes a new bundle. From contract 1.7 it holds an RSA-4096 key, which can take seconds.
    pub fn generate(contract: Contract) -> Result<Self> {
        let random = || rand::rng().random::<[u8; 32]>();
        let id_alphabet =
            if contract >= Contract::V1_14 { BASE64_STANDARD } else { BASE64_URL_SAFE };
        let account_key = x509::new_key(if contract >= Contract::V1_7 {
            Algorithm::Rsa4096
        } else {
            Algorithm::P256
        })?;
        let encryption_secret = SecretString::from(BASE64_STANDARD.encode(random()));
        let (secretbox_encryption_secret, aescbc_encryption_secret) =
            match contract >= Contract::V1_3 {
                true => (encryption_secret, None),
                false => (SecretString::default(), Some(encryption_secret)),
            };
        Ok(Self {
            cluster: ClusterIdentity {
                id: id_alphabet.encode(random()),
                secret: BASE64_STANDARD.encode(random()).into(),
            },
            secrets: ClusterSecrets {
                bootstrap_token: new_token(),
                secretbox_encryption_secret,
                aescbc_encryption_secret,
            },
            trustdinfo: TrustdInfo { token: new_token() },
            certs: Certs {
                etcd: new_authority(Algorithm::P256, &[(OrganizationName, "etcd")])?,
                k8s: new_authority(Algorithm::P256, &[(OrganizationName, "kubernetes")])?,
                k8s_aggregator: new_authority(Algorithm::P256, &[])?,
                k8s_serviceaccount: ServiceAccount {
                    key: BASE64_STANDARD.encode(account_key.expose_secret()).into(),
                },
                os: new_authority(Algorithm::Ed25519, &[(OrganizationName, "talos")])?,
            },
        })
    }

    /// Reads the file that `talosctl gen secrets` writes, and checks its keys and certificates.
    pub fn from_yaml(text: &str) -> Result<Self> {
        let node = yaml::read_one(text)?;
        if node.get("sops").is_some() {
            return Err(ConfigError::new("the file is encrypted with SOPS; decrypt it first"));
        }
        let file = schema::decode(&node, schema::named("SecretsFile"))?;
        let refuse = |path: &str, error: ConfigError| {
            let found = path
                .split('.')
                .scan(&node, |node, key| node.get(key).inspect(|child| *node = child));
            error.at(path).on_line(found.last().and_then(|node| node.line))
        };
        let required = |path: &str| {
            file.at(path).text().ok_or_else(|| refuse(path, ConfigError::new("is missing")))
        };
        let pem =
            |path: &str| x509::decode_pem(required(path)?).map_err(|error| refuse(path, error));
        let authority = |path: &str| -> Result<_> {
            let (cert, key) = (format!("{path}.crt"), format!("{path}.key"));
            x509::check_authority(&pem(&cert)?, Some(&pem(&key)?))
                .map_err(|error| refuse(path, error))?;
            Ok(Authority { cert: required(&cert)?.into(), key: required(&key)?.into() })
        };

        const ACCOUNT_KEY: &str = "certs.k8sserviceaccount.key";
        const SECRETBOX: &str = "secrets.secretboxencryptionsecret";
        let aescbc = file.at("secrets.aescbcencryptionsecret").text();
        let secrets = Self {
            cluster: ClusterIdentity {
                id: required("cluster.id")?.into(),
                secret: required("cluster.secret")?.into(),
            },
            secrets: ClusterSecrets {
                bootstrap_token: required("secrets.bootstraptoken")?.into(),
                secretbox_encryption_secret: required(SECRETBOX)
                    .or_else(|error| aescbc.map(|_| "").ok_or(error))?
                    .into(),
                aescbc_encryption_secret: aescbc.map(SecretString::from),
            },
            trustdinfo: TrustdInfo { token: required("trustdinfo.token")?.into() },
            certs: Certs {
                etcd: authority("certs.etcd")?,
                k8s: authority("certs.k8s")?,
                k8s_aggregator: authority("certs.k8saggregator")?,
                k8s_serviceaccount: ServiceAccount { key: required(ACCOUNT_KEY)?.into() },
                os: authority("certs.os")?,
            },
        };
        x509::read_key(&pem(ACCOUNT_KEY)?).map_err(|error| refuse(ACCOUNT_KEY, error))?;
        Ok(secrets)
    }

    /// The bundle as the file that `talosctl gen config --with-secrets` reads.
    pub fn to_yaml(&self) -> SecretString {
        let Self { cluster, secrets, trustdinfo, certs } = self;
        let file = json!({
            "cluster": { "id": cluster.id, "secret": cluster.secret.expose_secret() },
            "secrets": {
                "bootstraptoken": secrets.bootstrap_token.expose_secret(),
                "aescbcencryptionsecret": secrets.aescbc_encryption_secret.as_ref().map(|key| key.expose_secret()),
                "secretboxencryptionsecret": secrets.secretbox_encryption_secret.expose_secret(),
            },
            "trustdinfo": { "token": trustdinfo.token.expose_secret() },
            "certs": {
                "etcd": certs.etcd.to_json(),
                "k8s": certs.k8s.to_json(),
                "k8saggregator": certs.k8s_aggregator.to_json(),
                "k8sserviceaccount": { "key": certs.k8s_serviceaccount.key.expose_secret() },
                "os": certs.os.to_json(),
            },
        });
        yaml::write(&schema::settle(Value::from(&file), schema::named("SecretsFile"))).into()
    }
}

impl Authority {
    pub(crate) fn to_json(&self) -> serde_json::Value {
        json!({ "crt": self.cert, "key": self.key.expose_secret() })
    }
}

fn new_authority(algorithm: Algorithm, subject: &[(DnType, &str)]) -> Result<Authority> {
    let Pair { certificate, key } = slipway_pki::new_authority(algorithm, subject)?;
    Ok(Authority {
        cert: BASE64_STANDARD.encode(certificate),
        key: BASE64_STANDARD.encode(key.expose_secret()).into(),
    })
}

fn new_token() -> SecretString {
    const ALPHABET: &[u8] = b"0123456789abcdefghijklmnopqrstuvwxyz";
    let part = |length| -> String {
        (0..length)
            .filter_map(|_| ALPHABET.choose(&mut rand::rng()))
            .map(|&b| char::from(b))
            .collect()
    };
    format!("{}.{}", part(6), part(16)).into()
}
