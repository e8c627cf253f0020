//! A cluster behind floating addresses.

use serde_json::json;
use slipway_lab_talos::{Hardware, Platform};

use crate::bench::*;

#[tokio::test]
#[ignore = "long: run by make soak"]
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
