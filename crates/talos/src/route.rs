//! Finding a node, and finding out whether it is ours.

use std::sync::Arc;
use std::time::Duration;

use crate::connection::within;
use crate::tls::{self, Trust};
use crate::{Address, Connection, Error, Identity, Kind, Newcomer, Result};
use futures_util::FutureExt;

pub(crate) const CONNECT_LIMIT: Duration = Duration::from_secs(3);

/// A node, and where to dial for it.
#[derive(Clone)]
pub struct Route {
    pub node: Address,
    /// Another address of the node, or a control plane that forwards to it.
    pub endpoint: Option<Address>,
    pub identity: Identity,
    /// For a node that may be installed at its endpoint.
    pub newcomer: Option<Arc<Newcomer>>,
}

pub enum Reached {
    /// It has proved that it belongs to the cluster.
    Configured(Connection),
    /// It has no config, and so can prove nothing.
    Maintenance(Connection),
}

/// What an endpoint leads to.
enum Through {
    Node(Reached),
    /// It would ignore `node`, and take another machine's config for its own.
    OtherBlank(Connection),
}

impl Route {
    pub fn to(&self, node: &Address) -> Self {
        Self { node: node.clone(), newcomer: None, ..self.clone() }
    }

    /// To another node, through this control plane or through what leads to it.
    pub(crate) fn onward_to(&self, node: &Address) -> Self {
        let endpoint = self.endpoint.clone().unwrap_or(self.node.clone());
        Self { endpoint: Some(endpoint), ..self.to(node) }
    }

    /// Makes one short try. No endpoint can forward to a machine without a config, nor while it
    /// restarts itself, so the node's own address is tried when the endpoint does not lead to it.
    pub async fn reach(&self) -> Result<Reached> {
        let Some(endpoint) = self.endpoint.as_ref().filter(|it| **it != self.node) else {
            return self.dial(&self.node).await;
        };
        let (indirect, blank) = match self.through(endpoint).boxed().await {
            Ok(Through::Node(reached)) => return Ok(reached),
            Ok(Through::OtherBlank(machine)) => {
                let why = format!(
                    "it is in maintenance mode, and does not have the address {}",
                    self.node.host
                );
                (Error::new(Kind::Unreachable, why), Some(machine))
            }
            Err(error) => (error, None),
        };
        let direct = match self.dial(&self.node).await {
            Ok(reached) => return Ok(reached),
            Err(direct) => direct,
        };
        if let (Some(machine), Some(newcomer), Kind::Unreachable) =
            (blank, &self.newcomer, direct.kind)
            && newcomer.is(&machine, endpoint, &self.node).boxed().await?
        {
            return Ok(Reached::Maintenance(machine));
        }
        let kind = if indirect.kind == Kind::Foreign { Kind::Foreign } else { direct.kind };
        Err(Error::new(kind, format!("through {endpoint}: {indirect}; directly: {direct}")))
    }

    /// A connection to a node that must have a config.
    pub async fn configured(&self) -> Result<Connection> {
        match self.reach().await? {
            Reached::Configured(connection) => Ok(connection),
            Reached::Maintenance(_) => Err(Error::new(Kind::NotNow, "it is in maintenance mode")),
        }
    }

    async fn through(&self, endpoint: &Address) -> Result<Through> {
        match self.dial(endpoint).await? {
            Reached::Configured(connection) => {
                let forwarded = connection.forwarding_to(&self.node);
                forwarded.version().await?;
                Ok(Through::Node(Reached::Configured(forwarded)))
            }
            Reached::Maintenance(connection) => {
                let (own, wanted) = (connection.addresses().await?, self.node.resolve().await);
                Ok(match wanted.iter().any(|ip| own.contains(ip)) {
                    true => Through::Node(Reached::Maintenance(connection)),
                    false => Through::OtherBlank(connection),
                })
            }
        }
    }

    pub(crate) async fn dial(&self, address: &Address) -> Result<Reached> {
        within(CONNECT_LIMIT, async {
            let (stream, trust) = tls::connect(address, &self.identity).await?;
            let connection = Connection::over(stream, address).await?;
            Ok(match trust {
                Trust::Verified => {
                    self.identity.check_expiry().map(|()| Reached::Configured(connection))?
                }
                Trust::Maintenance => Reached::Maintenance(connection),
            })
        })
        .boxed()
        .await
    }
}
