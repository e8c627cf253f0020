//! How a node is logged in to: its own settings, and then the provider's.

use secrecy::SecretString;
use slipway_k3s::{Address, Login};
use slipway_plugin::{Diagnostic, Model, Parsed, Result};
use slipway_ssh::{Agent, Pin, Target, Trust};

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
            /// Whether to try the keys of the agent at `SSH_AUTH_SOCK`. By default, only if there
            /// is no other way to log in.
            agent: Option<bool>,
        }
    };
}

login!(Credentials {});

login!(Ssh {
    /// The host's address or name.
    pub host: Parsed<Address>,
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
    host: Parsed<Address>,
    /// As for a node.
    host_key: Option<Parsed<Pin>>,
});

/// The keys that were seen at the first login. The bastion's starts with the bastion's name.
#[derive(Default)]
pub struct Recorded<'a> {
    pub host: Option<&'a str>,
    pub bastion: Option<&'a str>,
}

impl Credentials {
    fn of(login: &impl Model) -> Self {
        Self::from_object(&login.to_object()).expect("every login has these fields")
    }

    fn or(self, fallback: Self) -> Self {
        // A passphrase and a certificate belong to one key.
        let (key, other) = match self.private_key {
            Some(_) => (self.clone(), self.clone()),
            None => (fallback.clone(), self.clone()),
        };
        Self {
            private_key: key.private_key,
            passphrase: other.passphrase.or(key.passphrase),
            certificate: other.certificate.or(key.certificate),
            port: self.port.or(fallback.port),
            user: self.user.or(fallback.user),
            password: self.password.or(fallback.password),
            agent: self.agent.or(fallback.agent),
        }
    }

    fn target(self, host: &Address, pin: Option<Pin>) -> Target {
        let has_other_way = self.private_key.is_some() || self.password.is_some();
        Target {
            host: host.to_string(),
            port: self.port.and_then(|port| port.try_into().ok()).unwrap_or(22),
            user: self.user.unwrap_or("root".into()),
            agent: self.agent.unwrap_or(!has_other_way).then(Agent::default),
            password: self.password,
            private_key: self.private_key,
            passphrase: self.passphrase,
            certificate: self.certificate,
            trust: pin.map_or(Trust::FirstUse, Trust::Pinned),
            ..Target::default()
        }
    }
}

impl Ssh {
    /// Reads the ID of an import.
    pub fn from_id(id: &str) -> Result<Self> {
        let parse = || {
            let url = url::Url::parse(&format!("ssh://{}", id.trim())).ok();
            let url = url.filter(|url| url.password().is_none() && url.path().is_empty())?;
            let user = Some(url.username().to_owned()).filter(|user| !user.is_empty());
            Self::from_fields([
                Self::HOST.encode(&Parsed(url.host_str()?.parse().ok()?)),
                Self::PORT.encode(&url.port().map(Into::into)),
                Self::USER.encode(&user),
            ])
            .ok()
        };
        parse().ok_or_else(|| {
            let detail = "Expected a host to log in to: `192.0.2.11`, or `k3s@192.0.2.11:22`.";
            Diagnostic::error("Invalid import ID", detail)
        })
    }

    pub fn login(&self, defaults: Option<&Defaults>, recorded: &Recorded<'_>) -> Result<Login> {
        let pin = |given: &Option<Parsed<Pin>>, recorded: Option<&str>| match given {
            Some(Parsed(pin)) => Ok(Some(pin.clone())),
            None => recorded.map(str::parse).transpose().map_err(Diagnostic::invalid),
        };
        let mut credentials = Credentials::of(self);
        if let Some(defaults) = defaults {
            credentials = credentials.or(Credentials::of(defaults));
        }
        let through = |bastion: &Bastion| -> Result<Target> {
            let shared = Credentials { port: None, password: None, ..credentials.clone() };
            let known =
                recorded.bastion.and_then(|it| it.strip_prefix(&format!("{} ", bastion.host)));
            let pin = pin(&bastion.host_key, known)?;
            Ok(Credentials::of(bastion).or(shared).target(&bastion.host, pin))
        };
        let bastion = self.bastion.as_ref().or(defaults.and_then(|it| it.bastion.as_ref()));
        let bastion = bastion.map(through).transpose()?;
        let target = Target {
            sudo_password: (self.sudo_password.clone()).or_else(|| defaults?.sudo_password.clone()),
            ..credentials.target(&self.host, pin(&self.host_key, recorded.host)?)
        };
        Ok(Login { target, bastion })
    }
}
