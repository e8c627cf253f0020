//! The keys and random numbers of the connection to the CLI, seeded by the operating system.
//!
//! aws-lc spends about 40 ms on seeding its own generator, unless it was built with the variable in
//! `.cargo/config.toml`, which `cargo install --git` does not read. So a provider must start and
//! answer without that generator. Ed25519 and X25519 need nothing random beyond their keys.

use aws_lc_rs::agreement::{PrivateKey, PublicKey, UnparsedPublicKey, X25519, agree};
use aws_lc_rs::signature::Ed25519KeyPair;
use rustls::crypto::aws_lc_rs::{default_provider, kx_group};
use rustls::crypto::{
    ActiveKeyExchange, CryptoProvider, GetRandomFailed, SecureRandom, SharedSecret,
    SupportedKxGroup,
};
use rustls::{Error, NamedGroup, PeerMisbehaved};

/// The CLI's key is P-521, which aws-lc has and ring lacks.
pub fn provider() -> CryptoProvider {
    CryptoProvider {
        // A CLI in FIPS mode offers no X25519.
        kx_groups: vec![&OsSeeded, kx_group::SECP256R1],
        secure_random: &OsSeeded,
        ..default_provider()
    }
}

pub fn signing_key() -> Result<rcgen::KeyPair, Box<dyn std::error::Error + Send + Sync>> {
    let key = Ed25519KeyPair::from_seed_unchecked(&rand::random::<[u8; 32]>())?;
    Ok(key.to_pkcs8v1()?.as_ref().try_into()?)
}

#[derive(Debug)]
struct OsSeeded;

impl SecureRandom for OsSeeded {
    fn fill(&self, buffer: &mut [u8]) -> Result<(), GetRandomFailed> {
        rand::fill(buffer);
        Ok(())
    }
}

impl SupportedKxGroup for OsSeeded {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let private = PrivateKey::from_private_key(&X25519, &rand::random::<[u8; 32]>())
            .map_err(|_| GetRandomFailed)?;
        let public = private.compute_public_key().map_err(|_| GetRandomFailed)?;
        Ok(Box::new(Exchange { private, public }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519
    }
}

struct Exchange {
    private: PrivateKey,
    public: PublicKey,
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, theirs: &[u8]) -> Result<SharedSecret, Error> {
        let theirs = UnparsedPublicKey::new(&X25519, theirs);
        let invalid = PeerMisbehaved::InvalidKeyShare.into();
        agree(&self.private, theirs, invalid, |secret| Ok(secret.into()))
    }

    fn pub_key(&self) -> &[u8] {
        self.public.as_ref()
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::X25519
    }
}
