//! The login to the nodes.

use secrecy::SecretString;
use slipway_input::{Environment, InvalidFlag};
use slipway_proxmox::ProxmoxCredentials;
use slipway_ssh::{Socks5, SshAgent, Target, Trust};

use super::error::ProxmoxSettingsError;
use super::values::NodeSshSettings;
use super::variables::{exposed, text_or_variable, variables};
use crate::cluster::SshAccess;

/// `None` if nothing names a user. That is an error only for what needs SSH.
pub(super) fn access(
    given: Option<&NodeSshSettings>,
    credentials: &ProxmoxCredentials,
    environment: &Environment,
) -> Result<Option<SshAccess>, ProxmoxSettingsError> {
    let unset = NodeSshSettings::default();
    let ssh = given.unwrap_or(&unset);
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
    let Some(user) = text(&ssh.username, "SSH_USERNAME").or(api_user.map(String::from)) else {
        return Ok(None);
    };
    let usual_file = || Some(environment.home()?.join(".ssh/known_hosts"));
    let known_hosts = match ssh.known_hosts_file.clone().or_else(usual_file) {
        Some(file) => file,
        None if given.is_none() => return Ok(None),
        None => return Err(ProxmoxSettingsError::IncompleteSsh("known_hosts_file")),
    };
    let socket = text(&ssh.agent_socket, "SSH_AUTH_SOCK").map(Into::into);
    let agent = SshAgent::new(socket, environment)
        .forwarded(flag(ssh.agent_forwarding, "SSH_AGENT_FORWARDING")?);
    let target = Target {
        host: String::new(),
        port: 22,
        user,
        password: secret(&ssh.password, "SSH_PASSWORD").or(api_password.cloned()),
        private_key: secret(&ssh.private_key, "SSH_PRIVATE_KEY"),
        agent: flag(ssh.agent, "SSH_AGENT")?.then_some(agent),
        socks5: text(&ssh.socks5_server, "SSH_SOCKS5_SERVER").map(|server| Socks5 {
            server,
            username: text(&ssh.socks5_username, "SSH_SOCKS5_USERNAME"),
            password: secret(&ssh.socks5_password, "SSH_SOCKS5_PASSWORD"),
        }),
        trust: Trust::KnownHosts(known_hosts),
        ..Target::default()
    };
    Ok(Some(SshAccess { target, nodes: ssh.nodes.clone(), by_name: ssh.finds_nodes_in_dns }))
}
