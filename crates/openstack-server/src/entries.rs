//! The fields of requests, and the metadata and tags that others may add to.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use slipway_api::Result;
use slipway_openstack::Request;

use crate::operation::Operation;

pub type Entries = BTreeMap<String, String>;

/// A value that is not text reads as its JSON.
pub fn read(json: &Json) -> Entries {
    let text = |value: &Json| value.as_str().map_or_else(|| value.to_string(), Into::into);
    json.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), text(it))).collect()
}

pub fn is_empty(value: &Json) -> bool {
    [Json::Null, json!(""), json!([]), json!({})].contains(value)
}

/// A request's fields, less those that say nothing.
pub fn without_empty(mut fields: Json) -> Json {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|_, it| !is_empty(it));
    }
    fields
}

/// Adds entries such as more hints.
pub fn extended(mut fields: Json, extra: &Entries) -> Json {
    extra.iter().for_each(|(key, value)| fields[key] = value.as_str().into());
    fields
}

/// The entries to set, and the keys to remove.
pub fn difference<'a>(wanted: &Entries, prior: &'a Entries) -> (Entries, Vec<&'a String>) {
    let mut set = wanted.clone();
    set.retain(|key, value| prior.get(key) != Some(value));
    (set, prior.keys().filter(|key| !wanted.contains_key(*key)).collect())
}

/// Takes the metadata of a server or a volume from `prior` to `wanted`, and leaves the rest alone.
pub async fn set_metadata(
    object: Request,
    prior: &Entries,
    wanted: &Entries,
    op: &Operation<'_>,
) -> Result<()> {
    let (metadata, (set, removed)) = (object.join("metadata"), difference(wanted, prior));
    if !set.is_empty() {
        op.call(metadata.clone().post(json!({"metadata": set}))).await?;
    }
    for key in removed {
        op.try_call(metadata.clone().join(key).delete()).await?;
    }
    Ok(())
}

/// Whether two lists of tags or groups differ in more than their order.
pub fn differ(one: &[String], other: &[String]) -> bool {
    one.iter().any(|it| !other.contains(it)) || other.iter().any(|it| !one.contains(it))
}

/// The tags that an object is to have: the wanted ones, and those that were never ours.
pub fn retagged(actual: &[String], prior: &[String], wanted: &[String]) -> Vec<String> {
    let is_foreign = |tag: &&String| !prior.contains(tag) && !wanted.contains(tag);
    actual.iter().filter(is_foreign).chain(wanted).cloned().collect()
}
