//! The login to the nodes.

use secrecy::SecretString;
use slipway_input::{Environment, InvalidFlag};
use slipway_proxmox::ProxmoxCredentials;
use slipway_ssh::{Socks5, SshAgent, Target, Trust};

use super::error::ProxmoxSettingsError;
use super::values::NodeSshSettings;
use super::variables::{exposed, text_or_variable, variables};
use crate::cluster::SshAccess;

pub(super) fn access(
    ssh: &NodeSshSettings,
    credentials: &ProxmoxCredentials,
    environment: &Environment,
) -> Result<SshAccess, ProxmoxSettingsError> {
    let text = |given: &Option<String>, name| text_or_variable(given.as_deref(), name, environment);
    let secret = |given: &Option<SecretString>, name| {
        text_or_variable(exposed(given), name, environment).map(SecretString::from)
    };
    let flag = |given: Option<bool>, name| {
        Ok::<_, InvalidFlag>(given.or(environment.flag(&variables(name))?) == Some(true))
    };
    let (api_user, api_password) = match credentials {
        ProxmoxCredentials::Password { username, password, .. } => {
            (username.split('@').next(), Some(password))
        }
        _ => (None, None),
    };
    let socket = text(&ssh.agent_socket, "SSH_AUTH_SOCK").map(Into::into);
    let agent = SshAgent::new(socket, environment)
        .forwarded(flag(ssh.agent_forwarding, "SSH_AGENT_FORWARDING")?);
    let target = Target {
        host: String::new(),
        port: 22,
        user: text(&ssh.username, "SSH_USERNAME")
            .or(api_user.map(String::from))
            .ok_or(ProxmoxSettingsError::IncompleteSsh("username"))?,
        password: secret(&ssh.password, "SSH_PASSWORD").or(api_password.cloned()),
        private_key: secret(&ssh.private_key, "SSH_PRIVATE_KEY"),
        agent: flag(ssh.agent, "SSH_AGENT")?.then_some(agent),
        socks5: text(&ssh.socks5_server, "SSH_SOCKS5_SERVER").map(|server| Socks5 {
            server,
            username: text(&ssh.socks5_username, "SSH_SOCKS5_USERNAME"),
            password: secret(&ssh.socks5_password, "SSH_SOCKS5_PASSWORD"),
        }),
        trust: (ssh.known_hosts_file.clone())
            .or_else(|| Some(environment.home()?.join(".ssh/known_hosts")))
            .map(Trust::KnownHosts)
            .ok_or(ProxmoxSettingsError::IncompleteSsh("known_hosts_file"))?,
        ..Target::default()
    };
    Ok(SshAccess { target, nodes: ssh.nodes.clone(), by_name: ssh.finds_nodes_in_dns })
}
