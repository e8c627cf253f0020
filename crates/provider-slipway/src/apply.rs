//! What a refresh and an apply do alike for the control plane and for a pool.

use std::collections::BTreeMap;
use std::time::Duration;

use slipway_cluster::{Member, ObservedPool, Outcome, Permit, Power};
use slipway_plugin::{Context, Diagnostic, Model, Result, Timeouts};
use slipway_wait::Deadline;

use crate::Slipway;
use crate::wiring::Wiring;

pub(crate) const READY: &str = "ready";
/// In the private state: the last observation, and what the plan has allowed.
pub(crate) const OBSERVED: &str = "observed";
pub(crate) const PERMIT: &str = "permit";
const USUAL_TIMEOUT: Duration = Duration::from_secs(20 * 60);
const REFRESH_LIMIT: Duration = Duration::from_secs(300);
/// For a call that nothing depends on.
pub(crate) const SHORT_LIMIT: Duration = Duration::from_secs(15);
const MOST_NAMED: usize = 20;

pub(crate) type Nodes = BTreeMap<String, NodeOutput>;

#[derive(Model, Clone)]
pub(crate) struct NodeOutput {
    /// The node's IPv4 address.
    address: Option<String>,
    /// The Proxmox host that runs the node's VM.
    host: String,
    /// The SMBIOS UUID of the node's VM.
    machine_id: String,
    /// The Proxmox ID of the node's VM.
    vm_id: Option<u32>,
    /// On k3s, the node's public SSH host key. It is null on Talos.
    host_key: Option<String>,
}

pub(crate) fn nodes_of(observed: &ObservedPool) -> Nodes {
    let output = |member: &Member| NodeOutput {
        address: member.address().map(|it| it.to_string()),
        host: member.machine.host.clone(),
        machine_id: member.machine.mark.uuid.clone(),
        vm_id: member.machine.id.parse().ok(),
        host_key: member.machine.mark.host_key.clone(),
    };
    observed
        .members
        .iter()
        .filter(|it| it.is_in_service())
        .map(|it| (it.name().into(), output(it)))
        .collect()
}

/// The runbook for the most basic of the problems that a refresh has found.
fn runbook_for(observed: &ObservedPool) -> &'static str {
    let is_unreachable = observed.machines().any(|it| matches!(it.power, Power::Unreachable(_)));
    if is_unreachable || !observed.unidentified.is_empty() {
        "hypervisors.md"
    } else if observed.api_silence.is_some() {
        "lost-quorum.md"
    } else {
        "dead-node.md"
    }
}

pub(crate) fn last_observed(cx: &Context) -> Option<ObservedPool> {
    cx.recall(OBSERVED)
}

/// What one plan allowed must not outlive it.
pub(crate) fn take_permit(cx: &Context) -> Permit {
    let permit = cx.recall(PERMIT).unwrap_or_default();
    cx.remember(PERMIT, &Permit::default());
    permit
}

pub(crate) fn deadline(
    timeouts: Option<&Timeouts>,
    pick: fn(&Timeouts) -> Option<Duration>,
    cx: &Context,
) -> Deadline {
    cx.deadline(timeouts.and_then(pick).unwrap_or(USUAL_TIMEOUT))
}

impl Wiring {
    /// Such as `cluster lab` or `pool general of lab`.
    pub fn label(&self) -> String {
        let name = &self.pool.spec.name;
        match name.pool.as_str() {
            slipway_cluster::CONTROL_PLANE => format!("cluster {}", name.cluster),
            pool => format!("pool {pool} of {}", name.cluster),
        }
    }

    /// Makes one short try.
    pub async fn observe(
        &self,
        provider: &Slipway,
        cx: &Context,
    ) -> slipway_api::Result<ObservedPool> {
        let (before, deadline) =
            (last_observed(cx).unwrap_or_default(), cx.deadline(REFRESH_LIMIT));
        let list = || async {
            let short = deadline.within(SHORT_LIMIT);
            let listed = short.race("the Kubernetes API", self.pool.nodes(&before, &short)).await;
            listed.map_err(|it| it.to_string())?.map_err(|it| it.message)
        };
        let nodes = provider.node_list(&self.pool.spec.cluster_id);
        let nodes = nodes.get_or_init(list).await.as_deref().map_err(String::clone);
        deadline.race("Proxmox", self.pool.refresh(&before, nodes, &deadline)).await?
    }

    /// `None` if the state is to stay as it is.
    pub async fn refresh(&self, provider: &Slipway, cx: &Context) -> Result<Option<Nodes>> {
        let observed = match self.observe(provider, cx).await {
            Ok(observed) => observed,
            Err(error) if error.is_transient() || error.is_outage() => {
                cx.keep_state("Proxmox", self.label(), error);
                return Ok(None);
            }
            Err(error) => {
                return Err(Diagnostic::error(format!("Cannot refresh {}", self.label()), error));
            }
        };
        self.warn_of_ailments(&observed, cx);
        cx.remember(OBSERVED, &observed);
        Ok(Some(nodes_of(&observed)))
    }

    /// The plan says what it repairs, so these are only those that it cannot.
    fn warn_of_ailments(&self, observed: &ObservedPool, cx: &Context) {
        let ailment = |member: &Member| match (&member.machine.power, member.health.problem()) {
            (Power::Unreachable(why), _) => {
                Some(format!("The VM of {} cannot be reached: {why}.", member.name()))
            }
            (Power::On, Some(why)) if member.has_joined() && observed.api_silence.is_none() => {
                Some(format!("{} is not healthy: {why}.", member.name()))
            }
            _ => None,
        };
        let abandoned = observed.abandoned.iter().map(|it| {
            format!(
                "{} was removed from the cluster, but its VM (ID {}) still exists. An apply \
                 deletes the VM once it can be reached.",
                it.mark.name, it.id
            )
        });
        let unread = observed
            .unidentified
            .iter()
            .map(|it| format!("A VM that may belong to this resource cannot be identified: {it}."));
        let silence = observed
            .api_silence
            .iter()
            .map(|why| format!("Slipway cannot check the health of the nodes: {why}."));
        let lines: Vec<_> = silence
            .chain(observed.members.iter().filter_map(ailment))
            .chain(abandoned)
            .chain(unread)
            .collect();
        if !lines.is_empty() {
            let more = lines
                .len()
                .checked_sub(MOST_NAMED + 1)
                .map(|count| format!("\nAnd {} more.", count + 1));
            let detail =
                lines[..lines.len().min(MOST_NAMED)].join("\n") + &more.unwrap_or_default();
            let warning =
                Diagnostic::warning(format!("Problems found in {}", self.label()), detail);
            cx.report(warning.advise(format!(
                "See docs/runbooks/{} in Slipway's manual.",
                runbook_for(observed)
            )));
        }
    }

    pub async fn update(
        &self,
        changes_machines: bool,
        deadline: &Deadline,
        cx: &Context,
    ) -> (Nodes, Result<()>) {
        let mut permit = take_permit(cx);
        permit.changes_machines = changes_machines;
        let outcome =
            self.pool.update(last_observed(cx).unwrap_or_default(), permit, deadline).await;
        self.conclude(outcome, "update", cx)
    }

    /// For an update that has no steps. It must not fail, whatever is down.
    pub async fn tidy(&self, cx: &Context) {
        let deadline = cx.deadline(SHORT_LIMIT / 3);
        deadline.race("Proxmox", self.pool.delete_boot_images(&deadline)).await.ok();
    }

    pub fn conclude(
        &self,
        Outcome { result, observed, warnings }: Outcome,
        verb: &str,
        cx: &Context,
    ) -> (Nodes, Result<()>) {
        self.report(warnings, cx);
        cx.remember(OBSERVED, &observed);
        (nodes_of(&observed), result.map_err(|failure| self.cannot(verb, failure)))
    }

    /// As one warning, since the CLIs show only the first of those that have one summary.
    pub fn report(&self, mut warnings: Vec<String>, cx: &Context) {
        warnings.extend(self.proxmox.take_warnings());
        if !warnings.is_empty() {
            cx.report(Diagnostic::warning(
                format!("Notes on {}", self.label()),
                warnings.join("\n\n"),
            ));
        }
    }

    pub fn cannot(&self, verb: &str, failure: slipway_api::Error) -> Diagnostic {
        Diagnostic::error(format!("Cannot {verb} {}", self.label()), failure)
    }
}
