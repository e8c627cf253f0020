//! What a cluster that runs cannot change.

use secrecy::ExposeSecret;
use slipway_cluster_k3s::check_change;
use slipway_k3s::K3sDatastore;
use slipway_plugin::{Context, Diagnostic, Result};
use slipway_talos::TalosAddress;

use super::Cluster;
use crate::apply::{SHORT_LIMIT, last_observed};
use crate::arguments::k3s_version;
use crate::handle::Handle;
use crate::wiring::path;

pub fn fixed(what: &str, value: &str) -> Diagnostic {
    let detail = format!(
        "The cluster was created with {value}. Revert to that value, or create a separate, new \
         cluster."
    );
    Diagnostic::error(format!("{what} of a cluster cannot change"), detail)
}

pub fn check_size(wanted: &Cluster, handle: &Handle) -> Result<()> {
    let (size, k3s) = (wanted.control_plane.size, handle.confidential()?.k3s);
    if size % 2 == 1 || k3s.is_some_and(|it| it.cluster.datastore != K3sDatastore::Etcd) {
        return Ok(());
    }
    let detail = format!(
        "A control plane of {size} nodes tolerates no more failures than one of {}, because etcd \
         needs a majority. Use an odd number.",
        size - 1
    );
    Err(Diagnostic::invalid(detail).at(path(&["control_plane", "size"])))
}

/// `wanted` has the endpoint that its arguments give.
pub fn check_fixed(prior: &Cluster, wanted: &Cluster, cx: &Context) -> Result<()> {
    if wanted.k3s.is_some() != prior.k3s.is_some() {
        return Err(fixed("The distribution", if prior.k3s.is_some() { "k3s" } else { "Talos" }));
    }
    check_endpoint(prior, wanted, cx)?;
    let Some(own) = wanted.own_secrets()? else { return Ok(()) };
    if own.to_yaml().expose_secret() != prior.stored_handle()?.secrets()?.to_yaml().expose_secret()
    {
        let detail = "`talos.secrets` differs from the secrets that the cluster has, so Slipway \
            could no longer reach its nodes. Revert the change.";
        return Err(
            Diagnostic::error("The secrets cannot change", detail).at(path(&["talos", "secrets"]))
        );
    }
    Ok(())
}

fn check_endpoint(prior: &Cluster, wanted: &Cluster, cx: &Context) -> Result<()> {
    let (vip, observed) = (wanted.network.vip(), last_observed(cx).unwrap_or_default());
    let is_same = vip == prior.network.vip();
    if is_same && wanted.endpoint == prior.endpoint {
        return Ok(());
    }
    // The import of k3s can only guess it.
    if prior.k3s.is_some() && !observed.unadopted.is_empty() {
        let host = wanted
            .endpoint
            .as_deref()
            .and_then(TalosAddress::of_url)
            .and_then(|it| it.host.parse().ok());
        let detail = match host.and_then(|it| Some((it, observed.holder_of(it)?))) {
            Some((host, holder)) if vip != Some(host) => format!(
                "The endpoint is the address of node {}, and would stop working when that VM is \
                 replaced. Set `vip` to {host}, so that the address becomes a virtual IP.",
                holder.name()
            ),
            None if vip.is_some() && !is_same => "Something that Slipway does not manage, such \
                as a load balancer, holds the cluster's address, and kube-vip would compete with \
                it. Leave `vip` out, and set `endpoint`."
                .into(),
            _ => return Ok(()),
        };
        return Err(Diagnostic::invalid(detail).at(path(&["network", "vip"])));
    }
    Err(match is_same {
        true => fixed("The endpoint", prior.endpoint.as_deref().unwrap_or_default())
            .at(Cluster::ENDPOINT),
        false => {
            let vip = prior.network.vip().map_or("none".into(), |it| it.to_string());
            fixed("The virtual address", &vip).at(path(&["network", "vip"]))
        }
    })
}

/// The handles are those before and after the apply.
pub async fn check_k3s(wanted: &Cluster, handles: [&Handle; 2], cx: &Context) -> Result<()> {
    let (Some(old), Some(new)) = (handles[0].confidential()?.k3s, handles[1].confidential()?.k3s)
    else {
        return Ok(());
    };
    let (old, new) = (old.cluster, new.cluster);
    let refuse = |why: String, at: &[&str]| {
        Err(Diagnostic::error("The cluster cannot take this change", why).at(path(at)))
    };
    if wanted.k3s.as_ref().and_then(|it| it.password()).is_some_and(|it| it != old.server_password)
    {
        return refuse(
            "`k3s.token` differs from the cluster's token, which cannot change. Revert the \
             change."
                .into(),
            &["k3s", "token"],
        );
    }
    if let [Ok(from), Ok(to)] = handles.map(|it| k3s_version(&it.kubernetes_version))
        && from.kubernetes() == to.kubernetes()
        && let Err(why) = from.check_upgrade_to(to)
    {
        return refuse(why, &["kubernetes_version"]);
    }
    // Until then, the plan names all that is not as it was imported.
    if last_observed(cx).is_some_and(|it| !it.unadopted.is_empty()) {
        return match old.datastore == new.datastore {
            true => Ok(()),
            false => refuse(
                "The `datastore_` arguments differ from the datastore that was imported. Leave \
                 them unset until after the first apply."
                    .into(),
                &["k3s"],
            ),
        };
    }
    check_change(&old, &new).or_else(|why| refuse(why, &["k3s"]))?;
    if let Some(obstacle) = old.manual_change_to(&new)
        && !new.is_changed_by_hand(&cx.deadline(SHORT_LIMIT)).await
    {
        return refuse(format!("{} {}", obstacle.why, obstacle.way_out), &["k3s", "config"]);
    }
    if old.datastore.is_elsewhere_than(&new.datastore) {
        let detail = "Slipway does not copy the data. Copy it to the new database before you \
            apply. If a server does not find the cluster there, Slipway restores that server's \
            previous settings.";
        cx.report(Diagnostic::warning(
            "This plan makes the cluster move to another database",
            detail,
        ));
    }
    Ok(())
}
