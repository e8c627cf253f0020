//! What the plan of a `k3s_cluster` refuses.

use std::time::Duration;

use slipway_k3s::{Bundle, ClusterPart, Networks, Obstacle};
use slipway_plugin::{Context, Diagnostic, Path, Plan, Result};

use super::{ClusterResource as Cluster, checked};

const LOOK_LIMIT: Duration = Duration::from_secs(10);
const WITHOUT_ENDPOINT: &str = "If the endpoint is unreachable from this machine, remove \
                                k3s_cluster from the state with `state rm`, and import it from a \
                                server.";
const BEFORE_ANY_SERVER: &str = "If no server has ever run, you can instead remove k3s_cluster \
                                 from the state with `state rm` and apply, which generates new \
                                 CAs and tokens.";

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
        let detail = "The certificates of the `server` CA do not lead to a root. List the CA \
                      first, then the issuer of each certificate, ending with the root.";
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
        (None, Some(manual)) => {
            Some(Obstacle { way_out: format!("{} {WITHOUT_ENDPOINT}", manual.way_out), ..manual })
        }
        (fixed, _) => fixed,
    };
    if let Some(Obstacle { part, why, way_out }) = obstacle {
        let way_out = format!("{way_out}\n\n{BEFORE_ANY_SERVER}");
        let error = Diagnostic::error("This change is not possible on an existing cluster", why)
            .advise(way_out);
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
        let detail = "Slipway copies no data, so the new database must already hold the \
                      cluster's data. If it does not, the pods on the first server to restart \
                      stop, and that server gets its old settings back. This check works only \
                      while a server still responds from the old database.";
        let warning =
            Diagnostic::warning("Applying this plan moves the servers to another database", detail);
        cx.report(warning.at(Cluster::DATASTORE_ENDPOINT));
    }
    if old.server_password != new.server_password {
        let detail = "The token must be rotated with `k3s token rotate` on a server before this \
                      plan is applied. Otherwise the first server fails to start with the new \
                      token, and gets its old token back.";
        cx.report(
            Diagnostic::warning("Applying this plan changes the server token", detail)
                .at(Cluster::TOKEN),
        );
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
