use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use secrecy::SecretString;

use crate::{Dial, Pin, SshAgent};

/// A host and the ways to log in to it. They are tried in this order: key, agent, password.
#[derive(Debug, Clone, Default)]
pub struct Target {
    /// A name, or an address without brackets.
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<SecretString>,
    /// The text of an Ed25519, ECDSA or RSA key.
    pub private_key: Option<SecretString>,
    pub passphrase: Option<SecretString>,
    /// An OpenSSH certificate for `private_key`.
    pub certificate: Option<String>,
    pub agent: Option<SshAgent>,
    /// Sent only if sudo asks for one.
    pub sudo_password: Option<SecretString>,
    pub socks5: Option<Socks5>,
    /// A host that makes the connection, and resolves the name. It comes before `socks5`.
    pub bastion: Option<Arc<dyn Dial>>,
    pub trust: Trust,
}

/// Which host key is accepted.
#[derive(Debug, Clone, Default)]
pub enum Trust {
    /// Any. The caller records the session's `host_key`, and pins it next time.
    #[default]
    FirstUse,
    Pinned(Pin),
    /// A file in OpenSSH's format. A host that it does not list is added on first use.
    KnownHosts(PathBuf),
}

/// A proxy, which also resolves the host's name.
#[derive(Debug, Clone)]
pub struct Socks5 {
    /// `host:port`
    pub server: String,
    pub username: Option<String>,
    pub password: Option<SecretString>,
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { user, host, port, .. } = self;
        if host.contains(':') {
            write!(f, "{user}@[{host}]:{port}")
        } else {
            write!(f, "{user}@{host}:{port}")
        }
    }
}
