//! One create, update or delete of a node's resource. A machine belongs to one resource at a time.

use std::time::Duration;

use slipway_api::{Error, Result};
use slipway_wait::Deadline;
use tokio::time::Instant;

use crate::roster::Claim;
use crate::{Consent, Coordinator, JobOutcome, Joined, NodeRecord, NodeRole};

/// How long a create waits for the delete of its machine's old resource to begin.
const HANDOVER_PATIENCE: Duration = Duration::from_secs(10);

/// Dropping it without [`end`](Self::end) counts as a failure that changed nothing.
pub struct Operation<'a> {
    coordinator: &'a Coordinator,
    node: NodeRecord,
    kind: Kind,
    has_succeeded: bool,
    has_installed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Create,
    Update,
    Remove,
}

impl Coordinator {
    /// Waits until no other resource has the node's machine.
    pub async fn begin_create(
        &self,
        node: &NodeRecord,
        deadline: &Deadline,
    ) -> Result<Operation<'_>> {
        let Some(machine) = &node.machine else { return Ok(self.begin(node, Kind::Create)) };
        let mut wait = deadline.waiting_for(format!("the old node on {machine} to be removed"));
        let mut stored_since = None;
        loop {
            match self.claim(machine, Claim::Creating, |_| false) {
                None => return Ok(self.begin(node, Kind::Create)),
                // The deadline of the removal bounds this wait.
                Some(Claim::Removing) => wait.extend_to(&deadline.renewed()),
                Some(Claim::Stored)
                    if stored_since.get_or_insert_with(Instant::now).elapsed()
                        < HANDOVER_PATIENCE => {}
                Some(_) => {
                    return Err(Error::refused(format!(
                        "Another resource already manages the machine at {machine}, so Slipway \
                         did not change it. Check that the address is right. To rename a node's \
                         resource, use a `moved` block."
                    )));
                }
            }
            wait.pause("its removal has not finished").await?;
        }
    }

    /// Also for an update that has no job.
    pub fn begin_update(
        &self,
        prior: &NodeRecord,
        node: &NodeRecord,
        consent: &Consent,
    ) -> Result<Operation<'_>> {
        let is_bereft = prior.joined == Joined::Yes && prior.role == NodeRole::ControlPlane;
        if is_bereft && !consent.may_rebuild && self.rollout.state().has_started_empty {
            return Err(Error::refused(
                "This node's cluster has lost its data, and this apply has already bootstrapped \
                 an empty cluster on a new control plane. To get the old data back, restore a \
                 snapshot. To keep the empty cluster, apply again. See \
                 docs/runbooks/total-loss.md in Slipway's manual.",
            ));
        }
        if let Some(old) = prior.machine.as_ref().filter(|_| prior.machine != node.machine) {
            self.roster.state().claims.remove(old);
        }
        Ok(self.begin(node, Kind::Update))
    }

    /// Whether a create of this apply has taken over the node, in the belief that it was on the
    /// machine that replaces it. The node must go all the same, since its machine does.
    pub fn was_mistaken_for_successor(&self, node: &NodeRecord) -> bool {
        let roster = self.roster.state();
        let adopter = node.machine.as_ref().and_then(|machine| roster.adopted.get(machine));
        adopter.and_then(Option::as_ref).zip(node.machine_id.as_ref()).is_some_and(|(a, b)| a != b)
    }

    /// `None` if a resource that this apply has created now has the machine, which must stay.
    pub async fn begin_remove(
        &self,
        node: &NodeRecord,
        deadline: &Deadline,
    ) -> Result<Option<Operation<'_>>> {
        let Some(machine) = &node.machine else { return Ok(Some(self.begin(node, Kind::Remove))) };
        let mut wait = deadline
            .waiting_for(format!("another resource to finish changing the machine at {machine}"));
        loop {
            let is_doomed = self.was_mistaken_for_successor(node);
            let is_free = |held| held == Claim::Stored || is_doomed;
            match self.claim(machine, Claim::Removing, is_free) {
                None => return Ok(Some(self.begin(node, Kind::Remove))),
                Some(Claim::Created) => return Ok(None),
                Some(_) => wait.extend_to(&deadline.renewed()),
            }
            wait.pause("that resource is still being applied").await?;
        }
    }

    /// Returns the claim that is in the way, if one is.
    fn claim(&self, machine: &str, claim: Claim, is_free: impl Fn(Claim) -> bool) -> Option<Claim> {
        let claims = &mut self.roster.state().claims;
        let obstacle = claims.get(machine).copied().filter(|held| !is_free(*held));
        claims.insert(machine.into(), obstacle.unwrap_or(claim));
        obstacle
    }

    fn begin(&self, node: &NodeRecord, kind: Kind) -> Operation<'_> {
        let (has_succeeded, has_installed) = (false, false);
        let operation =
            Operation { coordinator: self, node: node.clone(), kind, has_succeeded, has_installed };
        if operation.holds_up_workers() {
            let mut rollout = self.rollout.state();
            rollout.control_planes_running += 1;
            rollout.teardown.keep(&node.address);
        }
        operation
    }
}

impl Operation<'_> {
    /// `None` if there was nothing to do.
    pub fn end(mut self, outcome: Option<&JobOutcome>) {
        self.has_succeeded = outcome.is_none_or(|it| it.result.is_ok());
        self.has_installed = outcome.is_some_and(|it| it.installed);
    }

    fn holds_up_workers(&self) -> bool {
        self.node.role == NodeRole::ControlPlane && self.kind != Kind::Remove
    }
}

impl Drop for Operation<'_> {
    fn drop(&mut self) {
        let NodeRecord { address, machine, .. } = &self.node;
        if self.holds_up_workers() {
            let mut rollout = self.coordinator.rollout.state();
            rollout.control_planes_running -= 1;
            rollout.has_control_plane_failed |= !self.has_succeeded;
            rollout.awaiting_others.remove(address);
            rollout.workers.stir();
        }
        let mut roster = self.coordinator.roster.state();
        if self.kind == Kind::Create && self.has_succeeded && !self.has_installed {
            roster.adopted.extend(machine.clone().map(|it| (it, self.node.machine_id.clone())));
        }
        let claim = match self.kind {
            Kind::Create => (self.has_succeeded || self.has_installed).then_some(Claim::Created),
            Kind::Remove if self.has_succeeded => {
                roster.stored.remove(address);
                None
            }
            Kind::Remove | Kind::Update => Some(Claim::Stored),
        };
        match (machine.clone(), claim) {
            (Some(machine), Some(claim)) => roster.claims.insert(machine, claim),
            (Some(machine), None) => roster.claims.remove(&machine),
            (None, _) => None,
        };
    }
}
