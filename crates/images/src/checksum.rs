use aws_lc_rs::digest;
use md5::{Digest, Md5};
use slipway_api::{Error, Kind, Result};

use crate::Source;

/// Each name with its aws-lc algorithm. aws-lc-rs does not offer MD5.
static ALGORITHMS: [(&str, Option<&digest::Algorithm>); 6] = [
    ("md5", None),
    ("sha1", Some(&digest::SHA1_FOR_LEGACY_USE_ONLY)),
    ("sha224", Some(&digest::SHA224)),
    ("sha256", Some(&digest::SHA256)),
    ("sha384", Some(&digest::SHA384)),
    ("sha512", Some(&digest::SHA512)),
];

/// The digest that a file must have as it is published, before any decompression.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checksum {
    name: &'static str,
    algorithm: Option<&'static digest::Algorithm>,
    expected: Vec<u8>,
}

/// The cause of the error when a file does not have its [`Checksum`].
#[derive(Debug, thiserror::Error)]
#[error(
    "the {algorithm} checksum of {image} is {actual}, not {expected}. Check the URL, and give \
     the checksum of the file as it is published, before decompression"
)]
pub struct ChecksumMismatch {
    image: String,
    pub algorithm: &'static str,
    pub expected: String,
    pub actual: String,
}

impl Checksum {
    pub fn new(algorithm: &str, hex: &str) -> Result<Self> {
        let known = ALGORITHMS.iter().find(|(name, _)| name.eq_ignore_ascii_case(algorithm));
        let &(name, algorithm) = known.ok_or_else(|| {
            let names = ALGORITHMS.map(|(name, _)| name).join(", ");
            Error::invalid(format!("unknown checksum algorithm {algorithm:?}; use one of {names}"))
        })?;
        let mut expected = vec![0; algorithm.map_or(Md5::output_size(), |it| it.output_len())];
        hex::decode_to_slice(hex.trim(), &mut expected).map_err(|_| {
            let digits = expected.len() * 2;
            Error::invalid(format!("{name} checksums have {digits} hex digits, unlike {hex:?}"))
        })?;
        Ok(Self { name, algorithm, expected })
    }

    pub(crate) fn verifier(self) -> Verifier {
        let hasher = match self.algorithm {
            Some(algorithm) => Hasher::Sha(digest::Context::new(algorithm)),
            None => Hasher::Md5(Md5::new()),
        };
        Verifier { checksum: self, hasher }
    }
}

enum Hasher {
    Md5(Md5),
    Sha(digest::Context),
}

pub(crate) struct Verifier {
    checksum: Checksum,
    hasher: Hasher,
}

impl Verifier {
    pub(crate) fn update(&mut self, bytes: &[u8]) {
        match &mut self.hasher {
            Hasher::Md5(hasher) => hasher.update(bytes),
            Hasher::Sha(hasher) => hasher.update(bytes),
        }
    }

    pub(crate) fn finish(self, source: &Source) -> Result<()> {
        let actual = match self.hasher {
            Hasher::Md5(hasher) => hasher.finalize().to_vec(),
            Hasher::Sha(hasher) => hasher.finish().as_ref().to_vec(),
        };
        if actual == self.checksum.expected {
            return Ok(());
        }
        let mismatch = ChecksumMismatch {
            image: source.to_string(),
            algorithm: self.checksum.name,
            expected: hex::encode(self.checksum.expected),
            actual: hex::encode(actual),
        };
        Err(Error::from_cause(Kind::Failed, mismatch))
    }
}
