//! The plan of `slipway_cluster`. Nothing replaces it: what cannot change is an error.

use slipway_plugin::{Context, Diagnostic, Path, Plan, Result};

use super::fixed::{check_fixed, check_k3s, check_size, fixed};
use super::{Cluster, destroyed, protected};
use crate::Slipway;
use crate::apply::READY;
use crate::handle::Handle;
use crate::preview::{Preview, Work, steps_unknown};
use crate::wiring::path;

pub(super) async fn refine(
    plan: &mut Plan<Cluster>,
    provider: Option<&Slipway>,
    cx: &Context,
) -> Result<()> {
    let wanted = plan.config().known().and(plan.planned_so_far());
    match plan.prior().cloned() {
        None => create(plan, wanted, provider, cx).await,
        Some(prior) => update(plan, &prior, wanted, provider, cx).await,
    }
}

async fn create(
    plan: &mut Plan<Cluster>,
    wanted: Option<Cluster>,
    provider: Option<&Slipway>,
    cx: &Context,
) -> Result<()> {
    let Some(wanted) = wanted else { return Ok(()) };
    let handle = wanted.first_handle(None)?;
    check_size(&wanted, &handle)?;
    plan.set(Cluster::IMPORTED, &None);
    plan.set(Cluster::ENDPOINT, &Some(handle.defaults()?.endpoint));
    // The pools can check themselves against the rest.
    plan.set(Cluster::HANDLE, &Some(handle.clone()));
    for part in [Handle::ID.name(), Handle::SECRETS.name()] {
        plan.set_unknown(Path::from(Cluster::HANDLE).attribute(part));
    }
    let Some(provider) = provider else { return Ok(()) };
    let stored = provider.is_protected(&wanted.pool_name());
    if stored == Some(false) {
        cx.report(destroyed(&wanted.name));
    }
    if stored == Some(true) {
        return Err(protected(&wanted.name).advise(
            "This plan would replace the whole cluster. To replace its VMs and keep its data, \
             change `control_plane.generation` instead. If the resource is tainted, `untaint` it.",
        ));
    }
    match Preview::new(&wanted.group(), &handle, true, provider, cx)? {
        Some(preview) => preview.create().await,
        None => Ok(()),
    }
}

async fn update(
    plan: &mut Plan<Cluster>,
    prior: &Cluster,
    wanted: Option<Cluster>,
    provider: Option<&Slipway>,
    cx: &Context,
) -> Result<()> {
    if plan.config().get(Cluster::NAME).is_some_and(|name| name != prior.name) {
        return Err(fixed("The name", &prior.name).at(Cluster::NAME));
    }
    let Some((wanted, provider)) = wanted.zip(provider) else {
        if plan.is_update() {
            cx.report(steps_unknown(&format!("cluster {}", prior.name)));
            [Cluster::HANDLE.name(), Cluster::NODES.name(), Cluster::STATUS.name()]
                .into_iter()
                .for_each(|it| plan.set_unknown(Path::default().attribute(it)));
        }
        return Ok(());
    };
    let wanted = Cluster {
        endpoint: plan.config().value(Cluster::ENDPOINT).or(wanted.vip_endpoint()),
        ..wanted
    };
    check_fixed(prior, &wanted, cx)?;
    if wanted.endpoint != prior.endpoint {
        plan.set(Cluster::ENDPOINT, &wanted.endpoint);
        let credentials = [
            Cluster::KUBECONFIG.name(),
            Cluster::CLIENT_CERTIFICATE.name(),
            Cluster::CLIENT_KEY.name(),
        ];
        credentials.into_iter().for_each(|it| plan.set_unknown(path(&[it])));
    }
    let (before, group) = (prior.stored_handle()?, wanted.group());
    let handle = wanted.handle_after(before)?;
    if wanted.control_plane.size != prior.control_plane.size {
        check_size(&wanted, &handle)?;
    }
    check_k3s(&wanted, [before, &handle], cx).await?;
    let last_spec = prior.group().wire(before, provider, cx).ok().map(|it| it.pool.spec);
    let is_update = plan.is_update();
    let Some(mut preview) = Preview::new(&group, &handle, is_update, provider, cx)? else {
        return Ok(());
    };
    let is_unguarding = prior.deletion_protection && !wanted.deletion_protection;
    let work = preview.work(last_spec.as_ref(), is_unguarding)?;
    let work = if prior.is_creating() { Work::Machines } else { work };
    plan.set(Cluster::HANDLE, &Some(handle));
    match work {
        Work::Nothing => plan.set(Cluster::STATUS, &Some(READY.into())),
        Work::InPlace | Work::Machines => plan.set_unknown(Cluster::STATUS),
    }
    if work == Work::Machines {
        plan.set_unknown(Cluster::NODES);
    }
    // Otherwise this runs again, if it has found work.
    if is_update {
        preview.update(work).await;
    }
    if wanted.talos.is_some() && wanted.manifests != prior.manifests && wanted.manifests.is_some() {
        let detail = "Applying this plan sets each object in `manifests`, and in Talos's own \
            manifests such as CoreDNS, to what its manifest says. That overwrites changes made \
            by hand. No object is deleted.";
        cx.report(
            Diagnostic::warning("This plan syncs the manifests", detail).at(Cluster::MANIFESTS),
        );
    }
    Ok(())
}
