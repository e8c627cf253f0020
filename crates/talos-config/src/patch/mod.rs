//! Config patches, applied as Talos applies them.

mod delete;
mod json;
mod merge;
mod strategic;

use std::fmt;

use secrecy::{ExposeSecret, SecretString};

use crate::{
    Contract, MachineConfig, Result, Warning,
    limits::Weight,
    yaml::{self, Shape},
};

/// A strategic merge patch of one or more documents, or a list of JSON6902 operations.
#[derive(Clone)]
pub struct Patch(Form);

#[derive(Clone)]
enum Form {
    Strategic(strategic::Strategic),
    Json(json::Operations),
}

impl Patch {
    /// Reads a patch, and checks all that does not depend on the config that it will meet.
    pub fn parse(text: &str) -> Result<Self> {
        let nodes = yaml::read_patch(text)?;
        Ok(Self(match nodes.iter().map(|node| &node.shape).collect::<Vec<_>>()[..] {
            [Shape::List(operations)] => Form::Json(json::Operations::read(operations)?),
            _ => Form::Strategic(strategic::Strategic::read(&nodes)?),
        }))
    }
}

impl fmt::Debug for Patch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Patch").finish_non_exhaustive()
    }
}

impl MachineConfig {
    /// Applies a patch. On an error the config is left as it was.
    pub fn apply(&mut self, patch: &Patch) -> Result<Vec<Warning>> {
        let mut patched = self.clone();
        let warnings = match &patch.0 {
            Form::Strategic(patch) => patch.apply(&mut patched, self.patch_rules())?,
            Form::Json(operations) => operations.apply(&mut patched).map(|()| Vec::new())?,
        };
        let mut weight = Weight::default();
        patched.documents.iter().for_each(|document| weight.hold(document.body.weight(), 0));
        weight.check()?;
        patched.source = match &patch.0 {
            Form::Json(operations) if self.contract.is_none() => {
                let text = operations.rewrite(self.text().expose_secret());
                // Where we accept more than Talos, its way gives no text, or other data.
                let is_same = |it: Self| it.digest() == patched.digest();
                text.filter(|text| Self::parse(text).is_ok_and(is_same)).map(SecretString::from)
            }
            _ => None,
        };
        *self = patched;
        Ok(warnings)
    }

    /// The release whose patch rules apply. Tying them to the config, and not to our own version,
    /// keeps a node's config the same from one release to the next.
    fn patch_rules(&self) -> Contract {
        let by_shape = if self.document("KubeClusterConfig").is_null() {
            Contract::V1_12
        } else {
            Contract::V1_14
        };
        self.contract.unwrap_or(by_shape)
    }
}
