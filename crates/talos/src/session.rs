//! What one plan or apply has learnt of its clusters, and the way to each of their nodes.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use slipway_membership::{Coordinator, Coordinators};
use slipway_talos_config::{Authority, ClientCredentials, MachineConfig};

use crate::expected_machine::{ExpectedMachine, KnownNodes};
use crate::tls::TlsIdentity;
use crate::{TalosAddress, TalosNotice, TalosRoute};

/// For a node whose clock is behind.
const BACKDATE: Duration = Duration::from_secs(600);
/// Outlasts the queue of the longest rollout.
const OWN_LIFETIME: Duration = Duration::from_secs(12 * 3600);

#[derive(Default)]
pub struct TalosSession {
    pub clusters: Coordinators,
    /// The Talos CAs whose keys have been met.
    authorities: Mutex<Vec<Authority>>,
    pub(crate) nodes: KnownNodes,
}

/// One node of one cluster.
pub struct TalosAccess {
    pub route: TalosRoute,
    pub cluster: Arc<Coordinator>,
}

impl TalosSession {
    /// `parallelism` is the CLI's, if it is known.
    pub fn new(parallelism: Option<usize>) -> Self {
        Self { clusters: Coordinators::new(parallelism), ..Self::default() }
    }

    /// The cluster of a Talos CA, which is given as base64 of its PEM certificate.
    pub fn cluster(&self, ca: &str) -> Arc<Coordinator> {
        self.clusters.get(ca)
    }

    pub fn learn(&self, authority: &Authority) {
        if self.authority(&authority.cert).is_none() {
            self.authorities.lock().unwrap_or_else(PoisonError::into_inner).push(authority.clone());
        }
    }

    /// That CA with its key, if it has been learnt.
    pub fn authority(&self, ca: &str) -> Option<Authority> {
        let known = self.authorities.lock().unwrap_or_else(PoisonError::into_inner);
        known.iter().find(|authority| authority.cert == ca).cloned()
    }

    /// With a new certificate of our own, which cannot have expired.
    pub fn access(
        &self,
        authority: &Authority,
        node: TalosAddress,
        endpoint: Option<TalosAddress>,
    ) -> Result<TalosAccess, TalosNotice> {
        let (start, end) = own_validity();
        let credentials =
            authority.issue_admin_between(start, end).map_err(TalosNotice::unusable_secrets)?;
        self.access_as(&credentials, &authority.cert, node, endpoint)
    }

    /// `ca` is that of the credentials, as [`cluster`](Self::cluster) takes it.
    pub fn access_as(
        &self,
        credentials: &ClientCredentials,
        ca: &str,
        node: TalosAddress,
        endpoint: Option<TalosAddress>,
    ) -> Result<TalosAccess, TalosNotice> {
        let identity = TlsIdentity::new(credentials).map_err(TalosNotice::unusable_client)?;
        self.nodes.add(&node);
        let route = TalosRoute { node, endpoint, identity, expected: None };
        Ok(TalosAccess { route, cluster: self.cluster(ca) })
    }

    /// Lets a blank machine at the endpoint pass for the node, if `config` makes it that node.
    /// `machine_uuid` is that of the machine that the node has been, if any.
    pub fn allow_install(
        &self,
        access: &mut TalosAccess,
        config: &MachineConfig,
        machine_uuid: Option<String>,
    ) {
        let known = access.cluster.known_control_planes();
        known.iter().filter_map(|it| it.parse().ok()).for_each(|it| self.nodes.add(&it));
        let expected = ExpectedMachine::new(config, machine_uuid, &self.nodes);
        access.route.expected = Some(Arc::new(expected));
    }
}

/// The start and end of a certificate for our own calls. It is never stored.
pub(crate) fn own_validity() -> (SystemTime, SystemTime) {
    (SystemTime::now() - BACKDATE, SystemTime::now() + OWN_LIFETIME)
}
