//! The services of a configured node, and the table in which it reports them.

pub(crate) mod api_server;
pub(crate) mod apid;
mod controllers;
pub(crate) mod etcd;
mod extra_args;
mod interceptor;
mod kubelet;
mod manifest_apply;
mod node_object;
mod pods;

use std::convert::Infallible;
use std::fmt::Display;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tokio::time::{sleep, sleep_until};

use crate::Node;
use crate::proto::machine::{ServiceEvent, ServiceEvents, ServiceHealth, ServiceInfo};
use crate::proto::resources::MachineStage;
use crate::state::Boot;

/// How long the API answers before /var is mounted and the container runtime is up.
const MOUNT_TIME: Duration = Duration::from_millis(200);
const POLL: Duration = Duration::from_millis(100);
const RESTART_DELAY: Duration = Duration::from_secs(2);
const EVENTS_KEPT: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Waiting,
    Preparing,
    Running,
    Finished,
    Failed,
}

#[derive(Default)]
pub(crate) struct Service {
    pub phase: Phase,
    health: Option<ServiceHealth>,
    events: Vec<ServiceEvent>,
}

impl Service {
    pub fn is_up(&self) -> bool {
        self.phase == Phase::Running && self.health.as_ref().is_some_and(|health| health.healthy)
    }

    pub fn describe(&self, id: &str) -> ServiceInfo {
        let unknown = || ServiceHealth { unknown: true, ..ServiceHealth::default() };
        ServiceInfo {
            id: id.to_owned(),
            state: format!("{:?}", self.phase),
            events: Some(ServiceEvents { events: self.events.clone() }),
            health: Some(self.health.clone().unwrap_or_else(unknown)),
        }
    }

    fn record(&mut self, msg: String) {
        if self.events.len() == EVENTS_KEPT {
            self.events.remove(0);
        }
        let state = format!("{:?}", self.phase);
        self.events.push(ServiceEvent { msg, state, ts: Some(SystemTime::now().into()) });
    }
}

impl Boot {
    pub(crate) fn is_up(&self, id: &str) -> bool {
        self.services.get(id).is_some_and(Service::is_up)
    }

    pub(crate) fn required_services(&self) -> &'static [&'static str] {
        let all = &["apid", "machined", "kubelet", "etcd", "trustd"];
        if self.config.is_control_plane() { all } else { &all[..3] }
    }
}

impl Node {
    fn set_phase(&self, id: &'static str, phase: Phase, message: impl Display) {
        self.update(|state| {
            let service = state.boot.services.entry(id).or_default();
            (service.phase, service.health) = (phase, None);
            service.record(format!("{message:#}"));
        });
    }

    fn set_health(&self, id: &'static str, check: Result<()>) {
        let healthy = check.is_ok();
        let last_message = check.err().map(|error| format!("{error:#}")).unwrap_or_default();
        self.update(|state| {
            let service = state.boot.services.entry(id).or_default();
            if service.health.as_ref().is_none_or(|health| health.healthy != healthy) {
                service.record(match healthy {
                    true => "Health check successful".to_owned(),
                    false => format!("Health check failed: {last_message}"),
                });
                let last_change = Some(SystemTime::now().into());
                service.health =
                    Some(ServiceHealth { unknown: false, healthy, last_message, last_change });
            }
        });
    }

    fn set_up(&self, id: &'static str) {
        self.set_phase(id, Phase::Running, format!("Started task {id}"));
        self.set_health(id, Ok(()));
    }

    fn set_failed(&self, id: &'static str, error: &anyhow::Error) {
        self.set_phase(id, Phase::Failed, format!("Failed to run pre stage: {error:#}"));
        self.warn(format!("{id}: {error:#}"));
    }
}

/// Runs everything on a configured node. Dropping the future stops it all.
pub(crate) async fn run(node: &Node) -> Result<Infallible> {
    for id in ["containerd", "machined", "udevd"] {
        node.set_up(id);
    }
    tokio::select! {
        result = apid::run(node) => result,
        never = roll_back(node) => Ok(never),
        never = run_containers(node) => Ok(never),
    }
}

async fn run_containers(node: &Node) -> Infallible {
    sleep(MOUNT_TIME).await;
    node.update(|state| state.boot.var_mounted = true);
    node.set_up("cri");
    let is_control_plane = node.config().is_control_plane();
    if is_control_plane {
        node.set_up("trustd");
    }
    tokio::select! {
        never = kubelet::run(node) => never,
        never = etcd::run(node), if is_control_plane => never,
        never = api_server::run(node), if is_control_plane => never,
        never = finish_booting(node) => never,
    }
}

/// A control plane stays in the booting stage until it is in an etcd cluster.
async fn finish_booting(node: &Node) -> Infallible {
    node.until(|state| state.boot.required_services().iter().all(|id| state.boot.is_up(id))).await;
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
