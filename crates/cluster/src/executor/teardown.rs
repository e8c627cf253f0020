//! Deleting a pool, and a cluster.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use slipway_api::{Error, Result, Retry};
use slipway_membership::Work;
use slipway_wait::Deadline;

use super::run::{PATIENCE, Run};
use super::{Forced, Outcome, Pool};
use crate::{
    CONTROL_PLANE, Contact, Freshness, Inventory, Machine, NodeTask, ObservedPool, PoolNode, Power,
    Scope, Stage,
};

impl Pool {
    /// Deletes a pool of workers. If it `is_protected`, that is a shrink to nothing. Otherwise all
    /// nodes drain at once, and go after `drain_timeout` at the latest.
    pub async fn delete(
        &self,
        before: ObservedPool,
        is_protected: bool,
        deadline: &Deadline,
    ) -> Outcome {
        let mut emptied = self.clone();
        emptied.spec.size = 0;
        if !is_protected {
            emptied.spec.max_unavailable = usize::MAX;
            emptied.policy.forced = Forced::All;
            emptied.policy.checks.clear();
        }
        let mut outcome = Run::new(&emptied, before, None, false, deadline).finish().await;
        let ObservedPool { abandoned, unidentified, .. } = &outcome.observed;
        outcome.result = outcome.result.and_then(|()| check_reachable(abandoned, unidentified));
        outcome
    }

    /// Deletes the control plane, and what failed creates of pools have left. Returns a warning, or
    /// the snapshot that it has saved in `snapshot_folder` first.
    pub async fn delete_cluster(
        &self,
        before: &ObservedPool,
        snapshot_folder: Option<&Path>,
        deadline: &Deadline,
    ) -> Result<Option<Result<PathBuf>>> {
        let (scope, known) =
            (Scope { pool: None, ..self.scope() }, Vec::from_iter(before.machines().cloned()));
        let retry = Retry::new(deadline, "Proxmox to list the VMs").outage_limit(PATIENCE);
        let list = || self.infrastructure.list(scope, &known, Freshness::Settled, deadline);
        let Inventory { mut machines, unidentified } = retry.race(list).await?;
        machines.retain(|it| it.mark.cluster_id == self.spec.cluster_id && it.power != Power::Gone);
        let finished = machines.iter().map(|it| &it.mark).filter(|it| it.creator.is_none());
        let pools: BTreeSet<_> =
            finished.map(|it| it.pool.as_str()).filter(|it| *it != CONTROL_PLANE).collect();
        if !pools.is_empty() {
            return Err(Error::refused(format!(
                "The cluster still has these node pools: {}. Destroy them first. They may be in \
                 another Terraform state.",
                Vec::from_iter(pools).join(", ")
            )));
        }
        check_reachable(&machines, &unidentified)?;
        let snapshot = match snapshot_folder {
            Some(folder) => self.save_snapshot(&machines, folder, deadline).await,
            None => None,
        };
        self.delete_machines(&machines, &deadline.renewed()).await?;
        Ok(snapshot)
    }

    /// With the boot images of the whole cluster.
    pub(super) async fn delete_machines(
        &self,
        machines: &[Machine],
        deadline: &Deadline,
    ) -> Result<()> {
        let deletions = machines.iter().map(|machine| async move {
            tracing::info!("node {}: Deleting: the cluster is being destroyed", machine.mark.name);
            let deleted = self.infrastructure.delete(machine, deadline).await;
            deleted.map_err(|failure| {
                failure.context(format!("cannot delete the VM of {}", machine.mark.name))
            })
        });
        join_all(deletions).await.into_iter().collect::<Result<()>>()?;
        self.infrastructure.delete_boot_images(Scope { pool: None, ..self.scope() }, deadline).await
    }

    /// From the first control plane that gives one. `None` if none runs.
    async fn save_snapshot(
        &self,
        machines: &[Machine],
        folder: &Path,
        deadline: &Deadline,
    ) -> Option<Result<PathBuf>> {
        let mut outcome = None;
        for machine in machines.iter().filter(|it| it.power == Power::On) {
            let mark = &machine.mark;
            let holds_data = mark.pool == CONTROL_PLANE && mark.stage == Stage::Joined;
            let Some(address) = mark.address.filter(|_| holds_data) else { continue };
            let itself = [Contact::of(mark, address)];
            let node = PoolNode::of(mark, address, &itself);
            let save = async {
                let job = self
                    .distribution
                    .job(NodeTask::Remove { has_joined: true }, node, deadline.renewed())
                    .await?;
                job.distribution.snapshot(folder, &Work::new(deadline.renewed())).await
            };
            if outcome.insert(save.await).is_ok() {
                break;
            }
        }
        outcome
    }
}

fn check_reachable(machines: &[Machine], unidentified: &[String]) -> Result<()> {
    let unreachable = machines.iter().filter_map(|it| match &it.power {
        Power::Unreachable(why) => Some(format!("{} (ID {}): {why}", it.mark.name, it.id)),
        _ => None,
    });
    let all: Vec<_> = unreachable.chain(unidentified.iter().cloned()).collect();
    if all.is_empty() {
        return Ok(());
    }
    Err(Error::refused(format!(
        "These VMs cannot be reached, so Slipway cannot delete them: {}. Bring their hosts back, \
         or delete the VMs by hand, then try again. See docs/runbooks/hypervisors.md in \
         Slipway's manual.",
        all.join("; ")
    )))
}
