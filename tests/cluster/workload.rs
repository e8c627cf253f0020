//! What runs in a cluster while it is changed.

use std::time::Duration;

use serde_json::{Value, json};

use crate::site::Site;
use crate::support::during;

const REPLICAS: usize = 3;

impl Site {
    pub fn create(&self, object: &Value) {
        self.put("object.json", &object.to_string());
        self.kubectl("apply -f object.json");
    }

    /// Makes the Deployment `web`, under a budget that lets one replica go at a time.
    pub fn deployed(self) -> Self {
        let labels = json!({ "app": "web" });
        let spread = json!({
            "maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": { "matchLabels": labels },
        });
        let pod = json!({ "containers": [{ "name": "web", "image": "web" }], "topologySpreadConstraints": [spread] });
        self.create(&json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "web" },
            "spec": {
                "replicas": REPLICAS, "selector": { "matchLabels": labels },
                "template": { "metadata": { "labels": labels }, "spec": pod },
            },
        }));
        self.kubectl("create pdb web --selector=app=web --max-unavailable=1");
        self.await_replicas();
        self
    }

    /// Makes the volume `local`, whose data is on that node, and a claim that is bound to it.
    pub fn claim_volume_on(&self, node: &str) {
        let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
        self.create(
            &json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "shop" } }),
        );
        let metadata = json!({ "namespace": "shop", "name": "db" });
        self.create(&json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": claim }));
        self.bind_local_volume_on(node);
        self.kubectl("wait -n shop pvc/db --for=jsonpath={.status.phase}=Bound --timeout=60s");
    }

    pub fn delete_volume(&self) {
        self.kubectl("delete -n shop pvc/db pv/local --timeout=60s");
    }

    /// 0 stops every drain of a node that runs a replica.
    pub fn allow_unavailable(&self, count: u32) {
        self.kubectl(&format!(
            r#"patch pdb web --type=merge -p {{"spec":{{"maxUnavailable":{count}}}}}"#
        ));
        self.kubectl(&format!(
            "wait pdb/web --for=jsonpath={{.status.disruptionsAllowed}}={count} --timeout=90s"
        ));
    }

    /// The Node of each replica that serves: it is Ready, is not being deleted, and its VM runs.
    /// `None` if Kubernetes does not answer.
    pub fn serving_replicas(&self) -> Option<Vec<String>> {
        let running =
            || self.vms().into_iter().filter(|(.., vm)| vm.running).map(|(name, ..)| name);
        let before: Vec<_> = running().collect();
        let ran = self.exec(
            "kubectl",
            &["get", "pods", "-l", "app=web", "-o", "json", "--request-timeout=3s"],
        );
        let pods: Value = serde_json::from_str(&ran.stdout).ok().filter(|_| ran.code == Some(0))?;
        let nodes: Vec<_> = running().chain(before).collect();
        let node_of = |pod: &Value| {
            let mut conditions = pod["status"]["conditions"].as_array()?.iter();
            let is_ready = conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
            let node = pod["spec"]["nodeName"].as_str()?.to_owned();
            (is_ready && pod["metadata"]["deletionTimestamp"].is_null() && nodes.contains(&node))
                .then_some(node)
        };
        Some(pods["items"].as_array()?.iter().filter_map(node_of).collect())
    }

    #[track_caller]
    pub fn await_replicas(&self) {
        let count = || self.serving_replicas().map_or(0, |it| it.len());
        let tries = (0..150).inspect(|it| std::thread::sleep(Duration::from_secs((*it).min(1))));
        assert!(
            tries.into_iter().any(|_| count() == REPLICAS),
            "{}",
            self.kubectl("get pods -o wide").stdout
        );
    }

    /// Does `work` while a client writes. No write is lost, the budget holds throughout, and
    /// afterwards every replica serves and nothing is left over.
    #[track_caller]
    pub fn undisturbed_by(&self, work: impl FnOnce() + Send) {
        let mut seen = Vec::new();
        let look = || seen.extend(self.serving_replicas());
        during(Duration::from_secs(1), look, || self.loses_no_write(work));
        assert!(!seen.is_empty() && seen.iter().all(|it| it.len() >= REPLICAS - 1), "{seen:?}");
        self.await_replicas();
        self.assert_whole();
    }

    /// For when a machine has died, and has taken its replicas with it.
    #[track_caller]
    pub fn recovers_by(&self, work: impl FnOnce() + Send) {
        self.loses_no_write(work);
        self.await_replicas();
        self.assert_whole();
    }

    /// The fewest and the most VMs of a pool that ran at one moment of `work`.
    pub fn running_vms_during(&self, pool: &str, work: impl FnOnce() + Send) -> (usize, usize) {
        let mut counts = Vec::new();
        let is_counted =
            |name: &str, is_running| is_running && name.starts_with(&format!("lab-{pool}-"));
        let count = || {
            counts.push(
                self.vms().iter().filter(|(name, _, vm)| is_counted(name, vm.running)).count(),
            )
        };
        during(Duration::from_millis(20), count, work);
        (*counts.iter().min().unwrap(), *counts.iter().max().unwrap())
    }
}
