//! The installer image, which is known by its reference alone.

use anyhow::{Context, Result, anyhow, ensure};

use crate::config::{Config, history};
use crate::os_image::OsImage;
use crate::{Node, Release, SchematicId};

/// Not published from Talos 1.14 on.
const OWN_REPOSITORY: &str = "ghcr.io/siderolabs/installer:";

/// What a test may make wrong with an installer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstallerFault {
    /// It exits before it has written anything.
    Fails,
    /// After an upgrade its image answers for a moment and fails, and the old one boots again.
    RollsBack,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Installer {
    pub image: OsImage,
    pub fault: Option<InstallerFault>,
}

/// `None` when its tag is not a version.
pub(crate) fn pull_installer(node: &Node, image: &str) -> Result<Option<Installer>> {
    let failed = |why: &str| anyhow!("failed to pull image {image:?}: {why}");
    if let Some(factory) = node.site.factory.get() {
        factory.check_installer(image).map_err(|why| failed(&why))?;
    }
    let Some(release) = Release::of_installer(image)? else { return Ok(None) };
    ensure!(!(release.is_from(14) && image.starts_with(OWN_REPOSITORY)), failed("not found"));
    let faults = &node.site.inventory().installer_faults;
    let fault = faults.iter().find(|(text, _)| image.contains(text)).map(|(_, fault)| *fault);
    Ok(Some(Installer {
        image: OsImage { release, schematic: SchematicId::in_name(image) },
        fault,
    }))
}

impl Installer {
    /// What it checks before it writes. It loads the config with its own release's code.
    pub fn check(self, host: Release, config: &Config) -> Result<()> {
        let release = self.image.release;
        history::check_known(config.documents(), release)
            .context("error loading machine configuration")?;
        release.check_upgrade_from(host).context("pre-flight checks failed")?;
        // From 1.11 on, the node checks this when it is sent the config.
        if !release.is_from(11) {
            for (_, image) in config.given_kubernetes_images() {
                release.check_kubernetes(image).context("pre-flight checks failed")?;
            }
        }
        ensure!(self.fault != Some(InstallerFault::Fails), "the installer exited with status 1");
        Ok(())
    }
}

/// Puts another image on the system disk, for the next boot.
pub(crate) fn run_installer(node: &Node, installer: Installer) -> Result<()> {
    node.update(|state| {
        installer.check(state.boot.release, &state.disk.config)?;
        let installed = state.disk.installation.as_mut().context("Talos is not installed")?;
        let old = std::mem::replace(&mut installed.image, installer.image);
        installed.fallback = (installer.fault == Some(InstallerFault::RollsBack)).then_some(old);
        Ok(())
    })
}
