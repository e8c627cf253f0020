//! The image that a node runs, and whether an installer would change it.

use slipway_api::{Error, Result};

use crate::TalosConnection;
use crate::proto::resources::ExtensionStatusSpec;
use crate::proto::resources::extension_status_spec::Metadata;
use crate::upgrade::{image_version, needs_upgrade, split};

/// The schematic that adds nothing, and so equals Talos's own images.
pub(crate) const PLAIN_SCHEMATIC: &str =
    "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";
/// These stand for the schematic of an image that no factory built, with and without extensions.
const NO_SCHEMATIC: &str = "none";
const NO_EXTENSIONS: &str = "plain";
const PUBLIC_FACTORY: &str = "factory.talos.dev/";
const OWN_INSTALLER: &str = "ghcr.io/siderolabs/installer";

#[derive(Clone)]
pub(crate) struct RunningImage {
    pub release: String,
    /// `None` if it is not known, or is not to count.
    pub schematic: Option<String>,
    /// The installer in the config for the next boot.
    pub recorded: Option<String>,
}

/// What has been added to the running image.
pub(crate) struct Extensions {
    pub names: Vec<String>,
    /// The entry by which an Image Factory signs its work.
    pub schematic: Option<Metadata>,
}

impl TalosConnection {
    pub(crate) async fn extensions(&self) -> Result<Extensions> {
        let listed =
            self.list::<ExtensionStatusSpec>("runtime", "ExtensionStatuses.runtime").await?;
        let (mut schematics, others): (Vec<_>, Vec<_>) = listed
            .into_iter()
            .filter_map(|(_, it)| it.metadata)
            .partition(|it| it.name == "schematic");
        // Talos adds that one for the kernel modules of the others.
        let names = others.into_iter().map(|it| it.name).filter(|name| name != "modules.dep");
        Ok(Extensions { names: names.collect(), schematic: schematics.pop() })
    }

    /// The ID of the schematic that it runs. A container has none, whatever its config names.
    pub(crate) async fn schematic(&self) -> Result<Option<String>> {
        let Extensions { names, schematic } = self.extensions().await?;
        Ok(match schematic {
            Some(entry) => Some(entry.version),
            None if self.is_container().await? => None,
            None => Some(if names.is_empty() { NO_EXTENSIONS } else { NO_SCHEMATIC }.into()),
        })
    }

    pub(crate) async fn running_image(&self) -> Result<RunningImage> {
        let (release, schematic, saved) =
            tokio::try_join!(self.version(), self.schematic(), self.config(true))?;
        Ok(RunningImage { release, schematic, recorded: saved.install_image().map(String::from) })
    }
}

impl RunningImage {
    pub fn heeding_schematic(self, heeds: bool) -> Self {
        Self { schematic: self.schematic.filter(|_| heeds), ..self }
    }

    pub fn needs_upgrade(&self, wanted: &str) -> bool {
        let recorded = self.recorded.as_deref();
        let Some(((flavor, id), own)) =
            built_by_factory(wanted).zip(self.schematic_against(wanted))
        else {
            return needs_upgrade(&self.release, recorded, wanted);
        };
        // A node reports neither the platform of its installer, nor what a moving tag stood for.
        let is_other_flavor = recorded.and_then(built_by_factory).is_some_and(|it| it.0 != flavor);
        let recorded = recorded.filter(|_| is_other_flavor || image_version(wanted).is_none());
        own != id || needs_upgrade(&self.release, recorded, wanted)
    }

    /// Fails if the node, which has been upgraded to `image`, says that it runs another.
    pub fn check_upgraded_to(&self, image: &str) -> Result<()> {
        let found = match self.schematic_other_than(image) {
            _ if needs_upgrade(&self.release, None, image) => self.release.clone(),
            Some(own) => format!("the schematic {own}"),
            None => return Ok(()),
        };
        Err(Error::refused(format!(
            "After the upgrade to {image}, the node came back with {found}. Either the \
             installer failed or the new image did not boot. Check the machine's console or \
             `talosctl dmesg`. See docs/runbooks/failed-upgrade.md in Slipway's manual."
        )))
    }

    /// The schematic that it runs, if the installer `image` is known to give another.
    pub fn schematic_other_than(&self, image: &str) -> Option<&str> {
        let plain = is_own_installer(image).then_some(PLAIN_SCHEMATIC);
        let wanted = built_by_factory(image).map(|(_, id)| id).or(plain)?;
        self.schematic_against(image).filter(|own| *own != wanted)
    }

    /// That a node names no schematic counts only against an installer that surely has one. Others
    /// may be built with `imager` under a hash, or add `machine.install.extensions`.
    fn schematic_against(&self, image: &str) -> Option<&str> {
        let is_public = image.starts_with(PUBLIC_FACTORY);
        let names_platform = built_by_factory(image).is_some_and(|it| it.0.contains("-installer"));
        match self.schematic.as_deref()? {
            NO_SCHEMATIC => is_public.then_some(NO_SCHEMATIC),
            NO_EXTENSIONS => (is_public || names_platform).then_some(PLAIN_SCHEMATIC),
            id => Some(id),
        }
    }
}

/// Talos's own installer, which has no extensions.
pub(crate) fn is_own_installer(image: &str) -> bool {
    split(image).0 == OWN_INSTALLER
}

/// The kind of installer and the schematic's ID in a reference such as `HOST/metal-installer/ID:TAG`.
fn built_by_factory(image: &str) -> Option<(&str, &str)> {
    let mut path = split(image).0.rsplit('/');
    let id =
        path.next().filter(|it| it.len() == 64 && it.bytes().all(|b| b.is_ascii_hexdigit()))?;
    Some((path.next()?, id))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In a reference, `A` and `B` stand for two schematics.
    fn expand(text: &str) -> String {
        text.replace('A', &"a".repeat(64)).replace('B', &"b".repeat(64))
    }

    fn running(schematic: Option<&str>, recorded: &str) -> RunningImage {
        let (schematic, recorded) = (schematic.map(expand), Some(expand(recorded)));
        RunningImage { release: "v1.12.6".into(), schematic, recorded }
    }

    #[test]
    fn talos_own_installer_may_come_back_with_the_extensions_of_the_config() {
        let own = "ghcr.io/siderolabs/installer:v1.12.6";
        let check = |schematic, image| running(Some(schematic), own).check_upgraded_to(image);
        assert!(check(NO_SCHEMATIC, own).is_ok() && check(NO_EXTENSIONS, own).is_ok());
        assert!(check("A", own).is_err());
        assert!(check(NO_SCHEMATIC, "ghcr.io/siderolabs/installer:v1.12.7").is_err());
    }

    #[test]
    fn an_installer_that_only_looks_like_a_factorys_is_installed_once() {
        for (schematic, image, is_other) in [
            (NO_SCHEMATIC, "registry/installer/B:v1.12.6", false),
            (NO_SCHEMATIC, "registry/gpu-installer/B:v1.12.6", false),
            (NO_EXTENSIONS, "registry/installer/B:v1.12.6", false),
            (NO_SCHEMATIC, "factory.talos.dev/installer/B:v1.12.6", true),
            (NO_EXTENSIONS, "factory.talos.dev/installer/B:v1.12.6", true),
            (NO_EXTENSIONS, "mirror/metal-installer/B:v1.12.6", true),
            (PLAIN_SCHEMATIC, "mirror/installer/B:v1.12.6", true),
        ] {
            let (node, image) = (running(Some(schematic), image), expand(image));
            assert_eq!(node.needs_upgrade(&image), is_other, "{schematic} to {image}");
            assert_eq!(node.check_upgraded_to(&image).is_err(), is_other);
        }
        let node = running(Some(NO_SCHEMATIC), "registry/installer/A:v1.12.6");
        assert!(node.needs_upgrade(&expand("registry/installer/B:v1.12.6")));
    }

    #[test]
    fn the_nodes_own_schematic_counts_and_the_config_only_where_that_says_nothing() {
        let own = "ghcr.io/siderolabs/installer:v1.12.6";
        for (schematic, recorded, wanted, upgrades) in [
            (Some("A"), "f/installer/B:v1.12.6", "f/installer/B:v1.12.6", true),
            (Some("B"), "f/installer/A:v1.12.6", "mirror/installer/B:v1.12.6", false),
            (Some("B"), own, "f/metal-installer/B:v1.12.6@sha256:A", false),
            (Some("B"), "f/installer/B:v1.12.6", "f/installer/B:v1.12.7", true),
            (Some("B"), "f/installer/B:v1.12.6", "f/installer-secureboot/B:v1.12.6", true),
            (Some("B"), "f/installer/B@sha256:A", "f/installer/B@sha256:B", true),
            (Some("A"), own, own, false),
            (Some("A"), "f/installer/A:v1.12.6", own, true),
            (None, "f/installer/B:v1.12.6", "f/installer/B:v1.12.6", false),
            (None, "f/installer/A:v1.12.6", "f/installer/B:v1.12.6", true),
        ] {
            let running = running(schematic, recorded);
            assert_eq!(running.needs_upgrade(&expand(wanted)), upgrades, "{recorded} to {wanted}");
        }
    }
}
