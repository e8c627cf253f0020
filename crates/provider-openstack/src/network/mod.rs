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
mod wanted;

pub(crate) use association::{PortAssociation, ServerAssociation};
pub(crate) use floating_ip::FloatingIp;
pub(crate) use group::Group;
pub(crate) use network::{Network, Segment};
pub(crate) use port::Port;
pub(crate) use router::Router;
pub(crate) use router_interface::RouterInterface;
pub(crate) use rule::GroupRule;
pub(crate) use subnet::{Pool, Subnet};
