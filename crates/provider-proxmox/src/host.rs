//! SSH to a node, for the two things that the API cannot do.

use std::path::Path;

use secrecy::{ExposeSecret, SecretString};
use slipway_api::{Error, Kind, Result};
use slipway_plugin::{Diagnostic, Model};
use slipway_proxmox::{ProxmoxCredentials, VolumeId};
use slipway_ssh::{Session, Socks5, SshAgent, Target, Trust};
use slipway_wait::Deadline;
use tokio::io::AsyncRead;

use super::Proxmox;
use super::settings::{text_or_variable, variables};
use slipway_plugin::environment;

#[derive(Model, Clone)]
pub struct Ssh {
    /// The user: root, or one that may run `sudo` without a password. Or `PROXMOX_VE_SSH_USERNAME`,
    /// or else the provider's `username`.
    username: Option<String>,
    /// Its password. Or `PROXMOX_VE_SSH_PASSWORD`, or else the provider's `password`.
    password: Option<SecretString>,
    /// A private key. Or `PROXMOX_VE_SSH_PRIVATE_KEY`.
    private_key: Option<SecretString>,
    /// Whether to log in through the SSH agent. Or `PROXMOX_VE_SSH_AGENT`.
    agent: Option<bool>,
    /// The agent's socket. Or `PROXMOX_VE_SSH_AUTH_SOCK`, or `SSH_AUTH_SOCK`.
    agent_socket: Option<String>,
    /// Whether the node may use the agent. Or `PROXMOX_VE_SSH_AGENT_FORWARDING`.
    agent_forwarding: Option<bool>,
    /// A SOCKS5 proxy, as `HOST:PORT`. Or `PROXMOX_VE_SSH_SOCKS5_SERVER`.
    socks5_server: Option<String>,
    /// The proxy's user. Or `PROXMOX_VE_SSH_SOCKS5_USERNAME`.
    socks5_username: Option<String>,
    /// The proxy's password. Or `PROXMOX_VE_SSH_SOCKS5_PASSWORD`.
    socks5_password: Option<SecretString>,
    /// The file in which a node's host key is recorded on first use, and checked from then on.
    /// It is `~/.ssh/known_hosts` unless set.
    known_hosts_file: Option<String>,
    /// Where a node's address comes from: the cluster's own record, or the node's name in DNS.
    #[tf(default = "api", one_of = &["api", "dns"])]
    node_address_source: String,
    /// Addresses that take the place of those.
    #[tf(block, key = "name")]
    node: Vec<SshNode>,
}

#[derive(Model, Clone)]
struct SshNode {
    /// The node's name in the cluster.
    name: String,
    /// Its host name or IP address.
    address: String,
    /// Its SSH port.
    #[tf(default = 22, range = 1..=65_535)]
    port: u32,
}

pub struct Access {
    /// With no host yet.
    target: Target,
    nodes: Vec<SshNode>,
    by_name: bool,
}

impl Access {
    pub fn new(ssh: &Ssh, credentials: &ProxmoxCredentials) -> slipway_plugin::Result<Self> {
        let text = |written: &Option<String>, name| text_or_variable(written.as_deref(), name);
        let secret = |written: &Option<SecretString>, name| {
            text_or_variable(written.as_ref().map(ExposeSecret::expose_secret), name)
                .map(SecretString::from)
        };
        let flag = |written: Option<bool>, name| {
            Ok::<_, Diagnostic>(written.or(environment::flag(&variables(name))?) == Some(true))
        };
        let (api_user, api_password) = match credentials {
            ProxmoxCredentials::Password { username, password, .. } => {
                (username.split('@').next(), Some(password))
            }
            _ => (None, None),
        };
        let lacking = |what: &str| {
            Diagnostic::error("Incomplete `ssh` block", format!("Set `{what}` in it."))
        };
        let agent = SshAgent::new(
            text(&ssh.agent_socket, "SSH_AUTH_SOCK").map(Into::into),
            &slipway_input::Environment::of_process(),
        )
        .forwarded(flag(ssh.agent_forwarding, "SSH_AGENT_FORWARDING")?);
        let target = Target {
            host: String::new(),
            port: 22,
            user: text(&ssh.username, "SSH_USERNAME")
                .or(api_user.map(String::from))
                .ok_or_else(|| lacking("username"))?,
            password: secret(&ssh.password, "SSH_PASSWORD").or(api_password.cloned()),
            private_key: secret(&ssh.private_key, "SSH_PRIVATE_KEY"),
            agent: flag(ssh.agent, "SSH_AGENT")?.then_some(agent),
            socks5: text(&ssh.socks5_server, "SSH_SOCKS5_SERVER").map(|server| Socks5 {
                server,
                username: text(&ssh.socks5_username, "SSH_SOCKS5_USERNAME"),
                password: secret(&ssh.socks5_password, "SSH_SOCKS5_PASSWORD"),
            }),
            trust: (ssh.known_hosts_file.as_ref().map(Into::into))
                .or_else(|| Some(std::env::home_dir()?.join(".ssh/known_hosts")))
                .map(Trust::KnownHosts)
                .ok_or_else(|| lacking("known_hosts_file"))?,
            ..Target::default()
        };
        Ok(Self { target, nodes: ssh.node.clone(), by_name: ssh.node_address_source == "dns" })
    }
}

pub struct Host {
    session: Session,
    node: String,
}

fn failed(node: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(Kind::Refused, format!("over SSH to {node}: {cause}"))
}

impl Proxmox {
    pub async fn host(&self, node: &str, deadline: &Deadline) -> Result<Host> {
        let access =
            self.ssh.as_ref().ok_or_else(|| failed(node, "the provider has no `ssh` block"))?;
        let (host, port) = match access.nodes.iter().find(|known| known.name == node) {
            Some(known) => (known.address.clone(), known.port as u16),
            None if access.by_name => (node.to_owned(), 22),
            None => {
                let unknown =
                    || failed(node, "the cluster has no address for it; add an `ssh.node` block");
                (self.client.node_address(node).await?.ok_or_else(unknown)?, 22)
            }
        };
        let session =
            Session::connect(&Target { host, port, ..access.target.clone() }, deadline).await;
        Ok(Host { session: session.map_err(|cause| failed(node, cause))?, node: node.to_owned() })
    }
}

impl Host {
    /// Runs a command as root, and returns what it printed.
    pub async fn run(&mut self, command: &[&str], deadline: &Deadline) -> Result<String> {
        self.feed(command, tokio::io::empty(), deadline).await
    }

    async fn feed(
        &mut self,
        command: &[&str],
        input: impl AsyncRead + Unpin + Send,
        deadline: &Deadline,
    ) -> Result<String> {
        let output = self.session.run_as_root(command, input, deadline).await;
        match output.map_err(|cause| failed(&self.node, cause))? {
            output if output.status == 0 => Ok(output.stdout),
            output => Err(failed(
                &self.node,
                format!("`{}` failed: {}", command[0], output.stderr.trim()),
            )),
        }
    }

    pub async fn path_of(&mut self, file: &str, deadline: &Deadline) -> Result<String> {
        let printed = self.run(&["pvesm", "path", file], deadline).await?;
        // A login script may print before it.
        let path = printed.lines().next_back().filter(|path| path.starts_with('/'));
        path.map(String::from).ok_or_else(|| failed(&self.node, format!("{file} has no path")))
    }

    pub async fn write(
        &mut self,
        file: &VolumeId,
        from: &Path,
        mode: u32,
        by_sftp: bool,
        deadline: &Deadline,
    ) -> Result<()> {
        let path = self.path_of(&file.to_string(), deadline).await?;
        let input = tokio::fs::File::open(from).await.map_err(|cause| failed(&self.node, cause))?;
        if by_sftp {
            let written = self.session.sftp_write(&path, input, Some(mode), deadline).await;
            return written.map_err(|cause| failed(&self.node, cause));
        }
        // The size shows whether the input ended or was cut off, and the rename keeps a VM that
        // starts meanwhile from reading half a file.
        const SCRIPT: &str = r#"umask 077; part="$1.part"; trap 'rm -f "$part"' EXIT
            cat >"$part" && [ "$(wc -c <"$part")" -eq "$3" ] && chmod "$2" "$part" && mv "$part" "$1""#;
        let size =
            input.metadata().await.map_err(|cause| failed(&self.node, cause))?.len().to_string();
        self.feed(&["sh", "-c", SCRIPT, "sh", &path, &format!("{mode:o}"), &size], input, deadline)
            .await
            .map(drop)
    }
}
