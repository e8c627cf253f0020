//! The services of a configured node, and the table in which it reports them.

pub(crate) mod api_server;
pub(crate) mod apid;
mod config_files;
mod controllers;
pub(crate) mod etcd;
pub(crate) mod extra_args;
mod interceptor;
mod manifest_apply;
pub(crate) mod render;
pub(crate) mod service;

use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::time::{sleep, sleep_until};

use crate::proto::resources::MachineStage;
use crate::state::{Boot, State};
use crate::{Node, kubelet, times};
pub(crate) use service::{Phase, Service};

const POLL: Duration = Duration::from_millis(100);
const RESTART_DELAY: Duration = Duration::from_secs(2);

impl Boot {
    pub(crate) fn is_up(&self, id: &str) -> bool {
        self.services.get(id).is_some_and(Service::is_up)
    }

    pub(crate) fn is_running(&self, id: &str) -> bool {
        self.services.get(id).is_some_and(|service| service.phase == Phase::Running)
    }

    pub(crate) fn required_services(&self) -> &'static [&'static str] {
        let all = &["apid", "machined", "kubelet", "etcd", "trustd"];
        if self.config.is_control_plane() { all } else { &all[..3] }
    }

    pub(crate) fn new_pid(&mut self) -> u32 {
        self.processes_started += 1;
        2000 + self.processes_started
    }
}

/// Runs everything on a configured node. Dropping the future stops it all.
pub(crate) async fn run(node: &Node) -> Result<Infallible> {
    for id in ["containerd", "machined", "udevd"] {
        node.set_up(id);
    }
    render::render(node);
    tokio::select! {
        result = apid::run(node) => result,
        never = sync_time(node) => Ok(never),
        never = roll_back(node) => Ok(never),
        never = render::run(node) => Ok(never),
        never = run_containers(node) => Ok(never),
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
        sleep(POLL).await;
    }
    node.update(|state| state.boot.is_time_synced = true);
    std::future::pending().await
}

async fn run_containers(node: &Node) -> Infallible {
    node.pause(times::MOUNT).await;
    node.update(|state| state.boot.var_mounted = true);
    node.set_up("cri");
    let is_control_plane = node.config().is_control_plane();
    let trustd = async {
        service::wait_for_time(node, "trustd").await;
        node.set_up("trustd");
        std::future::pending().await
    };
    // Boxed, as a debug build would otherwise copy them about on the stack.
    tokio::select! {
        never = Box::pin(kubelet::run(node)) => never,
        never = Box::pin(etcd::run(node)), if is_control_plane => never,
        never = trustd, if is_control_plane => never,
        never = finish_booting(node) => never,
    }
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
