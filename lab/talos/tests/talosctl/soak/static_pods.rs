use serde_json::{Value, json};
use slipway_lab_talos::Node;

use crate::bench::*;

const BASE: &str = "controlplane.yaml";

async fn serving_cluster(bench: &Bench) -> Node {
    let node = bench.cluster(2, BASE).await;
    serves(&node, 1).await;
    node
}

/// Waits for the API server of that start to be ready.
async fn serves(node: &Node, start: u32) {
    let seen = || (node.api_server_starts(), node.serves_kubernetes());
    eventually(node, async || expect(seen(), |seen| *seen == (start, true))).await;
}

/// The config, secrets and config file versions of the pod that Talos wants.
async fn versions(bench: &Bench, node: &Node, pod: &str) -> Value {
    let pod = bench.get(node, &format!("staticpod {pod}")).await.unwrap();
    let annotations = &pod["metadata"]["annotations"];
    json!(
        ["config", "secrets", "config-file"]
            .map(|it| &annotations[format!("talos.dev/{it}-version")])
    )
}

/// Waits for a crash loop, and returns the ID that `talosctl logs` takes.
async fn crashing(bench: &Bench, node: &Node, name: &str) -> String {
    let pod = format!("kube-system/{name}-node2");
    let backs_off = |status: &Value| {
        let container = &status["containerStatuses"][0];
        container["state"]["waiting"]["reason"] == "CrashLoopBackOff"
            && container["lastState"]["terminated"]["exitCode"] == 1
    };
    let status = async || bench.get(node, &format!("podstatus {pod}")).await;
    eventually(node, async || expect(status().await?, backs_off)).await;
    bench.shows(node, "get machinestatus -o yaml", &format!("{pod} not ready")).await;
    format!("{pod}:{name}")
}

#[tokio::test]
#[ignore = "long: run by make soak"]
async fn the_schedulers_flags_restart_the_api_server_and_a_typo_in_admission_stops_it() {
    let bench = Bench::new(KUBERNETES).await;
    let node = serving_cluster(&bench).await;
    assert_eq!(versions(&bench, &node, "kube-apiserver").await, json!(["1", "1", "1111"]));

    bench.apply(&node, BASE, "cluster: {scheduler: {extraArgs: {no-such-flag: x}}}").await;
    let scheduler = crashing(&bench, &node, "kube-scheduler").await;
    bench
        .shows(
            &node,
            &format!("logs -k {scheduler}"),
            "stderr F Error: unknown flag: --no-such-flag",
        )
        .await;
    bench.shows(&node, "containers -k", "CONTAINER_EXITED").await;
    serves(&node, 2).await;
    assert_eq!(versions(&bench, &node, "kube-apiserver").await, json!(["1", "1", "1112"]));
    assert_eq!(versions(&bench, &node, "kube-scheduler").await, json!(["2", "1", null]));
    assert_eq!(versions(&bench, &node, "kube-controller-manager").await, json!(["1", "1", null]));

    let typo =
        json!({"name": "PodSecurity", "configuration": {"defaults": {"enforce": "baselin"}}});
    let patch = json!({"cluster": {"apiServer": {"admissionControl": [typo]}}});
    bench.apply(&node, BASE, &patch.to_string()).await;
    let api_server = crashing(&bench, &node, "kube-apiserver").await;
    bench.shows(&node, &format!("logs -k {api_server}"), "PodSecurity").await;
    assert!(!node.serves_kubernetes());
    let files = bench.talosctl(&node, "ls -r /var/log/pods").await.unwrap();
    let log =
        files.split_whitespace().find(|file| file.ends_with("/kube-apiserver/0.log")).unwrap();
    assert!(log.starts_with("kube-system_kube-apiserver-node2_"), "{log}");
}

#[tokio::test]
#[ignore = "long: run by make soak"]
async fn the_pods_run_on_when_talos_or_the_kubelet_fails() {
    let bench = Bench::new(KUBERNETES).await;
    let node = serving_cluster(&bench).await;

    bench.apply(&node, BASE, "cluster: {apiServer: {extraArgs: {etcd-servers: x}}}").await;
    let refusal = r#"extra arg \"etcd-servers\" is not allowed"#;
    bench.shows(&node, "logs controller-runtime", refusal).await;
    assert_eq!(versions(&bench, &node, "kube-apiserver").await, json!(["1", "1", "1111"]));

    // From here on, each config keeps that flag, and so the old pods.
    let base = bench.patch(BASE, "cluster: {apiServer: {extraArgs: {etcd-servers: x}}}").await;
    bench.apply(&node, &base, "cluster: {apiServer: {auditPolicy: {rulez: []}}}").await;
    bench.shows(&node, "logs controller-runtime", r#"unknown field \"rulez\""#).await;

    bench.apply(&node, &base, "machine: {kubelet: {extraArgs: {no-such-flag: x}}}").await;
    bench.shows(&node, "service kubelet", "going to restart forever").await;
    says(bench.talosctl(&node, "logs kubelet --tail 1").await, "unknown flag: --no-such-flag");
    fails_with(
        bench.get(&node, "podstatus kube-system/kube-apiserver-node2").await,
        "doesn't exist",
    );

    bench.apply(&node, &base, "machine: {kubelet: {image: 'kubelet:v1.34.99'}}").await;
    bench.shows(&node, "logs machined", "kubelet:v1.34.99: not found").await;
    says(bench.run("kubectl", "get node node2").await, "v1.33.4");

    bench
        .apply(&node, &base, "machine: {kubelet: {extraArgs: {rotate-server-certificates: true}}}")
        .await;
    bench.shows(&node, "logs controller-runtime", "error refreshing pod status").await;
    fails_with(
        bench.get(&node, "podstatus kube-system/kube-apiserver-node2").await,
        "doesn't exist",
    );
    bench.talosctl(&node, "service kubelet restart").await.unwrap();
    bench.service_is(&node, "kubelet", "Running OK").await;
    serves(&node, 1).await;
}

#[tokio::test]
#[ignore = "long: run by make soak"]
async fn a_scheduler_is_not_ready_while_an_older_api_server_runs() {
    let bench = Bench::new(KUBERNETES).await;
    let node = serving_cluster(&bench).await;
    let scheduler = "cluster: {scheduler: {image: 'kube-scheduler:v1.34.3'}}";
    let base = bench.patch(BASE, scheduler).await;
    bench.talosctl(&node, &format!("apply-config -f {base}")).await.unwrap();
    serves(&node, 2).await;
    let pod = "kube-system/kube-scheduler-node2";
    bench.shows(&node, &format!("logs -k {pod}:kube-scheduler"), "*v1.ResourceSlice").await;
    let becomes = async |ready: bool| {
        eventually(&node, async || {
            let status = bench.get(&node, &format!("podstatus {pod}")).await?;
            let seen =
                json!(["image", "started", "ready"].map(|it| &status["containerStatuses"][0][it]));
            expect(seen, |seen| *seen == json!(["kube-scheduler:v1.34.3", true, ready]))
        })
        .await
    };
    becomes(false).await;

    bench.apply(&node, &base, "cluster: {apiServer: {image: 'kube-apiserver:v1.34.3'}}").await;
    becomes(true).await;
}
