//! Learns a cluster's CA, and only then shows it a token.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::StatusCode;
use serde_json::Value;
use slipway_api::{Error, Kind, Result, Retry};
use slipway_wait::Deadline;
use tokio::sync::OnceCell;

use crate::{Bundle, CaHash, Credential, Https, Token, yaml};

const CLUSTER_INFO: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";

pub struct Discovery<'a> {
    pub server: &'a str,
    pub token: &'a Token,
    pub ca: Option<&'a Bundle>,
    pub ca_hash: Option<&'a CaHash>,
    /// Without a CA or a hash, verify the server against the system's roots.
    pub system_roots: bool,
    pub trust_on_first_use: bool,
    /// The namespace and the name of a Secret whose `tls.crt` holds the CA.
    pub secret: (&'a str, &'a str),
}

/// What vouches for a CA.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    Given,
    Hash,
    SystemRoots,
    Signature,
    FirstUse,
}

/// What a server tells anyone who asks.
struct ClusterInfo {
    kubeconfig: String,
    data: Value,
}

impl Discovery<'_> {
    /// Waits until the server is verified, takes the token and is ready. A server that fails a
    /// check ends the wait at once; nothing weaker is tried after it.
    pub async fn run(&self, deadline: &Deadline) -> Result<(Bundle, Basis)> {
        let settled = OnceCell::new();
        let attempt = || async {
            let (ca, basis) = settled.get_or_try_init(|| self.settle()).await?;
            self.with_token((*basis != Basis::SystemRoots).then_some(ca))?.confirm().await?;
            Ok((ca.clone(), *basis))
        };
        Retry::new(deadline, format!("the Kubernetes API at {}", self.server)).race(attempt).await
    }

    fn with_token(&self, ca: Option<&Bundle>) -> Result<Https> {
        Https::verified(self.server, ca, Some(Credential::Token(&self.token.secret)))
    }

    fn hashes(&self) -> impl Iterator<Item = &CaHash> {
        self.ca_hash.into_iter().chain(&self.token.ca_hash)
    }

    /// What is left of a bundle after every hash has had its say.
    fn pinned(&self, text: &str, origin: &str) -> Result<Bundle> {
        let mut text = text.to_owned();
        for hash in self.hashes() {
            let mismatch = || {
                Error::new(
                    Kind::Untrusted,
                    format!(
                        "{origin} does not have the hash {hash}. Check that the endpoint and the \
                         token or `ca_hash` belong to the same cluster"
                    ),
                )
            };
            text = hash.select(&text).ok_or_else(mismatch)?.to_string();
        }
        text.parse()
    }

    async fn settle(&self) -> Result<(Bundle, Basis)> {
        if let Some(ca) = self.ca {
            return Ok((self.pinned(&ca.to_string(), "the given CA")?, Basis::Given));
        }
        let has_hash = self.hashes().next().is_some();
        if self.system_roots && !has_hash {
            return Ok((self.ask_verified_server().await?, Basis::SystemRoots));
        }
        let anonymous = Https::unverified(self.server)?;
        let served = cacerts(&anonymous).await?;
        let origin = format!("the CA that {} presents", self.server);
        if let (Some(text), true) = (&served, has_hash) {
            return Ok((self.pinned(text, &origin)?, Basis::Hash));
        }
        if let Some(info) = ClusterInfo::fetch(&anonymous).await? {
            if has_hash {
                return Ok((self.pinned(&info.ca()?, &origin)?, Basis::Hash));
            }
            if info.is_signed_with(self.token)? {
                return Ok((info.ca()?.parse()?, Basis::Signature));
            }
        }
        match served {
            Some(text) if self.trust_on_first_use => Ok((text.parse()?, Basis::FirstUse)),
            Some(text) => Err(unvouched(&origin, &text.parse()?)),
            None => Err(Error::new(
                Kind::Unavailable,
                "the server offers no CA at /cacerts or in a cluster-info ConfigMap signed with \
                 the token, so the token was not sent. Set `ca_certificate`",
            )),
        }
    }

    async fn ask_verified_server(&self) -> Result<Bundle> {
        if let Some(text) = cacerts(&Https::verified(self.server, None, None)?).await? {
            return text.parse();
        }
        let (namespace, name) = self.secret;
        let path = format!("/api/v1/namespaces/{namespace}/secrets/{name}");
        let what = format!("the Secret {namespace}/{name}");
        let secret = self.with_token(None)?.get(&path).await?.success(&what)?.json();
        let chain = decode(&secret["data"]["tls.crt"]).and_then(|it| it.parse::<Bundle>().ok());
        let lacking =
            || Error::new(Kind::Failed, format!("{what} has no CA certificate in tls.crt"));
        chain.and_then(|it| it.first_authority()).ok_or_else(lacking)
    }
}

fn unvouched(origin: &str, shown: &Bundle) -> Error {
    let message = format!(
        "cannot verify {origin}. On a server, /var/lib/rancher/k3s/server/token starts with K10 \
         and the hash of the CA. If that hash matches the one below, add:\n\n  ca_hash = \
         \"{}\"\n\nFor a cluster from k3s_cloud_init, pass its `full_token` as the `token` \
         instead. If the same apply creates the cluster in another way, no hash is known \
         beforehand. `trust_on_first_use = true` then trusts whichever server answers, without \
         verifying it.",
        shown.hash()
    );
    Error::new(Kind::Untrusted, message)
}

fn decode(base64: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(base64.as_str()?).ok()?).ok()
}

/// The body, or `None` if the server keeps no such thing for anonymous clients.
async fn public(https: &Https, path: &str) -> Result<Option<crate::https::Reply>> {
    let reply = https.get(path).await?;
    match reply.status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(None),
        _ => reply.success(path).map(Some),
    }
}

async fn cacerts(https: &Https) -> Result<Option<String>> {
    let body = public(https, "/cacerts").await?.map(|reply| reply.body);
    Ok(body.filter(|text| text.parse::<Bundle>().is_ok()))
}

impl ClusterInfo {
    async fn fetch(https: &Https) -> Result<Option<Self>> {
        let data = public(https, CLUSTER_INFO).await?.map(|reply| reply.json()["data"].clone());
        Ok(data
            .and_then(|data| Some(Self { kubeconfig: data["kubeconfig"].as_str()?.into(), data })))
    }

    fn ca(&self) -> Result<String> {
        let file: Value = yaml::read(&self.kubeconfig)?;
        decode(&file["clusters"][0]["cluster"]["certificate-authority-data"])
            .ok_or_else(|| Error::new(Kind::Failed, "the server's cluster-info holds no CA"))
    }

    /// False if there is no signature for this token, and an error if there is a wrong one.
    fn is_signed_with(&self, token: &Token) -> Result<bool> {
        let Some((id, secret)) = token.bootstrap_parts() else { return Ok(false) };
        let Some(jws) = self.data[format!("jws-kubeconfig-{id}")].as_str() else {
            return Ok(false);
        };
        // The header is covered by the MAC, and never chooses the algorithm.
        let (header, mac) = jws.split_once("..").unwrap_or_default();
        let signed = format!("{header}.{}", BASE64_URL_SAFE_NO_PAD.encode(&self.kubeconfig));
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let mac = BASE64_URL_SAFE_NO_PAD.decode(mac).unwrap_or_default();
        hmac::verify(&key, signed.as_bytes(), &mac).map(|()| true).map_err(|_| {
            Error::new(
                Kind::Untrusted,
                "the signature of the server's cluster-info ConfigMap does not match the token",
            )
        })
    }
}
