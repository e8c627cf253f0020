//! What the discovery service lists, as in Talos's `pkg/controllers/cluster/discovery_service.go`.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::discovery::discovers;
use crate::config::Config;
use crate::state::{Sequence, State};
use crate::{Mode, Node, Release};

/// As long as in Talos, since a client may give up before it ends.
const TIME_TO_LIVE: Duration = Duration::from_secs(30 * 60);

/// What a machine has told the service of itself.
#[derive(Clone)]
pub(crate) struct Affiliate {
    node_id: Option<String>,
    pub nodename: String,
    pub hostname: String,
    pub addresses: Vec<Ipv4Addr>,
    pub release: Release,
    pub config: Arc<Config>,
}

pub(crate) struct Departed {
    affiliate: Affiliate,
    at: Instant,
}

impl Affiliate {
    fn of(state: &State) -> Self {
        Self {
            node_id: state.disk.node_id.clone(),
            nodename: state.nodename(),
            hostname: state.fqdn(),
            addresses: state.known_addresses(),
            release: state.boot.release,
            config: state.boot.config.clone(),
        }
    }
}

/// Held while a machine runs its config. Its entry outlives that, unless a reset withdraws it.
pub(crate) struct Registration<'a>(pub &'a Node);

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let (affiliate, is_withdrawn) = self.0.read(|state| {
            let is_reset = matches!(state.boot.requested, Some(Sequence::Reset { .. }));
            (Affiliate::of(state), is_reset && state.boot.wound_down == Some(Ok(())))
        });
        let departed = &mut self.0.site.inventory().departed;
        departed.retain(|it| it.affiliate.node_id != affiliate.node_id);
        departed.extend((!is_withdrawn).then(|| Departed { affiliate, at: Instant::now() }));
    }
}

impl Node {
    /// The machines that discovery lists, this one included. Of two with one name, the newer.
    pub(crate) fn discovered(&self) -> Vec<Affiliate> {
        let config = self.config();
        let mut running = Node::all(&self.site);
        running.retain(|node| {
            let is_own = node == self && config.cluster.discovery.enabled == Some(true);
            node.mode() == Mode::Configured && (is_own || discovers(&config, &node.config()))
        });
        let mut listed: Vec<_> = running.iter().map(|node| node.read(Affiliate::of)).collect();
        for Departed { affiliate, at } in self.site.inventory().departed.iter().rev() {
            let is_same = |it: &Affiliate| {
                it.node_id == affiliate.node_id || it.nodename == affiliate.nodename
            };
            if at.elapsed() < TIME_TO_LIVE
                && discovers(&config, &affiliate.config)
                && !listed.iter().any(is_same)
            {
                listed.push(affiliate.clone());
            }
        }
        listed
    }
}
