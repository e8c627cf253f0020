//! The factory's lists of releases, extensions and overlays.

use slipway_plugin::{Context, DataSource, Diagnostic, Model, Result, async_trait};
use slipway_talos::factory;

use super::requests::{LIMIT, release};
use crate::arguments::{Texts, texts};
use crate::provider::Talos;

/// The releases of Talos that the Image Factory can build.
#[derive(Model)]
pub(crate) struct Versions {
    /// Narrows the list.
    filters: Option<VersionFilters>,
    /// Oldest first, such as `v1.12.6`.
    #[tf(computed)]
    talos_versions: Option<Vec<String>>,
    /// Always `talos_versions`.
    #[tf(computed)]
    id: Option<String>,
}

#[derive(Model)]
struct VersionFilters {
    /// Whether to leave out alphas, betas and release candidates.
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

/// The official extensions for a release of Talos. With both filters, an extension must pass
/// either. A name that matches nothing is a warning.
#[derive(Model)]
pub(crate) struct Extensions {
    /// The release of Talos, such as `v1.12.6`.
    #[tf(check = release)]
    talos_version: String,
    /// Only extensions whose name contains one of these, such as `qemu`.
    filters: Option<Names>,
    /// Only extensions of these names, such as `siderolabs/qemu-guest-agent`.
    exact_filters: Option<Names>,
    /// The extensions, in the factory's order.
    #[tf(computed)]
    extensions_info: Option<Vec<Extension>>,
    /// Always `extensions_info`.
    #[tf(computed)]
    id: Option<String>,
}

#[derive(Model)]
struct Names {
    /// An empty list filters nothing out.
    names: Texts,
}

#[derive(Model)]
struct Extension {
    /// What a schematic calls it.
    name: String,
    /// Its image and tag.
    r#ref: String,
    /// That image's digest.
    digest: String,
    /// Who maintains it.
    author: String,
    /// What it is for.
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
            let detail = format!("{:?} matches none of Talos {}.", filter.0, self.talos_version);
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

/// The official overlays, for single-board computers, of a release of Talos.
#[derive(Model)]
pub(crate) struct Overlays {
    /// The release of Talos, such as `v1.12.6`.
    #[tf(check = release)]
    talos_version: String,
    /// Narrows the list.
    filters: Option<OverlayFilters>,
    /// The overlays, in the factory's order.
    #[tf(computed)]
    overlays_info: Option<Vec<Overlay>>,
    /// Always `overlays_info`.
    #[tf(computed)]
    id: Option<String>,
}

#[derive(Model)]
struct OverlayFilters {
    /// Only overlays whose name contains this.
    name: Option<String>,
}

#[derive(Model)]
struct Overlay {
    /// A schematic's `overlay.name`.
    name: String,
    /// A schematic's `overlay.image`.
    image: String,
    /// Its image and tag.
    r#ref: String,
    /// That image's digest.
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
