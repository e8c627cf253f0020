//! The kubelet's heartbeat, without which the controller manager gives its Node up.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::clients::kubernetes::Kubernetes;
use crate::node_object::text;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
/// A real kubelet takes 10 s.
const PERIOD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Lease {
    renewed: Option<Instant>,
}

impl Lease {
    /// `owner` is the Node object.
    pub async fn renew_if_due(&mut self, kubelet: &Kubernetes, owner: &Value) -> Result<()> {
        if self.renewed.is_some_and(|at| at.elapsed() < PERIOD) {
            return Ok(());
        }
        let (name, uid) = (text(&owner["metadata"]["name"]), &owner["metadata"]["uid"]);
        let now = humantime::format_rfc3339_micros(slipway_lab_clock::now()).to_string();
        let lease = json!({
            "metadata": {
                "name": name,
                "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}],
            },
            "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": now},
        });
        if kubelet.merge(&format!("{LEASES}/{name}"), &lease).await.is_err() {
            kubelet.create(LEASES, &lease).await?;
        }
        self.renewed = Some(Instant::now());
        Ok(())
    }
}
