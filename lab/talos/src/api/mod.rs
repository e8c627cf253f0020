//! The Talos API. As in Talos, a call is routed as plain bytes, and decoded by the node it is for.

mod apply;
mod call;
mod containers;
mod dispatch;
mod etcd;
mod events;
mod files;
mod kubeconfig;
mod machine;
mod resources;
mod routing;
mod server;
mod upgrade;

pub(crate) use server::serve_connection;
