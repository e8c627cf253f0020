use std::fmt;
use std::path::Path;
use std::str::FromStr;

use russh::keys::ssh_key::Fingerprint;
use russh::keys::{Algorithm, HashAlg, PublicKey};
use slipway_api::{Error, Result};

use crate::known_hosts::KnownHost;
use crate::{HostKeyRefusal, Target};

/// The host keys to accept: a line for each, as in a `.pub` file, as `ssh-keyscan` prints it, or
/// as a `SHA256:` fingerprint.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pin(Vec<Accepted>);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Accepted {
    Key(PublicKey),
    Fingerprint(Fingerprint),
}

impl Pin {
    pub(crate) fn of(key: PublicKey) -> Self {
        Self(vec![Accepted::Key(key.key_data().clone().into())])
    }

    /// The keys that a file in OpenSSH's `known_hosts` format has for a host, if any.
    pub fn listed_in(file: &Path, host: &str) -> Result<Option<Self>> {
        let target = Target { host: host.into(), port: 22, ..Target::default() };
        let keys = KnownHost::new(&target, file)?.keys()?;
        let accepted = Vec::from_iter(keys.into_iter().flat_map(|key| Self::of(key).0));
        Ok((!accepted.is_empty()).then_some(Self(accepted)))
    }

    pub(crate) fn algorithms(&self) -> Vec<Algorithm> {
        let algorithm = |accepted: &Accepted| match accepted {
            Accepted::Key(key) => Some(key.algorithm()),
            Accepted::Fingerprint(_) => None,
        };
        self.0.iter().filter_map(algorithm).collect()
    }

    pub(crate) fn check(&self, shown: &PublicKey, target: &str) -> Result<()> {
        let fits = |accepted: &Accepted| match accepted {
            Accepted::Key(key) => key.key_data() == shown.key_data(),
            Accepted::Fingerprint(print) => shown.fingerprint(print.algorithm()) == *print,
        };
        if self.0.iter().any(fits) {
            return Ok(());
        }
        let refusal = HostKeyRefusal::Unexpected {
            target: target.into(),
            fingerprint: shown.fingerprint(HashAlg::Sha256).to_string(),
            key: Self::of(shown.clone()).to_string(),
        };
        Err(refusal.into())
    }
}

impl FromStr for Pin {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |line: &str| {
            let words: Vec<_> = line.split_whitespace().collect();
            let key = words.windows(2).find_map(|it| PublicKey::from_openssh(&it.join(" ")).ok());
            key.map(Accepted::Key).or_else(|| line.parse().ok().map(Accepted::Fingerprint))
        };
        let lines = slipway_input::text(text).lines().map(str::trim);
        let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
        let accepted: Option<Vec<_>> = lines.map(parse).collect();
        // The text is not quoted, since it may be a private key given by mistake.
        accepted.filter(|it| !it.is_empty()).map(Self).ok_or_else(|| {
            Error::invalid(
                "this is not an SSH host key; write it as \"ssh-ed25519 AAAA...\" or \"SHA256:...\"",
            )
        })
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = |accepted: &Accepted| match accepted {
            Accepted::Key(key) => key.to_openssh().map_err(|_| fmt::Error),
            Accepted::Fingerprint(print) => Ok(print.to_string()),
        };
        f.write_str(&self.0.iter().map(line).collect::<Result<Vec<_>, _>>()?.join("\n"))
    }
}
