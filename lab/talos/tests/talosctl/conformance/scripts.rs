//! The writes that bring about each recorded scene.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use slipway_lab_talos::{Hardware, Node, Release};

use super::calls;
use super::scene::{BAD_ADMISSION, play};
use crate::bench::*;

const FOR_EVER: Duration = Duration::from_secs(3600);
const APPLY: &str = "ApplyConfiguration";

fn recording() -> Value {
    let folder = std::env::var_os("CONFORMANCE_DIR").expect("this test needs CONFORMANCE_DIR");
    let file = Path::new(&folder).join("data/talos/talos-1.12.6-recorded-exchanges.json");
    let recording: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    assert_eq!(recording["scenes"].as_array().unwrap().len(), 18, "each needs a script here");
    recording
}

async fn container(bench: &Bench, host: u8, name: &str) -> Node {
    bench
        .add(Hardware { hostname: Some(name.into()), ..Hardware::container(bench.address(host)) })
        .await
}

async fn config(bench: &Bench, base: &str, patch: Value) -> String {
    bench.read(&bench.patch(base, &patch.to_string()).await)
}

fn kubernetes(tag: &str) -> Value {
    let image = |name: &str| json!({"image": format!("{name}:{tag}")});
    json!({"machine": {"kubelet": image("kubelet")}, "cluster": {
        "apiServer": image("kube-apiserver"),
        "controllerManager": image("kube-controller-manager"),
        "scheduler": image("kube-scheduler"),
    }})
}

fn pod_security(mut patch: Value, configuration: Value) -> Value {
    let plugin = json!({"name": "PodSecurity", "configuration": configuration});
    patch["cluster"]["apiServer"]["admissionControl"] = json!([plugin]);
    patch
}

#[tokio::main(flavor = "current_thread")]
pub async fn maintenance_mode_answers_as_recorded() {
    let recording = recording();
    let bench = Bench::new(KUBERNETES).await;
    let (node, config) = (container(&bench, 61, "m").await, bench.read("controlplane.yaml"));
    play(&recording, "Maintenance mode", &node, async |scene| {
        for data in ["hello", &config, &config] {
            scene.send(APPLY, data.as_bytes()).await;
        }
    })
    .await;
    play(&recording, "The install disk check", &node, async |_| {}).await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn etcd_starts_as_recorded() {
    let recording = recording();
    let bench = Bench::new(KUBERNETES).await;
    let alone = json!({"cluster": {"discovery": {"enabled": false}}});
    let alone = bench.patch("controlplane.yaml", &alone.to_string()).await;
    let config = bench.read(&alone);
    bench.fleet.set_pull_time("kubelet", FOR_EVER);

    let node = container(&bench, 2, "te").await;
    play(&recording, "Bootstrap after etcd has data", &node, async |scene| {
        bench.install(&node, &alone).await;
        scene.until("List", r#"["/var/lib/etcd"]"#).await;
        bench.talosctl(&node, "bootstrap").await.unwrap();
        scene.until("List", "member").await;
        scene.send("Bootstrap", &[]).await;
    })
    .await;
    play(&recording, "Upgrade is refused", &node, async |scene| scene.send("Upgrade", &[]).await)
        .await;

    bench.talosctl(&node, "etcd snapshot db").await.unwrap();
    let snapshot = std::fs::read(bench.path("db")).unwrap();
    let node = container(&bench, 3, "restored").await;
    play(&recording, "A restore in which machined crashed", &node, async |scene| {
        let restore = async || {
            bench.service_is(&node, "etcd", "Preparing ?").await;
            scene.send("EtcdRecover", &snapshot).await;
            scene.send("Bootstrap", &[]).await;
        };
        scene.send(APPLY, config.as_bytes()).await;
        restore().await;
        restore_begins(&node).await;
        node.call_machined("/machine.MachineService/EtcdRecover", Vec::new()).await.unwrap_err();
        boots_reach(&node, 2).await;
        restore().await;
    })
    .await;

    bench.fleet.set_pull_time("etcd", FOR_EVER);
    for (host, name, title) in [(4, "ti", "Bootstrap repeated"), (5, "n1", "An etcd image that")] {
        let node = container(&bench, host, name).await;
        play(&recording, title, &node, async |scene| {
            scene.send(APPLY, config.as_bytes()).await;
            for _ in 0..2 {
                scene.until("etcd", "Preparing").await;
                scene.send("Bootstrap", &[]).await;
            }
        })
        .await;
        bench.fleet.remove_image("etcd");
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_missing_kubelet_image_plays_out_as_recorded() {
    let recording = recording();
    let bench = Bench::new(KUBERNETES).await;
    let node = container(&bench, 2, "v9").await;
    let missing = config(&bench, "controlplane.yaml", kubernetes("v1.34.99")).await;
    play(&recording, "A kubelet image that does not exist", &node, async |scene| {
        bench.install(&node, "controlplane.yaml").await;
        scene.until("etcd", "Preparing").await;
        bench.talosctl(&node, "bootstrap").await.unwrap();
        scene.until_ready().await;
        scene.send("EtcdSnapshot", &[]).await;
        scene.apply(&missing).await;
    })
    .await;
    assert_eq!((node.api_server_starts(), node.serves_kubernetes()), (1, true));
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_cluster_forms_and_changes_as_recorded() {
    let recording = recording();
    let bench = Bench::new(KUBERNETES).await;
    let (cp1, cp3, worker) = tokio::join!(
        container(&bench, 11, "cp1"),
        container(&bench, 13, "cp3"),
        container(&bench, 21, "w1")
    );
    let (hostname, disk_image) = (Some("cp2".into()), Some(Release::default()));
    let cp2 =
        bench.add(Hardware { hostname, disk_image, ..Hardware::new(bench.address(12)) }).await;
    Box::pin(form(&recording, &bench, [&cp1, &cp2, &cp3], &worker)).await;

    let bad_flag = json!({"machine": {"kubelet": {"extraArgs": {"no-such-flag": "x"}}}});
    let bad_flag = config(&bench, "worker.yaml", bad_flag).await;
    let breaking = play(&recording, "A bad kubelet flag", &worker, async |scene| {
        scene.until_ready().await;
        scene.apply(&bad_flag).await;
        scene.send(APPLY, bench.read("worker.yaml").as_bytes()).await;
    });
    tokio::join!(breaking, Box::pin(change(&recording, &bench, [&cp1, &cp2, &cp3])));
}

async fn form(recording: &Value, bench: &Bench, [cp1, cp2, cp3]: [&Node; 3], worker: &Node) {
    let control_plane = bench.read("controlplane.yaml");
    // cp2 is there for etcd alone.
    let no_kubernetes = bench.patch("controlplane.yaml", &kubernetes("v1.35.99").to_string()).await;
    let two_voters = r#"2379"],null],[["https://192.0.2.13"#;
    play(recording, "A first control plane", cp3, async |first| {
        // As in the recording, etcd's image comes after the kubelet's.
        bench.fleet.remove_image("etcd");
        first.send(APPLY, control_plane.as_bytes()).await;
        first.until("etcd", "Preparing").await;
        first.send("Bootstrap", &[]).await;
        first.until("services", "running:").await;
        bench.fleet.restore_image("etcd");
        first.send("Bootstrap", &[]).await;
        first.until_ready().await;
        first.send("EtcdStatus", &[]).await;

        let joining = play(recording, "A second control plane", cp1, async |second| {
            bench.fleet.remove_image("etcd");
            second.send(APPLY, control_plane.as_bytes()).await;
            second.until("kubelet", "Health check successful").await;
            bench.fleet.restore_image("etcd");
            second.until("etcd", "Health check successful").await;
            first.until("EtcdMemberList", two_voters).await;
            second.until("EtcdMemberList", two_voters).await;
            second.send("EtcdStatus", &[]).await;
            second.send("Kubeconfig", &[]).await;
            bench.install(cp2, &no_kubernetes).await;
        });
        let working = play(recording, "A worker joins", worker, async |scene| {
            scene.send(APPLY, bench.read("worker.yaml").as_bytes()).await;
        });
        tokio::join!(joining, working);
    })
    .await;
}

async fn change(recording: &Value, bench: &Bench, [cp1, cp2, cp3]: [&Node; 3]) {
    let mut patch = kubernetes("v1.34.3");
    let upgraded = config(bench, "controlplane.yaml", patch.clone()).await;
    play(recording, "Kubernetes 1.33.4 to 1.34.3", cp3, async |scene| {
        scene.until_ready().await;
        scene.send("EtcdSnapshot", &[]).await;
        scene.apply(&upgraded).await;
    })
    .await;

    patch["machine"]["env"] = json!({"ZONE": "a"});
    let rebooting = config(bench, "controlplane.yaml", patch.clone()).await;
    play(recording, "A control plane reboots", cp3, async |scene| {
        scene.until_ready().await;
        scene.send_to(leader([cp1, cp2, cp3]).await, "EtcdForfeitLeadership", &[]).await;
        scene.apply(&rebooting).await;
    })
    .await;

    let exempting = pod_security(patch, json!({"exemptions": {"namespaces": ["monitoring"]}}));
    let exempting = config(bench, "controlplane.yaml", exempting).await;
    eventually(cp3, async || expect(cp3.serves_kubernetes(), |serves| *serves)).await;
    let starts = cp3.api_server_starts();
    play(recording, "A valid admission change", cp3, async |scene| {
        scene.until_ready().await;
        scene.apply(&exempting).await;
    })
    .await;
    eventually(cp3, async || expect(cp3.api_server_starts(), |now| *now > starts)).await;

    bench.talosctl(cp1, "kubeconfig kubeconfig").await.unwrap();
    let no_kubelet =
        bench.patch("worker.yaml", "machine: {kubelet: {image: 'kubelet:v1.35.99'}}").await;
    let spare = bench.node(22, &no_kubelet).await;
    play(recording, "A control plane leaves", cp3, async |scene| {
        scene.until_ready().await;
        scene.until("EtcdMemberList", "cp2").await;
        scene.send("EtcdStatus", &[]).await;
        scene.send("EtcdLeaveCluster", &[]).await;
        eventually(cp1, async || bench.run("kubectl", "delete node cp3 --ignore-not-found").await)
            .await;
        // The recorded machined was changed to reset as a machine does, so a machine gets this call.
        scene.send_to(&spare, "Reset", &[]).await;
    })
    .await;
}

async fn leader(nodes: [&Node; 3]) -> &Node {
    let call = json!({"rpc": "/machine.MachineService/EtcdStatus", "request": {}});
    for node in nodes {
        let status = &calls::perform(node, &call, &[]).await["reply"][0][0]["memberStatus"];
        if status["leader"] == status["memberId"] {
            return node;
        }
    }
    panic!("etcd has no leader");
}

#[tokio::main(flavor = "current_thread")]
pub async fn an_api_server_breaks_as_recorded() {
    let (recording, bench) = (&recording(), &Bench::new(KUBERNETES).await);
    let node = &container(bench, 11, "cp1").await;
    bench.install(node, "controlplane.yaml").await;
    bench.service_is(node, "etcd", "Preparing ?").await;
    bench.talosctl(node, "bootstrap").await.unwrap();
    eventually(node, async || expect(node.serves_kubernetes(), |serves| *serves)).await;

    let bad_flag = json!({"cluster": {"apiServer": {"extraArgs": {"no-such-flag": "x"}}}});
    let bad_flag = config(bench, "controlplane.yaml", bad_flag).await;
    play(recording, "A bad API server flag", node, async |scene| {
        scene.until_ready().await;
        scene.apply(&bad_flag).await;
    })
    .await;
    bench.talosctl(node, "apply-config -f controlplane.yaml").await.unwrap();

    let typo = pod_security(json!({}), json!({"defaults": {"enforce": "baselin"}}));
    let typo = config(bench, "controlplane.yaml", typo).await;
    play(recording, BAD_ADMISSION, node, async |scene| {
        scene.until_ready().await;
        scene.apply(&typo).await;
        scene.send(APPLY, bench.read("controlplane.yaml").as_bytes()).await;
    })
    .await;
}
