//! The API server's settings, and the manifests.

use serde_json::json;

use crate::bench::*;

#[tokio::test]
#[ignore = "long: run by make soak"]
async fn the_api_server_follows_its_settings_and_manifests_are_only_created() {
    let bench = Bench::new(KUBERNETES).await;
    let contents = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: own}, data: {b: c}}\n\
        ---\n{apiVersion: v1, kind: Namespace, metadata: {name: own}}";
    let inline = json!({"cluster": {"inlineManifests": [{"name": "own", "contents": contents}]}});
    let base = bench.patch("controlplane.yaml", &inline.to_string()).await;
    let node = bench.cluster(2, &base).await;
    let pod = "-n kube-system pod kube-apiserver-node2";
    let state = format!(r"{{.metadata.annotations.talos\.dev/config-version}},{READY}");
    bench.field_becomes(&node, pod, &state, "1,True").await;
    bench.field_becomes(&node, "-n kube-system pod kube-scheduler-node2", &state, "1,True").await;
    bench.field_becomes(&node, "-n own configmap a", "{.data.b}", "c").await;
    assert_eq!(bench.get(&node, "manifest 99-own").await.unwrap()[1]["kind"], "Namespace");

    let apply = async |cluster| {
        let config = bench.patch(&base, &json!({"cluster": cluster}).to_string()).await;
        bench.talosctl(&node, &format!("apply-config -f {config}")).await.unwrap();
    };
    apply(json!({"apiServer": {"extraArgs": {"no-such-flag": "1"}}})).await;
    console_shows(&node, "unknown flag: --no-such-flag").await;
    assert!(!is_open(node.address(), 6443));
    let is_unready = |status: &serde_json::Value| status["status"]["ready"] == false;
    eventually(&node, async || expect(bench.get(&node, "machinestatus").await?, is_unready)).await;

    let elsewhere = bench.address(9);
    let flags = json!({"service-node-port-range": "20000-20001", "bind-address": elsewhere});
    apply(json!({"apiServer": {"extraArgs": flags}, "proxy": {"image": "proxy:v1.34.3"}})).await;
    bench.field_becomes(&node, pod, &state, "3,True").await;
    assert!(!is_open(elsewhere, 6443));
    let service = "create service nodeport a --tcp=80 --node-port=30000";
    fails_with(bench.run("kubectl", service).await, "20000-20001");

    let rendered = bench.get(&node, "manifest 10-kube-proxy").await.unwrap();
    assert_eq!(rendered[0]["spec"]["template"]["spec"]["containers"][0]["image"], "proxy:v1.34.3");
    says(bench.run("kubectl", "get -n kube-system ds -o wide").await, "kube-proxy:v1.33.4");
}
