//! The data sources.

mod flavor;
mod image;
mod network;
mod subnet;

pub(crate) use flavor::Flavor;
pub(crate) use image::Image;
pub(crate) use network::Network;
use serde_json::Value as Json;
use slipway_api::Result;
use slipway_openstack::{Collection, Object, Request};
use slipway_openstack_server::entries::{is_empty, without_empty};
use slipway_plugin::{Set, async_trait};
pub(crate) use subnet::Subnet;

use super::operation::Op;

#[async_trait]
trait Lookup {
    const KIND: &'static str;

    /// Fills itself in from the one object that matches, and returns that one's ID.
    async fn find(&mut self, op: &Op<'_>) -> Result<String>;
}

/// Declares a data source, less the fields that all have. Its behaviour is its [`Lookup`].
macro_rules! lookup {
    ($(#[$doc:meta])* pub(crate) struct $name:ident { $($fields:tt)* }) => {
        $(#[$doc])*
        #[derive(slipway_plugin::Model)]
        pub(crate) struct $name {
            $($fields)*
            /// The ID of the object that was found.
            #[tf(computed)]
            id: Option<String>,
            /// The region to search in. Defaults to the provider's region.
            #[tf(optional, computed)]
            region: Option<String>,
        }

        const _: () = {
            use slipway_plugin::{Context, DataSource, Result};
            use $crate::{explain::explain, operation::LOOKUP_LIMIT, provider::OpenStack};

            #[slipway_plugin::async_trait]
            impl DataSource for $name {
                type Provider = OpenStack;

                async fn read(mut self, cloud: &OpenStack, cx: &Context) -> Result<Self> {
                    let op = Op::new(cloud, self.region.as_deref(), LOOKUP_LIMIT, cx);
                    let failed = |error| explain(format!("Cannot find the {}", Self::KIND), &error);
                    self.id = Some(self.find(&op).await.map_err(failed)?);
                    self.region = Some(op.region.clone());
                    Ok(self)
                }
            }
        };
    };
}
use lookup;

/// Such as `image with {"name":"x"}`.
fn described(kind: &str, wanted: &Json) -> String {
    format!("{kind} with {}", without_empty(wanted.clone()))
}

fn has_tags(object: &Object, tags: &Option<Set<String>>) -> bool {
    let held: Vec<String> = object.field("tags");
    tags.iter().flat_map(|tags| &tags.0).all(|tag| held.contains(tag))
}

fn has_values(object: &Object, wanted: &Json) -> bool {
    // A flag that a cloud has no extension for is off.
    let is_met = |actual: &Json, value: &Json| {
        is_empty(value) || actual == value || actual.is_null() && *value == false
    };
    wanted.as_object().into_iter().flatten().all(|(key, value)| is_met(&object[key], value))
}

/// The objects that have every value of `wanted`. Of those keys, the service filters by `sent`.
async fn matching(
    of: Collection,
    listing: Request,
    wanted: &Json,
    sent: &[&str],
    op: &Op<'_>,
) -> Result<Vec<Object>> {
    let filter = |listing: Request, key: &&str| {
        listing.filter(key, wanted[*key].as_str().unwrap_or_default())
    };
    let mut found = op.list(of, sent.iter().fold(listing, filter)).await?;
    found.retain(|it| has_values(it, wanted));
    Ok(found)
}
