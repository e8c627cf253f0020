use std::path::PathBuf;

use slipway_api::{Error, Kind};

/// The cause of an error of [`Kind::Untrusted`].
#[derive(Debug, thiserror::Error)]
pub enum HostKeyRefusal {
    #[error(
        "the SSH host key of {name} has changed: it is now {fingerprint}, which differs from line \
         {line} of {file}. No credential was sent. If the host was reinstalled, run \
         `ssh-keygen -f '{file}' -R '{name}'` and try again; otherwise someone may be \
         intercepting the connection",
        file = file.display()
    )]
    Changed { name: String, fingerprint: String, file: PathBuf, line: usize },
    #[error(
        "the SSH host key of {name} is revoked by line {line} of {}; give the host a new key",
        file.display()
    )]
    Revoked { name: String, file: PathBuf, line: usize },
    #[error(
        "the SSH host key of {target} is not the expected one: the host presented {fingerprint}, \
         in full \"{key}\". No credential was sent"
    )]
    Unexpected { target: String, fingerprint: String, key: String },
}

impl From<HostKeyRefusal> for Error {
    fn from(refusal: HostKeyRefusal) -> Self {
        Self::from_cause(Kind::Untrusted, refusal)
    }
}

/// Why a step failed, before it is known of which command or file.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(crate) fn failed(kind: Kind, what: String, cause: Cause) -> Error {
    Error::new(kind, format!("{what}: {cause}")).with_cause(cause)
}
