//! Bundles of CA certificates, and the hashes that pin them.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::digest::{SHA256, digest};
use slipway_api::tls::ServerTrust;
use slipway_api::{Error, Result};
use slipway_pki::{certificate, encode};

const MOST_CERTIFICATES: usize = 256;

/// One or more certificates. It prints as k3s writes them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bundle(pub(crate) Vec<Vec<u8>>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CaHash {
    /// Of the root if the file holds a whole chain, and otherwise of the file.
    K3s([u8; 32]),
    /// Of a certificate's public key, written `sha256:...`.
    Kubeadm([u8; 32]),
}

fn sha256(bytes: &[u8]) -> [u8; 32] {
    digest(&SHA256, bytes).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

fn signs(issuer: &[u8], subject: &[u8]) -> bool {
    certificate(issuer).ok().zip(certificate(subject).ok()).is_some_and(|(issuer, subject)| {
        issuer.is_ca() && subject.verify_signature(Some(issuer.public_key())).is_ok()
    })
}

impl Bundle {
    pub fn hash(&self) -> CaHash {
        CaHash::K3s(
            self.root().map_or_else(|| sha256(self.to_string().as_bytes()), |it| sha256(it)),
        )
    }

    /// Whether it has several certificates, and the first does not lead to a root among the rest.
    pub fn lacks_root(&self) -> bool {
        self.0.len() > 1 && self.root().is_none()
    }

    /// As with k3s, the first certificate never counts as one.
    fn root(&self) -> Option<&Vec<u8>> {
        let (first, rest) = self.0.split_first()?;
        let chain = std::iter::successors(Some(first), |subject| {
            let issuers = rest.iter().filter(|issuer| signs(issuer, subject));
            issuers.min_by_key(|issuer| !signs(issuer, issuer))
        });
        chain.skip(1).take(rest.len()).find(|it| signs(it, it))
    }

    /// Whether the two have a certificate in common, as before and after a rotation.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.0.iter().any(|own| other.0.contains(own))
    }

    pub(crate) fn trust(&self) -> ServerTrust {
        ServerTrust::Authorities(self.0.iter().cloned().map(Into::into).collect())
    }

    pub(crate) fn first_authority(&self) -> Option<Self> {
        let is_ca = |der: &&Vec<u8>| certificate(der).is_ok_and(|it| it.is_ca());
        self.0.iter().find(is_ca).map(|der| Self(vec![der.clone()]))
    }
}

impl CaHash {
    /// The certificates of `text` that the hash names, and those that they signed. Anyone can add
    /// a CA of their own to a bundle, so the rest is dropped.
    pub fn select(&self, text: &str) -> Option<Bundle> {
        let Bundle(all) = text.parse().ok()?;
        let is_named = |der: &Vec<u8>| match self {
            Self::K3s(hash) => {
                let written = encode("CERTIFICATE", der);
                [text.as_bytes(), written.as_bytes(), der].iter().any(|it| sha256(it) == *hash)
            }
            Self::Kubeadm(hash) => {
                certificate(der).is_ok_and(|it| sha256(it.public_key().raw) == *hash)
            }
        };
        let mut trusted: Vec<_> = all.iter().filter(|der| is_named(der)).collect();
        let mut next = 0;
        while let Some(&issuer) = trusted.get(next) {
            let signed = all.iter().filter(|it| !trusted.contains(it) && signs(issuer, it));
            trusted.extend(signed.collect::<Vec<_>>());
            next += 1;
        }
        let kept: Vec<_> = all.iter().filter(|der| trusted.contains(der)).cloned().collect();
        (!kept.is_empty()).then_some(Bundle(kept))
    }
}

impl FromStr for Bundle {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let blocks = pem::parse_many(slipway_pki::tidy(text)).unwrap_or_default();
        if blocks.is_empty() || blocks.iter().any(|block| block.tag() != "CERTIFICATE") {
            return Err(Error::invalid(
                "expected only certificates, as PEM (-----BEGIN CERTIFICATE-----)",
            ));
        }
        if blocks.len() > MOST_CERTIFICATES {
            return Err(Error::invalid(format!(
                "expected at most {MOST_CERTIFICATES} certificates"
            )));
        }
        let all: Vec<_> = blocks.into_iter().map(pem::Pem::into_contents).collect();
        all.iter().try_for_each(|der| certificate(der).map(drop))?;
        Ok(Self(all))
    }
}

impl fmt::Display for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|der| f.write_str(&encode("CERTIFICATE", der)))
    }
}

impl FromStr for CaHash {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (text, mut hash) = (text.trim(), [0; 32]);
        let kubeadm = text.strip_prefix("sha256:");
        match hex::decode_to_slice(kubeadm.unwrap_or(text), &mut hash) {
            Ok(()) if kubeadm.is_some() => Ok(Self::Kubeadm(hash)),
            Ok(()) => Ok(Self::K3s(hash)),
            Err(_) => Err(Error::invalid(
                "a CA hash must be 64 hex digits, with the prefix `sha256:` if it comes from \
                 kubeadm",
            )),
        }
    }
}

impl fmt::Display for CaHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::K3s(hash) => f.write_str(&hex::encode(hash)),
            Self::Kubeadm(hash) => write!(f, "sha256:{}", hex::encode(hash)),
        }
    }
}
