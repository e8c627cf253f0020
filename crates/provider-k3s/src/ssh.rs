//! The `ssh` arguments of a node and of the provider.

use secrecy::SecretString;
use slipway_k3s::{K3sAddress, SshCredentials, SshDefaults, SshEndpoint, SshSpec};
use slipway_plugin::{Diagnostic, Model, Parsed, Result};
use slipway_ssh::Pin;

/// Declares a model with the fields that every login has, after its own.
macro_rules! login {
    ($(#[$meta:meta])* $name:ident { $($own:tt)* }) => {
        $(#[$meta])*
        #[derive(Model, Clone)]
        pub struct $name {
            $($own)*
            /// 22 by default.
            #[tf(range = 1..=65535)]
            port: Option<u32>,
            /// `root` by default.
            user: Option<String>,
            /// The text of an Ed25519, ECDSA or RSA key.
            private_key: Option<SecretString>,
            /// Opens `private_key`.
            passphrase: Option<SecretString>,
            /// The text of an OpenSSH certificate for `private_key`.
            certificate: Option<String>,
            /// Tried after the key and the agent.
            password: Option<SecretString>,
            /// Whether to try the keys of the agent at `SSH_AUTH_SOCK`, or of OpenSSH's agent on
            /// Windows. By default, only if there is no other way to log in.
            agent: Option<bool>,
        }

        impl $name {
            fn credentials(&self) -> SshCredentials {
                SshCredentials {
                    port: self.port.and_then(|port| port.try_into().ok()),
                    user: self.user.clone(),
                    private_key: self.private_key.clone(),
                    passphrase: self.passphrase.clone(),
                    certificate: self.certificate.clone(),
                    password: self.password.clone(),
                    agent: self.agent,
                }
            }
        }
    };
}

login!(Ssh {
    /// The host's address or name.
    pub host: Parsed<K3sAddress>,
    /// The host's public key or its `SHA256:` fingerprint; several may have a line each. Without
    /// it, the first key seen is recorded and enforced.
    host_key: Option<Parsed<Pin>>,
    /// Sent only if sudo asks for one.
    sudo_password: Option<SecretString>,
    /// A host to connect through.
    bastion: Option<Bastion>,
});

login!(Defaults {
    /// Sent only if sudo asks for one.
    sudo_password: Option<SecretString>,
    /// A host to connect through.
    bastion: Option<Bastion>,
});

login!(Bastion {
    /// Its address or name. It takes the node's user and keys unless it has its own, but never
    /// the node's password.
    host: Parsed<K3sAddress>,
    /// As for a node.
    host_key: Option<Parsed<Pin>>,
});

impl From<&Bastion> for SshEndpoint {
    fn from(bastion: &Bastion) -> Self {
        let host_key = bastion.host_key.clone().map(|it| it.0);
        Self { address: bastion.host.0.clone(), host_key, credentials: bastion.credentials() }
    }
}

impl From<&Defaults> for SshDefaults {
    fn from(defaults: &Defaults) -> Self {
        Self {
            credentials: defaults.credentials(),
            sudo_password: defaults.sudo_password.clone(),
            bastion: defaults.bastion.as_ref().map(Into::into),
            ..Self::default()
        }
    }
}

impl From<&Ssh> for SshSpec {
    fn from(ssh: &Ssh) -> Self {
        let host_key = ssh.host_key.clone().map(|it| it.0);
        Self {
            host: SshEndpoint {
                address: ssh.host.0.clone(),
                host_key,
                credentials: ssh.credentials(),
            },
            sudo_password: ssh.sudo_password.clone(),
            bastion: ssh.bastion.as_ref().map(Into::into),
        }
    }
}

impl Ssh {
    pub fn from_import_id(id: &str) -> Result<Self> {
        let SshSpec { host, .. } =
            id.parse().map_err(|error| Diagnostic::error("Invalid import ID", error))?;
        Self::from_fields([
            Self::HOST.encode(&Parsed(host.address)),
            Self::PORT.encode(&host.credentials.port.map(Into::into)),
            Self::USER.encode(&host.credentials.user),
        ])
    }
}
