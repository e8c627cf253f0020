//! The volumes that a drained Node has yet to let go of.

use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use slipway_api::Result;

use crate::{Kubernetes, transient};

impl Kubernetes {
    /// The PersistentVolumes that are attached to the Node, though no pod on it uses them. Those of
    /// pods that a drain leaves, such as a DaemonSet's, would never detach.
    pub async fn detaching_volumes(&self, node: &str) -> Result<Vec<String>> {
        let all = ListParams::default();
        let list = |client| async { Api::<VolumeAttachment>::all(client).list(&all).await };
        let (attachments, client) = self.read(list).await?;
        let own = attachments.into_iter().filter(|it| it.spec.node_name == node);
        let attached: Vec<_> = own.filter_map(|it| it.spec.source.persistent_volume_name).collect();
        if attached.is_empty() {
            return Ok(attached);
        }
        let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let pods = Api::<Pod>::all(client.clone()).list(&on_node).await.map_err(transient)?;
        let mut detaching = Vec::new();
        for name in attached {
            let volume = Api::<PersistentVolume>::all(client.clone()).get_opt(&name).await;
            let claim = volume.map_err(transient)?.and_then(|it| it.spec?.claim_ref);
            let claim = claim.and_then(|it| it.namespace.zip(it.name));
            if !claim.is_some_and(|(namespace, claim)| {
                pods.iter().any(|it| uses(it, &namespace, &claim))
            }) {
                detaching.push(name);
            }
        }
        Ok(detaching)
    }
}

fn uses(pod: &Pod, namespace: &str, claim: &str) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    pod.namespace().as_deref() == Some(namespace)
        && !matches!(phase, Some("Succeeded" | "Failed"))
        && volumes.any(|volume| match &volume.persistent_volume_claim {
            Some(source) => source.claim_name == claim,
            None => {
                volume.ephemeral.is_some() && format!("{}-{}", pod.name_any(), volume.name) == claim
            }
        })
}
