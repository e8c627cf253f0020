//! The bridge that joins the hosts to the lab.

use std::collections::BTreeMap;
use std::fs;
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use ipnet::Ipv4Net;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// From the range kept for benchmarks. Each lab has its own copy, in its own network namespace.
pub const SUBNET: Ipv4Net = Ipv4Net::new_assert(Ipv4Addr::new(198, 18, 77, 0), 24);
/// The lab's own address, and the hosts' default route. It leads nowhere else.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(198, 18, 77, 1);
pub(crate) const BRIDGE: &str = "lab0";

pub(crate) async fn create() -> Result<()> {
    let routes = ip("route show").await?;
    ensure!(routes.is_empty(), "the hosts need a network namespace of their own, with no routes");
    ip(&format!("link add {BRIDGE} address {} up type bridge", mac(GATEWAY))).await?;
    ip(&format!("address add {GATEWAY}/{} dev {BRIDGE}", SUBNET.prefix_len())).await?;
    // As on loopback, a program in the lab may listen at any address that no host has had.
    ip(&format!("route add local {SUBNET} dev lo src {GATEWAY}")).await?;
    // A host that dials out hears at once that there is no route, instead of waiting.
    for (setting, value) in [("ip_forward", "1"), ("icmp_ratemask", "0")] {
        fs::write(format!("/proc/sys/net/ipv4/{setting}"), value)
            .with_context(|| format!("cannot set net.ipv4.{setting}"))?;
    }
    // Otherwise a host cannot reach its own floating address. Only br_netfilter has the setting.
    let filtering = Path::new("/proc/sys/net/bridge/bridge-nf-call-iptables");
    if filtering.exists() {
        fs::write(filtering, "0").context("cannot keep iptables off the bridge")?;
    }
    Ok(())
}

/// Hands an address over from the lab to the bridge. One of a cloud may lie outside the subnet.
pub(crate) async fn assign(address: Ipv4Addr) -> Result<()> {
    let is_reserved = [SUBNET.network(), GATEWAY, SUBNET.broadcast()].contains(&address);
    ensure!(
        !is_reserved && !address.is_loopback() && !address.is_link_local(),
        "a host cannot have {address}: {SUBNET} has room from .2 to .254"
    );
    ip(&format!("route replace {address} dev {BRIDGE} src {GATEWAY} table local")).await.map(drop)
}

/// Does what a cloud's router does, so a host never sees its floating address. The iptables of the
/// hosts' root file system acts on the lab's namespace.
pub(crate) async fn translate(root: &Path, floating: &BTreeMap<Ipv4Addr, Ipv4Addr>) -> Result<()> {
    let mut rules = String::from("*nat\n");
    for (floating, fixed) in floating {
        assign(*floating).await?;
        for chain in ["PREROUTING", "OUTPUT"] {
            rules += &format!("-A {chain} -d {floating} -j DNAT --to-destination {fixed}\n");
        }
    }
    // The reply to another host must pass through here too.
    rules += "-A POSTROUTING -m conntrack --ctstate DNAT -j MASQUERADE\nCOMMIT\n";
    let mut restore = Command::new("chroot");
    restore
        .arg(root)
        .arg("/usr/sbin/iptables-restore")
        .stdin(Stdio::piped())
        .stderr(Stdio::piped());
    let mut restore = restore.spawn().context("cannot run chroot")?;
    restore.stdin.take().context("iptables has no input")?.write_all(rules.as_bytes()).await?;
    let output = restore.wait_with_output().await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "cannot set up floating addresses: {}", complaint.trim());
    Ok(())
}

/// Follows from the address, so that no neighbour remembers a wrong one after a rebuild.
pub(crate) fn mac(address: Ipv4Addr) -> String {
    format!("02:00{}", address.octets().map(|octet| format!(":{octet:02x}")).concat())
}

async fn ip(arguments: &str) -> Result<String> {
    let output = Command::new("ip").args(arguments.split(' ')).output().await;
    let output = output.context("cannot run ip: run scripts/setup-hosts")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`ip {arguments}` failed: {}", complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
