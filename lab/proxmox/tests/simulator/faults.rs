//! Injected faults.

use std::time::Duration;

use slipway_lab_proxmox::{Effect, Fault};

use crate::lab::{CLONE, Lab, VM, VMS, eventually, send};

#[tokio::test]
async fn a_fault_strikes_the_chosen_matches() {
    let lab = Lab::start().await;
    let fault =
        |pattern| Fault::on("GET", pattern, Effect::Status(595, "Connection refused".into()));
    for (fault, expected) in [
        (fault("/nodes/*/version"), [595, 200, 200, 200]),
        (fault("/nodes/**").nth(2).times(2), [200, 595, 595, 200]),
        (fault("/**").every(2), [200, 595, 200, 595]),
        (fault("/nodes/*").always(), [200; 4]),
    ] {
        let injected = lab.sim.inject(fault);
        for status in expected {
            assert_eq!(lab.ask("GET", "/nodes/pve01/version", &[]).await.status, status);
        }
        assert_eq!(injected.hits(), expected.iter().filter(|&&status| status == 595).count());
        injected.remove();
    }
}

#[tokio::test]
async fn an_error_comes_instead_of_the_write_or_after_it() {
    let lab = Lab::start().await;
    let create = async |vmid, effect| {
        lab.sim.inject(Fault::on("POST", VMS, effect));
        send(lab.request("POST", VMS, &[("vmid", vmid)])).await
    };
    let page = create("100", Effect::Html(502)).await.unwrap();
    assert!(page.status == 502 && page.body.as_str().unwrap().starts_with("<html>"));
    assert!(create("101", Effect::LostReply).await.is_err());
    let late =
        create("102", Effect::StatusAfter(596, "Connection timed out".into())).await.unwrap();
    assert_eq!((late.error(), &late.body), ((596, "Connection timed out"), &"".into()));

    assert_eq!(lab.sim.vm_ids(), [101, 102, 9000]);
    assert_eq!(
        Vec::from_iter(lab.sim.requests().iter().map(|request| request.status)),
        [502, 0, 596]
    );
}

#[tokio::test]
async fn a_write_goes_on_after_the_client_gave_up() {
    let lab = Lab::start().await;
    lab.sim.inject(Fault::on("POST", VMS, Effect::Latency(Duration::from_millis(200))));
    tokio::select! {
        reply = lab.ask("POST", VMS, &[("vmid", "100")]) => drop(reply),
        () = eventually(async || !lab.sim.requests().is_empty()) => {}
    }
    eventually(async || lab.sim.vm(100).is_some()).await;
}

#[tokio::test]
async fn a_task_can_be_slow_or_fail() {
    let lab = Lab::start().await;
    lab.sim.inject(Fault::on("POST", VMS, Effect::FailTask("out of space".into())));
    let status = lab.run("POST", VMS, &[("vmid", "100"), ("scsi0", "local-lvm:1")]).await;
    assert_eq!(status, "unable to create VM 100 - out of space");
    assert_eq!((lab.sim.vm_ids(), lab.disks()), (vec![9000], vec![]));

    lab.create(&[]).await;
    lab.sim.inject(Fault::on("POST", "/**", Effect::SlowTask(Duration::from_secs(3600))));
    let upid = lab
        .ask("POST", &format!("{VM}/config"), &[("cores", "2"), ("background_delay", "5")])
        .await
        .data();
    assert_eq!(lab.get(&format!("{}/status", Lab::task_path(&upid))).await["status"], "running");
}

#[tokio::test]
async fn held_locks_time_out_in_requests_and_in_tasks() {
    let lab = Lab::paused(|_| {}).await;
    lab.create(&[]).await;
    let held = lab.sim.hold_vm_lock(100).await;
    let timeout = "can't lock file '/var/lock/qemu-server/lock-100.conf' - got timeout";
    assert_eq!(lab.configure(&[("cores", "2")]).await.error(), (500, timeout));
    assert_eq!(lab.power("start", &[]).await, timeout);
    drop(held);
    lab.configure(&[("cores", "2")]).await.data();

    let _held =
        (lab.sim.hold_storage_lock("local-lvm").await, lab.sim.hold_storage_lock("shared").await);
    let timeout =
        "clone failed: can't lock file '/var/lock/pve-manager/pve-storage-local-lvm' - got timeout";
    assert_eq!(lab.run("POST", CLONE, &[("newid", "101")]).await, timeout);
    let shared = lab.configure(&[("scsi0", "shared:1")]).await;
    assert_eq!(shared.reason, "cfs-lock 'storage-shared' error: got lock request timeout");
    assert_eq!(lab.sim.vm_ids(), [100, 9000]);
}

#[tokio::test]
async fn dead_nodes_are_unreachable_and_cost_quorum() {
    let lab = Lab::start().await;
    lab.sim
        .call("POST", "/nodes/pve02/qemu", &[("vmid", "100"), ("scsi0", "local-lvm:1")])
        .await
        .unwrap();
    lab.sim.kill_node("pve02").await.unwrap();
    assert_eq!(
        lab.ask("GET", "/nodes/pve02/qemu/100/config", &[]).await.error(),
        (595, "No route to host")
    );
    assert_eq!(lab.get("/nodes").await[1]["status"], "offline");

    lab.sim.fail_over(100, "pve01").await.unwrap();
    assert_eq!(lab.get(&format!("{VM}/status/current")).await["status"], "running");

    lab.sim.kill_node("pve03").await.unwrap();
    assert_eq!(
        lab.ask("POST", VMS, &[("vmid", "101")]).await.reason,
        "cluster not ready - no quorum?"
    );
    lab.sim.revive_node("pve02");
    assert_eq!(lab.run("POST", VMS, &[("vmid", "101")]).await, "OK");
}
