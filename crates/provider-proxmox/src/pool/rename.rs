//! Proxmox renames no pool, and deletes none that is in use. So the members move to a new one.

use slipway_api::{Error, Kind, Result};
use slipway_plugin::Context;
use slipway_proxmox::ProxmoxClient;

/// In private state: the pool that an unfinished rename has made.
const NEW_NAME: &str = "renaming_to";

pub(super) fn has_begun(new: &str, cx: &Context) -> bool {
    cx.recall::<String>(NEW_NAME).is_some_and(|begun| begun == new)
}

/// What the pool has that cannot move along.
pub(super) async fn obstacle(
    client: &ProxmoxClient,
    old: &str,
    new: &str,
) -> Result<Option<&'static str>> {
    let is_inside = |name: &str| name.starts_with(&format!("{old}/"));
    if is_inside(new) || client.pool_names().await?.iter().any(|name| is_inside(name)) {
        return Ok(Some("nested pools"));
    }
    // The server names every path on which anyone has a grant.
    let has_grants = client.privileges().await?.contains_key(&format!("/pool/{old}"));
    Ok(has_grants.then_some("permissions, which Proxmox deletes with the pool"))
}

/// One try. Each step looks first, so another goes on from where this one stopped.
pub(super) async fn carry_out(
    client: &ProxmoxClient,
    old: &str,
    new: &str,
    cx: &Context,
) -> Result<()> {
    if client.pool(new).await?.is_none() {
        cx.remember(NEW_NAME, &new);
        client.create_pool(new, "").await?;
    } else if !has_begun(new, cx) {
        return Err(Error::refused(format!(
            "the pool {new} already exists. Choose another name, or delete that pool"
        )));
    }
    if let Some(pool) = client.pool(old).await? {
        let storages = |members: &[slipway_proxmox::PoolMember]| {
            let storages = members.iter().filter(|member| member.kind == "storage");
            Vec::from_iter(storages.map(|member| member.storage.clone()))
        };
        let moved = storages(&client.pool(new).await?.unwrap_or_default().members);
        // A storage can be in several pools.
        for storage in storages(&pool.members) {
            if !moved.contains(&storage) {
                client.set_storage_in_pool(new, &storage, true).await?;
            }
            client.set_storage_in_pool(old, &storage, false).await?;
        }
        for guest in pool.members.iter().filter(|member| member.kind != "storage") {
            client.add_to_pool(new, guest.vmid).await?;
        }
        match client.delete_pool(old).await {
            Err(error) if error.kind != Kind::Missing => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

pub(super) fn end(cx: &Context) {
    if cx.recall::<String>(NEW_NAME).is_some() {
        cx.remember(NEW_NAME, &());
    }
}
