//! The nodes' SSH servers. Nothing that a client sends runs on this machine: a small shell of our
//! own interprets it, and its programs act on the simulated cluster alone.

mod files;
mod programs;
mod proxmox_tools;
mod session;
mod sftp;
mod shell;
mod syntax;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use russh::keys::ssh_key::private::Ed25519Keypair;
use russh::server::Config;
use tokio::net::TcpListener;

use crate::call::Call;
use crate::server::Server;
use session::Login;

/// Starts the node's server at the first of the ports that can be had, if any.
pub(crate) async fn start(
    server: &Arc<Server>,
    node: &str,
    ports: &[u16],
) -> io::Result<Option<SocketAddr>> {
    let candidates: Vec<_> =
        ports.iter().map(|&port| SocketAddr::new(server.address_of(node), port)).collect();
    if candidates.is_empty() {
        return Ok(None);
    }
    let listener = TcpListener::bind(candidates.as_slice()).await?;
    let address = listener.local_addr()?;
    // Clients record the key in `known_hosts`, so an address has the same one in every lab.
    let mut seed = [0; 32];
    seed.copy_from_slice(digest(&SHA256, address.ip().to_string().as_bytes()).as_ref());
    let mut config = Config::default();
    config.keys = vec![Ed25519Keypair::from_seed(&seed).into()];
    config.auth_rejection_time = server.scaled(3.0);
    config.nodelay = true;
    server.spawn(listen(Call::as_root(server).about(node, 0), listener, Arc::new(config)));
    Ok(Some(address))
}

async fn listen(root: Call, listener: TcpListener, config: Arc<Config>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            root.server.sleep(1.0).await;
            continue;
        };
        if root.cluster().dead_nodes.contains(&root.node) {
            continue;
        }
        let (config, login) = (config.clone(), Login::new(root.clone()));
        root.server
            .spawn(async move { russh::server::run_stream(config, socket, login).await?.await });
    }
}
