use serde_json::json;
use slipway_lab_talos::{Hardware, Mode, host_name};

use crate::bench::*;

#[tokio::main(flavor = "current_thread")]
pub async fn a_lease_gives_way_to_a_static_address_and_etcd_follows() {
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

#[tokio::main(flavor = "current_thread")]
pub async fn a_name_works_once_it_is_in_the_certificate() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node = bench.node(2, "controlplane.yaml").await;
    let name = host_name(node.address());
    let by_name = format!("get hostname -e {} -n {name}", node.address());
    fails_with(bench.run("talosctl", &by_name).await, &format!("not {name}"));
    bench.apply(&node, "controlplane.yaml", &format!("machine: {{certSANs: [{name}]}}")).await;
    eventually(&node, async || bench.run("talosctl", &by_name).await).await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_container_installs_nothing_and_only_stops() {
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
