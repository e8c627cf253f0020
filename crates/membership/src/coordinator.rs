//! What the nodes of one cluster share, for as long as one plan or one apply lasts.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use slipway_api::Result;
use tokio::time::{Instant, sleep};

use crate::executor::PATIENCE;
use crate::forecast::Forecast;
use crate::locks::Locks;
use crate::rollout::Rollout;
use crate::roster::Roster;
use crate::{Distribution, NodeRecord, PlanNotice, SkewCheck, Survey};

/// Terraform's own default.
const USUAL_PARALLELISM: usize = 10;
const ELECTION_POLL: Duration = Duration::from_secs(1);

/// A coordinator for each cluster that one provider has met.
#[derive(Default)]
pub struct Coordinators {
    parallelism: Option<usize>,
    has_unplaced_newcomer: Arc<AtomicBool>,
    by_identity: Mutex<HashMap<String, Arc<Coordinator>>>,
}

impl Coordinators {
    /// `parallelism` is the CLI's, if it is known. At 1, no job waits for another to start.
    pub fn new(parallelism: Option<usize>) -> Self {
        Self { parallelism, ..Self::default() }
    }

    /// `identity` is any text that all nodes of the cluster share, and no others: its CA, say.
    pub fn get(&self, identity: &str) -> Arc<Coordinator> {
        self.all().entry(identity.into()).or_insert_with(|| Arc::new(self.coordinator())).clone()
    }

    fn coordinator(&self) -> Coordinator {
        Coordinator {
            skew: SkewCheck::default(),
            parallelism: self.parallelism.unwrap_or(USUAL_PARALLELISM),
            pool: None,
            forecast: Forecast::new(self.has_unplaced_newcomer.clone()),
            locks: Locks::default(),
            rollout: Rollout::default(),
            roster: Roster::default(),
        }
    }

    /// Plans a new control plane whose cluster is unknown, and so may be any.
    pub fn plan_unplaced(&self, may_rebuild: bool) -> Result<(), PlanNotice> {
        self.has_unplaced_newcomer.fetch_or(!may_rebuild, Relaxed);
        self.all().values().try_for_each(|cluster| cluster.check_plan())
    }

    fn all(&self) -> MutexGuard<'_, HashMap<String, Arc<Coordinator>>> {
        self.by_identity.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Coordinator {
    pub skew: SkewCheck,
    pub(crate) parallelism: usize,
    pub(crate) pool: Option<String>,
    pub(crate) forecast: Forecast,
    pub(crate) locks: Locks,
    pub(crate) rollout: Rollout,
    pub(crate) roster: Roster,
}

impl Coordinator {
    /// For the nodes of one pool, whose caller runs the jobs in order and owns the machines. So no
    /// job waits for the CLI to start another, and the workers have locks of their own.
    pub fn of_pool(name: &str) -> Self {
        Self { pool: Some(name.into()), ..Coordinators::default().coordinator() }
    }

    /// Notes a node of the state, as the CLI opens it for a plan or for a change.
    pub fn meet(&self, node: &NodeRecord) {
        self.roster.state().meet(node);
    }

    /// Notes that the state has named these as control planes.
    pub fn meet_control_planes(&self, addresses: &[String]) {
        self.roster.state().add_control_planes(addresses);
    }

    /// Notes that the state says that the cluster has been bootstrapped.
    pub fn meet_bootstrap(&self) {
        self.roster.state().has_existed = true;
    }

    /// Whether the cluster is known to have had data.
    pub fn has_existed(&self) -> bool {
        self.roster.state().has_existed
    }

    /// Notes that this apply has made the cluster's secrets, so that none can be running.
    pub fn meet_new_secrets(&self) {
        self.roster.state().is_new = true;
    }

    /// The addresses at which the state has had control planes, as far as this process has seen it.
    pub fn known_control_planes(&self) -> Vec<String> {
        self.roster.state().control_planes.clone()
    }

    /// What a plan goes by. It outwaits an election, which looks like a lost quorum.
    pub async fn survey(&self, distribution: &dyn Distribution) -> Result<Survey> {
        let start = Instant::now();
        loop {
            // A slow look tells of the time when it began.
            let is_last = start.elapsed() >= PATIENCE;
            let survey = self.look(distribution).await?;
            if is_last || !survey.may_be_electing() {
                return Ok(survey);
            }
            sleep(ELECTION_POLL).await;
        }
    }

    /// One look at a node and its cluster. While the control planes that it declares have no
    /// quorum, one that it does not know of may hold the data.
    pub(crate) async fn look(&self, distribution: &dyn Distribution) -> Result<Survey> {
        let declared = distribution.observe(&[]).await?;
        let asked = || declared.control_planes.iter().chain([&declared.target]);
        let mut others = self.known_control_planes();
        others.retain(|it| asked().all(|machine| machine.address != *it));
        if (declared.has_cluster() && declared.has_quorum()) || others.is_empty() {
            return Ok(declared);
        }
        let mut survey = distribution.observe(&others).await?;
        survey.control_planes.retain(|it| it.is_installed() || !others.contains(&it.address));
        Ok(survey)
    }

    /// Keeps every other node of this apply from being changed.
    pub fn halt(&self, name: Option<&str>, address: &str) {
        self.rollout.halt(name, address);
    }
}
