//! The plan of a `talos_machine_config`: what replaces it, and which of its values are known.

use slipway_membership::{Consent, NextNode, NodeProposal, NodeRole, Safeguards};
use slipway_node_resource::{self as node_resource, planned_removal};
use slipway_plugin::{Context, Model, Parsed, Path, Plan, Result};
use slipway_talos::TalosNodeStatus::{Maintenance, NotJoined};
use slipway_talos::{TalosNode, TalosNotice, USUAL_CONTRACT, USUAL_KUBERNETES};
use slipway_talos_config::{Secrets, Severity};

use super::model::{NodeConfig as Node, NodeType};
use crate::arguments::{address, check_known_patches};
use crate::notices::{diagnostic, report, report_check};
use crate::patch_files::{forget_files, warn_of_edits};
use crate::provider::Talos;

const REBUILD: &str = "To keep the cluster, revert the change to the secrets. This resource cannot \
    rotate keys. If you have already run `talosctl rotate-ca`, it can no longer manage the node: \
    remove it from the state with `terraform state rm`, which leaves the node running.\n\nDo not \
    set `allow_cluster_rebuild` to rotate keys. It wipes the nodes and starts an empty cluster, \
    so set it only to discard this cluster and all of its data.";

/// Stands for an installer that is not known, so that all else can be checked. It names no release.
const SOME_INSTALLER: &str = "unknown.invalid/installer";

pub async fn refine(plan: &mut Plan<Node>, talos: Option<&Talos>, cx: &Context) -> Result<()> {
    let secrets = planned_secrets(plan, talos)?;
    let next = next_node(plan)?;
    let Some(prior) = plan.prior().cloned() else {
        return create(plan, &next, secrets, talos, cx).await;
    };
    let is_replaced =
        refine_change(plan, &prior, secrets, next.consent.may_rebuild, talos, cx).await?;
    let placed =
        talos.filter(|_| !prior.is_imported()).and_then(|it| Some((it, prior.cluster(it).ok()?)));
    let Some((talos, cluster)) = placed else { return Ok(()) };
    let (record, next) = (&prior.record()?, &next);
    let seems_empty = prior.status.is_some_and(|it| [Maintenance, NotJoined].contains(&it.0));
    let proposal = match is_replaced {
        true => NodeProposal::Replace { prior: record, next },
        false => NodeProposal::Keep { prior: record, next, seems_empty },
    };
    node_resource::plan(&cluster, proposal, prior.survey(talos, cx), cx).await
}

fn next_node(plan: &Plan<Node>) -> Result<NextNode> {
    let planned = plan.planned();
    let address =
        planned.get(Node::NODE).map(|it| address(&it)).transpose()?.map(|it| it.to_string());
    let declared = planned.get(Node::CONTROL_PLANE_NODES).unwrap_or_default();
    Ok(NextNode {
        machine: address.clone(),
        address,
        name: planned.value(Node::HOSTNAME),
        role: match planned.get(Node::MACHINE_TYPE) {
            Some(NodeType::Worker) => NodeRole::Worker,
            _ => NodeRole::ControlPlane,
        },
        control_planes: declared
            .iter()
            .filter_map(|it| Some(self::address(it).ok()?.to_string()))
            .collect(),
        consent: Consent {
            may_rebuild: planned.get(Node::ALLOW_CLUSTER_REBUILD) == Some(true),
            restore_snapshot: planned.value(Node::RESTORE_SNAPSHOT),
        },
        safeguards: Safeguards {
            force: planned.get(Node::FORCE_REMOVAL),
            snapshot_directory: planned.get(Node::SNAPSHOT_DIRECTORY),
        },
    })
}

/// Returns whether the node is replaced.
async fn refine_change(
    plan: &mut Plan<Node>,
    prior: &Node,
    secrets: Option<Secrets>,
    may_rebuild: bool,
    talos: Option<&Talos>,
    cx: &Context,
) -> Result<bool> {
    let mut cause = replacement(plan, prior);
    if cause.is_none()
        && let Some(error) = talos.and_then(|talos| lost_identity(prior, secrets.as_ref(), talos))
    {
        if !may_rebuild {
            return Err(diagnostic(error).advise(REBUILD).at(Node::MACHINE_SECRETS));
        }
        cause = Some(Node::MACHINE_SECRETS.into());
    }
    if let Some(cause) = cause {
        plan.replace(cause);
        cx.report(diagnostic(TalosNotice::will_be_wiped(&prior.label())));
        return Ok(true);
    }

    let installer = plan.planned().get(Node::INSTALL_IMAGE);
    let label = prior.label();
    let unknown_upgrade = installer.is_none().then(|| TalosNotice::may_be_upgraded(&label));
    warn_of_edits(&label, &prior.config_patches, cx);
    if !plan.config().is_set(Node::MACHINE_SECRETS) {
        forget_files(cx);
    }
    let Some(((wanted, secrets), talos)) = arguments(plan).zip(secrets).zip(talos) else {
        check_known_patches(&plan.planned(), Node::CONFIG_PATCHES)?;
        let (state, old) = (prior.state(cx), prior.install_image.as_deref());
        let upgrade = installer.flatten().and_then(|new| state.review_installer(&label, old, &new));
        // Of any other node, the refresh has named the differences.
        let may_be_marked = prior.is_imported()
            && plan.planned().get(Node::MACHINE_TYPE) != Some(NodeType::ControlPlane);
        let marks = may_be_marked.then(|| TalosNotice::may_be_marked(&label));
        report(TalosNotice::joined(upgrade.or(unknown_upgrade).into_iter().chain(marks)), cx);
        leave_config_to_apply(plan);
        return Ok(false);
    };
    let node = TalosNode { session: &talos.session, spec: &wanted.spec()?, secrets: &secrets };
    let mut notices = Vec::new();
    let planned = node.plan_update(&prior.as_prior(talos, cx)?, &mut notices).await;
    // The warnings would speak of the stand-in.
    notices.retain(|notice| installer.is_some() || notice.severity == Severity::Error);
    let planned = report_check(planned, notices, cx)?;
    let change = unknown_upgrade.or(planned.change);
    report(TalosNotice::joined(change.into_iter().chain(planned.side_effects)), cx);
    if installer.is_none() {
        leave_config_to_apply(plan);
        return Ok(false);
    }
    if prior.is_imported() {
        if !plan.config().is_set(Node::TALOS_VERSION) {
            plan.set(Node::TALOS_VERSION, &planned.contract.map(Parsed));
        }
        if !plan.config().is_set(Node::KUBERNETES_VERSION) {
            plan.set(Node::KUBERNETES_VERSION, &planned.kubernetes_version.map(Parsed));
        }
    }
    if planned.has_work {
        plan.set(Node::CONFIG_DIGEST, &Some(planned.config_digest));
        leave_to_apply(plan);
    }
    Ok(false)
}

async fn create(
    plan: &mut Plan<Node>,
    next: &NextNode,
    secrets: Option<Secrets>,
    talos: Option<&Talos>,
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
        if let digest @ Some(_) = report_check(planned, notices, cx)?
            && plan.planned().get(Node::INSTALL_IMAGE).is_some()
        {
            plan.set(Node::CONFIG_DIGEST, &digest);
        }
    } else {
        check_known_patches(&plan.planned(), Node::CONFIG_PATCHES)?;
    }
    let Some(talos) = talos else { return Ok(()) };
    let Some(secrets) = secrets else {
        return match talos.planned_secrets.has_new() {
            true => Ok(()),
            false => node_resource::plan_unplaced(&talos.session.clusters, next),
        };
    };
    let proposal = NodeProposal::Create { next, earlier: planned_removal(cx) };
    let so_far = plan.planned_so_far();
    let look = async { so_far?.survey(talos, cx).await };
    node_resource::plan(&talos.session.cluster(&secrets.certs.os.cert), proposal, look, cx).await
}

/// `None` while they are unknown.
fn planned_secrets(plan: &Plan<Node>, talos: Option<&Talos>) -> Result<Option<Secrets>> {
    match (plan.planned().get(Node::MACHINE_SECRETS), talos) {
        (Some(Some(own)), _) => Ok(Some(own.into())),
        (Some(None), Some(talos)) => talos.secrets(None).map(Some),
        _ => Ok(None),
    }
}

/// The arguments, if all that the config is made of are known, the secrets and the installer aside.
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
        TALOS_VERSION,
        KUBERNETES_VERSION,
        CONFIG_PATCHES,
        APPLY_MODE,
        RESTORE_SNAPSHOT
    )
    .ok()?;
    wanted.install_image = planned.get(Node::INSTALL_IMAGE).unwrap_or(Some(SOME_INSTALLER.into()));
    wanted.node_name = plan.prior().and_then(|prior| prior.node_name.clone());
    wanted.machine_secrets = planned.value(Node::MACHINE_SECRETS);
    wanted.update_manifests = planned.get(Node::UPDATE_MANIFESTS) != Some(false);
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
    let held: Secrets = prior.machine_secrets.as_ref()?.into();
    let Some(planned) = planned else {
        let is_new = talos.planned_secrets.replaces(&held.certs.os.cert);
        return is_new
            .then(|| TalosNotice::new_identity(&prior.label(), "`talos_machine_secrets`"));
    };
    prior.spec().ok()?.check_secrets(&held, planned).err()
}

fn leave_config_to_apply(plan: &mut Plan<Node>) {
    if plan.planned().get(Node::TALOS_VERSION) == Some(None) {
        plan.set_unknown(Node::TALOS_VERSION);
    }
    if plan.planned().get(Node::KUBERNETES_VERSION) == Some(None) {
        plan.set_unknown(Node::KUBERNETES_VERSION);
    }
    plan.set_unknown(Node::CONFIG_DIGEST);
    leave_to_apply(plan);
}

fn leave_to_apply(plan: &mut Plan<Node>) {
    plan.set_unknown(Node::STATUS);
    plan.set_unknown(Node::NODE_NAME);
    plan.set_unknown(Node::MACHINE_UUID);
    plan.set_unknown(Node::RUNNING_TALOS_VERSION);
    plan.set_unknown(Node::RUNNING_KUBERNETES_VERSION);
}
