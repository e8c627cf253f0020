//! Finding a node, and finding out whether it is ours.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use slipway_api::{Error, Kind, Result};
use slipway_talos_config::MachineConfig;

use crate::connection::within;
use crate::expected_machine::ExpectedMachine;
use crate::tls::{self, TlsIdentity, Trust};
use crate::{TalosAddress, TalosConnection};

const CONNECT_LIMIT: Duration = Duration::from_secs(3);

/// A node, and where to dial for it.
#[derive(Clone)]
pub struct TalosRoute {
    pub node: TalosAddress,
    /// Another address of the node, or a control plane that forwards to it.
    pub endpoint: Option<TalosAddress>,
    pub(crate) identity: TlsIdentity,
    /// For a node that may be installed at its endpoint.
    pub(crate) expected: Option<Arc<ExpectedMachine>>,
}

pub enum Reached {
    /// It has proved that it belongs to the cluster.
    Configured(TalosConnection),
    /// It has no config, and so can prove nothing.
    Maintenance(TalosConnection),
}

/// What an endpoint leads to.
enum Through {
    Node(Reached),
    /// It would ignore `node`, and take another machine's config for its own.
    OtherBlank(TalosConnection),
}

impl TalosRoute {
    pub fn to(&self, node: &TalosAddress) -> Self {
        Self { node: node.clone(), expected: None, ..self.clone() }
    }

    /// The same node, dialled at another endpoint.
    pub fn via(&self, endpoint: Option<TalosAddress>) -> Self {
        Self { endpoint, ..self.clone() }
    }

    /// To another node, through this control plane or through what leads to it.
    pub(crate) fn onward_to(&self, node: &TalosAddress) -> Self {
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
                    "the machine there is in maintenance mode, and does not have the address {}",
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
        if let (Some(machine), Some(expected)) = (blank, &self.expected)
            && direct.is_outage()
            && expected.is(&machine, endpoint, &self.node).boxed().await?
        {
            return Ok(Reached::Maintenance(machine));
        }
        let kind = if indirect.kind == Kind::Untrusted { Kind::Untrusted } else { direct.kind };
        Err(direct.with_kind(kind).context(format!("through {endpoint}: {indirect}; directly")))
    }

    /// A connection to a node that must have a config.
    pub async fn configured(&self) -> Result<TalosConnection> {
        match self.reach().await? {
            Reached::Configured(connection) => Ok(connection),
            Reached::Maintenance(_) => {
                Err(Error::new(Kind::Unavailable, "the machine is in maintenance mode"))
            }
        }
    }

    /// The way to a node that `config` has moved away from its declared address.
    pub(crate) async fn after_move(&self, config: &MachineConfig) -> Option<Self> {
        let addresses = config.static_addresses();
        if self.node.ip().is_some_and(|ip| addresses.contains(&ip)) {
            return None;
        }
        for ip in addresses {
            let moved = self.to(&ip.into());
            if let Ok(Reached::Configured(connection)) = moved.reach().await
                && connection.config(false).await.is_ok_and(|it| it.digest() == config.digest())
            {
                return Some(moved);
            }
        }
        None
    }

    async fn through(&self, endpoint: &TalosAddress) -> Result<Through> {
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

    pub(crate) async fn dial(&self, address: &TalosAddress) -> Result<Reached> {
        within(CONNECT_LIMIT, async {
            let (stream, trust) = tls::connect(address, &self.identity).await?;
            let connection = TalosConnection::over(stream, address).await?;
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
