//! The life of a service, with the states and events of Talos's `pkg/system/service_runner.go`.

use std::convert::Infallible;
use std::fmt::Display;
use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::process::Exit;
use crate::proto::diagnostics::ServiceStateEvent;
use crate::proto::machine::{ServiceEvent, ServiceHealth};
use crate::state::{NEVER, Phase, Service, Store};
use crate::{Node, images, resources, times};

const EVENTS_KEPT: usize = 64;
const PULL_ATTEMPTS: u32 = 6;

impl Node {
    /// `change` returns the message of the event that it causes, if any.
    fn change_service(
        &self,
        id: &'static str,
        change: impl FnOnce(&mut Service) -> Option<String>,
    ) {
        let line = self.update(|state| {
            let service = state.boot.services.entry(id).or_default();
            let msg = change(service)?;
            if service.is_up() || service.phase == Phase::Finished {
                state.boot.came_up.insert(id);
            }
            if service.events.len() == EVENTS_KEPT {
                service.events.remove(0);
            }
            let phase = format!("{:?}", service.phase);
            let line = format!("service[{id}]({phase}): {msg}");
            let unknown =
                ServiceHealth { unknown: true, last_change: Some(NEVER), ..Default::default() };
            state.boot.service_events.push(ServiceStateEvent {
                service: id.into(),
                action: service.phase as i32,
                message: msg.clone(),
                health: Some(service.announced.map_or(unknown, |_| service.health())),
            });
            service.events.push(ServiceEvent {
                msg,
                state: phase,
                ts: Some(slipway_lab_clock::now().into()),
            });
            resources::record_versions(state);
            Some(line)
        });
        if let Some(line) = line {
            self.log("machined", &line);
        }
    }

    pub(crate) fn set_phase(&self, id: &'static str, phase: Phase, message: impl Display) {
        self.change_service(id, |service| service.enter(phase, message));
    }

    fn set_health(&self, id: &'static str, check: Result<()>) {
        let healthy = check.is_ok();
        let message = check.err().map(|error| format!("{error:#}")).unwrap_or_default();
        self.change_service(id, |service| {
            let is_news =
                service.set_health(Some(healthy), &message) && service.phase == Phase::Running;
            is_news.then(|| {
                service.announced = Some(healthy);
                match healthy {
                    true => "Health check successful".to_owned(),
                    false => format!("Health check failed: {message}"),
                }
            })
        });
    }

    fn set_running(&self, id: &'static str) -> u32 {
        let pid = self.update(|state| state.boot.new_pid());
        self.change_service(id, |service| {
            service.pid = Some(pid);
            service
                .enter(Phase::Running, format!("Started task {id} (PID {pid}) for container {id}"))
        });
        pid
    }

    /// For a service whose start no client waits on.
    pub(crate) fn set_up(&self, id: &'static str) {
        self.change_service(id, |service| service.health.take().and(None));
        self.set_running(id);
        self.set_health(id, Ok(()));
    }
}

/// Runs a service until it fails, or until `stop` has come and the service is down.
pub(crate) async fn run(
    node: &Node,
    id: &'static str,
    life: impl Future<Output = Result<Infallible>>,
    stop: impl Future<Output = ()>,
) {
    node.change_service(id, |service| {
        (service.pid, service.pull_error) = (None, None);
        service.enter(Phase::Starting, "Starting service")
    });
    tokio::select! {
        Err(error) = life => {
            node.set_phase(id, Phase::Failed, format!("Failed to run pre stage: {error:#}"));
            return node.warn(format!("{id}: {error:#}"));
        }
        () = stop => {}
    }
    let (phase, pid, pull_error) = node.read(|state| {
        let service = &state.boot.services[id];
        (service.phase, service.pid, service.pull_error.clone())
    });
    if let Some(pid) = pid {
        let message = match phase {
            Phase::Running => format!("Sending SIGTERM to task {id} (PID {pid}, container {id})"),
            _ => "Aborting restart sequence".to_owned(),
        };
        node.set_phase(id, Phase::Stopping, message);
        node.pause(times::SERVICE_STOP).await;
        node.set_phase(id, Phase::Finished, "Service finished successfully");
    } else if phase == Phase::Preparing {
        let errors: Vec<&str> =
            pull_error.as_deref().into_iter().chain(["context canceled"]).collect();
        node.set_phase(id, Phase::Failed, format!("Failed to run pre stage: {}", listed(&errors)));
    } else {
        node.set_phase(id, Phase::Failed, "Condition failed: context canceled");
    }
    node.pause(times::MOMENT).await;
}

/// Takes a service through its conditions and the pull of its image.
pub(crate) async fn prepare(
    node: &Node,
    id: &'static str,
    conditions: &str,
    image: &str,
) -> Result<()> {
    node.set_phase(id, Phase::Waiting, format!("Waiting for {conditions}"));
    node.pause(times::MOMENT).await;
    wait_for_time(node, id).await;
    node.set_phase(id, Phase::Preparing, "Running pre state");
    let mut attempts = 1;
    while let Err(error) = images::pull(node, Store::System, image).await {
        let error = error.to_string();
        if attempts == PULL_ATTEMPTS {
            return Err(anyhow!(listed(&[&error])));
        } else if attempts == 1 {
            node.log("machined", &format!("retrying error: {error}"));
        }
        node.change_service(id, |service| service.pull_error.replace(error).and(None));
        node.pause(times::PULL_RETRIES / PULL_ATTEMPTS).await;
        attempts += 1;
    }
    Ok(())
}

pub(crate) async fn wait_for_time(node: &Node, id: &'static str) {
    if !node.read(|state| state.boot.is_time_synced) {
        node.set_phase(id, Phase::Waiting, "Waiting for time sync");
        node.until(|state| state.boot.is_time_synced).await;
    }
}

/// As Talos's retry loops end.
fn listed(errors: &[&str]) -> String {
    format!("{} error(s) occurred:\n\t{}", errors.len(), errors.join("\n\t"))
}

/// Starts `task` again whenever it exits. The checks keep their own pace, whatever the task does.
pub(crate) async fn supervise<T: Future<Output = Result<Exit>>, C: Future<Output = Result<()>>>(
    node: &Node,
    id: &'static str,
    task: impl Fn(u32) -> T,
    [first_check, period]: [Duration; 2],
    check: impl Fn() -> C,
) -> Result<Infallible> {
    node.change_service(id, |service| {
        service.set_health(None, "Unknown");
        service.enter(Phase::Preparing, "Creating service runner")
    });
    node.pause(times::MOMENT).await;
    let checking = async {
        node.pause(first_check).await;
        loop {
            node.set_health(id, check().await);
            node.pause(period).await;
        }
    };
    let restarting = async {
        let mut has_failed = false;
        loop {
            let Exit { code, last_line } = task(node.set_running(id)).await?;
            let message = format!(
                "Error running Containerd({id}), going to restart forever: \
                 task {id:?} failed: exit code {code} (last log {last_line:?})"
            );
            node.set_phase(id, Phase::Waiting, &message);
            if !std::mem::replace(&mut has_failed, true) {
                node.note(message);
            }
            node.pause(times::SERVICE_RESTART).await;
        }
    };
    tokio::select! {
        biased;
        never = checking => never,
        result = restarting => result,
    }
}
