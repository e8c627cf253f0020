//! A load balancer before the control planes.

use std::net::SocketAddrV4;
use std::sync::Arc;

use anyhow::{Result, ensure};
use slipway_lab_balancer::LoadBalancer;

use super::TALOS_PORT;
use crate::Node;
use crate::node::Site;
use crate::state::State;

/// Serves it for as long as the fleet runs.
pub(crate) async fn balance(site: &Arc<Site>, balancer: LoadBalancer) -> Result<()> {
    let address = balancer.frontend.ip();
    ensure!(site.subnet.contains(address), "{address} is not in the subnet {}", site.subnet);
    let (machines, rules) = (site.clone(), balancer.clone());
    let servers =
        move || Node::all(&machines).iter().filter_map(|node| node.backend_of(&rules)).collect();
    let serving = balancer.listen(servers).await?;
    site.tasks.spawn(site.stopping.clone().run_until_cancelled_owned(serving));
    site.inventory().balancers.push(balancer);
    Ok(())
}

impl Node {
    /// The cluster endpoint, if a load balancer there forwards to this node.
    pub(crate) fn virtual_endpoint(&self) -> Option<SocketAddrV4> {
        let balancers = self.site.inventory().balancers.clone();
        self.config().endpoint_address().filter(|at| {
            balancers.iter().any(|it| it.frontend == *at && self.backend_of(it).is_some())
        })
    }

    /// Where a load balancer sends connections for this node, while its health check passes.
    fn backend_of(&self, balancer: &LoadBalancer) -> Option<SocketAddrV4> {
        let is_listed = match &balancer.backends[..] {
            [] => self.config().endpoint_address()?.ip() == balancer.frontend.ip(),
            listed => self.read(|state| listed.iter().any(|address| state.is_at(*address))),
        };
        if !is_listed || !self.read(State::is_running_control_plane) {
            return None;
        }
        match balancer.frontend.port() {
            TALOS_PORT => {
                Some(SocketAddrV4::new(*self.read(State::public_addresses).first()?, TALOS_PORT))
            }
            _ => self.serves_kubernetes().then(|| self.api_server_address()),
        }
    }
}
