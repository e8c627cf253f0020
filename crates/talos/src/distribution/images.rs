//! Pulling the images of a change before the node is drained or changed.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_membership::{NodeChange, Survey, Work};
use slipway_talos_config::{Image, MachineConfig};
use slipway_version::Version;

use super::{Next, TalosDistribution};
use crate::probe::Probe;
use crate::proto::machine::ImagePullRequest;
use crate::proto::machine::image_pull_request::Namespace;
use crate::upgrade::FIRST_WITH_LIFECYCLE_API;
use crate::{ApplyMode, TalosConnection};

/// Talos itself keeps trying for 20 minutes, unless the registry says that it has no such image.
const PULL_LIMIT: Duration = Duration::from_secs(21 * 60);

impl TalosDistribution {
    /// A node whose container runtime is down can pull nothing, and the change may be its repair.
    pub(super) fn lacks_images(
        &self,
        probe: &Probe,
        live: &MachineConfig,
        survey: &Survey,
    ) -> bool {
        let needs_installer = matches!(survey.change, NodeChange::Upgrade { .. });
        !self.has_pulled.load(Relaxed)
            && survey.change != NodeChange::None
            && (needs_installer || !self.new_images(live).is_empty())
            && probe.service_problem("cri").is_none()
    }

    pub(super) async fn pull(&self, survey: &Survey, work: &Work) -> Result<()> {
        let Some(wanted) = &self.target.config else { return Ok(()) };
        let connection = self.route().configured().await?;
        let live = connection.config(false).await?;
        let installer = match self.next(&connection, &live, survey).await? {
            Next::Upgrade(image) => Some(image),
            _ => None,
        };
        let mut images = self.new_images(&live);
        // The new images may be had only through the new mirror, or with the new login.
        if let Some(bridge) = live.with_registries_of(wanted) {
            if self.target.apply_mode.may_stage() {
                images.clear();
            } else {
                match self.route().reconfigure(&bridge, ApplyMode::NoReboot, &work.deadline).await {
                    // Only the new release of Talos may know those settings.
                    Err(refusal) if refusal.kind == Kind::Refused && installer.is_some() => {}
                    sent => drop(sent?),
                }
            }
        }
        if let Some(image) = installer {
            await_pull(image, connection.pull_installer(image), work).await?;
        }
        for image in images {
            await_pull(image.reference, connection.pull_image(image), work).await?;
        }
        self.has_pulled.store(true, Relaxed);
        Ok(())
    }

    fn new_images(&self, live: &MachineConfig) -> Vec<Image<'_>> {
        let (wanted, old) = (self.target.config.iter(), live.images());
        wanted.flat_map(MachineConfig::images).filter(|it| !old.contains(it)).collect()
    }
}

async fn await_pull(
    image: &str,
    pull: impl Future<Output = Result<()>>,
    work: &Work,
) -> Result<()> {
    match work.deadline.race(&format!("the node to pull {image}"), pull).await? {
        Err(lost) if lost.kind == Kind::Uncertain => Err(lost.context(format!("pulling {image}"))),
        Err(cause) => Err(Error::refused(format!(
            "It cannot pull {image}, so it was neither drained nor upgraded: {cause}\n\nCorrect the \
             version or the image, or let the node reach its registry, and apply again."
        ))),
        Ok(()) => Ok(()),
    }
}

impl TalosConnection {
    async fn pull_image(&self, image: Image<'_>) -> Result<()> {
        let namespace = if image.is_service { Namespace::NsSystem } else { Namespace::NsCri };
        let request =
            ImagePullRequest { namespace: namespace.into(), reference: image.reference.into() };
        self.call("ImagePull", request, PULL_LIMIT).await
    }

    /// Up to Talos 1.12 no call reaches the store that the installer is run from. There this shows
    /// that the image can be had, and the upgrade pulls it again before it changes anything.
    async fn pull_installer(&self, reference: &str) -> Result<()> {
        match Version::of(&self.version().await?) {
            Some(running) if running.minor >= FIRST_WITH_LIFECYCLE_API => {
                self.store_installer(reference).await.map(drop)
            }
            _ => self.pull_image(Image { reference, is_service: true }).await,
        }
    }
}
