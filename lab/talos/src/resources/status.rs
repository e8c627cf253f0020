//! A machine's readiness, as Talos's `pkg/controllers/runtime/machine_status.go` judges it.

use serde_json::{Value, json};

use super::{Item, item};
use crate::proto::node::{DiagnosticSpec, ServiceSpec, TimeStatusSpec};
use crate::proto::resources::{
    MachineStage, MachineStatusSpec, MachineStatusStatus, UnmetCondition,
};
use crate::state::{Boot, Phase, State};

pub(crate) fn machine_status_spec(state: &State) -> MachineStatusSpec {
    let stage = state.boot.stage;
    let is_checked = matches!(stage, MachineStage::Booting | MachineStage::Running);
    let unmet = if is_checked { unmet_conditions(state) } else { Vec::new() };
    let status = MachineStatusStatus { ready: unmet.is_empty(), unmet_conditions: unmet };
    MachineStatusSpec { stage: stage.into(), status: Some(status) }
}

pub(super) fn machine_status(state: &State) -> Vec<Item> {
    let (stage, spec) = (state.boot.stage, machine_status_spec(state));
    let unmet = spec.status.clone().unwrap_or_default().unmet_conditions;
    let listed: Vec<_> =
        unmet.iter().map(|it| json!({"name": it.name, "reason": it.reason})).collect();
    let yaml = json!({
        "stage": format!("{stage:?}").to_lowercase(),
        "status": {"ready": unmet.is_empty(), "unmetConditions": listed},
    });
    vec![item("machine", &spec, yaml)]
}

fn unmet_conditions(state: &State) -> Vec<UnmetCondition> {
    let (boot, name) = (&state.boot, state.nodename());
    let time = if boot.is_time_synced { "" } else { "time is not synced" };
    let pods = boot.kubelet.reported.iter();
    let pods: Vec<_> =
        pods.filter_map(|(id, pod)| Some(format!("{id} {}", pod_problem(pod)?))).collect();
    let node = match &boot.kubernetes_node {
        _ if boot.config.machine.kubelet.skip_node_registration == Some(true) => String::new(),
        None => format!("node {name:?} status is not available yet"),
        Some(node) if !node.node_ready => format!("node {name:?} is not ready"),
        Some(_) => String::new(),
    };
    [
        ("time", time.to_owned()),
        ("services", service_problems(boot).join(", ")),
        ("staticPods", pods.join(", ")),
        ("nodeReady", node),
    ]
    .into_iter()
    .filter(|(_, reason)| !reason.is_empty())
    .map(|(name, reason)| UnmetCondition { name: name.into(), reason })
    .collect()
}

/// A running service of unknown health is no problem.
fn service_problems(boot: &Boot) -> Vec<String> {
    let unhealthy = boot.services.iter().filter(|(_, service)| service.announced == Some(false));
    let absent = boot.required_services().iter().filter(|id| !boot.is_running(id));
    let unhealthy = unhealthy.map(|(id, _)| format!("{id} not healthy"));
    unhealthy.chain(absent.map(|id| format!("{id} not running"))).collect()
}

fn pod_problem(status: &Value) -> Option<&'static str> {
    if status["phase"] == "Pending" {
        return Some("pending");
    }
    (status["containerStatuses"][0]["ready"] != true).then_some("not ready")
}

pub(super) fn services(state: &State) -> Vec<Item> {
    let running = state.boot.services.iter().filter(|(_, service)| service.phase == Phase::Running);
    let items = running.map(|(id, service)| {
        let (healthy, unknown) = (service.announced == Some(true), service.announced.is_none());
        let yaml = json!({"running": true, "healthy": healthy, "unknown": unknown});
        item(id, &ServiceSpec { running: true, healthy, unknown }, yaml)
    });
    items.collect()
}

/// Of Talos's checks, only that of the kubelet's serving certificate.
pub(super) fn diagnostics(state: &State) -> Vec<Item> {
    let kubelet = state.boot.kubelet.live.as_ref();
    Vec::from_iter(kubelet.filter(|it| it.awaits_certificate).map(|_| {
        let message = "kubelet server certificate rotation is enabled, but CSR is not approved";
        item(
            "kubelet-csr",
            &DiagnosticSpec { message: message.into() },
            json!({"message": message}),
        )
    }))
}

pub(super) fn time(state: &State) -> Vec<Item> {
    let (synced, sync_disabled) = (state.boot.is_time_synced, state.is_time_sync_disabled());
    let yaml = json!({"synced": synced, "epoch": 0, "syncDisabled": sync_disabled});
    vec![item("node", &TimeStatusSpec { synced, sync_disabled }, yaml)]
}
