//! Stands in for the VIP or load balancer that a cluster endpoint names.

use std::collections::{HashMap, HashSet};
use std::net::SocketAddrV4;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::Node;
use crate::node::Site;
use crate::state::State;

const POLL: Duration = Duration::from_millis(50);

/// Keeps each virtual endpoint open for as long as an API server is live behind it.
pub(crate) async fn serve_all(site: Arc<Site>) {
    let mut open = HashMap::new();
    loop {
        let backends = live_api_servers(&site);
        let wanted: HashSet<_> = backends.iter().filter_map(Node::virtual_endpoint).collect();
        open.retain(|endpoint, _| wanted.contains(endpoint));
        for node in backends {
            let Some(endpoint) = node.virtual_endpoint().filter(|at| !open.contains_key(at)) else {
                continue;
            };
            match TcpListener::bind(endpoint).await {
                Ok(listener) => {
                    let closed = CancellationToken::new();
                    let serving = serve(site.clone(), endpoint, listener);
                    site.tasks.spawn(closed.clone().run_until_cancelled_owned(serving));
                    open.insert(endpoint, closed.drop_guard());
                }
                Err(error) => node.warn(format!("cannot serve the endpoint {endpoint}: {error}")),
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

async fn serve(site: Arc<Site>, endpoint: SocketAddrV4, listener: TcpListener) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        let mut backends = live_api_servers(&site).into_iter();
        if let Some(backend) = backends.find(|node| node.virtual_endpoint() == Some(endpoint)) {
            connections.spawn(forward(client, backend.api_server_address()));
        }
    }
}

pub(crate) async fn forward(mut client: TcpStream, backend: SocketAddrV4) -> std::io::Result<()> {
    let mut server = TcpStream::connect(backend).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

fn live_api_servers(site: &Arc<Site>) -> Vec<Node> {
    Node::all(site).into_iter().filter(|node| node.read(State::serves_kubernetes)).collect()
}
