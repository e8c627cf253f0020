//! A TCP load balancer, as a user would put before a cluster's control planes.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

pub const KUBERNETES_PORT: u16 = 6443;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadBalancer {
    pub frontend: SocketAddrV4,
    /// The machines that it may forward to. With none, the lab finds the control planes.
    pub backends: Vec<Ipv4Addr>,
}

impl LoadBalancer {
    /// One for the Kubernetes API.
    pub fn at(address: Ipv4Addr) -> Self {
        Self { frontend: SocketAddrV4::new(address, KUBERNETES_PORT), backends: Vec::new() }
    }

    /// Opens the port. The future gives each connection to the first of `servers` that takes it,
    /// and closes one that none takes.
    pub async fn listen<F: Fn() -> Vec<SocketAddrV4>>(
        &self,
        servers: F,
    ) -> Result<impl Future<Output = ()> + use<F>> {
        let listener = TcpListener::bind(self.frontend).await;
        let listener = listener
            .with_context(|| format!("a load balancer cannot listen on {}", self.frontend))?;
        Ok(accept_all(listener, move |client| forward_to_first(client, servers())))
    }
}

/// Dropping the future closes the port, and every connection.
pub async fn accept_all<F>(listener: TcpListener, serve: impl Fn(TcpStream) -> F)
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(serve(client));
    }
}

pub async fn forward(client: TcpStream, server: SocketAddrV4) -> io::Result<()> {
    splice(client, TcpStream::connect(server).await?).await
}

async fn forward_to_first(client: TcpStream, servers: Vec<SocketAddrV4>) -> io::Result<()> {
    for server in servers {
        if let Ok(Ok(server)) = timeout(CONNECT_TIMEOUT, TcpStream::connect(server)).await {
            return splice(client, server).await;
        }
    }
    Ok(())
}

async fn splice(mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}
