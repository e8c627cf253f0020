//! What Kubernetes allows a Node to say of itself.

/// A kubelet that is told to give itself any other label, such as a role, refuses to start.
pub fn kubelet_may_set(key: &str) -> bool {
    let Some((domain, name)) = key.split_once('/') else { return true };
    let is_in = |zone: &str| domain == zone || domain.ends_with(&format!(".{zone}"));
    !(is_in("kubernetes.io") || is_in("k8s.io"))
        || is_in("node.kubernetes.io")
        || is_in("kubelet.kubernetes.io")
        || matches!((domain, name), ("topology.kubernetes.io", "zone" | "region"))
}
