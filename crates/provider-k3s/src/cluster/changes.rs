//! What the plan of a `k3s_cluster` refuses.

use std::time::Duration;

use slipway_k3s::{Bundle, ClusterPart, Networks, Obstacle};
use slipway_plugin::{Context, Diagnostic, Path, Plan, Result};

use super::{ClusterResource as Cluster, checked};

const LOOK_LIMIT: Duration = Duration::from_secs(10);
const BEFORE_ANY_SERVER: &str = "If no server has ever run, take k3s_cluster out of the state \
                                 with `state rm`, and apply: that makes new CAs and tokens.";

/// Only what is new is checked, since a cluster that runs despite a flaw cannot repair it.
pub fn check_new_settings(plan: &Plan<Cluster>) -> Result<()> {
    let (planned, prior) = (plan.planned(), plan.prior().map(|it| it.spec()));
    if let Some(config) = planned.value(Cluster::CONFIG)
        && prior.as_ref().is_none_or(|old| Networks::of(&old.config) != Networks::of(&config))
        && let Some(problem) = Networks::problem(&config)
    {
        let error = Diagnostic::error("Invalid k3s setting", format!("{problem}."));
        return Err(error.at(Cluster::CONFIG));
    }
    let given = planned.value(Cluster::CERTIFICATE_AUTHORITIES).unwrap_or_default();
    let bundle = given.get("server").and_then(|ca| ca.certificate.parse::<Bundle>().ok());
    if plan.may_change(Cluster::CERTIFICATE_AUTHORITIES) && bundle.is_some_and(|it| it.lacks_root())
    {
        let detail = "The certificates of the `server` CA do not lead to a root. Put the CA \
                      first, then each that signed the one before, and the root last.";
        return Err(Diagnostic::invalid(detail).at(Cluster::CERTIFICATE_AUTHORITIES));
    }
    Ok(())
}

pub async fn check_change(plan: &mut Plan<Cluster>, prior: &Cluster, cx: &Context) -> Result<()> {
    let old = checked(&prior.spec())?;
    if old.shares_token()
        && plan.may_change(Cluster::TOKEN)
        && !plan.config().is_set(Cluster::AGENT_TOKEN)
    {
        match plan.planned().get(Cluster::TOKEN) {
            Some(token) => plan.set(Cluster::AGENT_TOKEN, &token),
            None => plan.set_unknown(Cluster::AGENT_TOKEN),
        }
    }
    let new = checked(&with_known_changes(plan, prior).spec())?;
    let obstacle = match (old.obstacle_to(&new), old.manual_change_to(&new)) {
        (None, Some(_)) if new.is_changed_by_hand(&cx.deadline(LOOK_LIMIT)).await => None,
        (fixed, manual) => fixed.or(manual),
    };
    if let Some(Obstacle { part, why, way_out }) = obstacle {
        let way_out = format!("{way_out} {BEFORE_ANY_SERVER}");
        let error = Diagnostic::error("The cluster cannot be changed so", why).advise(way_out);
        return Err(error.at(match part {
            ClusterPart::Datastore if plan.may_change(Cluster::SQLITE) => {
                Path::from(Cluster::SQLITE)
            }
            ClusterPart::Datastore => Cluster::DATASTORE_ENDPOINT.into(),
            ClusterPart::Config => Cluster::CONFIG.into(),
            ClusterPart::AgentToken => Cluster::AGENT_TOKEN.into(),
            ClusterPart::Authorities => Cluster::CERTIFICATE_AUTHORITIES.into(),
        }));
    }
    if old.datastore.is_elsewhere_than(&new.datastore) {
        let detail = "Nothing is copied: the database must hold the cluster's data already. If it \
                      does not, the first server's pods stop, and it gets its old settings back. \
                      That shows only while a server still answers from the old database.";
        let warning = Diagnostic::warning("The servers move to another database", detail);
        cx.report(warning.at(Cluster::DATASTORE_ENDPOINT));
    }
    if old.server_password != new.server_password {
        let detail = "Run `k3s token rotate` on a server before you apply. Otherwise the first \
                      server does not start with the new token, and gets its old one back.";
        cx.report(Diagnostic::warning("The servers' token changes", detail).at(Cluster::TOKEN));
    }
    Ok(())
}

/// An unknown address must not put a refusal off until the apply.
fn with_known_changes(plan: &Plan<Cluster>, prior: &Cluster) -> Cluster {
    let (planned, mut next) = (plan.planned(), prior.clone());
    if let Some(config) = planned.get(Cluster::CONFIG) {
        next.config = config;
    }
    if let Some(datastore) =
        planned.get(Cluster::SQLITE).zip(planned.get(Cluster::DATASTORE_ENDPOINT))
    {
        (next.sqlite, next.datastore_endpoint) = datastore;
    }
    let tokens = planned.get(Cluster::TOKEN).zip(planned.get(Cluster::AGENT_TOKEN));
    if let Some(secrets) = tokens.zip(planned.get(Cluster::CERTIFICATE_AUTHORITIES)) {
        ((next.token, next.agent_token), next.certificate_authorities) = secrets;
    }
    next
}
