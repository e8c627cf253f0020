//! Reading nodes that another installer has set up. Nothing is written.

use std::net::Ipv4Addr;
use std::path::Path;

use slipway_api::{Error, Result};
use slipway_k3s::{
    FoundK3sHost, K3sAddress, K3sEndpoint, K3sEngine, K3sRole, OwnedHost, SshCredentials,
    SshEndpoint, SshSpec,
};
use slipway_ssh::Pin;
use slipway_wait::Deadline;

/// The user's own way in.
pub struct ImportLogin<'a> {
    pub engine: &'a K3sEngine,
    pub known_hosts: &'a Path,
}

pub struct Reached {
    pub address: Ipv4Addr,
    pub host: OwnedHost,
    pub found: FoundK3sHost,
}

impl ImportLogin<'_> {
    /// `marked_key` is the one in the machine's mark, if it has been a pool's before.
    pub async fn read(
        &self,
        address: Ipv4Addr,
        marked_key: Option<&str>,
        role: K3sRole,
        deadline: &Deadline,
    ) -> Result<Reached> {
        let listed = || Pin::listed_in(self.known_hosts, &address.to_string());
        let Some(key) = marked_key.map_or_else(listed, |it| it.parse().map(Some))? else {
            return Err(Error::refused(format!(
                "{} has no host key for {address}, and no host is trusted on first use. Connect \
                 once with `ssh {address}` and verify the key, or set `ssh.known_hosts_file`",
                self.known_hosts.display()
            )));
        };
        let (host_key, credentials) = (Some(key), SshCredentials::default());
        let endpoint = SshEndpoint { address: address.to_string().parse()?, host_key, credentials };
        let host = self.engine.owned_host(&SshSpec {
            host: endpoint,
            sudo_password: None,
            bastion: None,
        })?;
        let mut found = host.inspect(role, deadline).await?;
        found.node.environment.retain(|name, _| !name.starts_with("SLIPWAY_"));
        Ok(Reached { address, host, found })
    }
}

/// k3s stores no endpoint. A name or an address that every server's certificate was given, and that
/// is no server's own, is most likely it. Otherwise clients use the server that the others joined.
pub fn endpoint_of(servers: &[Reached], port: u16) -> Result<K3sEndpoint> {
    let is_own = |host: &str| {
        servers.iter().any(|it| it.address.to_string() == host || it.found.name == host)
            || ["localhost", "127.0.0.1", "0.0.0.0"].contains(&host)
    };
    let mut joined =
        servers.iter().filter_map(|it| it.found.server.as_ref()?.parse::<K3sEndpoint>().ok());
    let names = |it: &Reached| it.found.node.config.items("tls-san");
    let mut shared = servers.first().map(names).unwrap_or_default();
    shared.retain(|name| servers.iter().all(|it| names(it).contains(name)));
    let mut others =
        shared.iter().rev().filter(|it| !is_own(it)).filter_map(|it| it.parse::<K3sAddress>().ok());
    let named = joined.clone().find(|it| !is_own(it.host.as_str()));
    let certified = others.clone().find(|it| it.ip().is_some()).or(others.next());
    let first = || Ok(K3sEndpoint { host: servers[0].address.to_string().parse()?, port });
    named
        .or(certified.map(|host| K3sEndpoint { host, port }))
        .or(joined.next())
        .map_or_else(first, Ok)
}
