//! Trust on first use, kept in OpenSSH's file. russh's own check is not used: it takes a key of
//! another type for a new host, and knows neither wildcards nor `@revoked`.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use aws_lc_rs::hmac;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::{Algorithm, HashAlg, PublicKey};
use slipway_api::{Error, Kind, Result};
use wildmatch::WildMatch;

use crate::failure::failed;
use crate::{HostKeyRefusal, Target};

/// Parallel first connections to one host must agree on its key, and record it once.
static CHECKING: Mutex<()> = Mutex::new(());

/// What the file says about one host.
pub(crate) struct KnownHost {
    file: PathBuf,
    name: String,
}

impl KnownHost {
    pub(crate) fn new(target: &Target, file: &Path) -> Result<Self> {
        let host = target.host.to_ascii_lowercase();
        // Other characters would be patterns or separators in the file.
        let plain = |it: char| it.is_ascii_alphanumeric() || ".-_:%".contains(it);
        if host.is_empty() || !host.chars().all(plain) {
            return Err(Error::invalid(format!("{host:?} is not a host name or an IP address")));
        }
        let name = if target.port == 22 { host } else { format!("[{host}]:{}", target.port) };
        Ok(Self { file: file.to_owned(), name })
    }

    pub(crate) fn algorithms(&self) -> Result<Vec<Algorithm>> {
        Ok(trusted(&self.entries(&self.read()?)).map(|(_, key)| key.algorithm()).collect())
    }

    /// Without those that are revoked.
    pub(crate) fn keys(&self) -> Result<Vec<PublicKey>> {
        let entries = self.entries(slipway_input::text(&self.read()?));
        let revoked = entries.iter().filter(|(_, it)| it.marker() == Some(&Marker::Revoked));
        let revoked = Vec::from_iter(revoked.map(|(_, it)| it.public_key().key_data()));
        let keys = trusted(&entries).map(|(_, key)| key);
        Ok(keys.filter(|it| !revoked.contains(&it.key_data())).cloned().collect())
    }

    pub(crate) fn check(&self, key: &PublicKey) -> Result<()> {
        let _alone = CHECKING.lock().unwrap_or_else(PoisonError::into_inner);
        let text = self.read()?;
        let entries = self.entries(&text);
        let (name, file) = (self.name.clone(), self.file.clone());
        let is_this = |other: &PublicKey| other.key_data() == key.key_data();
        let revokes =
            |it: &Entry| it.marker() == Some(&Marker::Revoked) && is_this(it.public_key());
        if let Some(&(line, _)) = entries.iter().find(|(_, entry)| revokes(entry)) {
            return Err(HostKeyRefusal::Revoked { name, file, line }.into());
        }
        if trusted(&entries).any(|(_, other)| is_this(other)) {
            return Ok(());
        }
        let fingerprint = key.fingerprint(HashAlg::Sha256).to_string();
        if let Some((line, _)) = trusted(&entries).next() {
            return Err(HostKeyRefusal::Changed { name, fingerprint, file, line }.into());
        }
        let start = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        key.to_openssh()
            .map_err(io::Error::other)
            .and_then(|key| append(&file, &format!("{start}{name} {key}\n")))
            .map_err(|cause| self.unusable(cause))?;
        tracing::info!("recorded the SSH host key of {name}, {fingerprint}");
        Ok(())
    }

    fn read(&self) -> Result<String> {
        match fs::read(&self.file) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(String::new()),
            Err(cause) => Err(self.unusable(cause)),
        }
    }

    fn unusable(&self, cause: io::Error) -> Error {
        let what = format!("cannot read or update the SSH host keys in {}", self.file.display());
        failed(Kind::Invalid, what, cause.into())
    }

    /// This host's lines, with their numbers. As in OpenSSH, a line that does not parse is skipped.
    fn entries(&self, text: &str) -> Vec<(usize, Entry)> {
        (1..)
            .zip(text.lines())
            .filter(|(_, line)| !line.trim_start().starts_with('#'))
            .filter_map(|(number, line)| Some((number, line.parse::<Entry>().ok()?)))
            .filter(|(_, entry)| self.is_named_by(entry.host_patterns()))
            .collect()
    }

    fn is_named_by(&self, patterns: &HostPatterns) -> bool {
        match patterns {
            HostPatterns::HashedName { salt, hash } => {
                let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt);
                hmac::verify(&key, self.name.as_bytes(), hash).is_ok()
            }
            HostPatterns::Patterns(patterns) => {
                let fits = |it: &str| WildMatch::new(&it.to_ascii_lowercase()).matches(&self.name);
                patterns.iter().any(|it| fits(it))
                    && !patterns.iter().filter_map(|it| it.strip_prefix('!')).any(fits)
            }
        }
    }
}

fn trusted(entries: &[(usize, Entry)]) -> impl Iterator<Item = (usize, &PublicKey)> {
    let plain = entries.iter().filter(|(_, entry)| entry.marker().is_none());
    plain.map(|(line, entry)| (*line, entry.public_key()))
}

fn append(file: &Path, line: &str) -> io::Result<()> {
    let (mut folders, mut options) = (DirBuilder::new(), File::options());
    #[cfg(unix)]
    {
        use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
        folders.mode(0o700);
        options.mode(0o600);
    }
    if let Some(folder) = file.parent() {
        folders.recursive(true).create(folder)?;
    }
    options.create(true).append(true).open(file)?.write_all(line.as_bytes())
}
