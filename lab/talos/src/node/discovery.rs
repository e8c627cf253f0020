//! Which control planes a node knows of. The lab looks at its other machines, and so stands in for
//! the discovery service and for the endpoints of the `kubernetes` Service.

use std::net::SocketAddrV4;

use crate::Node;
use crate::config::Config;
use crate::state::State;

/// Where the API server listens when clients must not reach it directly.
pub(crate) const HIDDEN_PORT: u16 = 16443;

impl Node {
    /// The running control planes that this node would try to reach, itself included.
    pub(crate) fn known_control_planes(&self) -> Vec<Node> {
        let config = self.config();
        let endpoint = config.endpoint_address();
        let mut control_planes = Node::all(&self.site);
        control_planes.retain(|node| node.read(State::is_running_control_plane));

        let is_at_endpoint =
            |node: &Node| endpoint.is_some_and(|at| node.read(|it| it.is_at(*at.ip())));
        let serves_our_api = |node: &Node| {
            node.read(State::serves_kubernetes)
                && node.config().cluster.ca.crt == config.cluster.ca.crt
        };
        let endpoint_works = control_planes.iter().any(|node| {
            let is_behind = endpoint.is_some() && node.virtual_endpoint() == endpoint;
            serves_our_api(node) && (is_at_endpoint(node) || is_behind)
        });
        control_planes.retain(|node| {
            node == self
                || discovers(&config, &node.config())
                || is_at_endpoint(node)
                || (endpoint_works && serves_our_api(node))
        });
        control_planes
    }

    /// Where the kubelet looks for an API server, in order. KubePrism adds the discovered ones.
    pub(crate) fn api_servers(&self) -> Vec<SocketAddrV4> {
        let config = self.config();
        let own = config.is_control_plane().then(|| self.api_server_address());
        let endpoint = config.endpoint_address().filter(|at| self.site.subnet.contains(at.ip()));
        // Behind a floating address, the port that clients must not reach is another one.
        let endpoint = endpoint.map(|at| {
            let has_it = |node: &Node| node.read(|state| state.addresses.contains(at.ip()));
            let hidden = Node::all(&self.site).into_iter().rfind(|it| has_it(it) && it.is_hidden());
            hidden.map_or(at, |node| node.api_server_address())
        });
        if config.machine.features.kube_prism.enabled != Some(true) {
            return own.or(endpoint).into_iter().collect();
        }
        let mut discovered = self.known_control_planes();
        discovered.retain(|node| node != self && discovers(&config, &node.config()));
        own.into_iter()
            .chain(endpoint)
            .chain(discovered.iter().map(Node::api_server_address))
            .collect()
    }

    /// Where other nodes reach this one's API server.
    pub(crate) fn api_server_address(&self) -> SocketAddrV4 {
        let port = if self.is_hidden() { HIDDEN_PORT } else { self.config().api_server_port() };
        SocketAddrV4::new(self.address(), port)
    }

    fn is_hidden(&self) -> bool {
        self.read(|state| state.hardware.floating.is_some())
    }
}

pub(super) fn discovers(ours: &Config, theirs: &Config) -> bool {
    let (ours, theirs) = (&ours.cluster, &theirs.cluster);
    let takes_part = [ours, theirs].iter().all(|cluster| {
        cluster.discovery.enabled == Some(true)
            && cluster.discovery.registries.service.disabled != Some(true)
    });
    takes_part && ours.id == theirs.id && ours.secret == theirs.secret
}
