use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use url::{Host, Url};

const API_PORT: u16 = 50000;
const LOOKUP_LIMIT: Duration = Duration::from_secs(3);

/// A host name or an IP address, with the API's port if that is not the usual one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TalosAddress {
    pub host: String,
    pub port: u16,
}

impl TalosAddress {
    /// The host as it is written in a URL.
    fn url_host(&self) -> String {
        if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() }
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.host.parse().ok()
    }

    /// The IP addresses that it stands for. There are none for a name that only the cluster knows.
    pub(crate) async fn resolve(&self) -> Vec<IpAddr> {
        let lookup = tokio::net::lookup_host((self.host.as_str(), self.port));
        let found = tokio::time::timeout(LOOKUP_LIMIT, lookup).await;
        found.into_iter().flatten().flatten().map(|socket| socket.ip()).collect()
    }

    /// Another port is a mapping of that one port, and says nothing of the machine's others.
    pub(crate) fn has_usual_port(&self) -> bool {
        self.port == API_PORT
    }

    pub fn https_url(&self, port: u16) -> String {
        format!("https://{}:{port}", self.url_host())
    }

    /// The Talos API of the machine that a URL, such as an etcd member's, leads to.
    pub fn of_url(url: &str) -> Option<Self> {
        Some(Self { port: API_PORT, ..url.parse().ok()? })
    }
}

/// A host name as a Node bears it by default.
pub(crate) fn short_name(hostname: &str) -> String {
    hostname.split('.').next().unwrap_or_default().to_lowercase()
}

impl From<IpAddr> for TalosAddress {
    fn from(ip: IpAddr) -> Self {
        Self { host: ip.to_string(), port: API_PORT }
    }
}

impl FromStr for TalosAddress {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(ip) = text.parse::<IpAddr>() {
            return Ok(ip.into());
        }
        let invalid = || {
            let hint =
                if text.contains('/') { " Leave out any prefix length or path." } else { "" };
            format!("{text:?} is not an IP address or a host name, with or without a port.{hint}")
        };
        // With this scheme a host is parsed strictly, and no port of ours is the default.
        let url = Url::parse(&format!("ftp://{}", text.trim_start_matches("https://")));
        let url = url.ok().filter(|url| url.path() == "/" && url.username().is_empty());
        let url = url.filter(|_| !text.contains(char::is_whitespace)).ok_or_else(invalid)?;
        let host = match url.host().ok_or_else(invalid)? {
            Host::Ipv6(ip) => ip.to_string(),
            // URLs would take `10.1` for 10.0.0.1.
            Host::Ipv4(ip) if !text.contains(&ip.to_string()) => return Err(invalid()),
            host => host.to_string(),
        };
        Ok(Self { host, port: url.port().unwrap_or(API_PORT) })
    }
}

impl fmt::Display for TalosAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            API_PORT => f.write_str(&self.host),
            port => write!(f, "{}:{port}", self.url_host()),
        }
    }
}
