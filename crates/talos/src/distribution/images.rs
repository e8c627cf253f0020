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
        // The new images may be had only through the new mirror, or with the new login or CA.
        let mut bridge = live.with_registries_of(wanted);
        if bridge.take_if(|_| self.target.apply_mode.may_stage()).is_some() {
            images.clear();
        }
        let pulls = async {
            if let Some(bridge) = &bridge {
                match self.route().reconfigure(bridge, ApplyMode::NoReboot, &work.deadline).await {
                    // Those settings may need the new release of Talos, or the rest of the edit.
                    Err(refusal) if refusal.kind == Kind::Refused => {}
                    sent => drop(sent?),
                }
            }
            if let Some(image) = installer {
                await_pull(image, connection.pull_installer(image), work).await?;
            }
            for image in images {
                await_pull(image.reference, connection.pull_image(image), work).await?;
            }
            Ok(())
        };
        let pulled = pulls.await;
        if pulled.is_err()
            && bridge.is_some()
            && let Err(failure) = self.put_back(&live).await
        {
            work.warn(format!(
                "The node may still have the new registry and DNS settings, because reverting \
                 them after the failed image pull did not work: {failure}"
            ));
        }
        self.has_pulled.store(pulled.is_ok(), Relaxed);
        pulled
    }

    /// Waits for nothing, since the job may be out of time or interrupted.
    async fn put_back(&self, former: &MachineConfig) -> Result<()> {
        let connection = self.route().configured().await?;
        let live = connection.config(false).await?;
        if live.digest() != former.digest() {
            connection.send_new_config(&live, former, ApplyMode::NoReboot).await?;
        }
        Ok(())
    }

    fn new_images(&self, live: &MachineConfig) -> Vec<Image<'_>> {
        let (Some(wanted), old) = (&self.target.config, live.images()) else { return Vec::new() };
        let is_due = |image: &Image| !old.contains(image) && !wanted.only_kubelet_can_pull(*image);
        wanted.images().into_iter().filter(is_due).collect()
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
            "The node cannot pull {image}, so it was neither drained nor upgraded: \
             {cause}\n\nCorrect the version or the image, or make the registry reachable from \
             the node, and apply again. If the node needs another part of this change to reach \
             the registry, such as a proxy or a route, apply that part first."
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
