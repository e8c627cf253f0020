use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};

use crate::{Result, schema, yaml};

/// An Image Factory schematic: the extensions, kernel arguments and overlay of an image.
#[derive(Clone, PartialEq, Eq)]
pub struct Schematic {
    canonical: String,
}

impl Schematic {
    /// Reads YAML or JSON. An empty text is the plain image; an unknown key is an error.
    pub fn parse(text: &str) -> Result<Self> {
        let ty = schema::named("Schematic");
        let value = schema::decode(&yaml::read_one(text)?, ty)?;
        Ok(Self { canonical: yaml::write(&schema::settle(value, ty)) })
    }

    /// The text as the factory stores it, which is also what to send it.
    pub fn canonical_text(&self) -> &str {
        &self.canonical
    }

    /// The ID that the factory gives it, unless that factory adds an `owner` of its own.
    pub fn id(&self) -> String {
        hex::encode(digest(&SHA256, self.canonical.as_bytes()))
    }
}

/// Kernel arguments and an embedded config may hold secrets.
impl fmt::Debug for Schematic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Schematic").field(&self.id()).finish()
    }
}
