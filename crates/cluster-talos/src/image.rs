//! The image of a pool: a release of Talos with its extensions, as an Image Factory builds it.

use std::collections::BTreeSet;

use serde_json::json;
use slipway_api::{Error, Result};
use slipway_talos::factory::ImageFactory;
use slipway_talos_config::Schematic;
use slipway_version::Version;
use slipway_wait::Deadline;

/// Through it, the infrastructure learns a DHCP lease.
pub(crate) const GUEST_AGENT: &str = "siderolabs/qemu-guest-agent";
const PLATFORM: &str = "nocloud";
/// How many releases an error names.
const MOST_NAMED: usize = 12;

#[derive(Clone)]
pub struct TalosImage {
    /// Such as `v1.12.6`.
    pub(crate) release: String,
    extensions: BTreeSet<String>,
    schematic: Schematic,
    pub installer: String,
    pub iso_url: String,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ImageFault {
    Release(String),
    Extension(String),
}

impl TalosImage {
    /// It asks the factory nothing.
    pub fn new(
        release: &str,
        extensions: impl IntoIterator<Item = String>,
        factory: &ImageFactory,
    ) -> Result<Self> {
        let release = format!("v{}", release.trim_start_matches('v'));
        let extensions: BTreeSet<_> = extensions.into_iter().chain([GUEST_AGENT.into()]).collect();
        let text = json!({ "customization": { "systemExtensions": { "officialExtensions": extensions } } });
        let schematic = Schematic::parse(&text.to_string()).map_err(Error::invalid)?;
        let (id, registry) =
            (schematic.id(), factory.base.authority().rsplit('@').next().unwrap_or_default());
        Ok(Self {
            installer: format!("{registry}/{PLATFORM}-installer/{id}:{release}"),
            iso_url: factory
                .url(&["image", &id, &release, &format!("{PLATFORM}-amd64.iso")])
                .into(),
            release,
            extensions,
            schematic,
        })
    }

    /// Whether it has exactly these beside the guest agent.
    pub(crate) fn has_extensions(&self, others: &BTreeSet<String>) -> bool {
        self.extensions.iter().filter(|it| *it != GUEST_AGENT).eq(others)
    }

    /// For a file's name.
    pub fn label(&self) -> String {
        format!("talos-{}-{}", self.release, &self.schematic.id()[..12])
    }

    /// What the factory cannot build. It changes nothing.
    pub async fn review(
        &self,
        factory: &ImageFactory,
        deadline: &Deadline,
    ) -> Result<Vec<ImageFault>> {
        let mut releases = factory.versions(deadline).await?;
        if !releases.contains(&self.release) {
            let minor = |tag: &str| Version::of(tag).map(|it| it.minor);
            releases.retain(|it| !it.contains('-'));
            if releases.iter().any(|it| minor(it) == minor(&self.release)) {
                releases.retain(|it| minor(it) == minor(&self.release));
            }
            let named = releases[releases.len().saturating_sub(MOST_NAMED)..].join(", ");
            let reason = format!(
                "The Image Factory has no Talos {}. The nearest releases are {named}.",
                self.release
            );
            return Ok(vec![ImageFault::Release(reason)]);
        }
        let official = factory.extensions(&self.release, deadline).await?;
        let official: Vec<_> = official.iter().map(|it| it.name.as_str()).collect();
        let fault = |name: &String| {
            let reason = format!(
                "Talos {} has no extension {name:?}. It has {}.",
                self.release,
                official.join(", ")
            );
            ImageFault::Extension(reason)
        };
        Ok(self
            .extensions
            .iter()
            .filter(|it| !official.contains(&it.as_str()))
            .map(fault)
            .collect())
    }

    /// The factory builds only a schematic that it has been sent.
    pub(crate) async fn publish(&self, factory: &ImageFactory, deadline: &Deadline) -> Result<()> {
        if factory.store(&self.schematic, deadline).await? == self.schematic.id() {
            return Ok(());
        }
        Err(Error::refused(format!(
            "The Image Factory at {} ties each schematic to an account, so Slipway cannot \
             compute the schematic's ID during the plan. Use an Image Factory that does not do \
             this.",
            factory.name()
        )))
    }
}
