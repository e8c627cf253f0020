//! What answers at a shared address: whatever its holder serves at its own.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use slipway_lab_balancer::{accept_all, forward};
use tokio::net::TcpListener;
use tokio_util::sync::DropGuard;

use super::TALOS_PORT;
use crate::{Node, api};

#[derive(Default)]
pub(super) struct Ports(HashMap<u16, (Node, DropGuard)>);

impl Ports {
    /// Connections end when the address moves, since the next holder does not know them.
    pub async fn follow(&mut self, address: Ipv4Addr, holder: Option<&Node>) {
        let Some(node) = holder else { return self.0.clear() };
        let mut wanted = node.read(|state| {
            let talos = state.boot.api.is_some().then_some(TALOS_PORT);
            let kubernetes =
                state.boot.has_passed_readyz.then(|| state.boot.config.api_server_port());
            Vec::from_iter(talos.into_iter().chain(kubernetes))
        });
        let before = self.0.len();
        self.0.retain(|port, (server, _)| server == node && wanted.contains(port));
        if self.0.len() < before {
            // The old listeners close in their own tasks. The next round opens the new ones.
            return;
        }
        wanted.retain(|port| !self.0.contains_key(port));
        for port in wanted {
            match TcpListener::bind((address, port)).await {
                Ok(listener) => {
                    drop(self.0.insert(port, (node.clone(), serve(node, port, listener))))
                }
                Err(error) => node.warn(format!("cannot listen on {address}:{port}: {error}")),
            }
        }
    }
}

fn serve(node: &Node, port: u16, listener: TcpListener) -> DropGuard {
    let (closed, holder) = (node.site.stopping.child_token(), node.clone());
    let serving = async move {
        match port {
            TALOS_PORT => {
                accept_all(listener, |client| api::serve_connection(holder.clone(), client)).await;
            }
            _ => accept_all(listener, |client| forward(client, holder.api_server_address())).await,
        }
    };
    node.site.tasks.spawn(closed.clone().run_until_cancelled_owned(serving));
    closed.drop_guard()
}
