//! Which control plane holds a shared address. Talos's own rules are those of its VIP operator, in
//! `controllers/network/operator/vip.go`.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::kube_vip;
use super::ports::Ports;
use crate::node::Site;
use crate::state::State;
use crate::{Node, network};

const POLL: Duration = Duration::from_millis(50);
/// A holder that dies cannot resign. The others wait 60 s for its etcd session, or 15 s for
/// kube-vip's Lease.
const SESSION: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Eligible,
    /// It wants the address, and can neither win it nor renew it.
    CutOff,
}

#[derive(Default)]
struct Election {
    /// In the order of their campaigns. The first holds the address.
    queue: Vec<Candidate>,
    ports: Ports,
}

struct Candidate {
    node: Node,
    renewed: Instant,
    had_api_server: bool,
}

/// Keeps each shared address on one of the control planes that claim it.
pub(crate) async fn hold_elections(site: Arc<Site>) {
    let mut elections = BTreeMap::<Ipv4Addr, Election>::new();
    loop {
        for node in Node::all(&site) {
            for (address, standing) in node.read(claims) {
                if standing == Standing::Eligible && site.subnet.contains(&address) {
                    elections.entry(address).or_default().campaign(&node);
                }
            }
        }
        for (address, election) in &mut elections {
            election.count(*address).await;
        }
        elections.retain(|_, election| !election.queue.is_empty());
        sleep(POLL).await;
    }
}

fn claims(state: &State) -> Vec<(Ipv4Addr, Standing)> {
    let boot = &state.boot;
    if !state.is_running_control_plane() || boot.kubelet.is_dismissed || !boot.is_running("etcd") {
        return Vec::new();
    }
    let standing = |is_eligible| if is_eligible { Standing::Eligible } else { Standing::CutOff };
    // Talos does not wait for the API server, which kube-vip needs for its Lease.
    let own = network::vips(&state.hardware, &boot.rendered.config).into_iter();
    let own = own.map(|address| (address, standing(boot.is_up("etcd"))));
    let of_pods = kube_vip::addresses(state).into_iter();
    own.chain(of_pods.map(|address| (address, standing(state.serves_kubernetes())))).collect()
}

impl Election {
    fn campaign(&mut self, node: &Node) {
        let renewed = Instant::now();
        match self.queue.iter_mut().find(|candidate| candidate.node == *node) {
            Some(candidate) => candidate.renewed = renewed,
            None => {
                self.queue.push(Candidate { node: node.clone(), renewed, had_api_server: false });
            }
        }
    }

    async fn count(&mut self, address: Ipv4Addr) {
        self.queue.retain_mut(|candidate| {
            let stays = !candidate.resigns(address) && candidate.renewed.elapsed() < SESSION;
            if !stays && candidate.holds(address) {
                let held = |state: &mut State| state.boot.shared_addresses.held.remove(&address);
                candidate.node.update_resources(held);
            }
            stays
        });
        let holder = self.queue.first().filter(|first| first.standing(address).is_some());
        if let Some(winner) = holder.filter(|holder| !holder.holds(address)) {
            winner.node.update_resources(|state| state.boot.shared_addresses.take(address));
        }
        self.ports.follow(address, holder.map(|holder| &holder.node)).await;
    }
}

impl Candidate {
    fn standing(&self, address: Ipv4Addr) -> Option<Standing> {
        let mut claims = self.node.read(claims).into_iter();
        claims.find(|(claimed, _)| *claimed == address).map(|(_, standing)| standing)
    }

    fn holds(&self, address: Ipv4Addr) -> bool {
        self.node.read(|state| state.boot.shared_addresses.held.contains(&address))
    }

    /// A holder also gives way when Talos loses sight of its API server's pod.
    fn resigns(&mut self, address: Ipv4Addr) -> bool {
        let (is_alive, has_api_server) = self.node.read(|state| {
            let mut pods = state.boot.kubelet.reported.keys();
            let has_api_server = pods.any(|id| id.starts_with("kube-system/kube-apiserver-"));
            (state.is_running_control_plane(), has_api_server)
        });
        let had_api_server = std::mem::replace(&mut self.had_api_server, has_api_server);
        let has_lost_it = had_api_server && !has_api_server && self.holds(address);
        is_alive && (has_lost_it || self.standing(address).is_none())
    }
}
