//! The plan of a `talos_machine_config`: what replaces it, and which of its values are known.

use std::sync::atomic::Ordering::Relaxed;

use slipway_membership::NodeIntent;
use slipway_plugin::{Context, Model, Parsed, Path, Plan, Result};
use slipway_talos::{TalosNode, TalosNotice, USUAL_CONTRACT, USUAL_KUBERNETES};
use slipway_talos_config::Secrets;

use super::model::NodeConfig as Node;
use crate::arguments::address;
use crate::notices::{diagnostic, report_check};
use crate::provider::Talos;

const REBUILD: &str = "Keep the secrets. To wipe the node and start a new cluster, set \
                       `allow_cluster_rebuild = true`.";

pub async fn refine(plan: &mut Plan<Node>, talos: Option<&Talos>, cx: &Context) -> Result<()> {
    let may_rebuild = plan.planned().get(Node::ALLOW_CLUSTER_REBUILD) == Some(true);
    let secrets = planned_secrets(plan, talos)?;
    let Some(prior) = plan.prior().cloned() else {
        return create(plan, secrets, talos, may_rebuild, cx);
    };
    let record = |node: &Node, intent| {
        talos.map_or(Ok(()), |talos| node.record_intent(intent, may_rebuild, talos, cx))
    };
    let mut cause = replacement(plan, &prior);
    if cause.is_none()
        && let Some(error) = talos.and_then(|talos| lost_identity(&prior, secrets.as_ref(), talos))
    {
        if !may_rebuild {
            return Err(diagnostic(error).advise(REBUILD).at(Node::MACHINE_SECRETS));
        }
        cause = Some(Node::MACHINE_SECRETS.into());
    }
    if let Some(cause) = cause {
        plan.replace(cause);
        cx.report(diagnostic(TalosNotice::will_be_wiped(&prior.node)));
        return record(&prior, NodeIntent::Replace);
    }

    let Some(((wanted, secrets), talos)) = arguments(plan).zip(secrets).zip(talos) else {
        if plan.planned().get(Node::TALOS_VERSION) == Some(None) {
            plan.set_unknown(Node::TALOS_VERSION);
        }
        if plan.planned().get(Node::KUBERNETES_VERSION) == Some(None) {
            plan.set_unknown(Node::KUBERNETES_VERSION);
        }
        plan.set_unknown(Node::CONFIG_DIGEST);
        leave_to_apply(plan);
        return record(&prior, NodeIntent::Change);
    };
    let node = TalosNode { session: &talos.session, spec: &wanted.spec()?, secrets: &secrets };
    let mut notices = Vec::new();
    let planned = node.plan_update(&prior.as_prior(talos, cx)?, &mut notices).await;
    let planned = report_check(planned, notices, cx)?;
    if prior.is_imported() {
        if !plan.config().is_set(Node::TALOS_VERSION) {
            plan.set(Node::TALOS_VERSION, &planned.contract.map(Parsed));
        }
        if !plan.config().is_set(Node::KUBERNETES_VERSION) {
            plan.set(Node::KUBERNETES_VERSION, &planned.kubernetes_version.map(Parsed));
        }
    }
    if !planned.has_work {
        return record(&prior, NodeIntent::Keep);
    }
    plan.set(Node::CONFIG_DIGEST, &Some(planned.config_digest));
    leave_to_apply(plan);
    record(&wanted, NodeIntent::Change)
}

fn create(
    plan: &mut Plan<Node>,
    secrets: Option<Secrets>,
    talos: Option<&Talos>,
    may_rebuild: bool,
    cx: &Context,
) -> Result<()> {
    if !plan.config().is_set(Node::TALOS_VERSION) {
        plan.set(Node::TALOS_VERSION, &Some(Parsed(USUAL_CONTRACT)));
    }
    if !plan.config().is_set(Node::KUBERNETES_VERSION) {
        plan.set(Node::KUBERNETES_VERSION, &USUAL_KUBERNETES.parse().ok().map(Parsed));
    }
    if let Some(wanted) = arguments(plan) {
        let (session, mut notices) = (talos.map(|talos| &talos.session), Vec::new());
        let planned = wanted.spec()?.plan_create(secrets.as_ref(), session, &mut notices);
        if let digest @ Some(_) = report_check(planned, notices, cx)? {
            plan.set(Node::CONFIG_DIGEST, &digest);
        }
    }
    match plan.planned_so_far().zip(talos) {
        Some((new, talos)) if secrets.is_some() => {
            new.record_intent(NodeIntent::Create, may_rebuild, talos, cx)
        }
        _ => Ok(()),
    }
}

/// `None` while they are unknown.
fn planned_secrets(plan: &Plan<Node>, talos: Option<&Talos>) -> Result<Option<Secrets>> {
    match (plan.planned().get(Node::MACHINE_SECRETS), talos) {
        (Some(Some(own)), _) => Ok(Some(own.into())),
        (Some(None), Some(talos)) => talos.secrets(None).map(Some),
        _ => Ok(None),
    }
}

/// The arguments, if all that the config is made of are known, the secrets aside.
fn arguments(plan: &Plan<Node>) -> Option<Node> {
    let planned = plan.planned();
    macro_rules! known {
        ($($key:ident),*) => { Node::from_fields([$(Node::$key.encode(&planned.get(Node::$key)?)),*]) };
    }
    let mut wanted = known!(
        NODE,
        ENDPOINT,
        MACHINE_TYPE,
        CONTROL_PLANE_NODES,
        CLUSTER_NAME,
        CLUSTER_ENDPOINT,
        HOSTNAME,
        ADDITIONAL_SANS,
        INSTALL_DISK,
        INSTALL_IMAGE,
        TALOS_VERSION,
        KUBERNETES_VERSION,
        CONFIG_PATCHES,
        APPLY_MODE
    )
    .ok()?;
    wanted.machine_secrets = planned.value(Node::MACHINE_SECRETS);
    wanted.restore_snapshot = planned.value(Node::RESTORE_SNAPSHOT);
    Some(wanted)
}

/// The argument that says that this is another machine, or has another role.
fn replacement(plan: &Plan<Node>, prior: &Node) -> Option<Path> {
    let has_id = plan.planned().is_set(Node::MACHINE_ID);
    let node = plan.planned().get(Node::NODE);
    let has_moved = node.is_none_or(|node| address(&node) != address(&prior.node));
    if prior.is_imported() {
        None
    } else if prior.machine_id.is_some() && has_id && plan.may_change(Node::MACHINE_ID) {
        Some(Node::MACHINE_ID.into())
    } else if plan.may_change(Node::MACHINE_TYPE) {
        Some(Node::MACHINE_TYPE.into())
    } else {
        (has_moved && !(has_id && prior.machine_id.is_some())).then(|| Node::NODE.into())
    }
}

/// The error for secrets that are not, or will not be, those of the node's cluster.
fn lost_identity(prior: &Node, planned: Option<&Secrets>, talos: &Talos) -> Option<TalosNotice> {
    let held = prior.machine_secrets.as_ref()?.into();
    let Some(planned) = planned else {
        let is_new = talos.makes_new_secrets.load(Relaxed);
        return is_new.then(|| TalosNotice::new_identity(&prior.node, "`talos_machine_secrets`"));
    };
    prior.spec().ok()?.check_secrets(&held, planned).err()
}

fn leave_to_apply(plan: &mut Plan<Node>) {
    plan.set_unknown(Node::STATUS);
    plan.set_unknown(Node::NODE_NAME);
    plan.set_unknown(Node::MACHINE_UUID);
    plan.set_unknown(Node::RUNNING_TALOS_VERSION);
    plan.set_unknown(Node::RUNNING_KUBERNETES_VERSION);
}
