//! The factory's lists of releases, extensions and overlays.

use slipway_plugin::{Context, DataSource, Diagnostic, Model, Result, async_trait};
use slipway_talos::factory;

use super::requests::{LIMIT, release};
use crate::arguments::{Texts, texts};
use crate::provider::Talos;

/// Lists the Talos releases for which the Image Factory can build images.
#[derive(Model)]
pub(crate) struct Versions {
    /// Conditions that narrow the list. Without it, all releases are listed.
    filters: Option<VersionFilters>,
    /// The releases, such as `v1.12.6`, oldest first.
    #[tf(computed)]
    talos_versions: Option<Vec<String>>,
    /// Always `talos_versions`.
    #[tf(computed)]
    id: Option<String>,
}

#[derive(Model)]
struct VersionFilters {
    /// Whether to leave out alphas, betas and release candidates. Defaults to `false`.
    stable_versions_only: Option<bool>,
}

#[async_trait]
impl DataSource for Versions {
    type Provider = Talos;

    async fn read(self, talos: &Talos, cx: &Context) -> Result<Self> {
        let listed = talos.factory.versions(&cx.deadline(LIMIT)).await;
        let mut versions = listed.map_err(cannot_list("releases"))?;
        if self.filters.as_ref().is_some_and(|it| it.stable_versions_only == Some(true)) {
            versions.retain(|version| !version.contains('-'));
        }
        Ok(Self { talos_versions: Some(versions), id: Some("talos_versions".into()), ..self })
    }
}

/// Lists the official system extensions that the Image Factory offers for a Talos release. With
/// both filters set, it lists the extensions that match either one. A name that matches no
/// extension causes a warning.
#[derive(Model)]
pub(crate) struct Extensions {
    /// The Talos release, such as `v1.12.6`.
    #[tf(check = release)]
    talos_version: String,
    /// Selects the extensions whose name contains one of the given texts, such as `qemu`.
    filters: Option<Names>,
    /// Selects the extensions that have exactly one of the given names, such as
    /// `siderolabs/qemu-guest-agent`.
    exact_filters: Option<Names>,
    /// The matching extensions, in the order in which the factory lists them.
    #[tf(computed)]
    extensions_info: Option<Vec<Extension>>,
    /// Always `extensions_info`.
    #[tf(computed)]
    id: Option<String>,
}

#[derive(Model)]
struct Names {
    /// The names, or parts of names, to match. If neither filter has any, all extensions are
    /// listed.
    names: Texts,
}

#[derive(Model)]
struct Extension {
    /// The name of the extension, as a schematic refers to it.
    name: String,
    /// The extension's container image, with its tag.
    r#ref: String,
    /// The digest of the extension's image.
    digest: String,
    /// The maintainer of the extension.
    author: String,
    /// A description of what the extension does.
    description: String,
}

#[async_trait]
impl DataSource for Extensions {
    type Provider = Talos;

    async fn read(self, talos: &Talos, cx: &Context) -> Result<Self> {
        let listed = talos.factory.extensions(&self.talos_version, &cx.deadline(LIMIT)).await;
        let offered = listed.map_err(cannot_list("extensions"))?;
        let mut wanted = Vec::new();
        for (filter, is_exact) in [(&self.filters, false), (&self.exact_filters, true)] {
            let names = filter.iter().flat_map(|filter| texts(&filter.names));
            wanted.extend(names.map(|name| (name, is_exact)));
        }
        let matches = |(name, is_exact): &(String, bool), it: &factory::Extension| {
            if *is_exact { it.name == *name } else { it.name.contains(name) }
        };
        for filter in wanted.iter().filter(|filter| !offered.iter().any(|it| matches(filter, it))) {
            let detail = format!(
                "{:?} matches no official extension for Talos {}. Check the name.",
                filter.0, self.talos_version
            );
            let warning = Diagnostic::warning("No such extension", detail);
            cx.report(warning.at(if filter.1 { Self::EXACT_FILTERS } else { Self::FILTERS }));
        }
        let found = (offered.into_iter())
            .filter(|it| wanted.is_empty() || wanted.iter().any(|filter| matches(filter, it)))
            .map(|factory::Extension { name, r#ref, digest, author, description }| Extension {
                name,
                r#ref,
                digest,
                author,
                description,
            });
        let extensions_info = Some(found.collect());
        Ok(Self { extensions_info, id: Some("extensions_info".into()), ..self })
    }
}

/// Lists the official overlays that the Image Factory offers for a Talos release. An overlay adds
/// support for a single-board computer.
#[derive(Model)]
pub(crate) struct Overlays {
    /// The Talos release, such as `v1.12.6`.
    #[tf(check = release)]
    talos_version: String,
    /// Conditions that narrow the list. Without it, all overlays are listed.
    filters: Option<OverlayFilters>,
    /// The matching overlays, in the order in which the factory lists them.
    #[tf(computed)]
    overlays_info: Option<Vec<Overlay>>,
    /// Always `overlays_info`.
    #[tf(computed)]
    id: Option<String>,
}

#[derive(Model)]
struct OverlayFilters {
    /// Selects the overlays whose name contains this text.
    name: Option<String>,
}

#[derive(Model)]
struct Overlay {
    /// The name of the overlay, for `overlay.name` in a schematic.
    name: String,
    /// The image name of the overlay, for `overlay.image` in a schematic.
    image: String,
    /// The overlay's container image, with its tag.
    r#ref: String,
    /// The digest of the overlay's image.
    digest: String,
}

#[async_trait]
impl DataSource for Overlays {
    type Provider = Talos;

    async fn read(self, talos: &Talos, cx: &Context) -> Result<Self> {
        let listed = talos.factory.overlays(&self.talos_version, &cx.deadline(LIMIT)).await;
        let part = self.filters.as_ref().and_then(|it| it.name.as_deref()).unwrap_or_default();
        let found = (listed.map_err(cannot_list("overlays"))?.into_iter())
            .filter(|overlay| overlay.name.contains(part))
            .map(|factory::Overlay { name, image, r#ref, digest }| Overlay {
                name,
                image,
                r#ref,
                digest,
            });
        let overlays_info = Some(found.collect());
        Ok(Self { overlays_info, id: Some("overlays_info".into()), ..self })
    }
}

fn cannot_list(what: &str) -> impl FnOnce(slipway_api::Error) -> Diagnostic {
    move |cause| Diagnostic::error(format!("Cannot list the Image Factory's {what}"), cause)
}
