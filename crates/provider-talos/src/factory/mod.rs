//! The Image Factory's types, as siderolabs' provider has them.

mod lists;
mod platforms;
mod schematic;
mod urls;

use std::time::Duration;

use slipway_plugin::Registry;
use slipway_talos::factory::Factory;

use super::Talos;

/// The first request about a release makes the factory download its manifests.
const LIMIT: Duration = Duration::from_secs(120);

pub fn register(registry: &mut Registry<Talos>) {
    registry.resource::<schematic::FactorySchematic>("talos_image_factory_schematic");
    registry.data_source::<urls::FactoryUrls>("talos_image_factory_urls");
    registry.data_source::<lists::Versions>("talos_image_factory_versions");
    registry.data_source::<lists::Extensions>("talos_image_factory_extensions_versions");
    registry.data_source::<lists::Overlays>("talos_image_factory_overlays_versions");
}

impl Talos {
    fn factory(&self) -> Factory<'_> {
        Factory(&self.image_factory_url)
    }
}

/// The factory answers anything else with a bare "internal server error".
fn release(version: String) -> Result<(), String> {
    semver::Version::parse(version.strip_prefix('v').unwrap_or(&version)).map(drop).map_err(|_| {
        format!("{version:?} is not a release of Talos. Give all three numbers, as in \"v1.12.6\".")
    })
}
