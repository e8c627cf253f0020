//! Cordoning a Node and evicting its pods.

use std::collections::HashSet;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{EvictParams, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use slipway_api::{Error, Kind, Result};

use crate::budgets::overdrawn;
use crate::nodes::set_cordon;
use crate::{Kubernetes, NodeSummary, is_missing, transient};

const MIRROR_POD: &str = "kubernetes.io/config.mirror";

/// What follows a drain. That decides the fate of a bare pod, which nothing would bring back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DrainFor {
    /// The Node goes for good, so a bare pod is evicted like any other.
    Removal,
    /// It is stopped but not deleted, as under Talos's own drain. Its budget must allow that.
    Reboot,
    /// Only the kubelet restarts, so it runs on.
    Restart,
}

/// One drain, over all its rounds.
#[derive(Debug, Clone)]
pub struct Drain {
    purpose: DrainFor,
    /// The UIDs of the pods that were there after the cordon. A replacement that tolerates the
    /// cordon may come straight back, and chasing it would never end.
    pods: Option<HashSet<String>>,
    spared: Vec<String>,
}

impl Drain {
    pub fn new(purpose: DrainFor) -> Self {
        Self { purpose, pods: None, spared: Vec::new() }
    }

    /// The bare pods that are left for the reboot to stop, as `NAMESPACE/NAME`.
    pub fn spared(&self) -> &[String] {
        &self.spared
    }
}

impl Kubernetes {
    /// One round of a drain. It fails, naming them, while any pods are left. With no other Node to
    /// take them, it does nothing. A Node that is not Ready may never report that a pod has
    /// stopped, so there the eviction is enough.
    pub async fn evict_pods(&self, name: &str, drain: &mut Drain) -> Result<()> {
        let (nodes, client) = self.nodes().await?;
        let own = nodes.iter().find(|node| node.name_any() == name).filter(|_| nodes.len() > 1);
        let Some(own) = own else { return Ok(()) };
        if own.spec.as_ref().and_then(|spec| spec.unschedulable) != Some(true) {
            set_cordon(client.clone(), name, true).await?;
        }
        let on_node = ListParams::default().fields(&format!("spec.nodeName={name}"));
        let pods = Api::<Pod>::all(client.clone()).list(&on_node).await.map_err(transient)?;
        let first = drain.pods.get_or_insert_with(|| pods.iter().filter_map(Pod::uid).collect());
        let is_due = |pod: &&Pod| pod.uid().is_some_and(|it| first.contains(&it)) && must_move(pod);
        let (is_ready, mut left) = (NodeSummary::of(own).is_ready, Vec::new());
        let mut spared = Vec::new();
        drain.spared.clear();
        for pod in pods.iter().filter(is_due) {
            let label = format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
            let is_bare = !pod.owner_references().iter().any(|it| it.controller == Some(true));
            let state = match (&pod.metadata.deletion_timestamp, drain.purpose) {
                (Some(_), _) if !is_ready => None,
                (Some(_), _) => Some("is still terminating".into()),
                (None, DrainFor::Restart) if is_bare => None,
                (None, DrainFor::Reboot) if is_bare => {
                    drain.spared.push(label.clone());
                    spared.push(pod);
                    evict(&client, pod, true).await?
                }
                (None, _) => evict(&client, pod, false).await?,
            };
            left.extend(state.map(|state| format!("pod {label} {state}")));
        }
        if left.is_empty() {
            left = overdrawn(&client, &spared).await?;
        }
        if left.is_empty() { Ok(()) } else { Err(Error::new(Kind::Unavailable, left.join("; "))) }
    }
}

/// Returns what the drain must still wait for.
async fn evict(client: &Client, pod: &Pod, dry_run: bool) -> Result<Option<String>> {
    let api = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let post_options = PostParams { dry_run, ..PostParams::default() };
    match api.evict(&pod.name_any(), &EvictParams { post_options, delete_options: None }).await {
        Ok(_) => Ok((!dry_run).then(|| "is still terminating".into())),
        Err(error) if is_missing(&error) => Ok(None),
        Err(kube::Error::Api(refusal)) => {
            // The causes name the PodDisruptionBudget.
            let causes = refusal.details.iter().flat_map(|details| &details.causes);
            let causes: Vec<_> = causes.map(|cause| cause.message.as_str()).collect();
            Ok(Some(format!("cannot be evicted: {} {}", refusal.message, causes.join(" "))))
        }
        Err(error) => Err(transient(error)),
    }
}

/// A DaemonSet's pod would come straight back, and a static or finished one has nowhere to go.
fn must_move(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    !matches!(phase, Some("Succeeded" | "Failed"))
        && !pod.annotations().contains_key(MIRROR_POD)
        && !pod.owner_references().iter().any(|owner| owner.kind == "DaemonSet")
}
