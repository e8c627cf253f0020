//! What keeps a node from answering.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use crate::lab::{Lab, VM};

#[tokio::test]
async fn three_questions_to_a_silent_agent_hold_up_every_call_that_needs_root() {
    let lab = Lab::paused(|options| options.time_scale = 1.0).await;
    lab.create(&[("agent", "1"), ("start", "1")]).await;
    let ping = format!("{VM}/agent/ping");
    for (questions, path, waits) in
        [(2, "status/current", false), (3, "config", false), (3, "status/current", true)]
    {
        let timed = async {
            sleep(Duration::from_secs(1)).await;
            let began = Instant::now();
            lab.get(&format!("{VM}/{path}")).await;
            began.elapsed()
        };
        let asked = join_all((0..questions).map(|_| lab.ask("POST", &ping, &[])));
        let (took, _) = tokio::join!(timed, asked);
        assert_eq!(took > Duration::from_secs(1), waits, "{path}: {took:?}");
    }
}

#[tokio::test]
async fn an_upload_is_cut_off_if_its_handler_takes_five_seconds() {
    let lab = Lab::paused(|_| {}).await;
    lab.sim.set_ssh_delay(6.0);
    let upload = async |node| {
        let storage = format!("/nodes/{node}/storage/local");
        lab.try_upload(&storage, &[("content", "iso")], "a.iso", b"bytes").await
    };
    assert_eq!(lab.exit_status(&upload("pve01").await.unwrap().data()).await, "OK");
    assert!(upload("pve02").await.is_err());
    assert_eq!(lab.sim.volumes().iter().filter(|it| it.volid.ends_with("/a.iso")).count(), 1);
}

#[tokio::test]
async fn without_quorum_a_config_is_read_only() {
    let lab = Lab::start().await;
    lab.create(&[]).await;
    for node in ["pve02", "pve03"] {
        lab.sim.kill_node(node).await.unwrap();
    }
    assert!(lab.configure(&[("cores", "2")]).await.reason.ends_with("- Permission denied"));
    assert!(lab.ask("POST", "/pools", &[("poolid", "team")]).await.reason.ends_with("no quorum!"));
}
