//! Starting, stopping, guests, the agent and HA.

use slipway_lab_proxmox::{BootSource, Effect, Fault, Gate, GuestDisk, TALOS_ISO, Version};

use crate::lab::{Lab, Recorder, VM, eventually};

#[tokio::test]
async fn a_guest_sees_its_machine_from_start_to_destroy() {
    let (lab, guests) = Recorder::lab().await;
    lab.create(&[
        ("name", "cp1"),
        ("virtio0", "local-lvm:40"),
        ("ide0", &format!("{TALOS_ISO},media=cdrom")),
        ("net0", "virtio=BC:24:11:0A:0B:0C,bridge=vmbr0"),
        ("ipconfig0", "ip=127.77.0.11/24"),
        ("start", "1"),
    ])
    .await;
    let spec = guests.last_spec();
    assert_eq!((&*spec.name, &*spec.nics[0].mac), ("cp1", "bc:24:11:0a:0b:0c"));
    assert_eq!(format!("uuid={}", spec.uuid), lab.vm().config["smbios1"]);
    let disk = GuestDisk {
        slot: "virtio0".into(),
        volume: "local-lvm:vm-100-disk-0".into(),
        size: 40 << 30,
    };
    assert_eq!(spec.disks, [disk]);
    assert_eq!(
        spec.boot,
        [BootSource::Blank, BootSource::Iso(TALOS_ISO.replace("local:iso/", ""))]
    );
    assert_eq!(spec.addresses(), [], "there is no cloud-init drive yet");

    lab.configure(&[("ide2", "local-lvm:cloudinit")]).await.data();
    assert_eq!(lab.power("reboot", &[]).await, "OK");
    lab.sim.settle().await;
    assert_eq!(guests.last_spec().addresses(), ["127.77.0.11/24".parse().unwrap()]);
    assert_eq!((lab.vm().running, lab.vm().starts), (true, 2));

    assert_eq!(lab.power("start", &[]).await, "VM 100 already running");
    assert_eq!(lab.power("shutdown", &[]).await, "OK");
    assert_eq!(lab.run("DELETE", VM, &[]).await, "OK");
    let events = ["start 100", "stop 100", "start 100", "stop 100", "destroy 100"];
    assert_eq!(*guests.events.lock().unwrap(), events);
}

#[tokio::test]
async fn a_guest_can_power_itself_off() {
    let (lab, guests) = Recorder::lab().await;
    lab.create(&[("start", "1")]).await;
    *guests.powered_off.lock().unwrap() = true;
    assert_eq!(lab.get(&format!("{VM}/status/current")).await["status"], "stopped");
}

#[tokio::test]
async fn a_missing_bridge_fails_the_start_but_not_the_create() {
    for (version, status) in [
        (Version::V8, "start failed: QEMU exited with code 1"),
        (Version::V9, "bridge 'vmbr9' does not exist"),
    ] {
        let lab = Lab::with(|options| options.version = version).await;
        lab.create(&[("net0", "virtio,bridge=vmbr9"), ("start", "1")]).await;
        let failed = lab.get("/nodes/pve01/tasks?errors=1&vmid=100").await;
        assert_eq!((&failed[0]["type"], &failed[0]["status"]), (&"qmstart".into(), &status.into()));
        assert!(
            lab.log(&failed[0]["upid"]).await.concat().contains("bridge 'vmbr9' does not exist")
        );
        assert!(!lab.vm().running);
    }
}

#[tokio::test]
async fn a_start_can_end_with_warnings_or_miss_its_iso() {
    let lab = Lab::start().await;
    lab.create(&[("bios", "ovmf"), ("cdrom", TALOS_ISO)]).await;
    assert_eq!(lab.power("start", &[]).await, "WARNINGS: 1");
    assert_eq!(lab.power("stop", &[]).await, "OK");
    assert_eq!(
        lab.run("DELETE", &format!("/nodes/pve01/storage/local/content/{TALOS_ISO}"), &[]).await,
        "OK"
    );
    assert_eq!(lab.power("start", &[]).await, format!("volume '{TALOS_ISO}' does not exist"));
}

#[tokio::test]
async fn a_vm_without_an_os_ignores_shutdown() {
    let lab = Lab::paused(|_| {}).await;
    lab.create(&[("start", "1")]).await;
    assert_eq!(
        lab.power("shutdown", &[("timeout", "5")]).await,
        "VM quit/powerdown failed - got timeout"
    );
    assert!(lab.vm().running);
    assert_eq!(lab.power("shutdown", &[("timeout", "5"), ("forceStop", "1")]).await, "OK");
    assert!(!lab.vm().running);
}

#[tokio::test]
async fn uptime_advances_with_a_paused_clock() {
    let lab = Lab::paused(|options| options.time_scale = 0.05).await;
    lab.create(&[("start", "1")]).await;
    tokio::time::advance(std::time::Duration::from_secs(3600)).await;
    let status = lab.sim.call("GET", &format!("{VM}/status/current"), &[]).await.unwrap();
    assert!(matches!(status["uptime"].as_u64(), Some(3600..=3601)), "{status}");
}

#[tokio::test]
async fn a_stop_must_overrule_a_waiting_shutdown() {
    let lab = Lab::paused(|options| options.time_scale = 0.05).await;
    lab.create(&[("start", "1")]).await;
    let gate = Gate::new();
    lab.sim.inject(Fault::on(
        "POST",
        &format!("{VM}/status/shutdown"),
        Effect::HoldTask(gate.clone()),
    ));
    let shutdown =
        lab.ask("POST", &format!("{VM}/status/shutdown"), &[("timeout", "100000")]).await.data();
    gate.reached().await;
    gate.release();

    let locked = "can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout";
    assert_eq!(lab.power("stop", &[]).await, locked);
    assert_eq!(lab.power("stop", &[("overrule-shutdown", "1")]).await, "OK");
    assert_eq!(lab.exit_status(&shutdown).await, "received interrupt");
}

#[tokio::test]
async fn the_agent_answers_only_from_a_guest_os() {
    let path = format!("{VM}/agent/network-get-interfaces");
    let config = [
        ("net0", "virtio,bridge=vmbr0"),
        ("ipconfig0", "ip=127.77.0.5/24"),
        ("ide2", "local:cloudinit"),
    ];
    let (bare, (booted, _)) = (Lab::start().await, Recorder::lab().await);
    for lab in [&bare, &booted] {
        lab.create(&config).await;
        assert_eq!(
            lab.ask("GET", &path, &[]).await.error(),
            (500, "No QEMU guest agent configured")
        );
        lab.configure(&[("agent", "1")]).await.data();
        assert_eq!(lab.power("start", &[]).await, "OK");
    }
    assert_eq!(bare.ask("GET", &path, &[]).await.error(), (500, "QEMU guest agent is not running"));
    let eth0 = &booted.get(&path).await["result"][1];
    assert_eq!(eth0["ip-addresses"][0]["ip-address"], "127.77.0.5");
    assert!(
        booted.vm().config["net0"]
            .to_lowercase()
            .contains(eth0["hardware-address"].as_str().unwrap())
    );
}

#[tokio::test]
async fn ha_only_takes_requests() {
    let (lab, _) = Recorder::lab().await;
    lab.create(&[("scsi0", "shared:1")]).await;
    lab.ask("POST", "/cluster/ha/resources", &[("sid", "vm:100")]).await.data();
    eventually(async || lab.vm().running).await;

    // While the VM's lock is held the manager can do nothing, and yet the task succeeds.
    let held = lab.sim.hold_vm_lock(100).await;
    let task = lab.finished(&lab.ask("POST", &format!("{VM}/status/stop"), &[]).await.data()).await;
    assert_eq!(
        (&task["type"], &task["exitstatus"], lab.vm().running),
        (&"hastop".into(), &"OK".into(), true)
    );
    drop(held);
    assert_eq!(lab.power("stop", &[]).await, "OK");
    eventually(async || !lab.vm().running).await;

    assert!(lab.ask("DELETE", VM, &[]).await.reason.contains("used in HA resources"));
    assert_eq!(lab.run("DELETE", VM, &[("purge", "1")]).await, "OK");
    assert_eq!(lab.get("/cluster/ha/resources").await, serde_json::json!([]));
}

#[tokio::test]
async fn a_missing_vm_cannot_be_stopped_or_cloned() {
    let lab = Lab::start().await;
    let missing = "unable to find configuration file for VM 100 on node 'pve01'";
    assert_eq!(lab.power("stop", &[]).await, missing);
    assert_eq!(lab.power("shutdown", &[]).await, missing);
    assert_eq!(lab.ask("POST", &format!("{VM}/clone"), &[("newid", "101")]).await.reason, missing);
}
