//! Upgrading Talos itself, through either of its APIs.

use std::time::Duration;

use slipway_api::{Error, Kind, Result};
use slipway_version::Version;

use crate::TalosConnection;
use crate::proto::machine::containerd_instance::Namespace;
use crate::proto::machine::lifecycle_service_install_progress::Response;
use crate::proto::machine::*;

/// Both APIs download the installer during the call.
const DOWNLOAD_LIMIT: Duration = Duration::from_secs(30 * 60);
pub(crate) const FIRST_WITH_LIFECYCLE_API: u32 = 13;

/// An image's repository, and its tag or nothing.
pub(crate) fn split(image: &str) -> (&str, &str) {
    let named = image.split('@').next().unwrap_or_default();
    named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((named, ""))
}

/// The release of Talos in an installer image, if its tag tells.
pub(crate) fn image_version(image: &str) -> Option<Version> {
    Version::of(split(image).1)
}

/// Whether a node that runs the release `running`, and whose config names the installer
/// `configured`, must be upgraded to run `wanted`.
///
/// `talosctl upgrade` leaves the config's image as it was, so the tag there proves nothing. The
/// repository stands for the image's contents, where the node cannot say what those are.
pub(crate) fn needs_upgrade(running: &str, configured: Option<&str>, wanted: &str) -> bool {
    let (repository, tag) = split(wanted);
    match image_version(wanted) {
        Some(_) if tag != running && image_version(wanted) != Version::of(running) => true,
        Some(_) => {
            configured.is_some_and(|it| split(it).0 != repository)
                || is_other_prerelease(tag, running)
        }
        None => configured.is_some_and(|it| it != wanted),
    }
}

/// Refuses a downgrade and a skipped minor release, as far as the image's tag tells.
pub(crate) fn check_upgrade(running: &str, image: &str) -> Result<(), String> {
    let versions = Version::of(running).zip(image_version(image));
    versions.map_or(Ok(()), |(old, new)| old.check_upgrade_to(new))
}

fn is_other_prerelease(tag: &str, running: &str) -> bool {
    tag != running && running.contains('-')
}

impl TalosConnection {
    /// Installs `image` and starts the reboot. The caller has checked etcd and drained the node.
    pub(crate) async fn upgrade(&self, image: &str) -> Result<()> {
        let running = Version::of(&self.version().await?);
        // Trying again would only download the same image again.
        let permanent = |error: Error| match error.kind {
            Kind::Uncertain => error,
            _ if error.to_string().contains("etcd") => error,
            _ => Error::refused(format!("the upgrade to {image} failed: {error}")),
        };
        if running.is_some_and(|running| running.minor >= FIRST_WITH_LIFECYCLE_API) {
            self.run_installer(image).await.map_err(permanent)?;
            return self.reboot().await;
        }
        // Up to Talos 1.7, /var is wiped unless it is to be preserved.
        let request =
            UpgradeRequest { image: image.into(), preserve: true, ..UpgradeRequest::default() };
        self.call("Upgrade", request, DOWNLOAD_LIMIT).await.map_err(permanent)
    }

    /// Pulls the installer, unless the node has it. Returns where it is, and its name there.
    pub(crate) async fn store_installer(
        &self,
        image: &str,
    ) -> Result<LifecycleServiceUpgradeRequest> {
        let containerd =
            Some(ContainerdInstance { driver: 0, namespace: Namespace::NsSystem.into() });
        let request = ImageServicePullRequest { containerd, image_ref: image.into() };
        let pulled: Vec<ImageServicePullResponse> =
            self.collect("/machine.ImageService/Pull", request, DOWNLOAD_LIMIT).await?;
        let image_name = pulled.into_iter().map(|it| it.name).rfind(|name| !name.is_empty());
        let source =
            Some(InstallArtifactsSource { image_name: image_name.unwrap_or(image.into()) });
        Ok(LifecycleServiceUpgradeRequest { containerd, source })
    }

    async fn run_installer(&self, image: &str) -> Result<()> {
        let request = self.store_installer(image).await?;
        let reports: Vec<LifecycleServiceUpgradeResponse> =
            self.collect("/machine.LifecycleService/Upgrade", request, DOWNLOAD_LIMIT).await?;

        let mut last_message = String::new();
        for report in reports.into_iter().filter_map(|it| it.progress?.response) {
            match report {
                Response::ExitCode(0) => return Ok(()),
                Response::ExitCode(_) => break,
                Response::Message(message) => last_message = message,
            }
        }
        Err(Error::refused(format!("the installer said: {}", last_message.trim())))
    }
}
