//! The virtual address of the API. Its text is frozen: a change would reach clusters unasked.

use std::net::Ipv4Addr;

use serde_json::json;
use slipway_k3s::write_yaml;

pub const NAME: &str = "slipway-kube-vip";
const USUAL_IMAGE: &str = "ghcr.io/kube-vip/kube-vip:v1.2.3";

/// Every server gets it, so none is special.
pub fn manifest(address: Ipv4Addr, port: u16, image: Option<&str>) -> String {
    let metadata = json!({ "name": NAME, "namespace": "kube-system" });
    let (rbac, labels) = ("rbac.authorization.k8s.io", json!({ "app.kubernetes.io/name": NAME }));
    let settings = [
        ("address", &*address.to_string()),
        ("port", &port.to_string()),
        ("vip_subnet", "32"),
        ("vip_arp", "true"),
        ("cp_enable", "true"),
        ("cp_namespace", "kube-system"),
        ("vip_leaderelection", "true"),
        ("vip_leasename", NAME),
        ("vip_leaseduration", "10"),
        ("vip_renewdeadline", "7"),
        ("vip_retryperiod", "1"),
        // Its own server, so that it needs no kube-proxy, and gives up the address with that server.
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("KUBERNETES_SERVICE_PORT", &port.to_string()),
    ];
    let mut variables =
        Vec::from(settings.map(|(name, value)| json!({ "name": name, "value": value })));
    variables.push(json!({ "name": "vip_nodename", "valueFrom": { "fieldRef": { "fieldPath": "spec.nodeName" } } }));
    let pod = json!({
        "hostNetwork": true,
        "serviceAccountName": NAME,
        "priorityClassName": "system-node-critical",
        "nodeSelector": { "node-role.kubernetes.io/control-plane": "true" },
        "tolerations": [{ "operator": "Exists" }],
        "containers": [{
            "name": "kube-vip",
            "image": image.unwrap_or(USUAL_IMAGE),
            // Another kube-vip, for Services, may want the port of the metrics.
            "args": ["manager", "--prometheusHTTPServer="],
            "env": variables,
            "securityContext": { "capabilities": { "add": ["NET_ADMIN", "NET_RAW"], "drop": ["ALL"] } },
        }],
    });
    let objects = [
        json!({ "apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata }),
        json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "Role", "metadata": metadata,
            "rules": [
                { "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create"] },
                { "apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": [NAME], "verbs": ["get", "update"] },
            ],
        }),
        json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "RoleBinding", "metadata": metadata,
            "roleRef": { "apiGroup": rbac, "kind": "Role", "name": NAME },
            "subjects": [{ "kind": "ServiceAccount", "name": NAME, "namespace": "kube-system" }],
        }),
        json!({
            "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": metadata,
            "spec": { "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } },
        }),
    ];
    Vec::from_iter(objects.iter().map(write_yaml)).join("---\n")
}
