//! An image of Talos: its release, and the schematic that an Image Factory built it from.

use std::fmt;

use crate::node::Site;
use crate::{Node, Release};

const PUBLIC_FACTORY: &str = "https://factory.talos.dev";

/// The SHA-256 by which a factory knows a schematic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchematicId([u8; 32]);

impl SchematicId {
    /// That of Talos's guide to Proxmox, with only the guest agent. Every lab knows its contents.
    pub fn with_guest_agent() -> Self {
        Self::in_name("ce4c980550dd2ab1b17bbf2b08801c7eb59418eafe8f279833297925d67c7515")
            .expect("it is an ID")
    }

    /// The ID in the name of a file or of an installer, whose digest does not count.
    pub fn in_name(name: &str) -> Option<Self> {
        let mut words = name.split('@').next()?.split(|c: char| !c.is_ascii_alphanumeric());
        words.find_map(|word| hex::decode(word).ok()?.try_into().ok()).map(Self)
    }
}

impl fmt::Display for SchematicId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct OsImage {
    pub release: Release,
    /// Talos's own images have none.
    pub schematic: Option<SchematicId>,
}

/// What a factory has put into the running image.
#[derive(Clone)]
pub(crate) struct Customization {
    pub id: SchematicId,
    pub factory_url: String,
    pub extensions: Vec<&'static str>,
}

impl OsImage {
    /// A schematic that the lab's factory lacks counts as one of the public factory's.
    pub fn customization(self, site: &Site) -> Option<Customization> {
        let id = self.schematic?;
        let own = site.factory.get().and_then(|factory| {
            Some((factory.url(), factory.extensions(&id.to_string(), &self.release.to_string())?))
        });
        let (factory_url, extensions) = own.unwrap_or_else(|| {
            let agent = (id == SchematicId::with_guest_agent()).then_some("qemu-guest-agent");
            (PUBLIC_FACTORY.into(), Vec::from_iter(agent))
        });
        Some(Customization { id, factory_url, extensions })
    }
}

impl Node {
    /// The schematic of the image that runs.
    pub fn schematic(&self) -> Option<SchematicId> {
        self.read(|state| Some(state.boot.customization.as_ref()?.id))
    }

    /// Whether the image that runs has an extension, such as `qemu-guest-agent`.
    pub fn has_extension(&self, name: &str) -> bool {
        self.read(|state| state.boot.customization.iter().any(|it| it.extensions.contains(&name)))
    }
}
