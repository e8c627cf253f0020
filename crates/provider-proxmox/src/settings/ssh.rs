use secrecy::SecretString;
use slipway_plugin::Model;
use slipway_proxmox_vm::{NodeAddress, NodeSshSettings};

#[derive(Model, Clone)]
pub(crate) struct Ssh {
    /// The SSH user: `root`, or a user who may run `sudo` without a password. Defaults to the
    /// environment variable `PROXMOX_VE_SSH_USERNAME`, and then to the provider's `username`.
    username: Option<String>,
    /// The password of the SSH user. Defaults to the environment variable
    /// `PROXMOX_VE_SSH_PASSWORD`, and then to the provider's `password`.
    password: Option<SecretString>,
    /// The content of the SSH user's private key. Defaults to the environment variable
    /// `PROXMOX_VE_SSH_PRIVATE_KEY`.
    private_key: Option<SecretString>,
    /// Whether to authenticate through the SSH agent. Defaults to the environment variable
    /// `PROXMOX_VE_SSH_AGENT`.
    agent: Option<bool>,
    /// The path of the SSH agent's socket. Defaults to the environment variable
    /// `PROXMOX_VE_SSH_AUTH_SOCK`, then to `SSH_AUTH_SOCK`, and on Windows to the named pipe of
    /// OpenSSH's agent.
    agent_socket: Option<String>,
    /// Whether to forward the SSH agent to the node. Defaults to the environment variable
    /// `PROXMOX_VE_SSH_AGENT_FORWARDING`.
    agent_forwarding: Option<bool>,
    /// A SOCKS5 proxy for SSH connections, as `HOST:PORT`. Defaults to the environment variable
    /// `PROXMOX_VE_SSH_SOCKS5_SERVER`.
    socks5_server: Option<String>,
    /// The user name for the SOCKS5 proxy. Defaults to the environment variable
    /// `PROXMOX_VE_SSH_SOCKS5_USERNAME`.
    socks5_username: Option<String>,
    /// The password for the SOCKS5 proxy. Defaults to the environment variable
    /// `PROXMOX_VE_SSH_SOCKS5_PASSWORD`.
    socks5_password: Option<SecretString>,
    /// The file in which each node's SSH host key is recorded on the first connection. Later
    /// connections are checked against it. Defaults to `~/.ssh/known_hosts`.
    known_hosts_file: Option<String>,
    /// How the provider finds a node's SSH address: `api` uses the node's network interface that
    /// has a gateway, and `dns` resolves the node's name.
    #[tf(default = "api", one_of = &["api", "dns"])]
    node_address_source: String,
    /// The SSH address of one node, which overrides `node_address_source` for that node.
    #[tf(block, key = "name")]
    node: Vec<SshNode>,
}

#[derive(Model, Clone)]
struct SshNode {
    /// The name of the node in the Proxmox cluster.
    name: String,
    /// The host name or IP address at which the node accepts SSH connections.
    address: String,
    /// The node's SSH port.
    #[tf(default = 22, range = 1..=65_535)]
    port: u32,
}

impl From<Ssh> for NodeSshSettings {
    fn from(ssh: Ssh) -> Self {
        let address = |node: SshNode| NodeAddress {
            name: node.name,
            host: node.address,
            port: node.port as u16,
        };
        Self {
            username: ssh.username,
            password: ssh.password,
            private_key: ssh.private_key,
            agent: ssh.agent,
            agent_socket: ssh.agent_socket,
            agent_forwarding: ssh.agent_forwarding,
            socks5_server: ssh.socks5_server,
            socks5_username: ssh.socks5_username,
            socks5_password: ssh.socks5_password,
            known_hosts_file: ssh.known_hosts_file.map(Into::into),
            nodes: ssh.node.into_iter().map(address).collect(),
            finds_nodes_in_dns: ssh.node_address_source == "dns",
        }
    }
}
