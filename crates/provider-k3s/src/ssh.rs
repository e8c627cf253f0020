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
            /// The SSH port. Defaults to 22, unless a node inherits a port from the provider's
            /// `ssh`.
            #[tf(range = 1..=65535)]
            port: Option<u32>,
            /// The user to log in as. Defaults to `root`, unless it is inherited: a node inherits
            /// from the provider's `ssh`, and a bastion from the node.
            user: Option<String>,
            /// The contents of an Ed25519, ECDSA or RSA private key, not its path. Without it, a
            /// node uses the provider's key, and a bastion uses the node's.
            private_key: Option<SecretString>,
            /// The passphrase that decrypts `private_key`. Without it, an inherited key comes with
            /// its own passphrase.
            passphrase: Option<SecretString>,
            /// The contents of an OpenSSH certificate for `private_key`. Without it, an inherited
            /// key comes with its own certificate.
            certificate: Option<String>,
            /// The SSH password. It is tried after the private key and the SSH agent. Without it, a
            /// node uses the provider's password, and a bastion uses none.
            password: Option<SecretString>,
            /// Whether to try the keys of the SSH agent at `SSH_AUTH_SOCK`, or of OpenSSH's agent
            /// on Windows. A node inherits it from the provider's `ssh`, and a bastion from the
            /// node. Without it anywhere, the agent is tried only if there is neither a private key
            /// nor a password.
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
    /// The IP address or name of the host. A change makes Slipway connect to the new address, and
    /// does not replace the node. On a `k3s_server` without `address`, it also changes that
    /// address, which restarts k3s and must be listed in the cluster's `servers`.
    pub host: Parsed<K3sAddress>,
    /// The host's public SSH key or its `SHA256:` fingerprint. To accept several, put one on each
    /// line. Without it, the first key that the host presents is recorded, and required from then
    /// on.
    host_key: Option<Parsed<Pin>>,
    /// The password for sudo. It is sent only if sudo asks for one. Defaults to the provider's
    /// `ssh.sudo_password`.
    sudo_password: Option<SecretString>,
    /// A bastion (jump host) to connect through. Without it, the provider's `ssh.bastion` is used,
    /// if there is one.
    bastion: Option<Bastion>,
});

login!(Defaults {
    /// The password for sudo. It is sent only if sudo asks for one.
    sudo_password: Option<SecretString>,
    /// A bastion (jump host) to connect through, for nodes that do not set their own.
    bastion: Option<Bastion>,
});

login!(Bastion {
    /// The IP address or name of the bastion. Slipway logs in to it with the node's user and keys
    /// unless the bastion has its own, but never with the node's password.
    host: Parsed<K3sAddress>,
    /// The bastion's public SSH key or its `SHA256:` fingerprint. To accept several, put one on
    /// each line. Without it, the first key that the bastion presents is recorded, and required
    /// from then on.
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
