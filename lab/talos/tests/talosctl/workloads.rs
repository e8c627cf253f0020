use serde_json::json;

use crate::bench::*;

#[tokio::main(flavor = "current_thread")]
pub async fn a_drain_ends_unless_a_budget_blocks_it() {
    let bench = Bench::new(KUBERNETES).await;
    let config = bench.patch("controlplane.yaml", "cluster: {network: {cni: {name: none}}}").await;
    let node = bench.cluster(2, &config).await;
    let kubectl = async |arguments| bench.run("kubectl", arguments).await;
    bench.field_becomes(&node, "-n kube-system pod kube-apiserver-node2", READY, "True").await;
    // kube-proxy is there by now, and is no CNI.
    bench.field_becomes(&node, "node node2", READY, "False").await;

    kubectl(r#"run web --image=web --overrides={"spec":{"nodeName":"node2"}}"#).await.unwrap();
    bench.field_becomes(&node, "pod web", "{.status.phase}", "Running").await;
    kubectl("create pdb keep --selector=run=web --min-available=1").await.unwrap();
    let status = json!({"status": {
        "observedGeneration": 1,
        "disruptionsAllowed": 0,
        "currentHealthy": 1,
        "desiredHealthy": 1,
        "expectedPods": 1,
    }});
    let patch = format!("patch pdb keep --subresource=status --type=merge -p {status}");
    kubectl(&patch).await.unwrap();
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}});
    bench.write("eviction.json", &eviction.to_string());
    let evict = "create --raw /api/v1/namespaces/default/pods/web/eviction -f eviction.json";
    fails_with(kubectl(evict).await, "would violate the pod's disruption budget");

    kubectl("delete pdb keep").await.unwrap();
    says(kubectl("drain node2 --force --ignore-daemonsets").await, "pod/web evicted");
    fails_with(kubectl("get pod web").await, "NotFound");
}
