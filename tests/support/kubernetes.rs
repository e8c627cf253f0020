//! Judges a project's cluster with kubectl, whichever distribution it runs.

use std::time::Duration;

use serde_json::json;

use super::{Project, Ran};

/// Does `work`, and calls `beside` at each `interval` until it has ended.
pub fn during(interval: Duration, mut beside: impl FnMut(), work: impl FnOnce() + Send) {
    std::thread::scope(|scope| {
        let working = scope.spawn(work);
        while !working.is_finished() {
            beside();
            std::thread::sleep(interval);
        }
    });
}

impl Project {
    pub fn save_output(&self, name: &str) {
        std::fs::write(self.path(name), self.output(name).as_str().unwrap()).unwrap();
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &str) -> Ran {
        self.exec("kubectl", &arguments.split(' ').collect::<Vec<_>>()).ok()
    }

    /// Makes the pod `web`.
    #[track_caller]
    pub fn run_pod_on(&self, node: &str) {
        self.kubectl(&format!(
            r#"run web --image=web --overrides={{"spec":{{"nodeName":"{node}"}}}}"#
        ));
    }

    /// Makes the Deployment `web`, whose pod comes back to this Node even while that is cordoned.
    #[track_caller]
    pub fn deploy_on(&self, node: &str) {
        let labels = json!({ "app": "web" });
        let pod = json!({
            "nodeSelector": { "kubernetes.io/hostname": node },
            "tolerations": [{ "operator": "Exists" }],
            "containers": [{ "name": "web", "image": "web" }],
        });
        let deployment = json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "web" },
            "spec": {
                "selector": { "matchLabels": labels },
                "template": { "metadata": { "labels": labels }, "spec": pod },
            },
        });
        self.put("web.json", &deployment.to_string());
        self.kubectl("create -f web.json");
        self.deployed_pod();
    }

    /// The name of that Deployment's pod, once it runs.
    #[track_caller]
    pub fn deployed_pod(&self) -> String {
        self.kubectl("rollout status deployment/web --timeout=90s");
        let pods =
            self.kubectl("get pods -l app=web --sort-by=.metadata.creationTimestamp -o name");
        pods.stdout.lines().last().unwrap().into()
    }

    /// One field of each Node, in the order of their names.
    #[track_caller]
    pub fn nodes(&self, field: &str) -> Vec<String> {
        let listed = self.kubectl(&format!("get nodes -o jsonpath={{.items[*].{field}}}"));
        listed.stdout.split_whitespace().map(String::from).collect()
    }

    #[track_caller]
    pub fn node_names(&self) -> Vec<String> {
        self.nodes("metadata.name")
    }

    /// Does `work` while a client writes through whichever API server answers, and checks that
    /// every acknowledged write is there afterwards.
    pub fn loses_no_write(&self, work: impl FnOnce() + Send) {
        let mut acknowledged = Vec::new();
        let write = || {
            let name = format!("write-{}", uuid::Uuid::new_v4());
            let ran = self.exec("kubectl", &["create", "configmap", &name, "--request-timeout=3s"]);
            acknowledged.extend((ran.code == Some(0)).then_some(name));
        };
        during(Duration::from_millis(700), write, work);
        assert!(!acknowledged.is_empty());
        let stored = self.kubectl("get configmaps -o name").stdout;
        acknowledged.retain(|name| !stored.contains(name));
        assert_eq!(acknowledged, [""; 0], "these writes were lost");
    }

    /// Kills the apply as soon as it has begun a step that no earlier one began, until one ends by
    /// itself. Each of `wanted` must be among those steps. It needs `TF_LOG_PROVIDER=info`.
    #[track_caller]
    pub fn apply_killed_at_every_step(&self, wanted: &[&str]) {
        let step_line =
            regex_lite::Regex::new(r"(?:\d+\.77\.\d+(?:\.\d+)?|node [\w-]+): ([A-Za-z]+ing)\W")
                .unwrap();
        let mut steps: Vec<String> = Vec::new();
        loop {
            let mut running = self.start_apply();
            let mut next = None;
            while next.is_none() && !running.has_ended() {
                let log = running.stderr();
                let mut begun = step_line.captures_iter(&log).map(|found| found[1].to_owned());
                next = begun.find(|step| !steps.contains(step));
                std::thread::sleep(Duration::from_millis(10));
            }
            let Some(step) = next else {
                running.finish().ok();
                break;
            };
            running.kill();
            steps.push(step);
        }
        self.assert_settled();
        for step in wanted {
            assert!(steps.iter().any(|it| it == step), "{step} is not in {steps:?}");
        }
    }
}
