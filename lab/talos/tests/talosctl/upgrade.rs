use slipway_lab_talos::{Hardware, Release};

use crate::bench::*;

fn release(tag: &str) -> Option<Release> {
    Some(tag.parse().unwrap())
}

#[tokio::main(flavor = "current_thread")]
pub async fn an_upgrade_reboots_into_the_installers_release() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let (_control_plane, node) =
        tokio::join!(bench.node(2, "controlplane.yaml"), bench.node(3, "worker.yaml"));
    let upgrade = async |tag: &str| {
        bench.talosctl(&node, &format!("upgrade --wait=false --image installer:{tag}")).await
    };
    fails_with(upgrade("v9.0.0").await, "error validating installer image");

    upgrade("v1.13.2").await.unwrap();
    boots_reach(&node, 3).await;
    bench.service_is(&node, "cri", "Running OK").await;
    says(bench.talosctl(&node, "version").await, "v1.13.2");
    assert_eq!(node.applied_config().unwrap(), bench.read("worker.yaml"));
    fails_with(bench.talosctl(&node, "bootstrap").await, "Unimplemented");
}

#[tokio::main(flavor = "current_thread")]
pub async fn from_1_13_the_usual_server_answers_in_maintenance_mode() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node =
        bench.add(Hardware { iso: release("v1.13.2"), ..Hardware::new(bench.address(2)) }).await;
    says(bench.talosctl(&node, "version --insecure").await, "v1.13.2");
    let reset = bench.talosctl(&node, "reset --insecure --wait=false --graceful=false").await;
    fails_with(reset, "PermissionDenied");

    let newer_kind = "---\napiVersion: v1alpha1\nkind: EnvironmentConfig\nvariables: {ZONE: a}\n";
    bench.write("config", &(bench.read("controlplane.yaml") + newer_kind));
    bench.talosctl(&node, "apply-config --insecure --dry-run -f config").await.unwrap();
    // The installer, of 1.12, would refuse that kind.
    bench.install(&node, "controlplane.yaml --mode=no-reboot").await;
    assert_eq!(node.installed_release(), release("v1.12.6"), "the installer decides, not the ISO");
}
