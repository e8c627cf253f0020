//! The installer image, which is known by its reference alone.

use anyhow::{Context, Result};

use crate::{Node, Release};

/// What an installer image installs, or `None` when its tag is not a version.
pub(crate) fn pull_installer(node: &Node, image: &str) -> Result<Option<Release>> {
    if let Some(Err(why)) = node.site.registry.get().map(|registry| registry(image)) {
        anyhow::bail!("failed to pull image {image:?}: {why}");
    }
    Release::of_installer(image)
}

/// Puts another release on the system disk, for the next boot.
pub(crate) fn run_installer(node: &Node, release: Release) -> Result<()> {
    node.update(|state| {
        release.check_upgrade_from(state.boot.release)?;
        state.disk.installation.as_mut().context("Talos is not installed")?.release = release;
        Ok(())
    })
}
