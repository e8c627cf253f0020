use slipway_lab_talos::{Mode, Node};

use crate::bench::*;

/// Waits until each Node's row of `kubectl get nodes`, less its age, is as wanted.
async fn nodes_become(bench: &Bench, witness: &Node, wanted: &[&str]) {
    const AGE: usize = 3;
    eventually(witness, async || {
        let table = bench.run("kubectl", "get nodes --no-headers").await?;
        let row = |line: &str| {
            // Before the first Node registers, the only line is "No resources found".
            let words = line.split_whitespace().enumerate().filter(|(column, _)| *column != AGE);
            words.map(|(_, word)| word).collect::<Vec<_>>().join(" ")
        };
        expect(table.lines().map(row).collect::<Vec<_>>(), |rows| rows == wanted)
    })
    .await;
}

async fn assert_webhooks_are_not_dialled(bench: &Bench, node: &Node) {
    let webhook = serde_json::json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "elsewhere"},
        "webhooks": [{
            "name": "elsewhere.lab.test",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("https://{}:50000/", node.address())},
            "rules": [{
                "operations": ["CREATE"],
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["limitranges"],
            }],
        }],
    });
    bench.write("webhook.json", &webhook.to_string());
    bench.write("range.yaml", "apiVersion: v1\nkind: LimitRange\nmetadata: {name: a}\n");
    bench.run("kubectl", "create --validate=false -f webhook.json").await.unwrap();
    let create = async || {
        bench.run("kubectl", "create --validate=false --dry-run=server -f range.yaml").await
    };
    let never_dialled =
        |outcome: &Outcome| outcome.as_ref().is_err_and(|why| why.contains("no-egress"));
    eventually(node, async || expect(create().await, never_dialled)).await.unwrap_err();
}

#[tokio::test]
#[ignore = "long: run by make soak"]
async fn a_cluster_forms_survives_a_power_cut_and_shrinks() {
    let bench = Bench::new(KUBERNETES).await;
    let wrong_token = bench.patch("worker.yaml", "cluster: {token: abcdef.0123456789abcdef}").await;
    bench.generate_other().await;
    let other: Vec<serde_json::Value> =
        serde_saphyr::from_multiple(&bench.read("other/worker.yaml")).unwrap();
    let wrong_ca = serde_json::json!({"cluster": {"ca": other[0]["cluster"]["ca"]}});
    let wrong_ca = bench.patch("worker.yaml", &wrong_ca.to_string()).await;
    let (first, second, worker, unknown, distrustful) = tokio::join!(
        bench.node(2, "controlplane.yaml"),
        bench.node(3, "controlplane.yaml"),
        bench.node(4, "worker.yaml"),
        bench.node(5, &wrong_token),
        bench.node(6, &wrong_ca),
    );
    assert_eq!(bench.get(&first, "machinestatus").await.unwrap()["stage"], "booting");
    fails_with(bench.get(&worker, "nodestatus node4").await, "doesn't exist");

    bench.talosctl(&first, "bootstrap").await.unwrap();
    bench.talosctl(&second, "kubeconfig kubeconfig").await.unwrap();
    let control_planes = ["node2 Ready control-plane v1.33.4", "node3 Ready control-plane v1.33.4"];
    let [node2, node3] = control_planes;
    nodes_become(&bench, &first, &[node2, node3, "node4 Ready <none> v1.33.4"]).await;
    says(bench.run("kubectl", "get node node4 -o wide").await, &worker.address().to_string());
    says(bench.run("kubectl", "version").await, "Server Version: v1.33.4");
    console_shows(&unknown, "Unauthorized").await;
    console_shows(&distrustful, "invalid peer certificate").await;
    let is_ready = |status: &serde_json::Value| status["status"]["ready"] == true;
    eventually(&first, async || expect(bench.get(&first, "machinestatus").await?, is_ready)).await;
    for node in [&unknown, &distrustful] {
        bench.fleet.remove(node).await.unwrap();
    }

    let newer = "machine: {kubelet: {image: 'kubelet:v1.34.3'}, nodeLabels: {zone: a}}";
    let newer = bench.patch("worker.yaml", newer).await;
    bench.talosctl(&worker, &format!("apply-config -f {newer}")).await.unwrap();
    let is_labelled = |status: &serde_json::Value| status["labels"]["zone"] == "a";
    eventually(&worker, async || expect(bench.get(&worker, "nodestatus").await?, is_labelled))
        .await;
    bench.run("kubectl", "create secret generic kept --from-literal=a=b").await.unwrap();

    assert_webhooks_are_not_dialled(&bench, &first).await;

    bench.talosctl(&first, "reset --reboot --wait=false").await.unwrap();
    reaches(&first, Mode::Maintenance).await;
    bench.members_become(&second, &["node3"]).await;
    assert!(!is_open(first.address(), 2379) && !is_open(first.address(), 6443));

    second.power_off().await;
    assert!(!is_open(second.address(), 2379) && !is_open(second.address(), 6443));
    second.power_on().await;
    let gone = "node2 NotReady,SchedulingDisabled control-plane v1.33.4";
    nodes_become(&bench, &second, &[gone, node3, "node4 Ready <none> v1.34.3"]).await;
    says(bench.run("kubectl", "get secret kept").await, "Opaque");

    bench.fleet.stop().await.unwrap();
    assert!(!is_open(second.address(), 2379));
    eventually(&second, async || expect(is_open(bench.address(VIP), 6443), |open| !open)).await;
}
