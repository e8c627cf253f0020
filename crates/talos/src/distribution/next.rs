//! What a configured node needs next.

use std::sync::atomic::Ordering::Relaxed;

use slipway_api::{Error, Result};
use slipway_membership::{MachineStatus, NodeChange, Presence, Survey};
use slipway_talos_config::{Downgrade, MachineConfig, changed_identity};

use super::{Scope, TalosDistribution};
use crate::registration::has_lost_its_node;
use crate::upgrade::check_upgrade;
use crate::{ApplyMode, TalosConnection, rollback};

pub(super) enum Next<'a> {
    Nothing,
    /// First, because the new config may need the new release.
    Upgrade(&'a str),
    Reconfigure(&'a MachineConfig, NodeChange),
    Reboot,
    RestartKubelet,
}

impl TalosDistribution {
    pub(super) async fn next(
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
            let message = format!(
                "the new config would replace the node's keys ({}), so it was not sent",
                lost.join(", ")
            );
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
            let why = format!(
                "the node runs Talos {release} in a container, which cannot be upgraded to \
                 {image}; recreate the container from the new release"
            );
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
}
