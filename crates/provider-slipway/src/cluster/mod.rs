//! `slipway_cluster`, a front for the pool that is the control plane.

mod convert;
mod fixed;
mod import;
mod model;
mod plan;

use slipway_cluster::ObservedPool;
use slipway_pki::renewal::{USUAL_WINDOW, is_due};
use slipway_plugin::{Context, Diagnostic, Partial, Plan, Resource, Result, async_trait};

pub(crate) use self::model::Cluster;
use crate::Slipway;
use crate::apply::{Nodes, READY, deadline, last_observed, take_permit};
use crate::handle::Handle;
use crate::wiring::Group;

const CREATING: &str = "creating";

fn protected(name: &str) -> Diagnostic {
    let detail = "`deletion_protection` is `true`, so the cluster cannot be destroyed or \
        replaced. To destroy it, with all its data, first apply `deletion_protection = false`.";
    Diagnostic::error(format!("The cluster {name} is protected"), detail)
}

fn destroyed(name: &str) -> Diagnostic {
    let detail = "Applying this plan deletes the control plane VMs with their disks, and with \
        them all Kubernetes objects in etcd. The apply fails if any pool of the cluster still \
        exists by then.";
    Diagnostic::warning(format!("This plan destroys the cluster {name}"), detail)
}

#[async_trait]
impl Resource for Cluster {
    type Provider = Slipway;

    fn validate(config: &Partial<'_, Self>, cx: &Context) {
        if config.is_set(Self::TALOS) == config.is_set(Self::K3S)
            && config.get(Self::TALOS).and(config.get(Self::K3S)).is_some()
        {
            cx.report(
                Diagnostic::invalid("Set either `talos` or `k3s`, but not both.").at(Cluster::K3S),
            );
        }
        if let Some(Err(fault)) = config.value(Self::K3S).map(|it| it.check()) {
            cx.report(fault);
        }
        let Some(network) = config.get(Self::NETWORK) else { return };
        if let Err(fault) = network.subnet(None, config.value(Self::ENDPOINT).as_deref()) {
            cx.report(fault);
        }
        if network.vip.is_none() && !config.is_set(Self::ENDPOINT) {
            let detail = "The Kubernetes API needs an address that stays the same when nodes are \
                replaced. Set `vip` here, or set `endpoint` to your own load balancer.";
            cx.report(Diagnostic::invalid(detail).at(Self::NETWORK));
        }
    }

    fn opened(&self, provider: &Slipway) {
        provider.meet(self.pool_name(), self.is_protected());
    }

    async fn plan(plan: &mut Plan<Self>, provider: Option<&Slipway>, cx: &Context) -> Result<()> {
        plan::refine(plan, provider, cx).await
    }

    async fn plan_destroy(&self, _: &Slipway, cx: &Context) -> Result<()> {
        if self.is_protected() {
            return Err(protected(&self.name));
        }

        if !self.is_creating() {
            cx.report(destroyed(&self.name));
        }
        Ok(())
    }

    async fn create(self, provider: &Slipway, cx: &Context) -> Result<Self> {
        provider.begin_create(&self.pool_name()).map_err(|it| it.at(Self::NAME))?;
        let id = Some(uuid::Uuid::new_v4().to_string());
        let handle = self.first_handle(id.clone())?;
        let wiring = self.group().wire(&handle, provider, cx)?;
        let deadline = deadline(self.timeouts.as_ref(), |it| it.create, cx);
        wiring
            .pool
            .claim_name(&deadline)
            .await
            .map_err(|failure| wiring.cannot("create", failure))?;
        let begun = Self {
            id,
            handle: Some(handle),
            status: Some(CREATING.into()),
            nodes: Some(Nodes::new()),
            ..self
        };
        let begun = begun.with_new_credentials()?;
        cx.checkpoint(&begun);
        let outcome = wiring.pool.create(ObservedPool::default(), take_permit(cx), &deadline).await;
        let (nodes, result) = wiring.conclude(outcome, "create", cx);
        let reached = Self { nodes: Some(nodes), ..begun };
        cx.checkpoint(&reached);
        let advice = "The cluster is now tainted, so the next apply deletes the VMs that this \
            apply created, and starts again. To continue from where this apply stopped instead, \
            `untaint` the cluster first.";
        result
            .map(|()| Self { status: Some(READY.into()), ..reached })
            .map_err(|it| it.advise(advice))
    }

    async fn import(id: &str, provider: &Slipway, cx: &Context) -> Result<Self> {
        import::import(id, provider, cx).await
    }

    async fn read(mut self, provider: &Slipway, cx: &Context) -> Result<Option<Self>> {
        let wiring = self.group().wire(self.stored_handle()?, provider, cx)?;
        self.nodes = wiring.refresh(provider, cx).await?.or(self.nodes);
        let is_expiring =
            self.client_certificate.as_ref().is_none_or(|it| is_due(it, USUAL_WINDOW));
        // Even with no VM left, the state has the only keys to the cluster's backups.
        if is_expiring { self.with_new_credentials() } else { Ok(self) }.map(Some)
    }

    async fn update(self, prior: Self, provider: &Slipway, cx: &Context) -> Result<Self> {
        let handle = self.handle_after(prior.stored_handle()?)?;
        let group = Group {
            syncs_manifests: self.manifests != prior.manifests && self.manifests.is_some(),
            ..self.group()
        };
        let wiring = group.wire(&handle, provider, cx)?;
        // The plan leaves the status known when it has no steps.
        if self.status.is_some() {
            wiring.tidy(cx).await;
            return Ok(Self { handle: Some(handle), ..self });
        }
        let deadline = deadline(self.timeouts.as_ref(), |it| it.update, cx);
        let (mut nodes, mut result) = match prior.is_creating() {
            true => wiring.conclude(
                wiring
                    .pool
                    .create(last_observed(cx).unwrap_or_default(), take_permit(cx), &deadline)
                    .await,
                "create",
                cx,
            ),
            false => wiring.update(self.nodes.is_none(), &deadline, cx).await,
        };
        // The imported machine that had the endpoint's address may just have gone.
        let next = group.wire(&handle, provider, cx)?;
        if result.is_ok() && next.pool.spec != wiring.pool.spec {
            (nodes, result) = next.update(false, &deadline, cx).await;
        }
        // The pools must not learn of versions that the control plane has not reached. The
        // protection is stored all the same, so that no failing step can block a destroy.
        let deletion_protection = self.deletion_protection;
        let held = prior.handle.clone().map(|it| Handle { deletion_protection, ..it });
        cx.checkpoint(&Self {
            nodes: Some(nodes.clone()),
            deletion_protection,
            handle: held,
            ..prior
        });
        result?;
        let nodes = self.nodes.clone().or(Some(nodes));
        let updated = Self { handle: Some(handle), status: Some(READY.into()), nodes, ..self };
        // The plan leaves them open when it corrects the endpoint of an import.
        if updated.kubeconfig.is_none() { updated.with_new_credentials() } else { Ok(updated) }
    }

    async fn delete(self, provider: &Slipway, cx: &Context) -> Result<()> {
        if self.is_protected() {
            return Err(protected(&self.name));
        }
        let group = self.group();
        let wiring = group.wire(self.stored_handle()?, provider, cx)?;
        let deadline = deadline(self.timeouts.as_ref(), |it| it.delete, cx);
        let (before, folder) = (
            last_observed(cx).unwrap_or_default(),
            group
                .snapshot_folder
                .filter(|_| !self.is_creating() && !wiring.pool.spec.has_external_datastore),
        );
        let deleted = wiring.pool.delete_cluster(&before, folder.as_deref(), &deadline).await;
        let snapshot = deleted.as_ref().ok().and_then(Option::as_ref).map(|saved| match saved {
            Ok(path) => format!(
                "A snapshot of the cluster's data was saved as {}. It contains the cluster's \
                 Secrets, so store it safely.",
                path.display()
            ),
            Err(failure) => format!("No snapshot of the cluster's data could be saved: {failure}"),
        });
        wiring.report(Vec::from_iter(snapshot), cx);
        deleted.map(drop).map_err(|failure| wiring.cannot("destroy", failure))
    }
}
