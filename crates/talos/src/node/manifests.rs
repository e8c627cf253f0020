//! What a refresh and a plan say of the sync of Talos's manifests.

use std::time::Duration;

use slipway_membership::{Distribution, NodeRole};
use slipway_talos_config::MachineConfig;
use slipway_version::Version;

use super::job::Operation;
use super::{PriorTalosNode, TalosNode, TalosNodeSpec};
use crate::distribution::{FIELD_MANAGER, SYNC_MARK, TalosDistribution, marked_nodes};
use crate::probe::Probe;
use crate::{TalosConnection, TalosNotice, TalosRoute};

const PREVIEW_LIMIT: Duration = Duration::from_secs(10);
const MOST_OBJECTS: usize = 40;

impl TalosNodeSpec {
    pub(super) fn syncs_manifests(&self) -> bool {
        self.updates_manifests && self.role == NodeRole::ControlPlane
    }

    /// The release of Kubernetes that it names, if `before` named an older one.
    pub(super) fn new_kubernetes(&self, before: &Self) -> Option<Version> {
        let [new, old] = [self, before].map(|spec| {
            spec.kubernetes_version.as_ref().map(|it| Version::new(it.minor, it.patch))
        });
        new.filter(|_| new > old)
    }
}

impl TalosNode<'_> {
    /// Whether an upgrade has reached every control plane, and was cut short before the sync.
    pub(super) async fn is_sync_overdue(&self, probe: &Probe, route: &TalosRoute) -> bool {
        let is_overdue = async {
            let mark = probe.node.as_ref()?.annotations.get(SYNC_MARK)?;
            let due = Version::of(mark).filter(|_| self.spec.syncs_manifests())?;
            let target = self.target(Operation::Create, None, route).ok()?;
            let survey = TalosDistribution::new(target).observe(&[]).await.ok()?;
            // The machine's view of its Node may be behind.
            let marked = marked_nodes(&self.kubernetes(None).ok()?, due).await.ok()?;
            Some(!marked.is_empty() && survey.common_kubernetes() == Some(due))
        };
        is_overdue.await == Some(true)
    }

    /// The warning of a plan that takes the node from `old` to `new`, if that ends in a sync.
    pub(super) async fn sync_notice(
        &self,
        prior: &PriorTalosNode,
        [old, new]: [&MachineConfig; 2],
        connection: Option<&TalosConnection>,
    ) -> Option<TalosNotice> {
        let version = new.api_server_version().filter(|_| self.spec.syncs_manifests())?;
        let is_marked = async {
            let seen = connection?.node_status().await.ok()??;
            Version::of(seen.annotations.get(SYNC_MARK)?)
        };
        let is_due = old.api_server_version() < Some(version)
            || prior.spec().and_then(|before| self.spec.new_kubernetes(before)) == Some(version)
            || is_marked.await == Some(version);
        if !is_due {
            return None;
        }
        let preview = tokio::time::timeout(PREVIEW_LIMIT, async {
            let objects = connection?.manifests().await.ok()?;
            self.kubernetes(Some(old)).ok()?.preview(&objects, FIELD_MANAGER).await.ok()
        });
        let objects = match preview.await.ok().flatten() {
            None => "The plan could not find out which objects differ.".into(),
            Some(names) if names.is_empty() => "No object differs from its manifest now.".into(),
            Some(mut names) => {
                if names.len() > MOST_OBJECTS {
                    let more = names.len() - MOST_OBJECTS;
                    names.splice(MOST_OBJECTS.., [format!("and {more} more")]);
                }
                format!("These objects differ now: {}.", names.join(", "))
            }
        };
        let detail = format!(
            "The sync runs once every control plane runs Kubernetes {version}. It updates \
             kube-proxy and the manifests that this plan changes, and reverts each object that \
             differs from its manifest. {objects}"
        );
        let notice =
            TalosNotice::warning("Applying this plan syncs Talos's bootstrap manifests", detail);
        Some(
            notice.advise(
                "If another tool manages these objects now, set `update_manifests = false`.",
            ),
        )
    }
}
