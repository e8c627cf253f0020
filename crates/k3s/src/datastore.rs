//! Where a cluster keeps its objects. No message quotes an endpoint, since it holds a password.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use slipway_api::{Error, Result};
use url::Url;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum K3sDatastore {
    Etcd,
    Sqlite,
    External(External),
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct External {
    pub endpoint: String,
    pub ca_certificate: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
}

impl K3sDatastore {
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Etcd => "embedded etcd",
            Self::Sqlite => "SQLite",
            Self::External(_) => "an external datastore",
        }
    }

    /// Whether both are external, and differ in more than a login or options.
    pub fn is_elsewhere_than(&self, other: &Self) -> bool {
        matches!((self, other), (Self::External(one), Self::External(other)) if one.place() != other.place())
    }
}

impl External {
    /// The servers and the database's name.
    fn place(&self) -> &str {
        let rest = self.endpoint.split_once("://").map_or(&*self.endpoint, |(_, rest)| rest);
        let login_ends = rest[..rest.rfind('/').unwrap_or(rest.len())].rfind('@');
        let place = login_ends.map_or(rest, |at| &rest[at + 1..]);
        place.split('?').next().unwrap_or(place)
    }
}

/// Checks that an endpoint means to k3s what it seems to mean, and returns the spellings of its
/// password.
pub fn check_endpoint(endpoint: &str) -> Result<Vec<String>> {
    if endpoint.contains(char::is_control) {
        return Err(Error::invalid(
            "the endpoint has a line break or another control character in it",
        ));
    }
    match endpoint.split_once("://") {
        Some(("mysql", dsn)) => mysql(dsn),
        Some(("postgres" | "postgresql" | "nats", rest)) => url_password(rest),
        Some(("http" | "https", _)) => etcd(endpoint),
        _ => Err(Error::invalid(
            "the endpoint must start with mysql://, postgres:// or nats://, or be the URLs of an \
             etcd cluster joined by commas",
        )),
    }
}

/// Go's driver cuts at the last slash, then at the last `@`, then at the first colon. So a password
/// needs no escaping, as long as the database's name follows it.
fn mysql(dsn: &str) -> Result<Vec<String>> {
    const FORM: &str = "write it as mysql://user:password@tcp(host:3306)/database, without \
                        escaping the password. After the `?`, write a slash as %2F";
    let (before, _) = dsn.rsplit_once('/').unwrap_or_default();
    let (login, server) = before.rsplit_once('@').unwrap_or(("", before));
    let address = server.strip_suffix(')').and_then(|it| it.split_once('('));
    match address {
        Some(("tcp" | "tcp4" | "tcp6" | "unix", address)) if !address.is_empty() => {
            Ok(login.split_once(':').map(|(_, password)| password.into()).into_iter().collect())
        }
        _ => Err(Error::invalid(format!("a MySQL endpoint is not a URL; {FORM}"))),
    }
}

fn url_password(rest: &str) -> Result<Vec<String>> {
    const ESCAPE: &str = "write it as replace(urlencode(password), \"+\", \"%20\")";
    let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._~:!$&'()*+,;=%@".contains(c);
    let is_escape = |it: &str| it.get(..2).is_some_and(|it| hex::decode(it).is_ok());
    let has_port = |host: &str| {
        let port = host.rsplit(']').next().and_then(|it| it.split_once(':'));
        port.is_none_or(|(_, port)| port.parse::<u16>().is_ok())
    };
    if tail.split('?').next().is_some_and(|path| path.contains('@'))
        || !login.chars().all(is_allowed)
        || !login.split('%').skip(1).all(is_escape)
        || !hosts.split(',').all(has_port)
    {
        return Err(Error::invalid(format!(
            "the endpoint is not a URL like postgres://user:password@host:5432/database. If its \
             password has a character such as / ? # % or a space, {ESCAPE}"
        )));
    }
    let (_, password) = login.split_once(':').unwrap_or_default();
    Ok(vec![password.into(), percent_decode_str(password).decode_utf8_lossy().into()])
}

fn etcd(urls: &str) -> Result<Vec<String>> {
    let is_member = |text: &str| {
        !text.contains([' ', '@']) && Url::parse(text).is_ok_and(|url| url.path() == "/")
    };
    match urls.split(',').all(is_member) {
        true => Ok(Vec::new()),
        false => Err(Error::invalid(
            "write each etcd member as https://host:2379, and separate them with commas and no \
             spaces",
        )),
    }
}
