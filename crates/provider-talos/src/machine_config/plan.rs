//! The plan of a `talos_machine_config`: what replaces it, and what the apply will have to do.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use slipway_membership::{NodeIntent, NodeRole};
use slipway_plugin::{Context, Diagnostic, Model, Parsed, Path, Plan, Result};
use slipway_talos::check_snapshot;
use slipway_talos_config::{Contract, Finding, MachineConfig, Secrets};
use slipway_version::Version;

use super::NodeConfig as Node;
use super::change::Change;
use super::model::{JOINED, MAINTENANCE};
use super::render::{USUAL_CONTRACT, USUAL_KUBERNETES};
use crate::access::address;
use crate::preview::{check_identity, in_maintenance, new_identity, will_be_wiped};
use crate::{Talos, patches};

const REBUILD: &str = "Keep the secrets. To wipe the node and start a new cluster, set \
                       `allow_cluster_rebuild = true`.";

/// Lets the first plan check a config whose secrets do not exist yet. This contract's keys are quick to make.
static THROWAWAY: LazyLock<Option<Secrets>> =
    LazyLock::new(|| Secrets::generate(Contract::V1_6).ok());

pub async fn refine(plan: &mut Plan<Node>, talos: Option<&Talos>, cx: &Context) -> Result<()> {
    let may_rebuild = plan.planned().get(Node::ALLOW_CLUSTER_REBUILD) == Some(true);
    let secrets = planned_secrets(plan, talos)?;
    let Some(prior) = plan.prior().cloned() else {
        return create(plan, secrets, talos, may_rebuild, cx);
    };
    let mut cause = replacement(plan, &prior);
    if cause.is_none()
        && let Some(error) = talos.and_then(|talos| lost_identity(&prior, secrets.as_ref(), talos))
    {
        if !may_rebuild {
            return Err(error.advise(REBUILD).at(Node::MACHINE_SECRETS));
        }
        cause = Some(Node::MACHINE_SECRETS.into());
    }
    if let Some(cause) = cause {
        plan.replace(cause);
        cx.report(will_be_wiped(&prior.node));
        return talos.map_or(Ok(()), |talos| {
            prior.record_intent(NodeIntent::Replace, may_rebuild, talos, cx)
        });
    }

    let known = arguments(plan).zip(secrets).zip(talos);
    let Some(((mut wanted, secrets), talos)) = known else {
        if plan.planned().get(Node::TALOS_VERSION) == Some(None) {
            plan.set_unknown(Node::TALOS_VERSION);
        }
        if plan.planned().get(Node::KUBERNETES_VERSION) == Some(None) {
            plan.set_unknown(Node::KUBERNETES_VERSION);
        }
        plan.set_unknown(Node::CONFIG_DIGEST);
        leave_to_apply(plan);
        return talos.map_or(Ok(()), |talos| {
            prior.record_intent(NodeIntent::Change, may_rebuild, talos, cx)
        });
    };
    let mut change = Change::new(&prior, talos, cx);
    if !prior.is_ours() {
        wanted.adopt_versions(change.adopted(&wanted).await?, &secrets);
        if !plan.config().is_set(Node::TALOS_VERSION) {
            plan.set(Node::TALOS_VERSION, &wanted.talos_version);
        }
        if !plan.config().is_set(Node::KUBERNETES_VERSION) {
            plan.set(Node::KUBERNETES_VERSION, &wanted.kubernetes_version);
        }
    }
    let (config, warnings) = wanted.render(&secrets)?;
    check_skew(&wanted, &config, &secrets, talos)?;
    let digest = Some(config.digest());
    let has_work = digest != prior.config_digest
        || !prior.is(JOINED)
        || wanted.node != prior.node
        || wanted.kubernetes_version != prior.kubernetes_version
        || wanted.install_image != prior.install_image
        || wanted.mode().unstages(prior.mode())
        || change.lags_behind(&config);
    if !has_work {
        return prior.record_intent(NodeIntent::Keep, may_rebuild, talos, cx);
    }

    review(&wanted, &config, warnings, prior.is(MAINTENANCE), cx)?;
    if prior.is(MAINTENANCE) {
        cx.report(in_maintenance(&prior.node));
    } else {
        change.check(&wanted, &config).await?;
    }
    plan.set(Node::CONFIG_DIGEST, &digest);
    leave_to_apply(plan);
    wanted.record_intent(NodeIntent::Change, may_rebuild, talos, cx)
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
    if let Some(wanted) = arguments(plan)
        && let Some(any_secrets) = secrets.as_ref().or_else(|| THROWAWAY.as_ref())
    {
        let (config, warnings) = wanted.render(any_secrets)?;
        review(&wanted, &config, warnings, true, cx)?;
        if secrets.is_some() {
            plan.set(Node::CONFIG_DIGEST, &Some(config.digest()));
        }
        talos.map(|talos| check_skew(&wanted, &config, any_secrets, talos)).transpose()?;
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
        (Some(None), Some(talos)) => talos.own_secrets().map(Some),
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
    if !prior.is_ours() {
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
fn lost_identity(prior: &Node, planned: Option<&Secrets>, talos: &Talos) -> Option<Diagnostic> {
    let held = prior.machine_secrets.as_ref()?.into();
    let Some(planned) = planned else {
        let is_new = talos.makes_new_secrets.load(Relaxed);
        return is_new.then(|| new_identity(&prior.node, "`talos_machine_secrets`"));
    };
    let bare = Node { config_patches: None, ..prior.clone() };
    let (old, new) = (bare.render(&held).ok()?.0, bare.render(planned).ok()?.0);
    check_identity(&prior.node, &old, &new).err()
}

fn review(
    wanted: &Node,
    config: &MachineConfig,
    warnings: Vec<Diagnostic>,
    is_blank: bool,
    cx: &Context,
) -> Result<()> {
    warnings.into_iter().for_each(|warning| cx.report(warning));
    // A node that runs has been installed, or needs no disk.
    let is_moot = |it: &Finding| !is_blank && it.path == "machine.install.disk";
    patches::report(config.validate().into_iter().filter(|it| !is_moot(it)), true, cx);
    if slipway_talos::role_of(config) != wanted.role() {
        let detail = "A patch changes `machine.type`. Set `machine_type` instead.";
        return Err(Diagnostic::invalid(detail).at(Node::CONFIG_PATCHES));
    }
    match &wanted.restore_snapshot {
        Some(path) if wanted.role() == NodeRole::ControlPlane => check_snapshot(path.as_ref())
            .map_err(|cause| {
                Diagnostic::invalid(format!("{path}: {cause}.")).at(Node::RESTORE_SNAPSHOT)
            }),
        _ => Ok(()),
    }
}

fn check_skew(
    wanted: &Node,
    config: &MachineConfig,
    secrets: &Secrets,
    talos: &Talos,
) -> Result<()> {
    let Some(version) = config.kubernetes_version().and_then(Version::of) else { return Ok(()) };
    // New clusters share the throwaway secrets, so the endpoint tells them apart.
    let cluster =
        talos.clusters.get(&[secrets.cluster.id.as_str(), &wanted.cluster_endpoint].concat());
    cluster.skew.check(&wanted.node, wanted.role(), version).map_err(|why| {
        Diagnostic::error("Unsupported version skew", why).at(Node::KUBERNETES_VERSION)
    })
}

fn leave_to_apply(plan: &mut Plan<Node>) {
    let outputs = [
        Node::STATUS,
        Node::NODE_NAME,
        Node::MACHINE_UUID,
        Node::RUNNING_TALOS_VERSION,
        Node::RUNNING_KUBERNETES_VERSION,
    ];
    outputs.into_iter().for_each(|output| plan.set_unknown(output));
}
