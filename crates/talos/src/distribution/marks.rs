//! When a job sets a worker's labels and taints, and when it gives that up.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use slipway_api::Result;
use slipway_kubernetes::Kubernetes;
use slipway_membership::{Distribution, NodeChange, NodeRole, Survey};
use slipway_talos_config::MachineConfig;
use slipway_wait::Deadline;
use tokio::time::Instant;

use super::{Scope, TalosDistribution};
use crate::marks::{MarkChange, may_differ, needs_help};
use crate::probe::Probe;

/// With a Kubernetes API that does not answer.
const PATIENCE: Duration = Duration::from_secs(15);
/// The way to the cluster's endpoint may be made only after this node.
const REGISTRATION_PATIENCE: Duration = Duration::from_secs(120);

/// What one job has seen of a worker's labels and taints.
#[derive(Default)]
pub(super) struct MarkWatch {
    /// At the last look: whether they were as its config has them, and whether it needed help.
    are_set: AtomicBool,
    needs_help: AtomicBool,
    unread_since: OnceLock<Instant>,
    unregistered_since: OnceLock<Instant>,
    is_short_of_time: AtomicBool,
}

impl MarkWatch {
    /// So that a short timeout ends the wait for the Node with a warning, and not an error.
    pub fn heed(&self, deadline: &Deadline) {
        self.is_short_of_time.store(deadline.remaining() < PATIENCE, Relaxed);
    }

    /// For a worker whose kubelet runs, and has not registered.
    pub fn awaits_node(&self, config: &MachineConfig, has_cluster: bool) -> bool {
        has_cluster
            && needs_help(config, None)
            && !self.is_short_of_time.load(Relaxed)
            && self.unregistered_since.get_or_init(Instant::now).elapsed() < REGISTRATION_PATIENCE
    }

    fn warning(&self, config: &MachineConfig, scope: Scope, has_cluster: bool) -> Option<String> {
        let is_needy = self.needs_help.load(Relaxed) || needs_help(config, None);
        let why = match has_cluster {
            true => "its Node could not be read",
            false => "its Node does not exist yet",
        };
        let next = match (scope, has_cluster) {
            (Scope::Whole, _) => "Apply again once the Kubernetes API is reachable.",
            (_, true) => "Slipway sets them with the next change to the node's config.",
            (_, false) => {
                "Slipway sets them with the next change to the node's config. To have them set \
                 in the first apply, make this resource depend on `talos_machine_bootstrap`."
            }
        };
        (is_needy && !self.are_set.load(Relaxed)).then(|| {
            format!(
                "The worker's labels and taints were not set, because {why}. Kubernetes does \
                 not let a worker give itself taints or a role label, so Slipway has to set \
                 them through the Kubernetes API. {next}"
            )
        })
    }
}

impl TalosDistribution {
    /// A control plane has an administrator's credentials, and needs no help.
    pub(super) async fn lacks_marks(
        &self,
        probe: &Probe,
        live: &MachineConfig,
        survey: &Survey,
    ) -> Result<bool> {
        let watch = &self.marks;
        watch.are_set.store(false, Relaxed);
        let is_due = self.target.role == NodeRole::Worker && survey.change == NodeChange::None;
        let (true, Some(seen)) = (is_due, &probe.node) else { return Ok(false) };
        let is_needy = needs_help(live, Some(seen));
        watch.needs_help.store(is_needy, Relaxed);
        let found = match self.client() {
            Ok(client) => MarkChange::find(live, seen, client).await,
            Err(why) if is_needy && may_differ(live, seen) => Err(why),
            Err(_) => Ok(None),
        };
        watch.are_set.store(matches!(found, Ok(None)), Relaxed);
        match found {
            Err(_) if watch.unread_since.get_or_init(Instant::now).elapsed() >= PATIENCE => {
                Ok(false)
            }
            found => Ok(found?.is_some()),
        }
    }

    pub(super) async fn set_marks(&self) -> Result<()> {
        let (client, connection) = (self.client()?, self.route().configured().await?);
        let (live, seen) = tokio::try_join!(connection.config(false), connection.node_status())?;
        let Some(seen) = seen else { return Ok(()) };
        match MarkChange::find(&live, &seen, client).await? {
            Some(change) => change.apply(client).await,
            None => Ok(()),
        }
    }

    pub(super) fn unset_marks(&self, has_cluster: bool) -> Option<String> {
        let config =
            self.target.config.as_ref().filter(|_| self.target.role == NodeRole::Worker)?;
        self.marks.warning(config, self.target.scope, has_cluster)
    }

    /// Looks for a control plane that gives credentials, as a job would.
    pub async fn into_kubernetes(self) -> Option<Kubernetes> {
        self.observe(&[]).await.ok()?;
        self.issued.into_inner()
    }
}

#[cfg(test)]
mod tests {
    use slipway_wait::CancellationToken;

    use super::*;

    fn worker(settings: &str) -> MachineConfig {
        MachineConfig::parse(&format!("machine: {{ type: worker, {settings} }}")).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_worker_that_needs_help_waits_a_while_for_its_node_in_a_running_cluster() {
        let (tainted, watch) = (worker("nodeTaints: { gpu: NoSchedule }"), MarkWatch::default());
        assert!(!watch.awaits_node(&worker("nodeLabels: { pool: a }"), true));
        assert!(!watch.awaits_node(&tainted, false));
        assert!(watch.awaits_node(&tainted, true));
        tokio::time::sleep(REGISTRATION_PATIENCE).await;
        assert!(!watch.awaits_node(&tainted, true));

        let hurried = MarkWatch::default();
        hurried.heed(&Deadline::new(PATIENCE / 2, CancellationToken::new()));
        assert!(!hurried.awaits_node(&tainted, true));
    }

    #[test]
    fn labels_and_taints_that_were_not_seen_to_be_set_are_warned_of() {
        let watch = MarkWatch::default();
        let warning = |settings| watch.warning(&worker(settings), Scope::Whole, true);
        let role = "nodeLabels: { node-role.kubernetes.io/worker: '' }";
        assert!(warning(role).unwrap().contains("its Node could not be read"));
        assert_eq!(warning("nodeLabels: { pool: a }"), None);
        watch.are_set.store(true, Relaxed);
        assert_eq!(warning(role), None);
    }
}
