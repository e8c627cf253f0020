//! The plan of `slipway_node_pool`. Nothing replaces it: what cannot change is an error.

use slipway_cluster::{PoolSpec, forecast};
use slipway_plugin::{Context, Diagnostic, Path, Plan, Result};
use slipway_talos_config::Contract;
use slipway_version::Version;

use super::NodePool;
use crate::Slipway;
use crate::apply::{SHORT_LIMIT, last_observed};
use crate::handle::Handle;
use crate::preview::{Preview, Work, report_steps, steps_unknown};

pub(super) const GIVE_HANDLE: &str = "Set the imported pool's `cluster` to the `handle` of its \
    `slipway_cluster`. Until then, Slipway neither adopts nor refreshes its VMs.";

pub(super) async fn refine(
    plan: &mut Plan<NodePool>,
    provider: Option<&Slipway>,
    cx: &Context,
) -> Result<()> {
    let (config, is_update) = (plan.config(), plan.is_update());
    let wanted = plan.planned_so_far().filter(|_| config.is_known_but(NodePool::CLUSTER));
    let has_placeholder = |pool: &NodePool| pool.cluster.is_placeholder();
    if let Some(prior) = plan
        .prior()
        .filter(|it| has_placeholder(it) && wanted.as_ref().is_some_and(has_placeholder))
    {
        cx.report(
            Diagnostic::warning(format!("The pool {} has no cluster yet", prior.name), GIVE_HANDLE)
                .at(NodePool::CLUSTER),
        );
        return Ok(());
    }
    wanted.iter().try_for_each(check_pins)?;
    let Some(prior) = plan.prior().cloned() else {
        plan.set(NodePool::IMPORTED, &None);
        let Some((wanted, provider)) = wanted.zip(provider) else { return Ok(()) };
        if provider.is_protected(&wanted.pool_name()).is_some() {
            let detail = "Applying this plan drains all of the pool's nodes and deletes their \
                VMs and disks before it creates any new VM. For a rolling replacement, change \
                `generation` instead. If the resource is tainted, `untaint` it.";
            cx.report(Diagnostic::warning(
                format!("This plan replaces the whole pool {}", wanted.name),
                detail,
            ));
        }
        return match Preview::new(&wanted.group(), &wanted.cluster, true, provider, cx)? {
            Some(preview) => preview.create().await,
            None => Ok(()),
        };
    };
    if config.get(NodePool::NAME).is_some_and(|name| name != prior.name) {
        let detail = format!(
            "Revert the name to {:?}. To use another name, add a new pool, and then remove this \
             one.",
            prior.name
        );
        return Err(
            Diagnostic::error("The name of a pool cannot change", detail).at(NodePool::NAME)
        );
    }
    let id = config.nested(NodePool::CLUSTER).pop().and_then(|it| it.get(Handle::ID));
    if id.is_some_and(|id| id != prior.cluster.id) && !prior.cluster.is_placeholder() {
        return Err(another_cluster(&prior));
    }
    let Some((wanted, provider)) = wanted.filter(|_| config.known().is_some()).zip(provider) else {
        if is_update {
            cx.report(steps_unknown(&format!("pool {} of {}", prior.name, prior.cluster.name)));
            plan.set_unknown(NodePool::STATUS);
            plan.set_unknown(NodePool::NODES);
        }
        return Ok(());
    };
    let (group, last_spec) = (wanted.group(), prior.wire(provider, cx).ok().map(|it| it.pool.spec));
    let Some(mut preview) = Preview::new(&group, &wanted.cluster, is_update, provider, cx)? else {
        return Ok(());
    };
    let is_unguarding = prior.cluster.deletion_protection && !wanted.cluster.deletion_protection;
    let work = preview.work(last_spec.as_ref(), is_unguarding)?;
    if work != Work::Nothing {
        plan.set_unknown(NodePool::STATUS);
    }
    if work == Work::Machines {
        plan.set_unknown(NodePool::NODES);
    }
    // Otherwise this runs again, if it has found work.
    if is_update {
        preview.update(work).await;
    }
    Ok(())
}

pub(super) fn another_cluster(prior: &NodePool) -> Diagnostic {
    let detail = format!(
        "The pool's nodes belong to the cluster {} with the ID {}, and cannot move to another. \
         Set `cluster` to that cluster's handle again, or destroy this pool and create a new one.",
        prior.cluster.name,
        prior.cluster.id.as_deref().unwrap_or_default()
    );
    Diagnostic::error("The handle is another cluster's", detail).at(NodePool::CLUSTER)
}

fn check_pins(pool: &NodePool) -> Result<()> {
    let leader = Version::of(&pool.cluster.kubernetes_version);
    if let Some((pin, leader)) =
        pool.kubernetes_version.as_deref().and_then(Version::of).zip(leader)
    {
        let lag = slipway_membership::KUBELET_LAG;
        if pin > leader || pin.minor + lag < leader.minor {
            let detail = format!(
                "The control plane runs {leader}. A pool may not be newer than that, nor more \
                 than {lag} minor releases older."
            );
            return Err(Diagnostic::invalid(detail).at(NodePool::KUBERNETES_VERSION));
        }
    }
    let pin = pool.talos.as_ref().and_then(|it| it.version.as_ref()?.parse::<Contract>().ok());
    let contract = pool.cluster.defaults()?.contract.unwrap_or_default();
    if pin.is_some_and(|pin| contract.parse().is_ok_and(|contract| pin < contract)) {
        let detail = format!(
            "The cluster's machine configs use the Talos config version {contract}, so a pool \
             must run Talos {contract} or later."
        );
        return Err(
            Diagnostic::invalid(detail).at(Path::from(NodePool::TALOS).attribute("version"))
        );
    }
    Ok(())
}

pub(super) async fn destroy(pool: &NodePool, provider: &Slipway, cx: &Context) -> Result<()> {
    let Some(observed) = last_observed(cx) else { return Ok(()) };
    let wiring = pool.wire(provider, cx)?;
    let ahead = forecast(&PoolSpec { size: 0, ..wiring.pool.spec.clone() }, &observed);
    if pool.cluster.deletion_protection {
        let deadline = cx.deadline(SHORT_LIMIT);
        // The delete checks again, and fails if Kubernetes does not answer then.
        if let Ok(Ok(Some(why))) = deadline
            .race("Kubernetes", wiring.pool.check_volumes(&ahead, &observed, &deadline))
            .await
        {
            return Err(Diagnostic::error("This plan would lose a volume", why));
        }
    }
    if !ahead.steps.is_empty() {
        report_steps(&wiring, &ahead, cx);
    }
    Ok(())
}
