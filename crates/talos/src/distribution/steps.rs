//! The steps that the membership engine asks for.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;
use slipway_api::{Error, Kind, Result};
use slipway_membership::{
    DatastoreStatus, Distribution, EtcdMember, MachineStatus, NodeApi, NodeChange, Presence,
    Survey, Work,
};
use slipway_snapshot::save_beside;
use slipway_talos_config::MachineConfig;
use tokio::time::Instant;

use super::{Next, Scope, TalosDistribution};
use crate::probe::Probe;
use crate::reset::{Ending, NOT_WIPED};
use crate::{Reached, TalosConnection, TalosRoute};

/// One of a machine's links may come up some seconds before another.
const MOVE_PATIENCE: Duration = Duration::from_secs(20);

impl TalosDistribution {
    /// Fails once a silent node has, for a while, answered at another address of its config.
    async fn check_not_moved(&self, config: &MachineConfig) -> Result<()> {
        let moved = self.route().after_move(config).await;
        if self.target.scope != Scope::Whole {
            moved.map(|route| self.moved.set(route));
            return Ok(());
        }
        let mut since = self.moved_since.lock().unwrap_or_else(PoisonError::into_inner);
        *since = moved.as_ref().map(|_| since.unwrap_or_else(Instant::now));
        match moved.zip(*since) {
            Some((TalosRoute { node, .. }, since)) if since.elapsed() >= MOVE_PATIENCE => {
                Err(Error::refused(format!(
                    "The node's config has moved it to {node}. Set `node` to that address, and \
                     set `endpoint` to the address that the machine has in maintenance mode."
                )))
            }
            _ => Ok(()),
        }
    }

    async fn other_control_plane(
        &self,
        survey: &Survey,
        except: &EtcdMember,
    ) -> Result<TalosConnection> {
        let DatastoreStatus::Etcd(members) = &survey.datastore else {
            return Err(Error::new(
                Kind::Unavailable,
                "no control plane could list etcd's members",
            ));
        };
        let voters = members.iter().filter(|it| it.is_healthy && it.id != except.id);
        match voters.filter_map(|it| it.address.as_ref()?.parse().ok()).next() {
            Some(address) => self.route_to(&address).configured().await,
            None => {
                Err(Error::new(Kind::Unavailable, "no other declared control plane is healthy"))
            }
        }
    }
}

#[async_trait]
impl Distribution for TalosDistribution {
    async fn observe(&self, others: &[String]) -> Result<Survey> {
        self.survey(others).await
    }

    async fn diagnose(&self, survey: &Survey, work: &Work) -> Result<Option<String>> {
        let Some(config) = &self.target.config else { return Ok(None) };
        self.serving.warning().into_iter().for_each(|warning| work.warn(warning));
        self.marks.heed(&work.deadline);
        match &survey.target.presence {
            Presence::Silent(_) if self.was_changed.load(Relaxed) => {
                return self.check_not_moved(config).await.map(|()| None);
            }
            Presence::Installed { problem: Some(_) } => {}
            // Until there is a cluster, a Bootstrap may yet start an etcd that has failed.
            Presence::Waiting if survey.control_planes.iter().any(MachineStatus::is_healthy) => {}
            _ => return Ok(None),
        }
        let mut probe = Probe::of(self.route(), self.target.role).await;
        probe.log_verdict = std::mem::take(&mut self.log_verdict());
        match self.diagnosis.of(&probe, self.target.role, &survey.target.describe()).await {
            // What is still to be applied may be the cure.
            Err(cause) if survey.change != NodeChange::None && !self.was_changed.load(Relaxed) => {
                Ok(Some(cause.to_string()))
            }
            found => found,
        }
    }

    async fn addresses(&self) -> Vec<IpAddr> {
        let mut addresses = self.target.address.resolve().await;
        if let Ok(Reached::Maintenance(node) | Reached::Configured(node)) =
            self.route().reach().await
        {
            addresses.extend(node.addresses().await.unwrap_or_default());
        }
        addresses
    }

    fn kubernetes(&self) -> Option<&dyn NodeApi> {
        Some(self.client().ok()?)
    }

    async fn bootstrapping(&self, survey: &Survey) -> Result<Option<String>> {
        for machine in survey.control_planes.iter().filter(|it| it.presence == Presence::Waiting) {
            let route = self.route_to(&machine.address.parse().map_err(Error::refused)?);
            if route.configured().await?.is_bootstrapping().await? {
                return Ok(Some(machine.address.clone()));
            }
        }
        Ok(None)
    }

    async fn install(&self, _: &Survey, work: &Work) -> Result<()> {
        let (Some(config), true) = (&self.target.config, self.target.may_install) else {
            return Err(Error::refused(
                "The machine is in maintenance mode, which the plan did not show, so it was \
                 sent no secrets. Plan again to review the reinstall.",
            ));
        };
        let Reached::Maintenance(connection) = self.route().reach().await? else {
            return Err(Error::new(Kind::Unavailable, "the machine has left maintenance mode"));
        };
        connection.check_uuid(&self.target.machine_uuids).await?;
        self.was_changed.store(true, Relaxed);
        self.has_booted.store(true, Relaxed);
        let installed =
            connection.install_keeping_extensions(config, self.target.scope == Scope::Whole);
        installed.await?.into_iter().for_each(|warning| work.warn(warning));
        Ok(())
    }

    async fn bootstrap(&self, on: &str, work: &Work) -> Result<()> {
        let address = on.parse().map_err(Error::refused)?;
        self.found.warn_of_outwaited(work);
        let snapshot = self.target.restore_snapshot.as_deref();
        let result = self.route_to(&address).bootstrap(snapshot, &work.deadline).await;
        // The node goes on with a Bootstrap that we gave up on, so the rollout must halt.
        result.map_err(|error| match error.kind {
            Kind::TimedOut | Kind::Cancelled => error.with_kind(Kind::Refused),
            _ => error,
        })
    }

    async fn pull_images(&self, survey: &Survey, work: &Work) -> Result<()> {
        self.pull(survey, work).await
    }

    async fn mark_node(&self) -> Result<()> {
        self.set_marks().await
    }

    fn left_undone(&self, has_cluster: bool) -> Option<String> {
        self.unset_marks(has_cluster)
    }

    fn reboots(&self) -> bool {
        true
    }

    async fn apply(&self, survey: &Survey, work: &Work) -> Result<()> {
        let route = self.route();
        let connection = route.configured().await?;
        let (boot, live) = tokio::try_join!(connection.boot_id(), connection.config(false))?;
        let next = self.next(&connection, &live, survey).await?;
        self.was_changed.store(true, Relaxed);
        match next {
            Next::Nothing => {}
            Next::RestartKubelet => connection.restart_kubelet().await?,
            Next::Reboot => {
                connection.reboot().await?;
                self.has_booted.store(true, Relaxed);
                route.await_reboot(&boot, &work.deadline).await?;
            }
            Next::Upgrade(image) => {
                work.deadline
                    .race("the Talos installer to finish", connection.upgrade(image))
                    .await??;
                route.await_reboot(&boot, &work.deadline).await?;
                self.has_image.store(true, Relaxed);
            }
            Next::Reconfigure(_, change) if change > survey.change => {
                return Err(Error::new(
                    Kind::Unavailable,
                    "the change now needs a more disruptive step than expected, such as a reboot",
                ));
            }
            Next::Reconfigure(config, _) => {
                self.note_sync_due(&live, survey).await;
                let warnings =
                    route.reconfigure(config, self.target.apply_mode, &work.deadline).await?;
                warnings.into_iter().for_each(|warning| work.warn(warning));
            }
        }
        Ok(())
    }

    async fn snapshot(&self, folder: &Path, work: &Work) -> Result<PathBuf> {
        let connection = self.route().configured().await?;
        let config = connection.config(false).await?;
        let saving = connection.save_snapshot(folder, config.cluster_name().unwrap_or("etcd"));
        let path = work.deadline.race("an etcd snapshot", saving).await??;
        if self.target.saves_keys {
            save_beside(&path, ".controlplane.yaml", &connection.config_text(false).await?)?;
        }
        Ok(path)
    }

    async fn finish_restore(&self, work: &Work) -> Result<()> {
        work.deadline
            .race("the workers' kubelets to restart", self.restart_kubelets(work))
            .await??;
        work.warn("The cluster was restored from `restore_snapshot`. Remove that argument now.");
        Ok(())
    }

    async fn hand_over(&self, _: &Work) -> Result<()> {
        self.route().configured().await?.forfeit_leadership().await
    }

    async fn remove_member(&self, member: &EtcdMember, survey: &Survey, _: &Work) -> Result<()> {
        // Leaving also stops its etcd and clears its data, which removal from outside does not.
        if member.is_healthy && member.address.as_ref() == Some(&survey.target.address) {
            return self.route().configured().await?.leave_etcd().await;
        }
        self.other_control_plane(survey, member).await?.remove_member(member.id).await
    }

    async fn finish(&self, work: &Work) -> Result<()> {
        self.sync_manifests(work).await
    }

    async fn wipe(&self, work: &Work) -> Result<()> {
        let reset = self.route().reset(self.target.reboots_after_reset, &work.deadline);
        if reset.await? == Ending::Stopped {
            work.warn(NOT_WIPED);
        }
        Ok(())
    }
}
