//! What the node resources of every distribution share: their dealings with the membership engine.

use slipway_membership::{Coordinator, JobOutcome, Loss, NodeIntent, NodeRole};
use slipway_plugin::{Context, Diagnostic, Result};
use std::fmt;

const PLAN_TOKEN: &str = "plan_token";
/// In the private state of a node whose create did not end. No data is known to depend on it.
pub const NEVER_JOINED: &str = "never_joined";

/// A node as the plan knows it: by its prior state, if it has one.
pub struct Planned<'a> {
    pub cluster: &'a Coordinator,
    pub address: &'a str,
    pub role: NodeRole,
    pub control_planes: &'a [String],
    /// The value of `allow_cluster_rebuild`.
    pub may_rebuild: bool,
}

impl Planned<'_> {
    /// Tells the cluster what a refresh or a plan has in store for this node, and refuses the
    /// plan once it is seen to replace every control plane.
    pub fn record_intent(&self, intent: NodeIntent, cx: &Context) -> Result<()> {
        match intent {
            NodeIntent::Create | NodeIntent::Replace | NodeIntent::Destroy => {
                cx.remember(PLAN_TOKEN, &self.cluster.forecast.plan_token());
            }
            // One from a destroy that failed must not outlive its plan.
            _ if plan_token(cx).is_some() => cx.remember(PLAN_TOKEN, &None::<String>),
            _ => {}
        }
        let loss =
            self.cluster.forecast.record(self.address, self.role, intent, self.control_planes);
        let is_lost =
            matches!(intent, NodeIntent::Create | NodeIntent::Replace | NodeIntent::Destroy);
        let everything = "Every control plane is removed before a new one is made, so etcd and all \
                          that Kubernetes stores would be lost.";
        match loss {
            _ if self.role == NodeRole::Worker || !is_lost => {}
            Loss::Everything if self.may_rebuild => {
                cx.report(Diagnostic::warning("This plan makes a new, empty cluster", everything));
            }
            Loss::Everything => {
                let error =
                    Diagnostic::error("This plan would destroy the cluster's data", everything);
                return Err(error.advise(
                    "Replace the control planes one apply at a time, or `untaint` those whose create \
                     only ran out of time. To start again with an empty cluster, set \
                     `allow_cluster_rebuild = true` on them.",
                ));
            }
            Loss::Several(count) => cx.report(Diagnostic::warning(
                "This plan replaces several control planes",
                format!(
                    "{count} of them leave etcd, one at a time, before any comes back. Until then \
                     the cluster has less redundancy, or none."
                ),
            )),
            Loss::AtMostOne => {}
        }
        Ok(())
    }
}

/// For the job of a `delete`.
pub fn plan_token(cx: &Context) -> Option<String> {
    cx.recall::<Option<String>>(PLAN_TOKEN).flatten()
}

pub fn has_joined(cx: &Context) -> bool {
    cx.recall(NEVER_JOINED) != Some(true)
}

pub fn record_joined(cx: &Context) {
    if !has_joined(cx) {
        cx.remember(NEVER_JOINED, &false);
    }
}

/// What a job does to its node, as a diagnostic says it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Create,
    Update,
    Remove,
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Remove => "remove",
        })
    }
}

/// Reports a job's warnings, and returns its failure as "Cannot `verb` node `address`".
///
/// A worker that failed while this node finished it is an error beside the node's own result,
/// except in a create, where an error would taint the wrong node.
pub fn conclude(outcome: &JobOutcome, verb: Verb, address: &str, cx: &Context) -> Result<()> {
    for warning in &outcome.warnings {
        cx.report(Diagnostic::warning(format!("Node {address}"), warning));
    }
    for (worker, failure) in &outcome.failed_workers {
        let summary = format!("Cannot finish worker {worker}");
        let found = match verb {
            Verb::Create => Diagnostic::warning(summary, failure),
            Verb::Update | Verb::Remove => Diagnostic::error(summary, failure),
        };
        cx.report(found.advise("The next plan shows it again."));
    }
    outcome
        .result
        .clone()
        .map_err(|failure| Diagnostic::error(format!("Cannot {verb} node {address}"), failure))
}
