//! A CA that follows from a seed, byte for byte, so that it can be made again once it is lost.

use std::time::{Duration, SystemTime};

use p256::ecdsa::signature::Signer;
use p256::ecdsa::{DerSignature, SigningKey};
use rcgen::{KeyPair, PublicKeyData, SignatureAlgorithm};
use slipway_api::{Error, Result};

use crate::{DnType, Pair, authority_params, encode, read_key, signing_failed};

/// 2025 and 2075, in seconds since 1970.
const VALIDITY: [u64; 2] = [1_735_689_600, 3_313_526_400];

/// Signs as RFC 6979 says, with no random number.
struct RepeatableKey {
    private: SigningKey,
    public: KeyPair,
}

impl PublicKeyData for RepeatableKey {
    fn der_bytes(&self) -> &[u8] {
        self.public.der_bytes()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.public.algorithm()
    }
}

impl rcgen::SigningKey for RepeatableKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let signature: DerSignature = self.private.sign(message);
        Ok(signature.as_bytes().into())
    }
}

pub fn derive_authority(seed: &[u8; 32], subject: &[(DnType, &str)]) -> Result<Pair> {
    let unfit =
        || Error::invalid("a P-256 key cannot be derived from this secret; choose another secret");
    let secret = p256::SecretKey::from_slice(seed).map_err(|_| unfit())?;
    let key = encode("EC PRIVATE KEY", &secret.to_sec1_der().map_err(|_| unfit())?);
    let signer = RepeatableKey { private: secret.into(), public: read_key(&key)? };
    let [start, end] = VALIDITY.map(|it| SystemTime::UNIX_EPOCH + Duration::from_secs(it));
    let params = authority_params(subject, (start, end))?;
    let certificate = params.self_signed(&signer).map_err(signing_failed)?;
    Ok(Pair { certificate: encode("CERTIFICATE", certificate.der()), key: key.into() })
}
