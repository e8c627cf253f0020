//! A node together with its machine, as the membership engine drives it.
//!
//! To the engine, a restart by the infrastructure is a change like any other, and so gets its quorum
//! check, its lock and its drain. Powering the machine off stands for the wipe.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use slipway_api::{Error, Kind, Result};
use slipway_kubernetes::{Drain, LeaseState, NodeSummary};
use slipway_membership::{
    DatastoreStatus, Distribution, EtcdMember, NodeApi, NodeChange, Presence, Survey, Work,
};
use slipway_wait::Deadline;

use super::journal::Journal;
use crate::{CONTROL_PLANE, ClusterApi, Hardware, Infrastructure, Machine, Mark, Power, Stage};

/// What is done to a machine while it is off.
#[derive(Clone)]
pub(super) enum Offline {
    Resize(Hardware),
    Migrate(String),
}

pub(super) struct Hosted {
    pub node: Arc<dyn Distribution>,
    pub machine: Machine,
    pub infrastructure: Arc<dyn Infrastructure>,
    pub api: Arc<dyn ClusterApi>,
    pub journal: Arc<Journal>,
    pub deadline: Deadline,
    pub is_leaving: bool,
    pub offline: Option<Offline>,
    pub progress: Progress,
}

#[derive(Default)]
pub(super) struct Progress {
    pub has_restarted: AtomicBool,
    pub is_off: AtomicBool,
    is_marked: AtomicBool,
    is_draining: AtomicBool,
}

impl Hosted {
    fn pending(&self) -> Option<&Offline> {
        self.offline.as_ref().filter(|_| !self.progress.has_restarted.load(Relaxed))
    }

    fn is_dead(&self) -> bool {
        matches!(self.machine.power, Power::Off | Power::Gone) || self.progress.is_off.load(Relaxed)
    }

    fn nodes(&self) -> Result<&dyn NodeApi> {
        let silent = || Error::new(Kind::Unavailable, "the Kubernetes API does not answer");
        self.node.kubernetes().ok_or_else(silent)
    }

    /// Before the first step that cannot simply be dropped, so that the next apply finishes the
    /// job whatever it is asked for. Until then, the only trace is a cordon.
    async fn commit(&self) -> Result<()> {
        if !self.machine.is_reachable() || self.progress.is_marked.load(Relaxed) {
            return Ok(());
        }
        let edit = |mark: &mut Mark| match mark.stage {
            Stage::New | Stage::Joined if self.is_leaving => mark.stage = Stage::Leaving,
            _ => mark.digests.node.clear(),
        };
        self.infrastructure.edit_mark(&self.machine, &edit, &self.deadline.renewed()).await?;
        self.progress.is_marked.store(true, Relaxed);
        Ok(())
    }

    async fn restart(&self, offline: &Offline, deadline: &Deadline) -> Result<()> {
        let (infrastructure, machine) = (&self.infrastructure, &self.machine);
        self.journal
            .record(
                &machine.mark.name,
                "Restarting",
                "Shutting down the VM to change it, then starting it again",
            )
            .await;
        infrastructure.stop(machine, true, deadline).await?;
        self.node.machine_has_stopped();
        let changed = match offline {
            Offline::Resize(hardware) => infrastructure.resize(machine, hardware, deadline).await,
            Offline::Migrate(host) => infrastructure.migrate(machine, host, deadline).await,
        };
        // A change that has failed must not leave the node down.
        let started = infrastructure.start(machine, &deadline.renewed()).await;
        self.progress.has_restarted.store(true, Relaxed);
        changed.and(started).map_err(permanent)
    }
}

/// The infrastructure has done its own retries.
fn permanent(error: Error) -> Error {
    if error.is_transient() { error.with_kind(Kind::Failed) } else { error }
}

#[async_trait]
impl Distribution for Hosted {
    async fn observe(&self, others: &[String]) -> Result<Survey> {
        let mut survey = self.node.observe(others).await?;
        let (target, name) = (&mut survey.target, &self.machine.mark.name);
        let is_another = target.name.as_ref().is_some_and(|it| it != name);
        let answers = !matches!(target.presence, Presence::Silent(_) | Presence::Foreign(_));
        if self.machine.power == Power::Gone && answers && target.name.as_ref() == Some(name) {
            return Err(Error::refused(format!(
                "The VM of {name} was deleted, but {name} still answers at {}. A copy of the VM \
                 may be running under another VM ID. Stop that copy, or restore it under the old \
                 VM ID, then apply again.",
                target.address
            )));
        }
        // Another machine may have been leased its address.
        if self.is_leaving && (is_another || self.is_dead()) {
            (target.name, target.presence) = (None, Presence::Silent("its VM is off".into()));
        }
        // The machine is ours, whoever answers for it, and its pods must still be drained.
        if let Presence::Foreign(why) = &target.presence
            && self.is_leaving
        {
            target.presence = Presence::Silent(why.clone());
        }
        // A control plane may have got the address of a worker that only a stale state remembers.
        if let DatastoreStatus::Etcd(members) = &mut survey.datastore
            && self.machine.mark.pool != CONTROL_PLANE
        {
            for member in members {
                member.address.take_if(|it| *it == survey.target.address);
            }
        }
        if self.pending().is_some() && survey.target.is_installed() {
            survey.change = match survey.change {
                NodeChange::Upgrade { .. } => NodeChange::Upgrade { drain: true },
                _ => NodeChange::Restart { drain: true },
            };
        }
        Ok(survey)
    }

    async fn apply(&self, survey: &Survey, work: &Work) -> Result<()> {
        self.commit().await.map_err(permanent)?;
        match self.pending().filter(|_| survey.target.is_installed()) {
            Some(offline) => self.restart(offline, &work.deadline).await,
            None => self.node.apply(survey, work).await,
        }
    }

    async fn remove_member(&self, member: &EtcdMember, survey: &Survey, work: &Work) -> Result<()> {
        let name = &self.machine.mark.name;
        if member.is_healthy && member.name != *name {
            return Err(Error::refused(format!(
                "The etcd member at the address of {name} is {}, which is healthy, so Slipway \
                 did not remove it. Check whether two VMs have the same address.",
                member.name
            )));
        }
        if self.is_leaving {
            self.commit().await.map_err(permanent)?;
        }
        // If this apply is killed, that is the next one's reason to ask etcd.
        let is_unmarked = self.is_leaving && matches!(self.machine.power, Power::Unreachable(_));
        if is_unmarked && self.nodes()?.node(name).await?.is_some() {
            let copy = Mark { stage: Stage::Leaving, ..self.machine.mark.clone() };
            self.api.annotate(&copy).await?;
        }
        let message = format!("Removing member {} from etcd", member.name);
        self.journal.record_once(name, "LeavingEtcd", &message).await;
        self.node.remove_member(member, survey, work).await
    }

    async fn wipe(&self, work: &Work) -> Result<()> {
        if !self.machine.is_reachable() {
            return self.node.wipe(work).await;
        }
        self.commit().await.map_err(permanent)?;
        self.infrastructure.stop(&self.machine, true, &work.deadline).await.map_err(permanent)?;
        self.node.machine_has_stopped();
        self.progress.is_off.store(true, Relaxed);
        Ok(())
    }

    fn kubernetes(&self) -> Option<&dyn NodeApi> {
        self.node.kubernetes().map(|_| self as _)
    }

    fn reboots(&self) -> bool {
        self.offline.is_some() || self.node.reboots()
    }

    async fn diagnose(&self, survey: &Survey, work: &Work) -> Result<Option<String>> {
        self.node.diagnose(survey, work).await
    }

    async fn addresses(&self) -> Vec<IpAddr> {
        self.node.addresses().await
    }

    async fn bootstrapping(&self, survey: &Survey) -> Result<Option<String>> {
        self.node.bootstrapping(survey).await
    }

    async fn install(&self, survey: &Survey, work: &Work) -> Result<()> {
        self.node.install(survey, work).await
    }

    async fn bootstrap(&self, on: &str, work: &Work) -> Result<()> {
        self.node.bootstrap(on, work).await
    }

    async fn pull_images(&self, survey: &Survey, work: &Work) -> Result<()> {
        self.node.pull_images(survey, work).await
    }

    async fn mark_node(&self) -> Result<()> {
        self.node.mark_node().await
    }

    fn left_undone(&self, has_cluster: bool) -> Option<String> {
        self.node.left_undone(has_cluster)
    }

    async fn roll_back(&self, work: &Work) -> Result<()> {
        self.node.roll_back(work).await
    }

    async fn snapshot(&self, folder: &Path, work: &Work) -> Result<PathBuf> {
        self.node.snapshot(folder, work).await
    }

    async fn snapshot_on_host(&self, work: &Work) -> Result<()> {
        self.node.snapshot_on_host(work).await
    }

    async fn finish_restore(&self, work: &Work) -> Result<()> {
        self.node.finish_restore(work).await
    }

    async fn hand_over(&self, work: &Work) -> Result<()> {
        self.node.hand_over(work).await
    }

    async fn finish(&self, work: &Work) -> Result<()> {
        self.node.finish(work).await
    }
}

#[async_trait]
impl NodeApi for Hosted {
    /// The Node of a machine that is off reads Ready for about a minute more.
    async fn node(&self, name: &str) -> Result<Option<NodeSummary>> {
        let is_dead = self.is_leaving && self.is_dead();
        let node = self.nodes()?.node(name).await?;
        Ok(node.map(|node| NodeSummary { is_ready: node.is_ready && !is_dead, ..node }))
    }

    async fn evict_pods(&self, name: &str, drain: &mut Drain) -> Result<()> {
        if !self.progress.is_draining.swap(true, Relaxed) {
            self.journal
                .record(
                    name,
                    "Draining",
                    "Evicting its pods, and waiting for its volumes to detach",
                )
                .await;
        }
        self.nodes()?.evict_pods(name, drain).await?;
        match self.api.detaching_volumes(name).await?.as_slice() {
            [] => Ok(()),
            volumes => {
                let why = format!("these volumes are still attached: {}", volumes.join(", "));
                Err(Error::new(Kind::Unavailable, why))
            }
        }
    }

    async fn uncordon(&self, name: &str) -> Result<()> {
        self.nodes()?.uncordon(name).await
    }

    async fn delete_node(&self, name: &str) -> Result<()> {
        if self.is_leaving {
            self.commit().await.map_err(permanent)?;
        }
        self.nodes()?.delete_node(name).await
    }

    /// The pool has checked them by its own rules, which also cover a machine that is off.
    async fn local_volumes(&self, _: &str) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn lease(&self, name: &str) -> Result<LeaseState> {
        self.nodes()?.lease(name).await
    }

    async fn write_lease(&self, name: &str, next: LeaseState) -> Result<bool> {
        self.nodes()?.write_lease(name, next).await
    }
}
