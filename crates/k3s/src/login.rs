//! How a host is logged in to: by its own settings, and then by the defaults.

use std::str::FromStr;

use secrecy::{ExposeSecret, SecretString};
use slipway_api::{Error, Result};
use slipway_input::Environment;
use slipway_ssh::{Pin, SshAgent, Target, Trust};

use crate::K3sAddress;

#[derive(Clone, Default)]
pub struct SshCredentials {
    pub port: Option<u16>,
    pub user: Option<String>,
    pub private_key: Option<SecretString>,
    pub passphrase: Option<SecretString>,
    pub certificate: Option<String>,
    pub password: Option<SecretString>,
    /// By default, the agent is tried only if there is no other way to log in.
    pub agent: Option<bool>,
}

/// A host or a bastion.
#[derive(Clone, PartialEq)]
pub struct SshEndpoint {
    pub address: K3sAddress,
    /// Without it, the first key seen is recorded and enforced.
    pub host_key: Option<Pin>,
    pub credentials: SshCredentials,
}

#[derive(Clone)]
pub struct SshSpec {
    pub host: SshEndpoint,
    pub sudo_password: Option<SecretString>,
    pub bastion: Option<SshEndpoint>,
}

/// What an [`SshSpec`] leaves out.
#[derive(Clone, Default)]
pub struct SshDefaults {
    pub credentials: SshCredentials,
    pub sudo_password: Option<SecretString>,
    pub bastion: Option<SshEndpoint>,
    /// Says where the agent is.
    pub environment: Environment,
}

/// The keys that were shown at a login.
#[derive(Clone, Default)]
pub struct HostKeys {
    pub host: Option<String>,
    /// After the bastion's name.
    pub bastion: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Login {
    pub target: Target,
    pub bastion: Option<Target>,
}

fn exposed(secret: &Option<SecretString>) -> Option<&str> {
    secret.as_ref().map(ExposeSecret::expose_secret)
}

impl PartialEq for SshCredentials {
    fn eq(&self, other: &Self) -> bool {
        let Self { port, user, private_key, passphrase, certificate, password, agent } = self;
        (port, user, certificate, agent)
            == (&other.port, &other.user, &other.certificate, &other.agent)
            && [private_key, passphrase, password].map(exposed)
                == [&other.private_key, &other.passphrase, &other.password].map(exposed)
    }
}

impl PartialEq for SshSpec {
    fn eq(&self, other: &Self) -> bool {
        let Self { host, sudo_password, bastion } = self;
        (host, exposed(sudo_password), bastion)
            == (&other.host, exposed(&other.sudo_password), &other.bastion)
    }
}

impl SshSpec {
    /// Tells its host from any other, also from one that has the same address at another port or
    /// behind another bastion.
    pub(crate) fn machine(&self) -> String {
        let port = self.host.credentials.port.filter(|port| *port != 22);
        let port = port.map(|port| format!(", port {port}")).unwrap_or_default();
        let bastion = self.bastion.as_ref().map(|it| format!(", behind {}", it.address));
        format!("{}{port}{}", self.host.address, bastion.unwrap_or_default())
    }
}

impl SshCredentials {
    fn or(self, fallback: Self) -> Self {
        // A passphrase and a certificate belong to one key.
        let key = if self.private_key.is_some() { self.clone() } else { fallback.clone() };
        Self {
            private_key: key.private_key,
            passphrase: self.passphrase.or(key.passphrase),
            certificate: self.certificate.or(key.certificate),
            port: self.port.or(fallback.port),
            user: self.user.or(fallback.user),
            password: self.password.or(fallback.password),
            agent: self.agent.or(fallback.agent),
        }
    }
}

impl SshEndpoint {
    fn target(
        &self,
        fallback: SshCredentials,
        recorded_key: Option<&str>,
        environment: &Environment,
    ) -> Result<Target> {
        let pin = match &self.host_key {
            Some(pin) => Some(pin.clone()),
            None => recorded_key.map(str::parse).transpose()?,
        };
        let login = self.credentials.clone().or(fallback);
        let has_other_way = login.private_key.is_some() || login.password.is_some();
        Ok(Target {
            host: self.address.to_string(),
            port: login.port.unwrap_or(22),
            user: login.user.unwrap_or("root".into()),
            agent: login.agent.unwrap_or(!has_other_way).then(|| SshAgent::new(None, environment)),
            password: login.password,
            private_key: login.private_key,
            passphrase: login.passphrase,
            certificate: login.certificate,
            trust: pin.map_or(Trust::FirstUse, Trust::Pinned),
            ..Target::default()
        })
    }
}

impl SshSpec {
    pub(crate) fn login(&self, defaults: &SshDefaults, recorded: &HostKeys) -> Result<Login> {
        let through = |bastion: &SshEndpoint| {
            let of_host = self.host.credentials.clone().or(defaults.credentials.clone());
            let name = format!("{} ", bastion.address);
            let key = recorded.bastion.as_deref().and_then(|it| it.strip_prefix(&name));
            bastion.target(
                SshCredentials { port: None, password: None, ..of_host },
                key,
                &defaults.environment,
            )
        };
        let bastion = self.bastion.as_ref().or(defaults.bastion.as_ref());
        let bastion = bastion.map(through).transpose()?;
        let target = Target {
            sudo_password: self.sudo_password.clone().or(defaults.sudo_password.clone()),
            ..self.host.target(
                defaults.credentials.clone(),
                recorded.host.as_deref(),
                &defaults.environment,
            )?
        };
        Ok(Login { target, bastion })
    }
}

/// Reads `[user@]host[:port]`.
impl FromStr for SshSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let url = url::Url::parse(&format!("ssh://{}", text.trim())).ok();
            let url = url.filter(|url| url.password().is_none() && url.path().is_empty())?;
            let user = Some(url.username().to_owned()).filter(|user| !user.is_empty());
            let credentials = SshCredentials { port: url.port(), user, ..Default::default() };
            Some(SshEndpoint {
                address: url.host_str()?.parse().ok()?,
                host_key: None,
                credentials,
            })
        };
        match parse() {
            Some(host) => Ok(Self { host, sudo_password: None, bastion: None }),
            None => Err(Error::invalid(
                "Expected a host to log in to: `192.0.2.11`, or `k3s@192.0.2.11:22`.",
            )),
        }
    }
}
