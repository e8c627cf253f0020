//! The Image Factory's types, as siderolabs' provider has them.

mod lists;
mod platforms;
mod requests;
mod schematic;
mod urls;

use slipway_plugin::Registry;

use crate::provider::Talos;

pub fn register(registry: &mut Registry<Talos>) {
    registry.resource::<schematic::FactorySchematic>("talos_image_factory_schematic");
    registry.data_source::<urls::FactoryUrls>("talos_image_factory_urls");
    registry.function::<urls::UrlsFunction>("image_factory_urls");
    registry.data_source::<lists::Versions>("talos_image_factory_versions");
    registry.data_source::<lists::Extensions>("talos_image_factory_extensions_versions");
    registry.data_source::<lists::Overlays>("talos_image_factory_overlays_versions");
}
