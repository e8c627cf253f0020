//! What a plan holds for a cluster as a whole.
//!
//! A provider sees each resource of a plan once, in any order. So each adds itself to a sum, and
//! the first with which the sum is unsafe is refused. Nothing that is added later makes it safe
//! again, so the order decides only which resource gets the error.

mod departure;
mod sum;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt;

use self::NodeProposal::{Create, Destroy, Keep, Replace};
use self::departure::Departure;
use self::sum::PlanSum;
use crate::{Coordinator, NextNode, NodeRecord, NodeRole, RemovalPlan, Survey};

/// What the CLI proposes for one resource.
pub enum NodeProposal<'a> {
    /// Also the second half of a replacement, and all of that of a tainted node. `earlier` is what
    /// the first half returned.
    Create {
        next: &'a NextNode,
        earlier: Option<RemovalPlan>,
    },
    /// `seems_empty` if the refresh found none of the cluster's data on it.
    Keep {
        prior: &'a NodeRecord,
        next: &'a NextNode,
        seems_empty: bool,
    },
    Replace {
        prior: &'a NodeRecord,
        next: &'a NextNode,
    },
    Destroy {
        prior: &'a NodeRecord,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PlanNotice {
    pub summary: &'static str,
    pub detail: String,
}

#[derive(Debug, Default)]
pub struct PlanVerdict {
    /// For the job of the `delete`, if one comes.
    pub removal: Option<RemovalPlan>,
    pub warnings: Vec<PlanNotice>,
}

pub(crate) struct Forecast {
    sum: Mutex<PlanSum>,
    has_unplaced_newcomer: Arc<AtomicBool>,
}

impl Forecast {
    pub fn new(has_unplaced_newcomer: Arc<AtomicBool>) -> Self {
        Self { sum: Mutex::default(), has_unplaced_newcomer }
    }

    fn sum(&self) -> MutexGuard<'_, PlanSum> {
        self.sum.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Coordinator {
    /// Adds one resource to the plan. `look` is awaited only where the cluster's data is at stake,
    /// and must change nothing.
    pub async fn plan(
        &self,
        proposal: NodeProposal<'_>,
        look: impl Future<Output = Option<Survey>>,
    ) -> Result<PlanVerdict, PlanNotice> {
        let (mut verdict, look) = (PlanVerdict::default(), look.shared());
        if let Keep { next, .. } | Create { next, .. } | Replace { next, .. } = &proposal {
            self.meet_control_planes(&next.control_planes);
        }
        match proposal {
            Keep { prior, next, seems_empty } => {
                let survey =
                    if seems_empty && holds_data(prior) { look.clone().await } else { None };
                self.forecast.sum().keep(prior, next, survey.as_ref())?;
            }
            Create { next, earlier } => {
                let stored = next.address.as_ref().filter(|_| earlier.is_none());
                let replaced = stored.and_then(|it| self.roster.state().stored.get(it).cloned());
                self.forecast.sum().add(next)?;
                verdict.removal = match replaced {
                    Some(prior) => {
                        Some(self.plan_departure(&prior, Some(next), look.clone()).await)
                    }
                    None => Some(earlier.unwrap_or_else(|| RemovalPlan::unseen(next))),
                };
            }
            Replace { prior, next } => {
                self.forecast.sum().add(next)?;
                verdict.removal = Some(self.plan_departure(prior, Some(next), look.clone()).await);
            }
            Destroy { prior } => {
                self.forecast.sum().release(prior)?;
                verdict.removal = Some(self.plan_departure(prior, None, look.clone()).await);
            }
        }
        self.check_plan()?;
        if self.forecast.sum().has_only_newcomers() {
            let have_data = look.await.is_some_and(|survey| survey.has_cluster());
            self.forecast.sum().settle_newcomers(have_data);
            self.check_plan()?;
        }
        if verdict.removal.is_some() {
            verdict.warnings.extend(self.forecast.sum().warning());
        }
        Ok(verdict)
    }

    async fn plan_departure(
        &self,
        prior: &NodeRecord,
        next: Option<&NextNode>,
        look: impl Future<Output = Option<Survey>>,
    ) -> RemovalPlan {
        let is_at_stake = holds_data(prior) && prior.machine.is_some();
        let survey = if is_at_stake { look.await } else { None };
        let departure = Departure::new(prior, next, survey.as_ref(), is_at_stake);
        self.forecast.sum().depart(departure)
    }

    pub(crate) fn check_plan(&self) -> Result<(), PlanNotice> {
        let has_existed = self.roster.state().has_existed;
        self.forecast.sum().check(has_existed, self.forecast.has_unplaced_newcomer.load(Relaxed))
    }
}

fn holds_data(node: &NodeRecord) -> bool {
    node.role == NodeRole::ControlPlane && !node.has_external_datastore
}
