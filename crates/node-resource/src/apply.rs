//! Creating, updating and deleting. Each `work` runs the node's job.

use std::fmt;
use std::path::PathBuf;

use slipway_api::Error;
use slipway_membership::{Consent, Coordinator, JobOutcome, NodeRecord, RemovalPlan};
use slipway_plugin::{Context, Diagnostic, Result};
use slipway_wait::Deadline;

use crate::{forget_removal, planned_removal, snapshot_folder};

const FORCE_VARIABLE: &str = "SLIPWAY_FORCE_REMOVAL";

/// What a job does to its node, as a diagnostic says it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Create,
    Update,
    Configure,
    Remove,
}

/// How a node is to be removed.
pub struct Removal {
    pub plan: RemovalPlan,
    pub is_forced: bool,
    pub snapshot_folder: Option<PathBuf>,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Configure => "configure",
            Self::Remove => "remove",
        })
    }
}

impl Removal {
    /// `force` and `directory` are the node's own, as its last apply left them. Those of a node
    /// that replaces it count instead. `names` are those by which the user may mean it.
    pub fn new(force: bool, directory: &str, names: &[&str], cx: &Context) -> Self {
        let plan = planned_removal(cx).unwrap_or_default();
        forget_removal(cx);
        let is_listed =
            forced_nodes(cx).iter().any(|it| it == "all" || names.contains(&it.as_str()));
        let directory = plan.safeguards.snapshot_directory.as_deref().unwrap_or(directory);
        Self {
            is_forced: plan.safeguards.force.unwrap_or(force) || is_listed,
            snapshot_folder: snapshot_folder(directory),
            plan,
        }
    }
}

/// The nodes whose removal the user forces for this command, or `all`.
pub fn forced_nodes(cx: &Context) -> Vec<String> {
    let listed = cx.environment().text(&[FORCE_VARIABLE]).unwrap_or_default();
    listed.split([',', ' ']).map(String::from).collect()
}

pub async fn create<T: AsRef<JobOutcome>>(
    cluster: &Coordinator,
    node: &NodeRecord,
    deadline: &Deadline,
    work: impl Future<Output = Result<T>>,
    cx: &Context,
) -> Result<T> {
    forget_removal(cx);
    let begun = cluster.begin_create(node, deadline).await;
    let operation = begun.map_err(|why| cannot(Verb::Create, &node.address, why))?;
    let created = work.await?;
    operation.end(Some(created.as_ref()));
    Ok(created)
}

/// `work` returns `None` if it has no job.
pub async fn update<T: AsRef<JobOutcome>>(
    cluster: &Coordinator,
    [prior, node]: [&NodeRecord; 2],
    consent: &Consent,
    work: impl Future<Output = Result<Option<T>>>,
) -> Result<Option<T>> {
    let begun = cluster.begin_update(prior, node, consent);
    let operation = begun.map_err(|why| cannot(Verb::Update, &node.address, why))?;
    let updated = work.await?;
    operation.end(updated.as_ref().map(T::as_ref));
    Ok(updated)
}

/// `work` returns `None` if it has no job.
pub async fn remove(
    cluster: &Coordinator,
    node: &NodeRecord,
    label: &str,
    deadline: &Deadline,
    work: impl Future<Output = Result<Option<JobOutcome>>>,
    cx: &Context,
) -> Result<()> {
    let begun = cluster.begin_remove(node, deadline).await;
    let Some(operation) = begun.map_err(|why| cannot(Verb::Remove, label, why))? else {
        let detail = "Another resource, which this apply created, now manages the same machine, \
            so the node keeps running.";
        cx.report(Diagnostic::warning(format!("Node {label} was not wiped"), detail));
        return Ok(());
    };
    let outcome = work.await?;
    operation.end(outcome.as_ref());
    outcome.map(|outcome| conclude(&outcome, Verb::Remove, label, cx)).transpose()?;
    if cluster.was_mistaken_for_successor(node) {
        let detail = "The replacement resource was created before the old one was destroyed, and \
            found the old machine at the node's address. The old machine has now left the \
            cluster, and the new machine has not joined.";
        let error =
            Diagnostic::error(format!("Node {label} is not on its new machine yet"), detail);
        cx.report(error.advise(
            "Remove `create_before_destroy`, and apply again with `-replace` on this node.",
        ));
    }
    Ok(())
}

/// Reports what a job has to say, and returns its own failure. A worker that was left to it and
/// failed is an error beside that.
pub fn conclude(outcome: &JobOutcome, verb: Verb, label: &str, cx: &Context) -> Result<()> {
    for warning in &outcome.warnings {
        cx.report(Diagnostic::warning(format!("A note on node {label}"), warning));
    }
    if let Some(path) = &outcome.last_snapshot {
        let detail = format!(
            "The snapshot is at {}. It contains the cluster's Secrets, so store it safely.",
            path.display()
        );
        cx.report(Diagnostic::warning("A snapshot of the cluster's data was saved", detail));
    }
    for (worker, failure) in &outcome.failed_workers {
        let error =
            Diagnostic::error(format!("Cannot finish the change of worker {worker}"), failure);
        cx.report(match (verb, &outcome.result) {
            (Verb::Create, Ok(())) => error.advise(format!(
                "The worker had to wait for the control planes, so the resource of {label} ran \
                 its change and reports its error. The next plan shows that change again. The \
                 error also taints {label}, which is healthy: `untaint` it, or the next apply \
                 replaces it."
            )),
            _ => error.advise(
                "The worker had to wait for the control planes, so this resource ran its change \
                 and reports its error. The next plan shows that change again.",
            ),
        });
    }
    outcome.result.clone().map_err(|failure| cannot(verb, label, failure))
}

fn cannot(verb: Verb, label: &str, failure: Error) -> Diagnostic {
    Diagnostic::error(format!("Cannot {verb} node {label}"), failure)
}
