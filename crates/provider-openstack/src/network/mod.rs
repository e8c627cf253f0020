//! Neutron's types.

mod association;
mod floating_ip;
mod group;
#[allow(clippy::module_inception)]
mod network;
mod object;
mod port;
mod router;
mod router_interface;
mod rule;
mod subnet;

pub use association::{PortAssociation, ServerAssociation};
pub use floating_ip::FloatingIp;
pub use group::Group;
pub use network::{Network, Segment};
pub use port::Port;
pub use router::Router;
pub use router_interface::RouterInterface;
pub use rule::GroupRule;
pub use subnet::{Pool, Subnet};
