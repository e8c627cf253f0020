use std::io;
use std::path::PathBuf;

use slipway_wait::GaveUp;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is complete with its cause. None holds a credential, or a command's arguments.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A setting or argument that cannot work, found before anything is sent.
    #[error("{0}")]
    Invalid(String),
    /// No SSH server answered. A host that is still booting gives this.
    #[error("cannot reach {target} over SSH: {cause}")]
    Unreachable { target: String, cause: String },
    #[error(
        "the SSH host key of {name} has changed: it is now {fingerprint}, which differs from line \
         {line} of {file}. No credential was sent. If the host was reinstalled, run \
         `ssh-keygen -f '{file}' -R '{name}'` and try again; otherwise someone may be \
         intercepting the connection",
        file = file.display()
    )]
    HostKeyChanged { name: String, fingerprint: String, file: PathBuf, line: usize },
    #[error(
        "the SSH host key of {name} is revoked by line {line} of {}; give the host a new key",
        file.display()
    )]
    HostKeyRevoked { name: String, file: PathBuf, line: usize },
    #[error(
        "the SSH host key of {target} is not the expected one: it is {fingerprint}, in full \
         \"{key}\". No credential was sent"
    )]
    UnexpectedHostKey { target: String, fingerprint: String, key: String },
    #[error("cannot become root on {target}: {cause}")]
    Sudo { target: String, cause: String },
    #[error("cannot read or update the SSH host keys in {}: {cause}", file.display())]
    KnownHosts { file: PathBuf, cause: io::Error },
    #[error("cannot log in to {target} over SSH: {}", reasons.join("; "))]
    Denied { target: String, reasons: Vec<String> },
    /// The command gave no exit status, so it may or may not have done its work.
    #[error("`{program}` did not finish on {target}: {cause}")]
    Command { target: String, program: String, cause: String },
    #[error("cannot write {path} on {target}: {cause}")]
    Write { target: String, path: String, cause: String },
    #[error(transparent)]
    GaveUp(#[from] GaveUp),
}

/// Why a step failed, before it is known of which command or file.
pub(crate) type Cause = Box<dyn std::error::Error + Send + Sync>;
