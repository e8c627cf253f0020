//! A static pod as the kubelet and the container runtime know it.

use std::sync::Arc;
use std::time::SystemTime;

use serde_json::{Value, json};

use crate::static_pods::{Manifest, NAMESPACE, digest};

pub(crate) struct Pod {
    pub manifest: Arc<Manifest>,
    /// A hash, so the same manifest gives the same pod after a reboot.
    pub uid: String,
    pub name: String,
}

pub(crate) struct Sandbox {
    pub pod: Arc<Pod>,
    pub id: String,
    pub pid: u32,
    pub created: SystemTime,
    /// The reason and the message, while the next container is held back.
    pub waiting: Option<(&'static str, String)>,
    /// Oldest first: the latest, and the one before it.
    pub containers: Vec<Container>,
}

pub(crate) struct Container {
    pub id: String,
    pub pid: u32,
    pub attempt: u32,
    pub started: SystemTime,
    pub has_passed_startup: bool,
    pub ready_since: Option<SystemTime>,
    pub exit: Option<(i32, SystemTime)>,
}

impl Pod {
    pub fn new(manifest: &Arc<Manifest>, nodename: &str) -> Self {
        Self {
            manifest: manifest.clone(),
            uid: digest(&json!([manifest.digest, nodename]))[..32].to_owned(),
            name: format!("{}-{nodename}", manifest.kind.name()),
        }
    }

    pub fn id(&self) -> String {
        format!("{NAMESPACE}/{}", self.name)
    }

    /// The pod's `status`. It is Pending for as long as the pod before it has not gone.
    pub fn status(&self, sandbox: Option<&Sandbox>) -> Value {
        let sandbox = sandbox.filter(|it| it.pod.uid == self.uid);
        let mut newest_first = sandbox.into_iter().flat_map(|it| it.containers.iter().rev());
        let (latest, before) = (newest_first.next(), newest_first.next());
        let (state, last) = match (sandbox.and_then(|it| it.waiting.as_ref()), latest) {
            (Some((reason, message)), _) => {
                (json!({"waiting": {"reason": reason, "message": message}}), latest)
            }
            (None, Some(latest)) => (latest.state(), before),
            (None, None) => (json!({"waiting": {"reason": "ContainerCreating"}}), None),
        };
        let ready_since = latest.filter(|it| it.exit.is_none()).and_then(|it| it.ready_since);
        let mut container = json!({
            "name": self.manifest.kind.name(),
            "image": self.manifest.image(),
            "imageID": "",
            "ready": ready_since.is_some(),
            "started": latest.is_some_and(|it| it.exit.is_none() && it.has_passed_startup),
            "restartCount": latest.map_or(0, |it| it.attempt),
            "state": state,
            "lastState": last.map_or(json!({}), Container::state),
        });
        if let Some(latest) = latest {
            container["containerID"] = latest.runtime_id().into();
        }

        let created = sandbox.map_or_else(slipway_lab_clock::now, |it| it.created);
        let changed = ready_since.or(latest.and_then(|it| Some(it.exit?.1))).unwrap_or(created);
        let conditions = [
            ("PodReadyToStartContainers", sandbox.is_some(), created),
            ("Initialized", true, created),
            ("Ready", ready_since.is_some(), changed),
            ("ContainersReady", ready_since.is_some(), changed),
            ("PodScheduled", true, created),
        ];
        let conditions = conditions.map(|(name, holds, since)| {
            let status = if holds { "True" } else { "False" };
            json!({"type": name, "status": status, "lastTransitionTime": time(since)})
        });
        json!({
            "phase": if latest.is_some() { "Running" } else { "Pending" },
            "conditions": conditions,
            "containerStatuses": [container],
            "startTime": time(created),
        })
    }

    pub fn log_folder(&self) -> String {
        let container = self.manifest.kind.name();
        format!("/var/log/pods/{NAMESPACE}_{}_{}/{container}", self.name, self.uid)
    }
}

impl Container {
    fn runtime_id(&self) -> String {
        format!("containerd://{}", self.id)
    }

    fn state(&self) -> Value {
        match self.exit {
            None => json!({"running": {"startedAt": time(self.started)}}),
            Some((code, finished)) => json!({"terminated": {
                "containerID": self.runtime_id(),
                "exitCode": code,
                "reason": if code == 0 { "Completed" } else { "Error" },
                "startedAt": time(self.started),
                "finishedAt": time(finished),
            }}),
        }
    }
}

fn time(at: SystemTime) -> String {
    humantime::format_rfc3339_seconds(at).to_string()
}
