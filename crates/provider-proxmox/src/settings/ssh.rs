use secrecy::SecretString;
use slipway_plugin::Model;
use slipway_proxmox_vm::{NodeAddress, NodeSshSettings};

#[derive(Model, Clone)]
pub(crate) struct Ssh {
    /// The user: root, or one that may run `sudo` without a password. Or `PROXMOX_VE_SSH_USERNAME`,
    /// or else the provider's `username`.
    username: Option<String>,
    /// Its password. Or `PROXMOX_VE_SSH_PASSWORD`, or else the provider's `password`.
    password: Option<SecretString>,
    /// A private key. Or `PROXMOX_VE_SSH_PRIVATE_KEY`.
    private_key: Option<SecretString>,
    /// Whether to log in through the SSH agent. Or `PROXMOX_VE_SSH_AGENT`.
    agent: Option<bool>,
    /// The agent's socket. Or `PROXMOX_VE_SSH_AUTH_SOCK`, or `SSH_AUTH_SOCK`. On Windows, the
    /// default is the pipe of OpenSSH's agent.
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
    /// Where a node's address comes from: its interface with a gateway, or its name in DNS.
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
