//! Starts the services of a configured node, in order.

use std::convert::Infallible;

use anyhow::{Result, bail};
use tokio::time::{sleep, sleep_until};

use super::{apid, install, volumes};
use crate::node::Registration;
use crate::proto::resources::MachineStage;
use crate::services::{etcd, render, service};
use crate::state::State;
use crate::{Node, kubelet, times};

/// Runs everything on a configured node. Dropping the future stops it all.
pub(super) async fn run(node: &Node) -> Result<Infallible> {
    let _registration = Registration(node);
    for id in ["containerd", "machined", "udevd"] {
        node.set_up(id);
    }
    render::render(node);
    tokio::select! {
        result = apid::run(node) => result,
        never = sync_time(node) => Ok(never),
        never = roll_back(node) => Ok(never),
        never = render::run(node) => Ok(never),
        result = run_containers(node) => result,
        () = node.until(|state| state.boot.has_machined_crashed) => {
            bail!("machined crashed with SIGBUS: the snapshot was truncated while it was being read")
        }
    }
}

async fn sync_time(node: &Node) -> Infallible {
    let address = node.hardware().address;
    while node.site.inventory().without_time_server.contains(&address)
        && !node.read(State::is_time_sync_disabled)
    {
        sleep(times::POLL).await;
    }
    node.update(|state| state.boot.is_time_synced = true);
    std::future::pending().await
}

async fn run_containers(node: &Node) -> Result<Infallible> {
    install::during_boot(node).await;
    node.pause(times::MOUNT).await;
    install::roll_back_if_broken(node).await?;
    volumes::provision(node);
    node.update(|state| state.boot.var_mounted = true);
    node.set_up("cri");
    let is_control_plane = node.config().is_control_plane();
    let trustd = async {
        service::wait_for_time(node, "trustd").await;
        node.set_up("trustd");
        std::future::pending().await
    };
    // Boxed, as a debug build would otherwise copy them about on the stack.
    Ok(tokio::select! {
        never = Box::pin(kubelet::run(node)) => never,
        never = Box::pin(etcd::run(node)), if is_control_plane => never,
        never = trustd, if is_control_plane => never,
        never = finish_booting(node) => never,
    })
}

/// The boot waits until each service has been up once. A Bootstrap call makes etcd count as such.
async fn finish_booting(node: &Node) -> Infallible {
    node.until(|State { boot, .. }| {
        boot.required_services().iter().all(|id| boot.came_up.contains(id))
    })
    .await;
    node.update(|state| {
        if state.boot.stage == MachineStage::Booting {
            state.boot.stage = MachineStage::Running;
        }
    });
    std::future::pending().await
}

async fn roll_back(node: &Node) -> Infallible {
    let at_deadline = |deadline| async move {
        let Some(deadline) = deadline else { return };
        sleep_until(deadline).await;
        node.update(|state| {
            if let Some((_, previous)) = state.boot.rollback.take_if(|(at, _)| *at == deadline) {
                state.boot.config = previous;
            }
        });
    };
    node.follow(|state| state.boot.rollback.as_ref().map(|(at, _)| *at), at_deadline).await
}
