//! The mark that an object carries from the request that creates it until its ID is safe.
//!
//! Creates have no idempotency key. After a lost reply the mark finds the object. After a killed
//! run, a mark that is still there tells the next run that nothing holds the object in its state.

use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value as Json;
use slipway_api::{Error, Result};
use slipway_openstack::{Collection, Object, Request};
use uuid::Uuid;

use super::operation::Op;

/// The metadata key, or image property, that holds a mark.
pub const KEY: &str = "slipway_creating";
const PREFIX: &str = "slipway-creating:";
/// Another run that is alive may be about to clear its mark.
const GRACE: Duration = Duration::from_secs(3);

/// How the marks of this process start.
static RUN: LazyLock<String> = LazyLock::new(|| format!("{PREFIX}{}:", Uuid::new_v4().simple()));

pub fn is_mark(value: &Json) -> bool {
    value.as_str().is_some_and(|text| text.starts_with(PREFIX))
}

pub struct Mark {
    text: String,
    /// Where an object holds it, as a JSON pointer.
    place: String,
}

impl Mark {
    pub fn new(place: &str) -> Self {
        Self { text: format!("{}{}", *RUN, Uuid::new_v4().simple()), place: place.to_owned() }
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
        op: &Op<'_>,
    ) -> Result<Object> {
        let held = |object: &Object| {
            object.pointer(&self.place).and_then(Json::as_str).unwrap_or_default().to_owned()
        };
        let is_left = |object: &&Object| {
            let mark = held(object);
            object.text("name") == name && mark.starts_with(PREFIX) && !mark.starts_with(&*RUN)
        };
        let mut poll = op.poll("another run to finish");
        while let Some(left) = op.list(of, listing.clone()).await?.iter().find(is_left) {
            let (noun, id) = (of.noun(), left.id());
            if poll.elapsed() > GRACE {
                return Err(Error::refused(format!(
                    "another run began to create the {noun} {id}, and has not finished. If that run \
                     was killed, take the {noun} over with `terraform import ADDRESS {id}` or \
                     `tofu import ADDRESS {id}`, or delete it, and apply again. No second one was made"
                )));
            }
            poll.pause(format!("{noun} {id} is unfinished")).await?;
        }
        op.create_marked(of, request, listing, |object| held(object) == self.text).await
    }
}
