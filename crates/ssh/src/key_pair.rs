use russh::keys::PrivateKey;
use russh::keys::ssh_key::LineEnding;
use russh::keys::ssh_key::private::Ed25519Keypair;
use secrecy::SecretString;
use slipway_api::{Error, Result};

/// An Ed25519 key, as OpenSSH writes it.
pub struct KeyPair {
    pub private: SecretString,
    pub public: String,
}

impl KeyPair {
    /// The same seed gives the same key.
    pub fn from_seed(seed: &[u8; 32]) -> Result<Self> {
        let key = PrivateKey::from(Ed25519Keypair::from_seed(seed));
        let private = key.to_openssh(LineEnding::LF).map_err(Error::invalid)?;
        let public = key.public_key().to_openssh().map_err(Error::invalid)?;
        Ok(Self { private: private.as_str().into(), public })
    }
}
