use serde_json::json;
use slipway_lab_talos::{Hardware, Mode, Platform, host_name};

use crate::bench::*;

#[tokio::test]
async fn a_floating_address_is_the_only_way_in() {
    let bench = Bench::new(KUBERNETES).await;
    let [own, floating, worker_own, worker_floating] = [2, 202, 3, 203].map(|it| bench.address(it));
    let platform = Platform::OpenStack;
    let node =
        bench.add(Hardware { floating: Some(floating), platform, ..Hardware::new(own) }).await;
    let worker =
        bench.add(Hardware { floating: Some(worker_floating), ..Hardware::new(worker_own) }).await;
    let talosctl = async |command: String| bench.run("talosctl", &command).await;
    // The endpoint is the control plane's own address, which only nodes reach.
    let endpoint =
        json!({"cluster": {"controlPlane": {"endpoint": format!("https://{own}:6443")}}});
    for (base, at) in [("controlplane.yaml", floating), ("worker.yaml", worker_floating)] {
        let config = bench.patch(base, &endpoint.to_string()).await;
        talosctl(format!("apply-config -i -n {at} -f {config}")).await.unwrap();
    }
    eventually(&node, async || talosctl(format!("bootstrap -e {floating} -n {own}")).await).await;
    let status = format!("get nodestatus -o json -e {floating} -n {worker_own}");
    let is_ready = |status: &String| status.contains(r#""nodeReady": true"#);
    eventually(&worker, async || expect(talosctl(status.clone()).await?, is_ready)).await;
    assert_eq!([50000, 6443].map(|port| is_open(own, port)), [false, false]);

    talosctl(format!("kubeconfig kubeconfig -e {floating} -n {floating}")).await.unwrap();
    says(
        bench.run("kubectl", &format!("get nodes -o wide -s https://{floating}:6443")).await,
        &own.to_string(),
    );
    let addresses = talosctl(format!("get nodeaddress current -e {floating} -n {own}")).await;
    says(addresses, &format!("{floating}/32"));
    // Only a cloud tells a machine of the address, and so puts it in the certificate.
    let uncertified = talosctl(format!("version -e {worker_floating} -n {worker_own}")).await;
    fails_with(uncertified, &format!("not {worker_floating}"));
}

#[tokio::test]
async fn a_lease_gives_way_to_a_static_address_and_etcd_follows() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let [lease, first, second] = [50, 2, 3].map(|host| bench.address(host));
    let node = bench.add(Hardware { leased: true, ..Hardware::new(lease) }).await;
    let link = json!({"apiVersion": "v1alpha1", "kind": "LinkConfig", "name": "eth0",
        "addresses": [{"address": format!("{first}/24")}]});
    bench.install(&node, &bench.patch("controlplane.yaml", &link.to_string()).await).await;
    bench.service_is(&node, "etcd", "Preparing ?").await;
    assert_eq!((node.address(), is_open(lease, 50000)), (first, false));
    bench.talosctl(&node, "bootstrap").await.unwrap();
    bench.shows(&node, "etcd members", &format!("https://{first}:2380")).await;

    let interface = json!({"interface": "eth0", "addresses": [format!("{second}/24")]});
    let moved = json!({"machine": {"network": {"interfaces": [interface]}}});
    bench.apply(&node, "controlplane.yaml", &moved.to_string()).await;
    bench.shows(&node, "etcd members", &format!("https://{second}:2380")).await;
    assert!(!is_open(first, 50000));
}

#[tokio::test]
async fn a_name_works_once_it_is_in_the_certificate() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node = bench.node(2, "controlplane.yaml").await;
    let name = host_name(node.address());
    let by_name = format!("get hostname -e {} -n {name}", node.address());
    fails_with(bench.run("talosctl", &by_name).await, &format!("not {name}"));
    bench.apply(&node, "controlplane.yaml", &format!("machine: {{certSANs: [{name}]}}")).await;
    eventually(&node, async || bench.run("talosctl", &by_name).await).await;
}

#[tokio::test]
async fn a_container_installs_nothing_and_only_stops() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node = bench.add(Hardware::container(bench.address(2))).await;
    assert_eq!(bench.get(&node, "platformmetadata -i").await.unwrap()["platform"], "container");
    for absent in ["disk sda -i", "systeminformation systeminformation -i"] {
        fails_with(bench.get(&node, absent).await, "doesn't exist");
    }
    bench.install(&node, "controlplane.yaml").await;
    bench.service_is(&node, "cri", "Running OK").await;
    assert_eq!(node.boots(), 1);

    for call in ["reboot --wait=false", "upgrade --wait=false --image installer:v1.12.7"] {
        fails_with(bench.talosctl(&node, call).await, "not supported in container mode");
    }
    let wipe = "reset --wait=false --system-labels-to-wipe STATE";
    fails_with(bench.talosctl(&node, wipe).await, "is not located");
    bench.talosctl(&node, "reset --wait=false --reboot").await.unwrap();
    reaches(&node, Mode::Off).await;
    assert!(node.applied_config().is_some());
}
