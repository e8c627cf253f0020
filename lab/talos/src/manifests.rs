//! The objects that a control plane renders from its config: a few of Talos's own, and the user's.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::config::{Config, untyped_documents};

pub(crate) const KUBE_PROXY: &str = "kube-proxy";
const BOOTSTRAPPERS: &str = "system:bootstrappers:nodes";
const RBAC: &str = "rbac.authorization.k8s.io";

pub(crate) struct Manifest {
    pub id: String,
    pub objects: Vec<Value>,
}

pub(crate) fn all(config: &Config) -> Vec<Manifest> {
    let mut manifests = built_in(config);
    // Talos too publishes nothing for a text that is not YAML.
    manifests.extend(config.cluster.inline_manifests.iter().filter_map(|inline| {
        let documents = untyped_documents(&inline.contents).ok()?;
        let objects = documents.into_iter().flat_map(|document| match &document["items"] {
            Value::Array(items) => items.clone(),
            _ => vec![document],
        });
        let id = format!("99-{}", &*inline.name);
        Some(Manifest { id, objects: objects.filter(Value::is_object).collect() })
    }));
    manifests
}

pub(crate) fn built_in(config: &Config) -> Vec<Manifest> {
    let manifest = |id: &str, objects| Manifest { id: id.into(), objects };
    let bootstrappers = json!({"apiGroup": RBAC, "kind": "Group", "name": BOOTSTRAPPERS});
    let may_ask_for_certificates =
        binding("system-bootstrap-node-bootstrapper", "system:node-bootstrapper", &bootstrappers);
    let mut manifests = vec![
        manifest("00-kubelet-bootstrapping-token", vec![bootstrap_token(config)]),
        manifest("01-csr-node-bootstrap", vec![may_ask_for_certificates]),
    ];
    if config.at("/cluster/proxy/disabled") != true {
        manifests.push(manifest("10-kube-proxy", kube_proxy(config)));
    }
    manifests
}

fn bootstrap_token(config: &Config) -> Value {
    let (id, secret) = config.cluster.token.split_once('.').unwrap_or_default();
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": format!("bootstrap-token-{id}"), "namespace": "kube-system"},
        "type": "bootstrap.kubernetes.io/token",
        "data": {
            "token-id": BASE64_STANDARD.encode(id),
            "token-secret": BASE64_STANDARD.encode(secret),
            "usage-bootstrap-authentication": BASE64_STANDARD.encode("true"),
            "auth-extra-groups": BASE64_STANDARD.encode(BOOTSTRAPPERS),
        },
    })
}

fn binding(name: &str, role: &str, subject: &Value) -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": name},
        "subjects": [subject],
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
    })
}

fn kube_proxy(config: &Config) -> Vec<Value> {
    let labels = json!({"tier": "node", "k8s-app": KUBE_PROXY});
    let container =
        json!({"name": KUBE_PROXY, "image": config.kubernetes_image("proxy", KUBE_PROXY)});
    let tolerations =
        ["NoSchedule", "NoExecute"].map(|it| json!({"effect": it, "operator": "Exists"}));
    let daemon_set = json!({
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "metadata": {"name": KUBE_PROXY, "namespace": "kube-system", "labels": labels},
        "spec": {
            "selector": {"matchLabels": labels},
            "updateStrategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 1}},
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "serviceAccountName": KUBE_PROXY,
                    "containers": [container],
                    "tolerations": tolerations,
                },
            },
        },
    });
    let account = json!({
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "metadata": {"name": KUBE_PROXY, "namespace": "kube-system"},
    });
    let subject = json!({"kind": "ServiceAccount", "name": KUBE_PROXY, "namespace": "kube-system"});
    vec![daemon_set, account, binding(KUBE_PROXY, "system:node-proxier", &subject)]
}
