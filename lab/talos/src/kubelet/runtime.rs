//! Runs the static pods' containers. The API server's is a real program. So are the others', unless
//! the lab saves their cost; then those only judge their flags.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::Result;

use crate::control_plane::{api_server, components};
use crate::logs::Log;
use crate::process::{self, Exit};
use crate::release::image_minor;
use crate::services::extra_args;
use crate::state::{Container, KUBELET, Pod, Sandbox, State, Store};
use crate::static_pods::{NAMESPACE, StaticPod};
use crate::{Node, images, times};

pub(super) async fn run(node: &Node) -> Infallible {
    tokio::select! {
        never = follow_kubelet(node, StaticPod::ApiServer) => never,
        never = follow_kubelet(node, StaticPod::ControllerManager) => never,
        never = follow_kubelet(node, StaticPod::Scheduler) => never,
    }
}

async fn follow_kubelet(node: &Node, kind: StaticPod) -> Infallible {
    let admitted = |state: &State| state.boot.kubelet.admitted.get(&kind).cloned();
    loop {
        node.until(|state| admitted(state).is_some()).await;
        let Some(pod) = node.read(admitted) else { continue };
        let replaced = async {
            node.until(|state| admitted(state).is_none_or(|now| now.uid != pod.uid)).await;
            node.pause(times::CONTAINER_STOP).await;
        };
        tokio::select! {
            never = keep_running(node, &pod) => match never {},
            () = replaced => {}
        }
        node.update_pods(|kubelet| kubelet.sandboxes.remove(&kind));
    }
}

async fn keep_running(node: &Node, pod: &Arc<Pod>) -> Infallible {
    let (kind, image) = (pod.manifest.kind, pod.manifest.image());
    let sandbox = Sandbox {
        pod: pod.clone(),
        id: new_id(),
        pid: node.update(|state| state.boot.new_pid()),
        created: slipway_lab_clock::now(),
        waiting: None,
        containers: Vec::new(),
    };
    node.update_pods(|kubelet| kubelet.sandboxes.insert(kind, sandbox));
    let hold_back = |reason, message: String| {
        node.log(KUBELET, &format!("Error syncing pod {}: {reason}: {message}", pod.id()));
        update(node, pod, |sandbox| sandbox.waiting = Some((reason, message)));
    };
    let (mut back_off, mut has_exited) = (times::FIRST_BACK_OFF, false);
    loop {
        node.until(|state| state.boot.kubelet.live.is_some()).await;
        node.pause(times::CONTAINER_START).await;
        match images::pull(node, Store::Pods, &image).await {
            Err(error) => hold_back("ErrImagePull", error.to_string()),
            Ok(()) => {
                let exit = run_container(node, pod).await;
                // The first restart is not held back.
                if !std::mem::replace(&mut has_exited, true) {
                    let message = format!("{}: {}", kind.name(), exit.last_line);
                    // That follows every long restart of an API server.
                    match message.to_lowercase().contains("leaderelection lost") {
                        true => node.note(message),
                        false => node.warn(message),
                    }
                    continue;
                }
                let message = format!(
                    "back-off {} restarting failed container={} pod={}_{}({})",
                    humantime::format_duration(back_off),
                    kind.name(),
                    pod.name,
                    NAMESPACE,
                    pod.uid
                );
                hold_back("CrashLoopBackOff", message);
            }
        }
        node.pause(back_off).await;
        back_off = times::LONGEST_BACK_OFF.min(back_off * 2);
    }
}

async fn run_container(node: &Node, pod: &Pod) -> Exit {
    let attempt = next_attempt(node, pod);
    let log = node.container_log(pod, attempt);
    log.append("");
    if let Some(old) = attempt.checked_sub(2) {
        std::fs::remove_file(node.container_log(pod, old).path).ok();
    }
    let started = slipway_lab_clock::now();
    let has_no_probe = pod.manifest.kind == StaticPod::ApiServer;
    let container = Container {
        id: new_id(),
        pid: node.update(|state| state.boot.new_pid()),
        attempt,
        started,
        has_passed_startup: has_no_probe,
        ready_since: has_no_probe.then_some(started),
        exit: None,
    };
    update(node, pod, |sandbox| {
        sandbox.waiting = None;
        sandbox.containers.retain(|old| old.attempt + 1 == attempt);
        sandbox.containers.push(container);
    });
    let exit = run_program(node, pod, &log).await.unwrap_or_else(|error| {
        let output = format!("{error:#}");
        log.append(&output);
        Exit::refused(&output)
    });
    update_container(node, pod, |container| {
        container.exit = Some((exit.code, slipway_lab_clock::now()))
    });
    exit
}

async fn run_program(node: &Node, pod: &Pod, log: &Log) -> Result<Exit> {
    let (manifest, kind) = (&pod.manifest, pod.manifest.kind);
    let program = node.site.tools.kubernetes(&manifest.image())?.1.join(kind.name());
    let (passed, judged) = match kind {
        StaticPod::ApiServer => extra_args::split(node, &manifest.extra_args),
        _ => (Vec::new(), manifest.extra_args.clone()),
    };
    if let Some(output) = process::judge(&program, &judged).await? {
        node.pause(times::REFUSAL).await;
        log.append(&output);
        return Ok(Exit::refused(&output));
    }
    if kind == StaticPod::ApiServer {
        return api_server::run(node, manifest, &program, &passed, log).await;
    }
    let is_real = node.site.inventory().runs_controllers;
    tokio::select! {
        exit = components::run(node, manifest, &program, log), if is_real => exit,
        never = pass_probes(node, pod, log) => match never {},
    }
}

async fn pass_probes(node: &Node, pod: &Pod, log: &Log) -> Infallible {
    node.pause(times::STARTUP_PROBE).await;
    update_container(node, pod, |container| container.has_passed_startup = true);
    if pod.manifest.kind == StaticPod::Scheduler {
        fill_caches(node, pod, log).await;
    }
    update_container(node, pod, |container| container.ready_since = Some(slipway_lab_clock::now()));
    std::future::pending().await
}

/// The scheduler is ready once it has listed all that it watches. KubePrism may give it any API
/// server, and the lab takes the worst: one of an older minor, which lacks some of those types.
async fn fill_caches(node: &Node, pod: &Pod, log: &Log) {
    let own = image_minor(&pod.manifest.image());
    let is_older = |state: &State| {
        let api_server = state.boot.kubelet.sandboxes.get(&StaticPod::ApiServer);
        state.serves_kubernetes()
            && api_server.is_some_and(|it| image_minor(&it.pod.manifest.image()) < own)
    };
    loop {
        let has_kube_prism = node.config().machine.features.kube_prism.enabled == Some(true);
        let mut reachable = node.known_control_planes();
        reachable.retain(|other| has_kube_prism || other == node);
        if reachable.iter().any(|other| other.read(is_older)) {
            log.append(
                "\"Failed to watch\" err=\"failed to list *v1.ResourceSlice: the server could not \
                 find the requested resource (get resourceslices.resource.k8s.io)\"",
            );
        } else if reachable.iter().any(Node::serves_kubernetes) {
            return;
        }
        node.pause(times::STARTUP_PROBE).await;
    }
}

/// The logs keep the count over a reboot.
fn next_attempt(node: &Node, pod: &Pod) -> u32 {
    let logs = node.path(&pod.log_folder()).read_dir().into_iter().flatten().flatten();
    let attempts = logs.filter_map(|log| log.path().file_stem()?.to_str()?.parse::<u32>().ok());
    attempts.max().map_or(0, |latest| latest + 1)
}

fn update(node: &Node, pod: &Pod, change: impl FnOnce(&mut Sandbox)) {
    node.update_pods(|kubelet| kubelet.sandboxes.get_mut(&pod.manifest.kind).map(change));
}

fn update_container(node: &Node, pod: &Pod, change: impl FnOnce(&mut Container)) {
    update(node, pod, |sandbox| sandbox.containers.last_mut().map_or((), change));
}

fn new_id() -> String {
    hex::encode(rand::random::<[u8; 32]>())
}
