//! Finding a node, and finding out whether it is ours.

use std::time::Duration;

use crate::connection::within;
use crate::tls::{self, Trust};
use crate::{Address, Connection, Error, Identity, Kind, Result};
use futures_util::FutureExt;

const CONNECT_LIMIT: Duration = Duration::from_secs(3);

/// A node, and where to dial for it.
#[derive(Clone)]
pub struct Route {
    pub node: Address,
    /// Another address of the node, or a control plane that forwards to it.
    pub endpoint: Option<Address>,
    pub identity: Identity,
}

pub enum Reached {
    /// It has proved that it belongs to the cluster.
    Configured(Connection),
    /// It has no config, and so can prove nothing.
    Maintenance(Connection),
}

impl Route {
    pub fn to(&self, node: &Address) -> Self {
        Self { node: node.clone(), ..self.clone() }
    }

    /// Makes one short try. No endpoint can forward to a machine without a config, nor while it
    /// restarts itself, so the node's own address is tried when the endpoint does not lead to it.
    pub async fn reach(&self) -> Result<Reached> {
        let Some(endpoint) = self.endpoint.as_ref().filter(|it| **it != self.node) else {
            return self.dial(&self.node).await;
        };
        match self.through(endpoint).boxed().await {
            Ok(reached) => Ok(reached),
            Err(indirect) => self.dial(&self.node).await.map_err(|direct| {
                let kind = if indirect.kind == Kind::Foreign { Kind::Foreign } else { direct.kind };
                Error::new(kind, format!("through {endpoint}: {indirect}; directly: {direct}"))
            }),
        }
    }

    /// A connection to a node that must have a config.
    pub async fn configured(&self) -> Result<Connection> {
        match self.reach().await? {
            Reached::Configured(connection) => Ok(connection),
            Reached::Maintenance(_) => Err(Error::new(Kind::NotNow, "it is in maintenance mode")),
        }
    }

    async fn through(&self, endpoint: &Address) -> Result<Reached> {
        match self.dial(endpoint).await? {
            Reached::Configured(connection) => {
                let forwarded = connection.forwarding_to(&self.node);
                forwarded.version().await?;
                Ok(Reached::Configured(forwarded))
            }
            // It would ignore `node`, and take another machine's config for its own.
            Reached::Maintenance(connection) => match self.node.ip() {
                Some(ip) if connection.addresses().await?.contains(&ip) => {
                    Ok(Reached::Maintenance(connection))
                }
                _ => Err(Error::new(
                    Kind::Unreachable,
                    format!(
                        "it is in maintenance mode, and does not have the address {}",
                        self.node.host
                    ),
                )),
            },
        }
    }

    async fn dial(&self, address: &Address) -> Result<Reached> {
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
