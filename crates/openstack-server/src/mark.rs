//! The mark that an object carries from the request that creates it until its ID is safe.
//!
//! Creates have no idempotency key. After a lost reply the mark finds the object. After a killed
//! run, a mark that is still there tells the next run that nothing holds the object in its state.

use std::time::Duration;

use slipway_api::{Error, Result};
use slipway_openstack::{Collection, Object, Request};
use uuid::Uuid;

use crate::operation::Operation;

/// The metadata key, or image property, that holds a mark.
pub const KEY: &str = "slipway_creating";
const PREFIX: &str = "slipway-creating:";
/// Another run that is alive may be about to clear its mark.
const GRACE: Duration = Duration::from_secs(3);

/// Where an object holds its mark.
#[derive(Clone, Copy)]
pub enum MarkPlace {
    Description,
    /// Under [`KEY`] in its metadata.
    Metadata,
    /// Under [`KEY`] beside its other fields, as Glance keeps a property.
    Property,
}

impl MarkPlace {
    /// The mark that the object holds here, whichever run wrote it.
    pub fn read(self, object: &Object) -> Option<&str> {
        let value = match self {
            Self::Description => &object["description"],
            Self::Metadata => &object["metadata"][KEY],
            Self::Property => &object[KEY],
        };
        value.as_str().filter(|text| text.starts_with(PREFIX))
    }
}

pub struct CreationMark {
    text: String,
    place: MarkPlace,
}

/// How all marks of this run start.
fn run_prefix(op: &Operation<'_>) -> String {
    format!("{PREFIX}{}:", op.run.simple())
}

impl CreationMark {
    pub fn new(place: MarkPlace, op: &Operation<'_>) -> Self {
        Self { text: format!("{}{}", run_prefix(op), Uuid::new_v4().simple()), place }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Makes one object, unless a killed run has left one of that name. `listing` shows all that
    /// have the name. The caller clears the mark.
    pub async fn create(
        &self,
        of: Collection,
        request: Request,
        listing: Request,
        name: &str,
        op: &Operation<'_>,
    ) -> Result<Object> {
        let own = run_prefix(op);
        let is_left = |object: &&Object| {
            object.text("name") == name
                && self.place.read(object).is_some_and(|mark| !mark.starts_with(&own))
        };
        let mut poll = op.poll("another apply to finish creating an object of the same name");
        while let Some(left) = op.list(of, listing.clone()).await?.iter().find(is_left) {
            let (noun, id) = (of.noun(), left.id());
            if poll.elapsed() > GRACE {
                return Err(Error::refused(format!(
                    "another apply began to create the {noun} {id} with the same name and has not \
                     finished, so this apply did not create a second one. If the other apply was \
                     killed, import the {noun} with `terraform import ADDRESS {id}` or `tofu \
                     import ADDRESS {id}`, or delete it. Then apply again"
                )));
            }
            poll.pause(format!("{noun} {id} is still marked as being created")).await?;
        }
        let is_ours = |object: &Object| self.place.read(object) == Some(&self.text);
        op.create_marked(of, request, listing, is_ours).await
    }
}
