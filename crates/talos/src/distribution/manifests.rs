//! Bringing Talos's bootstrap manifests up to date, once all control planes run a new Kubernetes.
//!
//! Talos only ever creates their objects. Each control plane notes the new version on its Node
//! before it takes it, so the sync stays due whichever resource or apply comes last.

use std::time::Duration;

use serde_json::{Value, json};
use slipway_api::Result;
use slipway_kubernetes::{Kubernetes, Rejected, describe_object};
use slipway_membership::{Survey, Work};
use slipway_talos_config::MachineConfig;
use slipway_version::Version;
use tokio::time::Instant;

use super::TalosDistribution;
use super::target::ManifestSync;

/// An annotation, whose value is the version of Kubernetes for which the sync is due.
pub(crate) const SYNC_MARK: &str = "slipway/manifests-due";
/// Talos creates its manifests under this name, and so does `talosctl upgrade-k8s`.
pub(crate) const FIELD_MANAGER: &str = "talos";
/// For a kind to be served, or a webhook to start, that an earlier object has brought.
const PATIENCE: Duration = Duration::from_secs(15);

impl TalosDistribution {
    /// Called before a config is sent. It does not fail, since that config may be the API's repair.
    pub(super) async fn note_sync_due(&self, live: &MachineConfig, survey: &Survey) {
        let wanted = self.target.config.as_ref().and_then(MachineConfig::api_server_version);
        // An upgrade that is taken back takes its mark along.
        let due = wanted.filter(|it| Some(*it) > live.api_server_version());
        if let (Some(name), Ok(client)) = (&survey.target.name, self.client())
            && wanted != live.api_server_version()
            && self.target.manifests != ManifestSync::Never
            && let Err(failure) = set_mark(client, name, due).await
        {
            tracing::warn!(
                "{name}: cannot annotate the Node with the pending manifest sync: {failure}"
            );
        }
    }

    pub(super) async fn sync_manifests(&self, work: &Work) -> Result<()> {
        if self.target.manifests == ManifestSync::Never {
            return Ok(());
        }
        let (client, connection) = (self.client()?, self.route().configured().await?);
        let Some(running) = connection.config(false).await?.api_server_version() else {
            return Ok(());
        };
        let is_planned = self.target.manifests == ManifestSync::For(running);
        let marked = match marked_nodes(client, running).await {
            // The next refresh finds a mark that could not be read now.
            Err(_) if !is_planned => return Ok(()),
            marked => marked?,
        };
        if is_planned || !marked.is_empty() {
            let objects = connection.manifests().await?;
            work.deadline
                .race("the bootstrap manifests to be applied", apply(client, objects, work))
                .await??;
        }
        for name in marked {
            set_mark(client, &name, None).await?;
        }
        Ok(())
    }
}

/// The Nodes that say that the sync for this version is due.
pub(crate) async fn marked_nodes(client: &Kubernetes, version: Version) -> Result<Vec<String>> {
    let nodes = client.nodes().await?.0.into_iter().map(|node| node.metadata);
    let marked = nodes.filter(|node| {
        let mark = node.annotations.as_ref().and_then(|it| it.get(SYNC_MARK));
        mark.and_then(|it| Version::of(it)) == Some(version)
    });
    Ok(marked.filter_map(|node| node.name).collect())
}

async fn set_mark(client: &Kubernetes, name: &str, version: Option<Version>) -> Result<()> {
    let annotations = json!({ SYNC_MARK: version.map(|it| it.to_string()) });
    client.patch_node(name, &json!({ "metadata": { "annotations": annotations } })).await
}

async fn apply(client: &Kubernetes, mut objects: Vec<Value>, work: &Work) -> Result<()> {
    let (mut wait, mut since) =
        (work.deadline.waiting_for("the bootstrap manifests to be applied"), None);
    while !objects.is_empty() {
        let rejected = client.apply(&std::mem::take(&mut objects), FIELD_MANAGER).await?;
        let is_patient = since.get_or_insert_with(Instant::now).elapsed() < PATIENCE;
        for Rejected { object, reason, may_pass } in rejected {
            let name = describe_object(&object);
            if may_pass && is_patient {
                objects.push(object);
                wait.pause(format!("{name}: {reason}")).await?;
            } else {
                work.warn(format!(
                    "{name} from Talos's bootstrap manifests was not updated: \
                     {reason}\n\nCorrect the manifest, or delete the object and apply it with \
                     kubectl."
                ));
            }
        }
    }
    Ok(())
}
