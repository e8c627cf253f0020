//! Addresses that lead to a host, other than the one of its default route, which etcd binds.

use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::{Context, Result, ensure};
use slipway_lab_balancer::{accept_all, forward};
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio::task::JoinSet;

use crate::{Host, SUBNET, network};

impl Host {
    /// Gives a running host a second address, until its power is cut.
    pub async fn add_address(&self, address: Ipv4Addr) -> Result<()> {
        network::assign(address).await?;
        let with_length = format!("{address}/{}", SUBNET.prefix_len());
        let mut ip = Command::from(self.command("ip")?);
        let status = ip.args(["address", "add", &with_length, "dev", "eth0"]).status().await?;
        ensure!(status.success(), "cannot give {address} to the host at {}", self.address());
        Ok(())
    }

    /// Puts the host behind an address that it does not have, as a floating IP does. Only these
    /// ports pass, and only until the result is dropped.
    pub async fn forward_from(&self, address: Ipv4Addr, ports: &[u16]) -> Result<JoinSet<()>> {
        let mut forwarders = JoinSet::new();
        for &port in ports {
            let listener = TcpListener::bind((address, port)).await;
            let listener =
                listener.with_context(|| format!("cannot listen at {address}:{port}"))?;
            let host = SocketAddrV4::new(self.address(), port);
            forwarders.spawn(accept_all(listener, move |client| forward(client, host)));
        }
        Ok(forwarders)
    }
}
