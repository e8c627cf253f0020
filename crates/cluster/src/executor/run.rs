//! The state of one apply while it runs.

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use slipway_api::Result;
use slipway_membership::Coordinator;
use slipway_wait::Deadline;
use tokio::time::Instant;

use super::creator::Renewal;
use super::journal::Journal;
use super::{Outcome, Pool};
use crate::checks::Gate;
use crate::{ClusterApi, Contact, ObservedPool, Permit};

/// For a server that does not answer when the apply begins.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);

pub(super) struct Run<'a> {
    pub pool: &'a Pool,
    /// `None` for a delete, which may take anything.
    pub permit: Option<Permit>,
    pub is_creating: bool,
    pub deadline: &'a Deadline,
    pub observed: ObservedPool,
    pub control_planes: Vec<Contact>,
    /// In the marks of other pools and clusters.
    pub foreign_addresses: BTreeSet<Ipv4Addr>,
    pub coordinator: Coordinator,
    pub journal: Arc<Journal>,
    pub renewal: Arc<Renewal>,
    pub gate: Gate,
    pub api: Option<Arc<dyn ClusterApi>>,
    pub has_api_answered: bool,
    /// When this apply started each machine that was off.
    pub starts: HashMap<String, Instant>,
    warnings: Mutex<Vec<String>>,
}

impl<'a> Run<'a> {
    pub fn new(
        pool: &'a Pool,
        observed: ObservedPool,
        permit: Option<Permit>,
        is_creating: bool,
        deadline: &'a Deadline,
    ) -> Self {
        Self {
            pool,
            permit,
            is_creating,
            deadline,
            observed,
            control_planes: Vec::new(),
            foreign_addresses: BTreeSet::new(),
            coordinator: Coordinator::of_pool(&pool.spec.name.pool),
            journal: Arc::default(),
            renewal: Arc::default(),
            gate: Gate::default(),
            api: None,
            has_api_answered: false,
            starts: HashMap::new(),
            warnings: Mutex::default(),
        }
    }

    pub async fn finish(mut self) -> Outcome {
        let (pool, renewal, deadline) = (self.pool, self.renewal.clone(), self.deadline);
        let mut result = tokio::select! {
            result = self.converge().boxed() => result,
            never = renewal.keep_up(pool, deadline) => never,
        };
        if !deadline.is_cancelled()
            && let Err(failure) =
                pool.delete_boot_images(&deadline.renewed().within(PATIENCE * 3)).await
            && result.is_ok()
        {
            self.warn(format!(
                "Slipway could not delete its unused boot ISOs from Proxmox, and tries again in \
                 the next apply that changes this resource: {failure}"
            ));
        }
        // Last, since a kill after this leaves machines that no state has and no create adopts.
        if result.is_ok() && self.is_creating {
            result = self.end_create().await;
        }
        let warnings = self.warnings.into_inner().unwrap_or_else(PoisonError::into_inner);
        Outcome { result, observed: self.observed, warnings }
    }

    pub fn api(&self) -> Result<Arc<dyn ClusterApi>> {
        self.api.clone().map_or_else(|| self.pool.api(&self.control_planes), Ok)
    }

    pub fn warn(&self, warning: String) {
        let mut warnings = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
}
