//! Clouds retire an image or a flavor and offer another under its name. A data source then gives a
//! new ID to a configuration that nobody has touched.

use slipway_api::Result;
use slipway_openstack::{Collection, Object};
use slipway_openstack_server::lookup::offered;

use super::operation::Op;

/// Whether `new` has taken the place of `old`, which was called `name`. Warns if so.
pub async fn has_succeeded(
    of: Collection,
    old: &str,
    new: &str,
    name: &str,
    op: &Op<'_>,
) -> Result<bool> {
    if [old, new, name].contains(&"") || old == new {
        return Ok(false);
    }
    let is_current = |it: Object| {
        it["name"] == name
            && it["os_hidden"] != true
            && it["status"] != "deactivated"
            && it["OS-FLV-DISABLED:disabled"] != true
    };
    let has_succeeded = !offered(of, old, op).await?.is_some_and(is_current)
        && offered(of, new, op).await?.is_some_and(is_current);
    if has_succeeded {
        let noun = of.noun();
        op.warn(
            format!("The cloud has retired the {noun} {name}"),
            format!(
                "This resource was created from the {noun} {old}, and the name now belongs to \
                 {new}. The resource is kept as it is. To recreate it from {new}, apply with \
                 `-replace`, which loses the data on its disk."
            ),
        );
    }
    Ok(has_succeeded)
}
