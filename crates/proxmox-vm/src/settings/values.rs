use std::ops::RangeInclusive;
use std::path::PathBuf;

use secrecy::SecretString;

use crate::cluster::NodeAddress;

/// What is unset or empty here is taken from the variables named. Each `PROXMOX_VE_` variable may
/// also be spelled `PM_VE_`, and the other `PM_` variables are those of Telmate's provider.
/// An empty `api_token`, `username` or `password` turns its `PROXMOX_VE_` variable off instead.
#[derive(Default)]
pub struct ProxmoxSettings {
    /// `PROXMOX_VE_ENDPOINT`, `PM_API_URL`.
    pub endpoint: Option<String>,
    /// As `USER@REALM!NAME=SECRET`. `PROXMOX_VE_API_TOKEN`.
    pub api_token: Option<SecretString>,
    /// The part of a token before the `=`. `PM_API_TOKEN_ID`.
    pub api_token_id: Option<String>,
    /// The part after it. `PM_API_TOKEN_SECRET`.
    pub api_token_secret: Option<SecretString>,
    /// `PROXMOX_VE_AUTH_TICKET`.
    pub ticket: Option<SecretString>,
    /// `PROXMOX_VE_CSRF_PREVENTION_TOKEN`.
    pub csrf_token: Option<SecretString>,
    /// `PROXMOX_VE_USERNAME`, `PM_USER`.
    pub username: Option<String>,
    /// `PROXMOX_VE_PASSWORD`, `PM_PASS`.
    pub password: Option<SecretString>,
    /// `PROXMOX_VE_OTP`, `PM_OTP`.
    pub otp: Option<SecretString>,
    /// As PEM. `PROXMOX_VE_CA_CERTIFICATE`.
    pub ca_certificate: Option<String>,
    /// `PROXMOX_VE_INSECURE`, `PM_TLS_INSECURE`. A CA certificate overrules both.
    pub insecure: Option<bool>,
    /// Such as `1.2`. `PROXMOX_VE_MIN_TLS`.
    pub min_tls: Option<String>,
    /// Without it: strict, if `PROXMOX_VE_ENDPOINT` is set or `endpoint` is given.
    pub tls_defaults: Option<TlsDefaults>,
    /// `PM_PROXY`, and then the usual proxy variables.
    pub proxy: Option<String>,
    /// `PROXMOX_VE_TMPDIR`.
    pub temp_dir: Option<String>,
    /// Without it, new VMs take the lowest free IDs.
    pub random_ids: Option<RangeInclusive<u32>>,
    pub ssh: Option<NodeSshSettings>,
    pub log: Option<RequestLogSettings>,
}

/// What holds where `insecure` and `min_tls` say nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TlsDefaults {
    /// The certificate is checked, and TLS 1.3 is needed.
    Strict,
    /// Neither, as in Telmate's provider.
    Lax,
}

/// SSH to the nodes. The variables start with `PROXMOX_VE_SSH_`.
#[derive(Default)]
pub struct NodeSshSettings {
    /// `USERNAME`, or else the API's user.
    pub username: Option<String>,
    /// `PASSWORD`, or else the API's password.
    pub password: Option<SecretString>,
    /// `PRIVATE_KEY`.
    pub private_key: Option<SecretString>,
    /// `AGENT`.
    pub agent: Option<bool>,
    /// `AUTH_SOCK`, or else plain `SSH_AUTH_SOCK`.
    pub agent_socket: Option<String>,
    /// `AGENT_FORWARDING`.
    pub agent_forwarding: Option<bool>,
    /// `SOCKS5_SERVER`.
    pub socks5_server: Option<String>,
    /// `SOCKS5_USERNAME`.
    pub socks5_username: Option<String>,
    /// `SOCKS5_PASSWORD`.
    pub socks5_password: Option<SecretString>,
    /// Without it, `~/.ssh/known_hosts`.
    pub known_hosts_file: Option<PathBuf>,
    pub nodes: Vec<NodeAddress>,
    /// Any other node is found by its name in DNS, instead of through the API.
    pub finds_nodes_in_dns: bool,
}

/// A file with a line for each request.
pub struct RequestLogSettings {
    pub path: PathBuf,
    pub only_failures: bool,
    /// The server's errors can repeat what it was sent.
    pub hide_secrets: fn(&str) -> String,
}
