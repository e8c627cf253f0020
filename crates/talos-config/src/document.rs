//! One YAML document of a config or a patch, and what identifies it.

use std::collections::HashMap;

use crate::{
    ConfigError, Result,
    error::{Path, shown, suggestion},
    schema::{self, Decoder, Kind, SCHEMA, Type},
    value::Value,
    yaml::{Node, Shape},
};

pub(crate) const API_VERSION: &str = "v1alpha1";

/// Kinds whose documents draw their names from one pool.
const RIVALS: [&[&str]; 3] = [
    &[
        "BondConfig",
        "BridgeConfig",
        "DummyLinkConfig",
        "LinkConfig",
        "VLANConfig",
        "VRFConfig",
        "VethConfig",
        "WireguardConfig",
    ],
    &["HCloudVIPConfig", "Layer2VIPConfig"],
    &["ExistingVolumeConfig", "UserVolumeConfig"],
];

/// What pairs a patch's document with a config's. All parts are empty for the main document.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Id {
    pub kind: String,
    pub name: String,
    api_version: String,
}

#[derive(Clone)]
pub(crate) struct Document {
    pub id: Id,
    pub body: Value,
}

impl Id {
    pub fn of(node: &Node) -> Result<Self> {
        let refuse = |message: &str| Err(ConfigError::new(message).on_line(node.line));
        if !matches!(node.shape, Shape::Map(_)) {
            return refuse("expected a mapping, such as `machine:` and its settings");
        }
        let text = |key| node.get(key).and_then(Node::text).unwrap_or_default().to_owned();
        let mut id = Id { kind: text("kind"), name: text("name"), api_version: text("apiVersion") };
        match (id.kind.is_empty(), id.api_version.is_empty()) {
            (true, true) => return Ok(Id::default()),
            (true, false) => return refuse("this document has an `apiVersion` but no `kind`"),
            (false, true) => {
                return refuse("this document has a `kind` but no `apiVersion: v1alpha1`");
            }
            (false, false) => {}
        }
        if id.ty().is_some_and(|ty| ty.field("name").is_none()) {
            id.name.clear();
        }
        Ok(id)
    }

    pub fn is_main(&self) -> bool {
        self.kind.is_empty()
    }

    fn known_kind(&self) -> Option<&'static Kind> {
        SCHEMA.kinds.get(self.kind.as_str()).filter(|_| self.api_version == API_VERSION)
    }

    /// `None` for a kind that this release does not know.
    pub fn ty(&self) -> Option<&'static Type> {
        if self.is_main() {
            Some(schema::named("Main"))
        } else {
            self.known_kind().map(|kind| &kind.ty)
        }
    }

    /// The start of every path in the document: nothing, `HostnameConfig` or `LinkConfig/eth0`.
    pub fn label(&self) -> String {
        if self.name.is_empty() {
            shown(&self.kind)
        } else {
            format!("{}/{}", shown(&self.kind), shown(&self.name))
        }
    }

    /// The notice for a kind that this release does not know.
    pub fn unknown(&self) -> Option<ConfigError> {
        self.ty().is_none().then(|| {
            let hint = match SCHEMA.kinds.contains_key(self.kind.as_str()) {
                true => format!("; did you mean `apiVersion: {API_VERSION}`?"),
                false => suggestion(&self.kind, SCHEMA.kinds.keys().copied()),
            };
            ConfigError::new(format!(
                "unknown document kind, so only the node can validate it{hint}"
            ))
            .at(self.label())
        })
    }

    pub fn repeated(&self) -> ConfigError {
        let what = if self.is_main() {
            "the main document (`machine`, `cluster`)"
        } else {
            "this document"
        };
        ConfigError::new(format!("{what} appears a second time; merge the two")).at(self.label())
    }
}

impl Document {
    /// Holds only what `node` sets, until it is settled.
    pub fn decode(id: Id, node: &Node, decoder: &mut Decoder) -> Self {
        let label = id.label();
        let root = Path::Root(&label);
        if let Some(kind) = id.known_kind() {
            decoder.require(kind.since, "this kind", node.line, &root);
        }
        let body = match id.ty() {
            Some(ty) => decoder.typed(node, ty, &root),
            None => decoder.verbatim(node, &root),
        };
        Self { id, body }
    }

    pub fn settled(self) -> Self {
        let body = match self.id.ty() {
            Some(ty) => schema::settle(self.body, ty),
            None => self.body,
        };
        Self { id: self.id, body }
    }
}

/// The first document whose name an earlier one of a rival kind has taken.
pub(crate) fn name_clash(documents: &[Document]) -> Option<(&Id, ConfigError)> {
    let mut taken = HashMap::new();
    documents.iter().find_map(|Document { id, .. }| {
        let pool = RIVALS.iter().position(|kinds| kinds.contains(&id.kind.as_str()))?;
        let rival = taken.insert((pool, &id.name), &id.kind)?;
        Some((
            id,
            ConfigError::new(format!("has the same name as a {rival} document")).at(id.label()),
        ))
    })
}
