//! YAML as k3s and kubectl read it. No error quotes the text, which may hold a secret.

use serde::de::DeserializeOwned;
use serde_json::Value;
use slipway_api::{Error, Result};

use super::limits::{MANIFEST, SETTINGS};
use super::tree::{Node, Tree};

/// A config.yaml or a registries.yaml.
pub struct Settings {
    /// As it was typed.
    pub root: Node,
    /// With the types that YAML gives it.
    pub value: Value,
    /// A value that lacks its quotes, and so means something else. Earlier releases took such
    /// text, so only validation refuses it.
    pub slip: Result<()>,
}

impl Settings {
    pub fn read(text: &str) -> Result<Self> {
        let tree = Tree::read(text, &SETTINGS)?;
        let slip = tree.check_tags().and_then(|()| tree.check_colons());
        if let Some(second) = tree.documents.get(1) {
            return Err(second.place.error("expected one YAML document, but this is a second"));
        }
        match typed(text) {
            Ok(value) => Ok(Self {
                root: tree.documents.into_iter().next().unwrap_or_default(),
                value,
                slip,
            }),
            Err(error) => slip.and(Err(error)),
        }
    }
}

/// Reads one document. An empty one is the default.
pub fn read<T: DeserializeOwned + Default>(text: &str) -> Result<T> {
    Tree::read(text, &SETTINGS)?;
    typed(text)
}

/// The documents of a manifest, without the empty ones.
pub fn read_manifest(text: &str) -> Result<Vec<Node>> {
    let tree = Tree::read(text, &MANIFEST)?;
    tree.check_tags().map(|()| tree.documents)
}

/// For a text that [`Tree::read`] has found to be within our limits.
fn typed<T: DeserializeOwned + Default>(text: &str) -> Result<T> {
    let options = serde_saphyr::options! {
        budget: None,
        emit_comments: false,
        with_snippet: false,
        // `0644` means a file mode, not 420.
        leading_zero_numbers_as_strings: true,
    };
    let read = serde_saphyr::from_str_with_options::<Option<T>>(slipway_input::text(text), options);
    read.map(Option::unwrap_or_default).map_err(|error| {
        let cause = match error.original_error() {
            serde_saphyr::Error::MultipleDocuments { .. } => {
                "expected one YAML document, but this is a second"
            }
            serde_saphyr::Error::DuplicateMappingKey { .. } => "duplicate key",
            _ => "this cannot be read as a number, a boolean or a string; put quotes around it",
        };
        let place =
            error.location().map(|at| format!("line {}, column {}: ", at.line(), at.column()));
        Error::invalid(format!("{}{cause}", place.unwrap_or_default()))
    })
}
