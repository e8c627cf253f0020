//! A simulated kubelet, and the container runtime under it.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::node_object::text;
use crate::process::{self, Exit};
use crate::services::service;
use crate::state::{KUBELET, Live, Phase, Pod, State};
use crate::{Node, times};

mod lease;
mod mirrors;
mod node_sync;
mod runtime;

const CONDITIONS: &str = "volumes /var/lib, /var/lib/kubelet, /var/log, /var/log/audit, \
    /var/log/containers, /var/log/pods, /var/lib/kubelet/seccomp, \
    /var/lib/kubelet/seccomp/profiles, /var/log/audit/kube, /var/mnt to be mounted, \
    service \"cri\" to be \"up\", time sync, network";

impl Node {
    /// Stops the kubelet and the pods, for the rest of this boot.
    pub(crate) fn dismiss_kubelet(&self) {
        self.update_pods(|kubelet| {
            kubelet.is_dismissed = true;
            kubelet.admitted.clear();
        });
    }
}

pub(crate) async fn run(node: &Node) -> Infallible {
    tokio::select! {
        never = follow_spec(node) => never,
        never = node_sync::run(node) => never,
        never = runtime::run(node) => never,
        never = report_pods(node), if node.config().is_control_plane() => never,
    }
}

async fn follow_spec(node: &Node) -> Infallible {
    let inputs = |state: &State| {
        let (rendered, kubelet) = (&state.boot.rendered, &state.boot.kubelet);
        let is_wanted = rendered.kubelet.version > 0 && !kubelet.is_dismissed;
        let versions = [rendered.kubelet.version, rendered.kubelet_secrets.version];
        is_wanted.then_some((versions, kubelet.restarts_requested))
    };
    loop {
        let current = node.read(inputs);
        let changed = || async {
            node.until(|state| inputs(state) != current).await;
            node.update(|state| state.boot.kubelet.live = None);
        };
        if current.is_some() {
            service::run(node, KUBELET, serve(node), changed()).await;
        }
        changed().await;
    }
}

async fn serve(node: &Node) -> Result<Infallible> {
    let (spec, extra_args) = node.read(|state| {
        let rendered = &state.boot.rendered;
        (rendered.kubelet.spec.clone(), rendered.kubelet_extra_args.clone())
    });
    let [image, nodename] = ["image", "expectedNodename"].map(|key| text(&spec[key]));
    service::prepare(node, KUBELET, CONDITIONS, image).await?;
    let refusal =
        process::judge(&node.site.tools.kubernetes(image)?.1.join(KUBELET), &extra_args).await?;
    if let Some(output) = &refusal {
        node.warn(format!("{KUBELET}: {}", Exit::refused(output).last_line));
    }
    let awaits_certificate = spec["config"]["serverTLSBootstrap"] == true
        || extra_args.iter().any(|flag| flag == "--rotate-server-certificates=true");
    let refusal = &refusal;
    let task = |pid| async move {
        if let Some(output) = refusal {
            node.pause(times::REFUSAL).await;
            node.log(KUBELET, output);
            return Ok(Exit::refused(output));
        }
        let live = Live { pid, image: image.into(), nodename: nodename.into(), awaits_certificate };
        match work(node, live).await {}
    };
    let check = || async {
        ensure!(
            node.read(|state| state.boot.kubelet.live.is_some()),
            "Get \"http://127.0.0.1:10248/healthz\": \
             dial tcp 127.0.0.1:10248: connect: connection refused"
        );
        Ok(())
    };
    let checks = [times::KUBELET_FIRST_CHECK, times::KUBELET_CHECK_PERIOD];
    service::supervise(node, KUBELET, task, checks, check).await
}

async fn work(node: &Node, live: Live) -> Infallible {
    let has_started = node.read(|state| state.boot.kubelet.has_started);
    node.pause(if has_started { times::KUBELET_RESTART } else { times::KUBELET_FIRST_START }).await;
    node.log(KUBELET, &format!("Started kubelet {} as {}", live.image, live.nodename));
    node.update(|state| {
        (state.boot.kubelet.live, state.boot.kubelet.has_started) = (Some(live.clone()), true);
    });
    loop {
        let wanted = node.read(|state| state.boot.rendered.static_pods.clone());
        let pods = wanted.iter().map(|(kind, it)| (*kind, Arc::new(Pod::new(it, &live.nodename))));
        node.update_pods(|kubelet| {
            if !kubelet.is_dismissed {
                kubelet.admitted = pods.collect();
            }
        });
        node.until(|state| state.boot.rendered.static_pods != wanted).await;
        node.pause(times::KUBELET_DELAY).await;
    }
}

/// Talos's own view of the pods: asked for now and then, and dropped while the service is down.
async fn report_pods(node: &Node) -> Infallible {
    let is_running = |state: &State| {
        state.boot.services.get(KUBELET).is_some_and(|it| it.phase == Phase::Running)
    };
    let forget = |_| async { node.update_resources(|state| state.boot.kubelet.reported.clear()) };
    let ask = async {
        loop {
            node.pause(times::POD_STATUS_PERIOD).await;
            let Some(live) = node.read(|state| state.boot.kubelet.live.clone()) else { continue };
            if live.awaits_certificate {
                let error = "error refreshing pod status: error fetching pod status: \
                     Get \"https://127.0.0.1:10250/pods/?timeout=30s\": \
                     remote error: tls: internal error";
                node.log_controller_failure("k8s.KubeletStaticPodController", error);
                continue;
            }
            let statuses = node.read(|State { boot, .. }| {
                let pods = boot.kubelet.admitted.values();
                let statuses = pods.map(|pod| (pod.id(), boot.kubelet.status_of(pod))).collect();
                Some(statuses).filter(|statuses| *statuses != boot.kubelet.reported)
            });
            if let Some(statuses) = statuses {
                node.update_resources(|state| state.boot.kubelet.reported = statuses);
            }
        }
    };
    tokio::select! {
        never = node.follow(is_running, forget) => never,
        never = ask => never,
    }
}
