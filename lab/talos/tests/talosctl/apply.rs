use slipway_lab_talos::Mode;

use crate::bench::*;

const LIVE: &str = "machine: {nodeLabels: {zone: a}}";
const NEEDS_REBOOT: &str = "machine: {env: {ZONE: a}}";

#[tokio::main(flavor = "current_thread")]
pub async fn reboots_only_for_what_is_read_at_boot() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node = bench.node(2, "controlplane.yaml").await;
    let apply = async |file: &str, flags: &str| {
        bench.talosctl(&node, &format!("apply-config -f {file} {flags}")).await
    };
    let boot_id = async || bench.talosctl(&node, "read /proc/sys/kernel/random/boot_id").await;
    let first_boot = boot_id().await.unwrap();
    assert_eq!(bench.get(&node, "mc v1alpha1").await.unwrap(), bench.read("controlplane.yaml"));
    let outside = "read /../../../../etc/passwd";
    fails_with(bench.talosctl(&node, outside).await, "no such file or directory");
    fails_with(bench.get(&node, "mc persistent").await, "doesn't exist");

    let live = bench.patch("controlplane.yaml", LIVE).await;
    says(apply(&live, "--dry-run").await, "+    zone: a");
    assert_eq!(node.applied_config().unwrap(), bench.read("controlplane.yaml"));
    says(apply(&live, "--mode=auto").await, "without a reboot");
    assert_eq!(node.applied_config().unwrap(), bench.read(&live));

    let rebooting = bench.patch(&live, NEEDS_REBOOT).await;
    for mode in ["--mode=no-reboot", "--mode=try"] {
        fails_with(apply(&rebooting, mode).await, "can't be applied in immediate mode");
    }
    says(apply(&rebooting, "--mode=staged").await, "after the next reboot");
    assert_eq!(bench.get(&node, "mc v1alpha1").await.unwrap(), bench.read(&live));
    assert_eq!(bench.get(&node, "mc persistent").await.unwrap(), bench.read(&rebooting));
    assert_eq!(node.boots(), 2);

    says(apply(&rebooting, "--mode=auto").await, "with a reboot");
    eventually(&node, async || expect(boot_id().await?, |id| *id != first_boot)).await;
    assert_eq!((node.applied_config().unwrap(), node.boots()), (bench.read(&rebooting), 3));
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_config_that_is_tried_rolls_back() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node = bench.node(2, "controlplane.yaml").await;
    let (original, live) = (node.applied_config(), bench.patch("controlplane.yaml", LIVE).await);

    bench
        .talosctl(&node, &format!("apply-config -f {live} --mode=try --timeout=1h"))
        .await
        .unwrap();
    assert_eq!(node.applied_config().unwrap(), bench.read(&live));
    tokio::time::pause();
    tokio::time::advance(std::time::Duration::from_secs(3601)).await;
    tokio::time::resume();
    eventually(&node, async || expect(node.applied_config() == original, |same| *same)).await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_reset_wipes_what_it_is_told_to() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node = bench.node(2, "controlplane.yaml").await;
    let reset =
        async |flags: &str| bench.talosctl(&node, &format!("reset --wait=false {flags}")).await;
    fails_with(reset("--system-labels-to-wipe DATA").await, "failed to get volume status");

    reset("--reboot --system-labels-to-wipe STATE").await.unwrap();
    reaches(&node, Mode::Maintenance).await;
    assert!(node.installed_release().is_some() && node.applied_config().is_none());

    bench.install(&node, "controlplane.yaml").await;
    bench.service_is(&node, "apid", "Running OK").await;
    reset("--graceful=false").await.unwrap();
    reaches(&node, Mode::Off).await;
    assert_eq!(node.installed_release(), None);
}
