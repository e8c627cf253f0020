//! From names to IDs, and back.

use slipway_api::{Error, Kind, Result};
use slipway_openstack::{Collection, Object, Request};

use crate::operation::Operation;

pub fn is_uuid(text: &str) -> bool {
    uuid::Uuid::try_parse(text).is_ok()
}

pub fn the_one(mut found: Vec<Object>, what: &str) -> Result<Object> {
    let ids: Vec<_> = found.iter().take(5).map(Object::id).collect();
    match found.len() {
        0 => Err(Error::new(Kind::Missing, format!("there is no {what}"))),
        1 => Ok(found.remove(0)),
        count => Err(Error::refused(format!(
            "there is more than one {what}: {count} match, including {}. Make the search more \
             specific, or use an ID",
            ids.join(", ")
        ))),
    }
}

/// The ID of the one object of that name. A service's own filter may match more loosely.
pub async fn id_of(
    of: Collection,
    listing: Request,
    name: &str,
    op: &Operation<'_>,
) -> Result<String> {
    let mut found = op.list(of, listing).await?;
    found.retain(|object| object.text("name") == name);
    Ok(the_one(found, &format!("{} named {name:?}", of.noun()))?.field("id"))
}

pub async fn image_id(name: &str, op: &Operation<'_>) -> Result<String> {
    let of = Collection::IMAGES;
    id_of(of, of.all().filter("name", name), name, op).await
}

pub async fn flavor_id(name: &str, op: &Operation<'_>) -> Result<String> {
    let of = Collection::FLAVORS;
    id_of(of, of.all().filter("is_public", "none"), name, op).await
}

pub async fn network_id(name: &str, op: &Operation<'_>) -> Result<String> {
    let of = Collection::NETWORKS;
    id_of(of, of.all().filter("name", name), name, op).await
}

/// An image or a flavor, unless it is gone or no longer ours to see.
pub async fn offered(of: Collection, id: &str, op: &Operation<'_>) -> Result<Option<Object>> {
    match op.find(of, id).await {
        Err(error) if error.kind == Kind::Denied => Ok(None),
        found => found,
    }
}

/// The name of an image that is still offered.
pub async fn image_name(id: &str, op: &Operation<'_>) -> Result<Option<String>> {
    Ok(offered(Collection::IMAGES, id, op).await?.map(|image| image.field("name")))
}

/// The name of each security group that is given by its ID, and any other entry as it is.
pub async fn group_names(groups: &[String], op: &Operation<'_>) -> Result<Vec<String>> {
    let mut names = groups.to_vec();
    for entry in names.iter_mut().filter(|it| is_uuid(it)) {
        if let Some(group) = op.find(Collection::GROUPS, entry).await? {
            *entry = group.field("name");
        }
    }
    Ok(names)
}
