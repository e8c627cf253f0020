use slipway_plugin::{Context, Diagnostic, Model, Plan, Resource, Result, async_trait};
use slipway_talos_config::Schematic;

use super::requests::LIMIT;
use crate::provider::Talos;

/// In private state: the factory that was sent the schematic.
const STORED_AT: &str = "factory";

/// Stores a schematic in the Talos Image Factory. A schematic lists the system extensions, kernel
/// arguments and overlay of an image. It is stored again when the provider is pointed at another
/// factory.
///
/// A factory never deletes a schematic, so destroying this resource only removes it from the state.
#[derive(Model)]
pub(crate) struct FactorySchematic {
    /// The schematic, as YAML or JSON. Without it, the image is plain Talos. A change of its
    /// content stores a new schematic with a new `id`, which changes the image URLs that are built
    /// from that ID.
    schematic: Option<String>,
    /// The ID of the schematic. It is known during the plan, unless the factory's URL contains
    /// credentials.
    #[tf(computed, volatile)]
    id: Option<String>,
}

fn parse(text: Option<&str>) -> Result<Schematic> {
    Schematic::parse(text.unwrap_or_default()).map_err(|cause| {
        Diagnostic::error("Invalid schematic", cause).at(FactorySchematic::SCHEMATIC)
    })
}

#[async_trait]
impl Resource for FactorySchematic {
    type Provider = Talos;

    async fn plan(plan: &mut Plan<Self>, talos: Option<&Talos>, cx: &Context) -> Result<()> {
        let Some(text) = plan.config().get(Self::SCHEMATIC) else { return Ok(()) };
        let parsed = parse(text.as_deref());
        if plan.prior().is_some() && !plan.is_update() {
            // siderolabs' provider drops unknown keys in silence, and its state must plan here.
            if let Err(error) = parsed {
                let warning =
                    Diagnostic::warning("Part of the schematic has no effect", error.detail);
                cx.report(warning.at(Self::SCHEMATIC));
            }
            return Ok(());
        }
        let id = parsed?.id();
        if talos.is_some_and(|talos| !talos.factory.has_login()) {
            plan.set(Self::ID, &Some(id));
        }
        Ok(())
    }

    async fn create(self, talos: &Talos, cx: &Context) -> Result<Self> {
        let (factory, summary) = (&talos.factory, "Cannot store the schematic");
        let stored = factory.store(&parse(self.schematic.as_deref())?, &cx.deadline(LIMIT)).await;
        let id = stored.map_err(|cause| Diagnostic::error(summary, cause))?;
        if let Some(planned) = self.id.as_ref().filter(|planned| **planned != id) {
            let detail = format!(
                "{} gave the schematic the ID {id}, but the plan expected {planned}.",
                factory.name()
            );
            let advice = "If a proxy logs in to the factory for you, put the user name and \
                          password in `image_factory_url`.";
            return Err(Diagnostic::error(summary, detail).advise(advice));
        }
        cx.remember(STORED_AT, &factory.name());
        Ok(Self { id: Some(id), ..self })
    }

    async fn read(self, talos: &Talos, cx: &Context) -> Result<Option<Self>> {
        let stored_at = cx.recall::<String>(STORED_AT);
        Ok(stored_at.is_none_or(|name| name == talos.factory.name()).then_some(self))
    }

    async fn update(self, _: Self, talos: &Talos, cx: &Context) -> Result<Self> {
        self.create(talos, cx).await
    }

    async fn delete(self, _: &Talos, _: &Context) -> Result<()> {
        Ok(())
    }

    async fn import(id: &str, talos: &Talos, cx: &Context) -> Result<Self> {
        let found = talos.factory.schematic(id, &cx.deadline(LIMIT)).await;
        let text =
            found.map_err(|cause| Diagnostic::error("Cannot import the schematic", cause))?;
        Ok(Self { schematic: Some(text), id: Some(id.into()) })
    }
}
