use std::time::Duration;

use slipway_lab_talos::{Disk, Hardware, Mode, Platform, Release};

use crate::bench::*;

#[tokio::main(flavor = "current_thread")]
pub async fn serves_only_what_talos_1_12_serves_there() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node = bench.machine(2).await;

    let version = bench.talosctl(&node, "version --insecure").await;
    fails_with(version, "API is not implemented in maintenance mode");
    assert_eq!(bench.get(&node, "disks --insecure").await.unwrap()["dev_path"], "/dev/sda");
    assert_eq!(bench.get(&node, "machinestatus --insecure").await.unwrap()["stage"], "maintenance");
    let smbios = bench.get(&node, "systeminformation --insecure").await.unwrap();
    assert_eq!(smbios["uuid"], node.hardware().uuid);
    fails_with(bench.get(&node, "machineconfig --insecure").await, "not authorized");
    fails_with(bench.talosctl(&node, "version").await, "certificate signed by unknown authority");
}

#[tokio::main(flavor = "current_thread")]
pub async fn refuses_bad_configs_and_stays_as_it_is() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node = bench.machine(2).await;
    let apply =
        async |rest: &str| bench.talosctl(&node, &format!("apply-config -i -f {rest}")).await;

    bench.write("typo", &bench.read("worker.yaml").replace("debug:", "debgu:"));
    fails_with(apply("typo").await, "code = Unknown desc = failed to parse config");
    let invalid = bench.patch("controlplane.yaml", "machine: {type: worker}").await;
    fails_with(apply(&invalid).await, "InvalidArgument desc = configuration validation failed");
    let too_new =
        bench.patch("worker.yaml", "machine: {kubelet: {image: 'kubelet:v1.36.0'}}").await;
    fails_with(apply(&too_new).await, "Kubernetes 1.36.0 is too new to be used with Talos 1.12.6");
    fails_with(apply("worker.yaml --mode=staged").await, "not supported in maintenance mode");
    says(apply("worker.yaml --dry-run").await, "does not have a config yet");

    assert_eq!((node.mode(), node.applied_config(), node.boots()), (Mode::Maintenance, None, 1));
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_missing_install_disk_is_accepted_and_then_loses_the_config() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let disks = vec![Disk::new("vda", 40 << 30)];
    let node = bench.add(Hardware { disks, ..Hardware::new(bench.address(2)) }).await;

    bench.talosctl(&node, "apply-config -i -f controlplane.yaml").await.unwrap();
    console_shows(&node, "lstat /dev/sda: no such file or directory").await;
    reaches(&node, Mode::Maintenance).await;
    assert_eq!((node.applied_config(), node.boots()), (None, 2));

    let selected = "machine: {install: {diskSelector: {size: '> 10GB'}}}";
    bench.install(&node, &bench.patch("controlplane.yaml", selected).await).await;
    assert_eq!(node.installed_release(), Some(Release::default()));
}

#[tokio::main(flavor = "current_thread")]
pub async fn on_metal_a_selector_is_checked_when_it_is_applied() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node =
        bench.add(Hardware { platform: Platform::Metal, ..Hardware::new(bench.address(2)) }).await;
    let config =
        bench.patch("worker.yaml", "machine: {install: {diskSelector: {type: nvme}}}").await;
    let applied = bench.talosctl(&node, &format!("apply-config -i -f {config}")).await;
    fails_with(applied, "no disks matched");
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_disk_image_takes_a_config_without_a_reboot() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let disk_image = Some(Release::default());
    let node =
        bench.add(Hardware { iso: None, disk_image, ..Hardware::new(bench.address(2)) }).await;
    bench.install(&node, "controlplane.yaml").await;
    assert_eq!(node.boots(), 1);

    bench.service_is(&node, "apid", "Running OK").await;
    bench.talosctl(&node, "reset --graceful=false --reboot --wait=false").await.unwrap();
    console_shows(&node, "no bootable device").await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_config_from_the_platform_needs_no_apply() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let config = Some(bench.read("controlplane.yaml"));
    let node =
        bench.fleet.add(Hardware { config, ..Hardware::new(bench.address(2)) }).await.unwrap();
    bench.service_is(&node, "etcd", "Preparing ?").await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_slow_machine_keeps_its_port_closed() {
    let bench = Bench::new(NO_KUBERNETES).await;
    tokio::time::pause();
    bench.fleet.set_boot_time(bench.address(2), Duration::from_secs(60));
    let node = bench.fleet.add(Hardware::new(bench.address(2))).await.unwrap();

    tokio::time::sleep(Duration::from_secs(59)).await;
    assert_eq!((node.mode(), is_open(node.address(), 50000)), (Mode::Booting, false));
    reaches(&node, Mode::Maintenance).await;
    assert!(is_open(node.address(), 50000));
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_lab_that_is_slowed_down_takes_longer_to_boot() {
    let bench = Bench::new(NO_KUBERNETES).await;
    tokio::time::pause();
    bench.fleet.slow_down(100);
    let node = bench.fleet.add(Hardware::new(bench.address(2))).await.unwrap();
    tokio::time::sleep(Duration::from_secs(30)).await;
    assert_eq!(node.mode(), Mode::Booting);
    reaches(&node, Mode::Maintenance).await;
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_machine_outside_the_subnet_is_refused() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let other = Bench::new(NO_KUBERNETES).await;
    let added = bench.fleet.add(Hardware::new(other.address(2))).await;
    fails_with(added.map(drop).map_err(|error| error.to_string()), "is not in the subnet");
}
