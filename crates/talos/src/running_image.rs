//! The image that a node runs, and whether an installer would change it.

use slipway_api::{Error, Result};

use crate::TalosConnection;
use crate::proto::resources::ExtensionStatusSpec;
use crate::proto::resources::extension_status_spec::Metadata;
use crate::upgrade::{image_version, needs_upgrade, split};

/// The schematic that adds nothing, and so equals Talos's own images.
pub(crate) const PLAIN_SCHEMATIC: &str =
    "376567988ad370138ad8b2698212367b8edcb69b5fd68c80be1f2ec7d603b4ba";
/// Stands for the schematic of an image that has extensions, and that no factory built.
const NO_SCHEMATIC: &str = "none";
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
            None => Some(if names.is_empty() { PLAIN_SCHEMATIC } else { NO_SCHEMATIC }.into()),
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
        let Some(((flavor, id), own)) = built_by_factory(wanted).zip(self.schematic.as_ref())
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
        let plain = is_own_installer(image).then_some(PLAIN_SCHEMATIC);
        let found = match self.schematic_other_than(schematic_in(image).or(plain)) {
            _ if needs_upgrade(&self.release, None, image) => self.release.clone(),
            Some(own) => format!("the schematic {own}"),
            None => return Ok(()),
        };
        Err(Error::refused(format!(
            "After the upgrade to {image} it came back with {found}. The installer failed, or its \
             image did not boot. See the machine's console, or `talosctl dmesg`."
        )))
    }

    pub fn schematic_other_than(&self, wanted: Option<&str>) -> Option<&str> {
        self.schematic.as_deref().filter(|own| wanted.is_some_and(|id| id != *own))
    }
}

/// Talos's own installer, which has no extensions.
pub(crate) fn is_own_installer(image: &str) -> bool {
    split(image).0 == OWN_INSTALLER
}

pub(crate) fn schematic_in(image: &str) -> Option<&str> {
    built_by_factory(image).map(|(_, id)| id)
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
            let running = RunningImage {
                release: "v1.12.6".into(),
                schematic: schematic.map(expand),
                recorded: Some(expand(recorded)),
            };
            assert_eq!(running.needs_upgrade(&expand(wanted)), upgrades, "{recorded} to {wanted}");
        }
    }
}
