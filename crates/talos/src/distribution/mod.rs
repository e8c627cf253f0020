//! One Talos node, as the membership engine sees and drives it.

mod discovery;
mod images;
mod manifests;
mod marks;
mod restore;
mod survey;
mod target;

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use slipway_api::{Error, Kind, Result};
use slipway_kubernetes::Kubernetes;
use slipway_membership::{
    DatastoreStatus, Distribution, EtcdMember, MachineStatus, NodeApi, NodeChange, Presence,
    Survey, Work,
};
use slipway_snapshot::save_beside;
use slipway_talos_config::{Downgrade, MachineConfig, changed_identity};
use tokio::time::Instant;

use self::discovery::Found;
pub(crate) use self::manifests::{FIELD_MANAGER, SYNC_MARK, marked_nodes};
use self::marks::MarkWatch;
pub(crate) use self::target::{FormerMember, ManifestSync, Scope, Target};
use crate::diagnosis::Diagnosis;
use crate::probe::{LogVerdict, Probe};
use crate::registration::has_lost_its_node;
use crate::reset::{Ending, NOT_WIPED};
use crate::serving::Serving;
use crate::upgrade::check_upgrade;
use crate::{ApplyMode, Reached, TalosConnection, TalosRoute, rollback};

/// One of a machine's links may come up some seconds before another.
const MOVE_PATIENCE: Duration = Duration::from_secs(20);

pub(crate) struct TalosDistribution {
    target: Target,
    found: Found,
    /// With credentials from a control plane, for a target that has none.
    issued: OnceLock<Kubernetes>,
    /// Where its config has moved a node that is not managed whole.
    moved: OnceLock<TalosRoute>,
    /// At the first look at such a node.
    was_healthy: OnceLock<bool>,
    /// It has been installed or upgraded with the wanted image, whatever its config says yet.
    has_image: AtomicBool,
    /// The images of its change are on it.
    has_pulled: AtomicBool,
    was_changed: AtomicBool,
    /// This job has installed or rebooted it, so another boot would cure nothing.
    has_booted: AtomicBool,
    serving: Serving,
    diagnosis: Diagnosis,
    moved_since: Mutex<Option<Instant>>,
    marks: MarkWatch,
    /// That of the last survey's target, for the diagnosis that follows it.
    log_verdict: Mutex<LogVerdict>,
}

/// What to do next to a configured node.
enum Next<'a> {
    Nothing,
    /// First, because the new config may need the new release.
    Upgrade(&'a str),
    Reconfigure(&'a MachineConfig, NodeChange),
    Reboot,
    RestartKubelet,
}

impl TalosDistribution {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            found: Found::default(),
            issued: OnceLock::new(),
            moved: OnceLock::new(),
            was_healthy: OnceLock::new(),
            has_image: false.into(),
            has_pulled: false.into(),
            was_changed: false.into(),
            has_booted: false.into(),
            serving: Serving::default(),
            diagnosis: Diagnosis::default(),
            moved_since: Mutex::default(),
            marks: MarkWatch::default(),
            log_verdict: Mutex::default(),
        }
    }

    fn route(&self) -> &TalosRoute {
        self.moved.get().unwrap_or(&self.target.route)
    }

    fn client(&self) -> Result<&Kubernetes> {
        let client = self.target.kubernetes.as_ref().or(self.issued.get());
        client
            .ok_or_else(|| Error::new(Kind::Unavailable, "no control plane has given a kubeconfig"))
    }

    fn log_verdict(&self) -> MutexGuard<'_, LogVerdict> {
        self.log_verdict.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn next(
        &self,
        connection: &TalosConnection,
        live: &MachineConfig,
        survey: &Survey,
    ) -> Result<Next<'_>> {
        let Some(wanted) = &self.target.config else { return Ok(Next::Nothing) };
        let was_healthy = self.was_healthy.get().copied().unwrap_or(survey.target.is_healthy());
        if let Some(downgrade) = Downgrade::of_kubernetes(live, wanted)
            && !self.target.rollback.is_allowed(was_healthy)
        {
            return Err(Error::refused(rollback::explain(&downgrade)));
        }
        let is_whole = self.target.scope == Scope::Whole;
        if let Some(image) = wanted.install_image()
            && is_whole
            && survey.target.is_installed()
            && self.needs_upgrade(connection, image).await?
        {
            return Ok(Next::Upgrade(image));
        }
        let mode = self.target.apply_mode;
        let current = if mode.may_stage() { &connection.config(true).await? } else { live };
        if current.digest() == wanted.digest() {
            return Ok(if self.has_given_up(connection, survey).await? {
                Next::Reboot
            } else if !self.was_changed.load(Relaxed)
                && let Ok(client) = self.client()
                && has_lost_its_node(&survey.target, client).await
            {
                Next::RestartKubelet
            } else {
                Next::Nothing
            });
        }
        let lost = changed_identity(live, wanted);
        if !lost.is_empty() && self.target.scope != (Scope::Config { may_change_identity: true }) {
            let message = format!("the new config would replace its {}", lost.join(", "));
            return Err(Error::refused(message));
        }
        let reboots = connection.would_reboot(wanted, mode).await?;
        let drain = reboots && is_whole;
        let is_upgrade = is_whole
            && mode != ApplyMode::Staged
            && (live.kubernetes_version() != wanted.kubernetes_version()
                || live.api_server_version() != wanted.api_server_version());
        Ok(Next::Reconfigure(
            wanted,
            match (is_upgrade, reboots) {
                (true, _) => NodeChange::Upgrade { drain },
                (_, true) => NodeChange::Restart { drain },
                _ => NodeChange::Live,
            },
        ))
    }

    /// Fails if the upgrade cannot work, or if this job's has not. A new image may roll back late.
    async fn needs_upgrade(&self, connection: &TalosConnection, image: &str) -> Result<bool> {
        let running = connection.running_image().await?;
        if self.has_image.load(Relaxed) {
            let checked = running.check_upgraded_to(image);
            // The job ends here. Its last look must find the upgrade still due, to uncordon the node.
            self.has_image.store(checked.is_ok(), Relaxed);
            return checked.map(|()| false);
        }
        let running = running.heeding_schematic(self.target.heeds_schematic);
        if !running.needs_upgrade(image) {
            return Ok(false);
        }
        let release = running.release;
        check_upgrade(&release, image).map_err(Error::refused)?;
        if connection.is_container().await? {
            let why = format!("it runs {release} in a container, which cannot install {image}");
            return Err(Error::refused(why));
        }
        Ok(true)
    }

    /// An etcd that has left, or has stopped trying to join, tries again only after a reboot.
    async fn has_given_up(&self, connection: &TalosConnection, survey: &Survey) -> Result<bool> {
        let may_pull_again = !self.has_booted.load(Relaxed);
        let has_cluster = survey.control_planes.iter().any(MachineStatus::is_healthy);
        let is_left_out = survey.target.presence == Presence::Waiting && has_cluster;
        if !is_left_out {
            return Ok(false);
        }
        let services = connection.services().await?;
        let etcd = services.iter().find(|it| it.id == "etcd");
        Ok(etcd.is_some_and(|it| it.has_ended() && (may_pull_again || !it.has_failed_to_pull())))
    }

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
                    "Its config has moved it to {node}. Give that as `node`, and the address that \
                     it has in maintenance mode as `endpoint`."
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
            return Err(Error::new(Kind::Unavailable, "etcd's members are not known"));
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
                "It is in maintenance mode, which the plan did not show. Plan again.",
            ));
        };
        let Reached::Maintenance(connection) = self.route().reach().await? else {
            return Err(Error::new(Kind::Unavailable, "it has left maintenance mode"));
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
                work.deadline.race("the installer", connection.upgrade(image)).await??;
                route.await_reboot(&boot, &work.deadline).await?;
                self.has_image.store(true, Relaxed);
            }
            Next::Reconfigure(_, change) if change > survey.change => {
                return Err(Error::new(Kind::Unavailable, "it needs more than was planned for"));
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
        work.deadline.race("the workers' kubelets", self.restart_kubelets(work)).await??;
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
