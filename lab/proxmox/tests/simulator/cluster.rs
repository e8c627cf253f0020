//! Pools, HA resources and the listings.

use std::sync::Arc;

use serde_json::json;
use slipway_lab_proxmox::IdleGuests;

use crate::lab::{CLONE, Lab, VM, VMS, eventually};

#[tokio::test]
async fn a_vm_has_one_pool() {
    let lab = Lab::start().await;
    for pool in ["one", "one/inner"] {
        lab.ask("POST", "/pools", &[("poolid", pool)]).await.data();
    }
    lab.create(&[("pool", "one")]).await;
    let params = [("poolid", "one/inner"), ("vms", "100"), ("allow-move", "1")];
    assert!(
        lab.ask("PUT", "/pools", &params[..2]).await.reason.contains("'allow-move' is not set")
    );
    lab.ask("PUT", "/pools", &params).await.data();
    assert_eq!(lab.vm().pool.as_deref(), Some("one/inner"));
    assert_eq!(lab.get("/pools/one").await["members"], json!([]));
    assert!(
        lab.ask("DELETE", "/pools/one", &[]).await.reason.contains("contains pool 'one/inner'")
    );

    assert_eq!(lab.run("DELETE", VM, &[]).await, "OK");
    lab.ask("DELETE", "/pools", &params[..1]).await.data();
    assert_eq!(lab.get("/pools").await, json!([{ "poolid": "one" }]));
}

#[tokio::test]
async fn the_ha_manager_follows_its_resource() {
    let lab = Lab::with(|options| options.guests = Arc::new(IdleGuests)).await;
    lab.create(&[("scsi0", "shared:1"), ("ha-managed", "1")]).await;
    let resource = "/cluster/ha/resources/vm:100";
    assert_eq!(lab.get(resource).await["state"], "stopped");
    lab.ask("PUT", resource, &[("state", "started")]).await.data();
    eventually(async || lab.vm().running).await;
    lab.ask("POST", &format!("{resource}/migrate"), &[("node", "pve03")]).await.data();
    eventually(async || lab.vm().node == "pve03").await;

    lab.ask("DELETE", resource, &[]).await.data();
    let status = lab.get("/nodes/pve03/qemu/100/status/current").await;
    assert_eq!((&status["status"], &status["ha"]), (&json!("running"), &json!({ "managed": 0 })));
}

#[tokio::test]
async fn many_clones_of_one_template_run_side_by_side() {
    let lab = Lab::paused(|options| options.time_scale = 0.5).await;
    let mut tasks = Vec::new();
    for vmid in 100..110 {
        tasks.push(lab.ask("POST", CLONE, &[("newid", &vmid.to_string())]).await.data());
    }
    for task in &tasks {
        assert_eq!(lab.exit_status(task).await, "OK");
    }
    assert_eq!(lab.get(VMS).await.as_array().unwrap().len(), 11);
    assert_eq!(lab.get("/cluster/tasks").await.as_array().unwrap().len(), 10);
    let volumes = lab.get("/nodes/pve01/storage/local-lvm/content").await;
    assert_eq!(volumes.as_array().unwrap().len(), 22);
}

#[tokio::test]
async fn regenerating_the_cloud_init_image_takes_in_the_changes() {
    let lab = Lab::start().await;
    lab.create(&[("ide2", "local:cloudinit"), ("start", "1")]).await;
    lab.configure(&[("ciuser", "ops")]).await.data();
    let path = format!("{VM}/cloudinit");
    assert_eq!(lab.get(&path).await, json!([{ "key": "ciuser", "pending": "ops" }]));
    lab.ask("PUT", &path, &[]).await.data();
    assert_eq!(lab.get(&path).await, json!([{ "key": "ciuser", "value": "ops" }]));
}
