//! `slipway_node_pool`, a front for a pool of workers.

mod import;
mod model;
mod plan;

use slipway_cluster::ObservedPool;
use slipway_plugin::{Context, Diagnostic, Partial, Plan, Resource, Result, async_trait};

pub(crate) use self::model::NodePool;
use crate::Slipway;
use crate::apply::{READY, deadline, last_observed, take_permit};
use crate::handle::Handle;
use crate::wiring::Wiring;

impl NodePool {
    fn wire(&self, provider: &Slipway, cx: &Context) -> Result<Wiring> {
        if self.cluster.is_placeholder() {
            let error = Diagnostic::error(
                format!("The pool {} has no cluster yet", self.name),
                plan::GIVE_HANDLE,
            );
            return Err(error
                .advise(
                    "To stop managing the pool instead, remove it from the state with `state rm`.",
                )
                .at(Self::CLUSTER));
        }
        self.cluster.check_whole().map_err(|it| it.at(Self::CLUSTER))?;
        self.group().wire(&self.cluster, provider, cx)
    }
}

#[async_trait]
impl Resource for NodePool {
    type Provider = Slipway;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        if (config.get(Self::MAX_SURGE), config.get(Self::MAX_UNAVAILABLE)) == (Some(0), Some(0)) {
            let detail = "With `max_surge` and `max_unavailable` both 0, no VM could ever be \
                replaced. Set at least one of them to 1 or more.";
            cx.report(Diagnostic::invalid(detail).at(Self::MAX_SURGE));
        }
    }

    fn opened(&self, provider: &Slipway) {
        provider.meet(self.pool_name(), self.cluster.deletion_protection);
    }

    async fn plan(plan: &mut Plan<Self>, provider: Option<&Slipway>, cx: &Context) -> Result<()> {
        plan::refine(plan, provider, cx).await
    }

    async fn plan_destroy(&self, provider: &Slipway, cx: &Context) -> Result<()> {
        plan::destroy(self, provider, cx).await
    }

    /// A failure stores nothing. The CLI would taint it, and so delete machines that run pods.
    async fn create(self, provider: &Slipway, cx: &Context) -> Result<Self> {
        provider.begin_create(&self.pool_name()).map_err(|it| it.at(Self::NAME))?;
        let (wiring, deadline) =
            (self.wire(provider, cx)?, deadline(self.timeouts.as_ref(), |it| it.create, cx));
        wiring
            .pool
            .claim_name(&deadline)
            .await
            .map_err(|failure| wiring.cannot("create", failure))?;
        let outcome = wiring.pool.create(ObservedPool::default(), take_permit(cx), &deadline).await;
        let (nodes, result) = wiring.conclude(outcome, "create", cx);
        result.map_err(|it| {
            it.advise(
                "The next apply adopts any VMs that this apply created, and continues from there.",
            )
        })?;
        Ok(Self { status: Some(READY.into()), nodes: Some(nodes), ..self })
    }

    async fn import(id: &str, provider: &Slipway, cx: &Context) -> Result<Self> {
        import::import(id, provider, cx).await
    }

    async fn read(mut self, provider: &Slipway, cx: &Context) -> Result<Option<Self>> {
        if !self.cluster.is_placeholder() {
            self.nodes = self.wire(provider, cx)?.refresh(provider, cx).await?.or(self.nodes);
        }
        Ok(Some(self))
    }

    async fn update(self, prior: Self, provider: &Slipway, cx: &Context) -> Result<Self> {
        if self.cluster.is_placeholder() && prior.cluster.is_placeholder() {
            return Ok(self);
        }
        let prior = if prior.cluster.is_placeholder() {
            Self { cluster: self.cluster.clone(), ..prior }
        } else {
            prior
        };
        if self.cluster.id != prior.cluster.id {
            return Err(plan::another_cluster(&prior));
        }
        let wiring = self.wire(provider, cx)?;
        // The plan leaves the status known when it has no steps.
        if self.status.is_some() {
            wiring.tidy(cx).await;
            return Ok(self);
        }
        let deadline = deadline(self.timeouts.as_ref(), |it| it.update, cx);
        let (nodes, result) = wiring.update(self.nodes.is_none(), &deadline, cx).await;
        let deletion_protection = self.cluster.deletion_protection;
        let cluster = Handle { deletion_protection, ..prior.cluster.clone() };
        cx.checkpoint(&Self { nodes: Some(nodes.clone()), cluster, ..prior });
        result?;
        Ok(Self { status: Some(READY.into()), nodes: self.nodes.clone().or(Some(nodes)), ..self })
    }

    async fn delete(self, provider: &Slipway, cx: &Context) -> Result<()> {
        let (wiring, deadline) =
            (self.wire(provider, cx)?, deadline(self.timeouts.as_ref(), |it| it.delete, cx));
        let before = last_observed(cx).unwrap_or_default();
        let outcome = wiring.pool.delete(before, self.cluster.deletion_protection, &deadline).await;
        wiring.conclude(outcome, "destroy", cx).1
    }
}
