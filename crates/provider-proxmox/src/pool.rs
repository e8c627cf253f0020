use std::time::Duration;

use slipway_api::{Kind, Retry};
use slipway_plugin::{Context, Diagnostic, Model, Plan, Resource, Result, async_trait};

use crate::explain::Explain;
use crate::provider::Proxmox;

const LIMIT: Duration = Duration::from_secs(120);

/// A resource pool. A VM joins it through its own `pool_id`.
///
/// Import it by its name.
#[derive(Model, Clone)]
pub(crate) struct Pool {
    /// The name, with `/` between the levels of a nested pool.
    #[tf(replace, check = pool_name)]
    pool_id: String,
    /// A comment.
    #[tf(default = "")]
    comment: String,
    /// The same as `pool_id`.
    #[tf(computed)]
    id: Option<String>,
    /// What the pool holds, in the order of their `id`.
    #[tf(computed, volatile)]
    members: Option<Vec<Member>>,
}

#[derive(Model, Clone)]
struct Member {
    /// Such as `qemu/100`.
    id: String,
    /// `qemu`, `lxc` or `storage`.
    r#type: String,
    /// The node that it is on.
    node_name: String,
    /// A storage's name, or empty.
    datastore_id: String,
    /// A guest's ID, or 0.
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
        "{name:?} is not a pool's name: use letters, digits and `._-`, in at most three levels."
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

#[async_trait]
impl Resource for Pool {
    type Provider = Proxmox;
    const SDK: slipway_plugin::Sdk = slipway_plugin::Sdk::Legacy;

    async fn plan(plan: &mut Plan<Self>, proxmox: Option<&Proxmox>, _: &Context) -> Result<()> {
        match proxmox.filter(|_| plan.prior().is_none() || plan.is_update()) {
            Some(proxmox) => proxmox.require_reachable().await,
            None => Ok(()),
        }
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
                    return Err(error)
                        .explain(summary)
                        .map_err(|e| e.advise("Import it, or choose another name."));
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

    async fn update(self, _: Self, proxmox: &Proxmox, cx: &Context) -> Result<Self> {
        let update = || async {
            proxmox.cluster.client.set_pool_comment(&self.pool_id, &self.comment).await?;
            Self::fetch(&self.pool_id, proxmox).await
        };
        let updated = self
            .retry(cx)
            .run(update)
            .await
            .explain(format!("Cannot update pool {}", self.pool_id))?;
        Ok(updated.unwrap_or(self))
    }

    async fn delete(self, proxmox: &Proxmox, cx: &Context) -> Result<()> {
        match self.retry(cx).run(|| proxmox.cluster.client.delete_pool(&self.pool_id)).await {
            Err(error) if error.kind == Kind::Missing => Ok(()),
            deleted => deleted.explain(format!("Cannot destroy pool {}", self.pool_id)),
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
