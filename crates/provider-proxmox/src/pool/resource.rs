use std::time::Duration;

use slipway_api::{Kind, Retry};
use slipway_plugin::{Context, Diagnostic, Model, Plan, Resource, Result, async_trait};

use super::rename;
use crate::explain::{Explain, explain};
use crate::provider::Proxmox;

const LIMIT: Duration = Duration::from_secs(120);

/// Manages a Proxmox resource pool. To add a VM to the pool, set the VM's `pool_id`. Destroying the
/// resource deletes the pool, and fails if the pool still has members. Import a pool by its name.
#[derive(Model, Clone)]
pub(crate) struct Pool {
    /// The name of the pool. For a nested pool, separate up to three levels with `/`. Changing the
    /// name of a pool that has members moves them to a new pool, as an update in place. The
    /// following rule applies only to an empty pool, or to one with permissions or nested pools.
    #[tf(replace, check = pool_name)]
    pool_id: String,
    /// A comment on the pool. Empty by default.
    #[tf(default = "")]
    comment: String,
    /// The name of the pool, as in `pool_id`.
    #[tf(computed)]
    id: Option<String>,
    /// The VMs, containers and storages in the pool, sorted by `id`.
    #[tf(computed, volatile)]
    members: Option<Vec<Member>>,
}

#[derive(Model, Clone)]
struct Member {
    /// The ID of the member, such as `qemu/100`.
    id: String,
    /// The kind of member: `qemu`, `lxc` or `storage`.
    r#type: String,
    /// The name of the node that the member is on.
    node_name: String,
    /// The name of the storage. Empty if the member is a VM or container.
    datastore_id: String,
    /// The ID of the VM or container. It is 0 if the member is a storage.
    vm_id: u32,
}

fn pool_name(name: String) -> Result<(), String> {
    let is_level = |level: &str| {
        !level.is_empty() && level.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    if name.split('/').all(is_level) && name.split('/').count() <= 3 {
        return Ok(());
    }
    Err(format!(
        "{name:?} is not a valid pool name. Use letters, digits and `._-`, in at most three \
         levels separated by `/`."
    ))
}

impl Pool {
    async fn fetch(name: &str, proxmox: &Proxmox) -> slipway_api::Result<Option<Self>> {
        let member = |member: slipway_proxmox::PoolMember| Member {
            id: member.id,
            r#type: member.kind,
            node_name: member.node,
            datastore_id: member.storage,
            vm_id: member.vmid,
        };
        let mut found = proxmox.cluster.client.pool(name).await?;
        found.iter_mut().for_each(|pool| pool.members.sort_by(|a, b| a.id.cmp(&b.id)));
        Ok(found.map(|pool| Self {
            pool_id: name.to_owned(),
            comment: pool.comment,
            id: Some(name.to_owned()),
            members: Some(pool.members.into_iter().map(member).collect()),
        }))
    }

    fn retry(&self, cx: &Context) -> Retry {
        slipway_proxmox::retry(&cx.deadline(LIMIT), format!("pool {}", self.pool_id))
    }
}

async fn refuse_first_character(name: &str, proxmox: &Proxmox) -> Result<()> {
    let last_level = name.rsplit('/').next().unwrap_or(name);
    if !last_level.starts_with(|first: char| first.is_ascii_alphabetic())
        && proxmox.cluster.client.version().await.is_ok_and(|version| version.major() >= 9)
    {
        let detail = format!(
            "Since Proxmox VE 9, a new pool's name must start with a letter, and {last_level:?} does not."
        );
        return Err(Diagnostic::invalid(detail).at(Pool::POOL_ID));
    }
    Ok(())
}

/// An empty pool is simply replaced. One that is in use could not be destroyed first.
async fn plan_rename(
    plan: &mut Plan<Pool>,
    new: String,
    proxmox: &Proxmox,
    cx: &Context,
) -> Result<()> {
    let Some(Pool { pool_id: old, members, .. }) = plan.prior().cloned() else { return Ok(()) };
    let obstacle = rename::obstacle(&proxmox.cluster.client, &old, &new).await;
    let warn = |summary, detail| cx.report(Diagnostic::warning(summary, detail).at(Pool::POOL_ID));
    match obstacle.explain(format!("Cannot plan pool {old}"))? {
        _ if members.is_none_or(|members| members.is_empty()) && !rename::has_begun(&new, cx) => {}
        // No error: with `create_before_destroy` it works, and a plan cannot see that.
        Some(what) => warn(
            format!("Pool {old} cannot be destroyed while it is in use"),
            format!(
                "The pool cannot be renamed in place, because it has {what}. Add a second pool \
                 with the new name, grant the same permissions on it, move the members, and \
                 then remove the old pool."
            ),
        ),
        None => {
            warn(
                format!("Applying this plan moves the members of pool {old} to {new}"),
                format!(
                    "Change any backup job that selects the pool {old}, or it will back up nothing."
                ),
            );
            plan.change_in_place(Pool::POOL_ID);
            plan.set(Pool::ID, &Some(new));
            plan.set_unknown(Pool::MEMBERS);
        }
    }
    Ok(())
}

#[async_trait]
impl Resource for Pool {
    type Provider = Proxmox;
    const SDK: slipway_plugin::Sdk = slipway_plugin::Sdk::Legacy;

    async fn plan(plan: &mut Plan<Self>, proxmox: Option<&Proxmox>, cx: &Context) -> Result<()> {
        let is_named_anew = plan.prior().is_none() || plan.may_change(Self::POOL_ID);
        let Some(proxmox) = proxmox.filter(|_| is_named_anew || plan.is_update()) else {
            return Ok(());
        };
        proxmox.require_reachable().await?;
        let Some(name) = plan.config().get(Self::POOL_ID).filter(|_| is_named_anew) else {
            return Ok(());
        };
        refuse_first_character(&name, proxmox).await?;
        plan_rename(plan, name, proxmox, cx).await
    }

    async fn create(self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let summary = format!("Cannot create pool {}", self.pool_id);
        let created = Self { id: Some(self.pool_id.clone()), members: Some(Vec::new()), ..self };
        let (mut retry, mut in_doubt) = (created.retry(cx), false);
        while let Err(error) =
            proxmox.cluster.client.create_pool(&created.pool_id, &created.comment).await
        {
            match error.kind {
                Kind::Exists if in_doubt => break,
                Kind::Exists => {
                    return Err(error).explain(summary).map_err(|e| {
                        e.advise("Import the existing pool, or choose another name.")
                    });
                }
                Kind::Uncertain => {
                    in_doubt = true;
                    cx.checkpoint(&created);
                }
                _ => {}
            }
            retry.after(error).await.explain(&summary)?;
        }
        Ok(created)
    }

    async fn read(self, proxmox: &Proxmox, cx: &Context) -> Result<Option<Self>> {
        let (name, label) = (self.pool_id.clone(), format!("pool {}", self.pool_id));
        proxmox.refresh(self, &label, cx, Self::fetch(&name, proxmox)).await
    }

    async fn update(self, prior: Self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let update = || async {
            if prior.pool_id != self.pool_id {
                cx.checkpoint(&prior);
                rename::carry_out(&proxmox.cluster.client, &prior.pool_id, &self.pool_id, cx)
                    .await?;
                cx.checkpoint(&self);
            }
            proxmox.cluster.client.set_pool_comment(&self.pool_id, &self.comment).await?;
            Self::fetch(&self.pool_id, proxmox).await
        };
        let updated = self
            .retry(cx)
            .run(update)
            .await
            .explain(format!("Cannot update pool {}", prior.pool_id))?;
        rename::end(cx);
        Ok(updated.unwrap_or(self))
    }

    async fn delete(self, proxmox: &Proxmox, cx: &Context) -> Result<()> {
        let summary = format!("Cannot destroy pool {}", self.pool_id);
        match self.retry(cx).run(|| proxmox.cluster.client.delete_pool(&self.pool_id)).await {
            Err(error) if error.kind == Kind::Missing => Ok(()),
            Err(error) if error.message.contains("is not empty") => Err(explain(summary, &error)
                .advise("Move the pool's members to another pool first, in a separate apply.")),
            deleted => deleted.explain(summary),
        }
    }

    async fn import(id: &str, proxmox: &Proxmox, _: &Context) -> Result<Self> {
        let summary = format!("Cannot import pool {id}");
        Self::fetch(id, proxmox)
            .await
            .explain(&summary)?
            .ok_or_else(|| Diagnostic::error(summary, "There is no such pool."))
    }
}
