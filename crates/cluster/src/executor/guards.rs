//! What an apply checks before it begins, and before each wave of steps.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use slipway_api::{Error, Result, Retry};

use super::run::{PATIENCE, Run};
use crate::planner::Cause;
use crate::{Stage, Step, check_versions, forecast};

/// For this long after its start, a node that does not report is not taken for dead.
const BOOT_PATIENCE: Duration = Duration::from_secs(150);

impl Run<'_> {
    /// Finds what would stop the apply half-way, while nothing has changed yet.
    pub async fn prepare(&mut self) -> Result<()> {
        let pool = self.pool;
        if !self.is_creating || self.observed.members.iter().any(|it| it.stage() != Stage::New) {
            self.coordinator.meet_bootstrap();
        }
        check_versions(&pool.spec, &self.observed).map_err(|fault| Error::refused(fault.reason))?;
        let mut ahead = forecast(&pool.spec, &self.observed);
        if ahead.steps.iter().any(|it| matches!(it, Step::Create { .. })) {
            self.read_foreign_addresses().await?;
            ahead = forecast(&pool.spec, &self.observed);
        }
        // What comes before a refusal may be the repair that the cluster needs most.
        if let Some(why) = ahead.refusal.as_ref().filter(|_| ahead.steps.is_empty()) {
            return Err(Error::refused(why));
        }
        // The first steps may be what brings Kubernetes back, and each removal checks again.
        if self.observed.api_silence.is_none() {
            self.guard_volumes(&ahead.removed_nodes()).await?;
        }
        let configures =
            |it: &Step| matches!(it, Step::Create { .. } | Step::Join { .. } | Step::Update { .. });
        if ahead.steps.iter().any(configures) {
            pool.check_control_plane_leads(&self.observed)?;
        }
        if ahead.steps.iter().any(|it| self.needs_images(it)) {
            pool.distribution.prepare(&self.deadline.renewed()).await?;
        }
        // Where a machine goes before its replacement comes, a failed download must come first.
        let mut hosts = BTreeSet::new();
        for step in &ahead.steps {
            if let Step::Create { host, .. } = step {
                hosts.insert(host);
            }
        }
        let deadline = &self.deadline.renewed();
        let downloads =
            hosts.into_iter().map(|host| pool.infrastructure.fetch_boot_image(host, deadline));
        join_all(downloads).await.into_iter().collect()
    }

    /// A resize must not depend on where the images come from.
    fn needs_images(&self, step: &Step) -> bool {
        let applied = self.observed.member(step.node()).map(|it| &it.machine.mark.digests.node);
        match step {
            Step::Update { .. } => applied != Some(&self.pool.spec.digests.node),
            _ => matches!(step, Step::Create { .. } | Step::Join { .. }),
        }
    }

    /// What the steps have to wait for, if anything. It fails if the plan did not show them.
    pub async fn obstacle_to(&mut self, steps: &[Step], is_gated: bool) -> Result<Option<String>> {
        let mut obstacle = None;
        if let Some(permit) = &self.permit {
            if let Some(step) =
                steps.iter().find(|it| !permit.allows(it, &self.pool.spec, &self.observed))
            {
                return Err(Error::refused(format!(
                    "The pool has changed since the plan, and now needs a step that the plan did \
                     not show: {step}. Slipway did not run that step. Plan and apply again."
                )));
            }
            // Another pool may be using the room for a while.
            let lacks_room = !permit.skips_surge && steps.iter().any(Step::skips_surge);
            obstacle = lacks_room.then(|| {
                "the plan adds each replacement before it removes the old node, but there is no \
                 longer room for the extra VM"
                    .to_owned()
            });
        }
        let is_booting =
            |node| self.starts.get(node).is_some_and(|at| at.elapsed() < BOOT_PATIENCE);
        obstacle = obstacle.or(steps.iter().find_map(|step| match step {
            Step::Remove { node, cause: Cause::Dead } if is_booting(node) => {
                Some(format!("{node} has just been started, and may still become healthy"))
            }
            _ => None,
        }));
        if obstacle.is_none() && is_gated {
            let (api, checks) = (self.api()?, &self.pool.policy.checks);
            obstacle = self
                .deadline
                .renewed()
                .race("the health checks", self.gate.failure(checks, &*api))
                .await?;
        }
        if let Some(obstacle) = &obstacle {
            self.journal.record_once(steps[0].node(), "Waiting", obstacle).await;
        }
        Ok(obstacle)
    }

    /// Only the Nodes can say that none is left cordoned, or behind.
    pub fn check_seen_done(&self) -> Result<()> {
        match self.observed.api_silence.as_ref().filter(|_| self.pool.spec.size > 0) {
            Some(why) => Err(Error::refused(format!(
                "Slipway has run every step that it can, but cannot confirm that the nodes are \
                 healthy: {why}. Apply again once the Kubernetes API is back. If it stays down, \
                 see docs/runbooks/lost-quorum.md in Slipway's manual."
            ))),
            None => Ok(()),
        }
    }

    pub async fn guard_volumes(&self, leaving: &[&str]) -> Result<()> {
        // No pod has run where there has never been a cluster.
        if !self.expects_api() {
            return Ok(());
        }
        let api = self.api()?;
        let look = || self.pool.volume_at_risk(leaving, &self.observed, api.clone());
        let retry = Retry::new(&self.deadline.renewed(), "Kubernetes").outage_limit(PATIENCE);
        let at_risk =
            retry.race(look).await.map_err(|it| it.context("cannot check for local volumes"))?;
        at_risk.map_or(Ok(()), |why| Err(Error::refused(why)))
    }
}
