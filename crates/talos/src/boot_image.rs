//! Keeping what an ISO has been built with. Talos installs a plain image unless it is told otherwise.

use serde_json::json;
use slipway_api::{Error, Result};
use slipway_talos_config::{MachineConfig, Patch};

use crate::TalosConnection;
use crate::proto::resources::extension_status_spec::Metadata;
use crate::proto::resources::{SecurityStateSpec, VersionSpec};
use crate::running_image::{Extensions, PLAIN_SCHEMATIC, is_own_installer};

impl TalosConnection {
    /// Gives a machine in maintenance mode its config, and returns the warnings. With `may_choose`,
    /// a config that names no installer is sent with that of the ISO, and so must be sent again.
    pub(crate) async fn install_keeping_extensions(
        &self,
        config: &MachineConfig,
        may_choose: bool,
    ) -> Result<Vec<String>> {
        let installs_plain = match config.install_image() {
            Some(image) => is_own_installer(image),
            None => !config.installs_unattended(),
        };
        if !installs_plain {
            return self.install(config).await;
        }
        let Extensions { names, schematic } = self.extensions().await?;
        let schematic = schematic.filter(|it| it.version != PLAIN_SCHEMATIC);
        if (names.is_empty() && schematic.is_none()) || self.is_installed().await? {
            return self.install(config).await;
        }
        let installer = match schematic.filter(|_| may_choose && config.install_image().is_none()) {
            Some(schematic) => self.installer_of(&schematic).await?,
            None => None,
        };
        let mut config = config.clone();
        let warning = match installer {
            Some(image) => {
                let patch = json!({"machine": {"install": {"image": image}}}).to_string();
                Patch::parse(&patch).and_then(|it| config.apply(&it)).map_err(Error::refused)?;
                Some(format!(
                    "The node has no `install_image`, so Slipway chose the installer that \
                     matches its ISO: {image}"
                ))
            }
            None => (!names.is_empty()).then(|| {
                format!(
                    "The node is installed with the default Talos installer, so it loses the \
                     extensions of its ISO: {}. To keep them, use the Image Factory installer \
                     for the ISO's schematic.",
                    names.join(", ")
                )
            }),
        };
        Ok(warning.into_iter().chain(self.install(&config).await?).collect())
    }

    /// `None` if the image does not name its factory or, before Talos 1.10, its release.
    async fn installer_of(&self, schematic: &Metadata) -> Result<Option<String>> {
        let (version, security, platform) = tokio::try_join!(
            self.list_if_known::<VersionSpec>("runtime", "Versions.runtime"),
            self.only::<SecurityStateSpec>("runtime", "SecurityStates"),
            self.platform(),
        )?;
        let release = version.and_then(|mut it| it.pop()).map(|(_, it)| it.version);
        let is_signed = security.is_some_and(|it| it.secure_boot);
        Ok(release.and_then(|release| installer(schematic, &platform, is_signed, &release)))
    }
}

fn installer(schematic: &Metadata, platform: &str, is_signed: bool, tag: &str) -> Option<String> {
    let (_, url) = schematic.author.strip_suffix(')')?.rsplit_once(" (")?;
    let host = url.split_once("://")?.1.split('/').next()?;
    let suffix = if is_signed { "-secureboot" } else { "" };
    let (platform, id) = (platform.to_lowercase(), &schematic.version);
    Some(format!("{host}/{platform}-installer{suffix}/{id}:{tag}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_installer_is_at_the_factory_that_signed_the_image() {
        let of = |author: &str| {
            let entry = Metadata { author: author.into(), version: "ID".into(), name: "".into() };
            installer(&entry, "metal", true, "v1.12.6")
        };
        let expected = "f.example:8443/metal-installer-secureboot/ID:v1.12.6";
        assert_eq!(of("Image Factory (https://f.example:8443/)").as_deref(), Some(expected));
        assert_eq!(of("Image Factory"), None);
    }
}
