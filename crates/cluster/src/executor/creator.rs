//! Telling a create that is running from one that was killed, and taking over from the latter.
//!
//! No clock is trusted: a create has ended once we have watched its marks go unrenewed.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::future::join_all;
use slipway_api::{Error, Result, Retry};
use slipway_membership::process;
use slipway_wait::Deadline;
use tokio::time::{Instant, sleep};

use super::Pool;
use super::run::{PATIENCE, Run};
use crate::{Creator, Freshness, Inventory, Machine, Mark, Scope};

const RENEWAL: Duration = Duration::from_secs(10);
const EXPIRY: Duration = Duration::from_secs(60);
const BETWEEN_LOOKS: Duration = Duration::from_secs(2);

impl Creator {
    pub(super) fn own() -> Self {
        Self { process: process::own_name(), renewals: 0 }
    }
}

/// The one machine whose mark a running create renews.
#[derive(Default)]
pub(super) struct Renewal(Mutex<Option<Machine>>);

impl Renewal {
    pub fn follow<'m>(&self, mut machines: impl Iterator<Item = &'m Machine>) {
        *self.machine() =
            machines.find(|it| it.is_reachable() && it.mark.creator.is_some()).cloned();
    }

    pub fn offer(&self, machine: &Machine) {
        if machine.mark.creator.is_some() {
            self.machine().get_or_insert_with(|| machine.clone());
        }
    }

    /// It never returns.
    pub async fn keep_up(&self, pool: &Pool, deadline: &Deadline) -> Result<()> {
        let renew = |mark: &mut Mark| {
            let renewed = |it: &Creator| Creator { renewals: it.renewals + 1, ..Creator::own() };
            mark.creator = mark.creator.as_ref().map(renewed);
        };
        loop {
            sleep(RENEWAL).await;
            let Some(machine) = self.machine().clone() else { continue };
            let deadline = deadline.renewed().within(RENEWAL);
            if let Err(failure) = pool.infrastructure.edit_mark(&machine, &renew, &deadline).await {
                tracing::warn!(
                    "cannot renew the ownership mark on the VM of {}: {failure}",
                    machine.mark.name
                );
            }
        }
    }

    fn machine(&self) -> MutexGuard<'_, Option<Machine>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Run<'_> {
    pub async fn end_create(&mut self) -> Result<()> {
        let (infrastructure, deadline) = (&self.pool.infrastructure, &self.deadline.renewed());
        let finish = |mark: &mut Mark| mark.creator = None;
        let unfinished = self.observed.machines().filter(|it| it.mark.creator.is_some());
        let writes: Vec<_> =
            unfinished.map(|it| infrastructure.edit_mark(it, &finish, deadline)).collect();
        join_all(writes).await.into_iter().try_for_each(|written| written.map(drop))?;
        self.observed.members.iter_mut().for_each(|it| finish(&mut it.machine.mark));
        Ok(())
    }
}

impl Pool {
    /// Before a create: fails if the name is in use, and deals with what a killed create has left.
    ///
    /// Nobody ever had the credentials of such a cluster, so its machines are deleted. Those of a
    /// pool may run pods already, and so are adopted.
    pub async fn claim_name(&self, deadline: &Deadline) -> Result<()> {
        let machines = self.namesakes(Freshness::Settled, deadline).await?;
        self.check_unfinished(&machines)?;
        let creators = |machines: &[Machine]| -> BTreeMap<_, _> {
            machines.iter().map(|it| (it.id.clone(), it.mark.creator.clone())).collect()
        };
        let (first, since) = (creators(&machines), Instant::now());
        let has_ended = || first.values().flatten().all(|it| process::has_ended(&it.process));
        while !has_ended() && since.elapsed() < EXPIRY {
            let what = "proof that the earlier apply, which began to create these VMs, has \
                stopped";
            tracing::info!("waiting for {what}");
            deadline.renewed().race(what, sleep(BETWEEN_LOOKS)).await?;
            if creators(&self.namesakes(Freshness::Current, deadline).await?) != first {
                return Err(Error::refused(format!(
                    "{} is being created by another apply right now. Wait for that apply to \
                     finish, or choose another name.",
                    self.label()
                )));
            }
        }
        let deadline = &deadline.renewed();
        if self.spec.is_control_plane() {
            return self.delete_machines(&machines, deadline).await;
        }
        // So that nobody takes this apply for the one that has ended.
        let adopt = |mark: &mut Mark| mark.creator = Some(Creator::own());
        match machines.iter().find(|it| it.mark.creator.is_some()) {
            Some(machine) => {
                self.infrastructure.edit_mark(machine, &adopt, deadline).await.map(drop)
            }
            None => Ok(()),
        }
    }

    /// The machines that a create would meet. A cluster's name covers all its pools.
    async fn namesakes(&self, freshness: Freshness, deadline: &Deadline) -> Result<Vec<Machine>> {
        let is_cluster = self.spec.is_control_plane();
        let scope = Scope { pool: self.scope().pool.filter(|_| !is_cluster), ..self.scope() };
        let deadline = &deadline.renewed();
        let retry = Retry::new(deadline, "Proxmox to list the VMs").outage_limit(PATIENCE);
        let list = || self.infrastructure.list(scope, &[], freshness, deadline);
        let Inventory { mut machines, unidentified } = retry.race(list).await?;
        if !unidentified.is_empty() {
            return Err(Error::refused(format!(
                "{} may exist already, because these VMs cannot be read: {}. Bring their hosts \
                 back, then apply again.",
                self.label(),
                unidentified.join("; ")
            )));
        }
        machines.retain(|it| is_cluster || it.mark.cluster_id == self.spec.cluster_id);
        Ok(machines)
    }

    /// Fails if these machines, which have the pool's name, are those of a finished create.
    pub fn check_unfinished(&self, machines: &[Machine]) -> Result<()> {
        let finished = machines.iter().filter(|it| it.mark.creator.is_none());
        let finished: Vec<_> =
            finished.map(|it| format!("{} (ID {})", it.mark.name, it.id)).collect();
        // A pool's create may have been killed while it was finishing its marks.
        if finished.is_empty() || !self.spec.is_control_plane() && finished.len() < machines.len() {
            return Ok(());
        }
        let own = machines.iter().filter(|it| it.mark.pool == self.spec.name.pool);
        Err(Error::refused(format!(
            "{} exists already, with the machines {}. If another state manages it, choose \
             another name. If no state does, import it with the ID \"{}:{}\", or delete those \
             VMs if you no longer need their data.",
            self.label(),
            finished.join(", "),
            self.own_name(),
            Vec::from_iter(own.map(|it| it.id.as_str())).join(",")
        )))
    }

    fn own_name(&self) -> &str {
        let name = &self.spec.name;
        if self.spec.is_control_plane() { &name.cluster } else { &name.pool }
    }

    fn label(&self) -> String {
        let kind = if self.spec.is_control_plane() { "cluster" } else { "pool" };
        format!("A {kind} named {:?}", self.own_name())
    }
}
