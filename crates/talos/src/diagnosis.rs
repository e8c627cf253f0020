//! Why a node is not healthy, in its own words, and whether waiting can cure it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use k8s_openapi::api::core::v1::ContainerStateTerminated;
use slipway_api::{Error, Result};
use slipway_membership::NodeRole;

use crate::TalosConnection;
use crate::logs::is_transient;
use crate::probe::Probe;
use crate::proto::machine::ServiceInfo;
use crate::static_pods::{API_SERVER, NAMESPACE, StaticPod};

/// The kubelet asks Talos for the pods every 20 s, and restarts an old one until then.
const KUBELET_DELAY_SECONDS: i64 = 25;
/// A program that has run for longer than this took its settings.
const START_SECONDS: i64 = 30;
const CRASH_LOOP: usize = 2;
/// From here on, an exit code is a signal's.
const SIGNALLED: i32 = 128;

/// What one wait has seen of a node.
#[derive(Default)]
pub(crate) struct Diagnosis(Mutex<Seen>);

#[derive(Default)]
struct Seen {
    /// Talos logs an error only when it is new, and its log moves fast.
    retry: Option<String>,
    /// The containers of each pod that would not start.
    crashes: BTreeMap<&'static str, BTreeSet<String>>,
}

impl Diagnosis {
    /// The node's last events and log lines, but for those that `said` has. A permanent error means
    /// that waiting is in vain. `role` is the part that it is expected to play by now.
    pub async fn of(&self, probe: &Probe, role: NodeRole, said: &str) -> Result<Option<String>> {
        let Some(connection) = &probe.connection else { return Ok(None) };
        let is_control_plane = role == NodeRole::ControlPlane;
        let mut causes = match probe.check_not_rejected().await {
            Err(cause) if !cause.is_transient() => return Err(cause),
            checked => Vec::from_iter(checked.err().map(|cause| cause.to_string())),
        };
        let services = is_control_plane.then_some("etcd").into_iter().chain(["kubelet"]);
        for service in services.filter_map(|id| probe.service(id)).filter(|it| !it.is_up()) {
            causes.push(self.of_service(service, connection).await?);
        }
        if let Some(name) = probe.machine.name.as_ref().filter(|_| is_control_plane) {
            for pod in connection.static_pods(name).await? {
                causes.extend(self.of_pod(&pod, connection).await?);
            }
        }
        causes.retain(|cause| !said.contains(cause));
        Ok((!causes.is_empty()).then(|| causes.join("; ")))
    }

    pub async fn of_service(
        &self,
        service: &ServiceInfo,
        node: &TalosConnection,
    ) -> Result<String> {
        if service.has_failed() {
            return Err(Error::refused(service.summary()));
        }
        if service.keeps_exiting()
            && let Some(error) = node.service_error(&service.id).await
        {
            let cause = format!("{} exits at every start: {error}", service.id);
            return if is_transient(&error) { Ok(cause) } else { Err(Error::refused(cause)) };
        }
        if service.state != "Preparing" {
            return Ok(service.summary());
        }
        let retry = node.last_retry().await.or_else(|| self.seen().retry.clone());
        self.seen().retry.clone_from(&retry);
        let retry = retry.map(|it| format!(" (Talos last retried after: {it})"));
        Ok(service.summary() + &retry.unwrap_or_default())
    }

    async fn of_pod(&self, pod: &StaticPod, node: &TalosConnection) -> Result<Option<String>> {
        let component = pod.component;
        if !node.has_rendered(pod).await? {
            return Ok(None);
        }
        let problem = pod.problem().filter(|_| pod.status.is_some());
        if pod.lacks_image() {
            return Err(Error::refused(problem.unwrap_or_default()));
        }
        // Only the API server has no probe, and so is ready between two exits.
        if problem.is_none() && component != API_SERVER {
            return Ok(None);
        }
        let exit = pod.last_exit().filter(|exit| is_failed_start(exit));
        let Some((exit, id)) = exit.and_then(|it| Some((it, it.container_id.as_ref()?))) else {
            return Ok(problem);
        };
        let container = format!("{NAMESPACE}/{}:{component}", pod.name);
        let Some(error) = node.container_error(&container, id).await else { return Ok(problem) };
        let mut seen = self.seen();
        let crashes = seen.crashes.entry(component).or_default();
        if !is_transient(&error) {
            crashes.insert(id.clone());
        }
        if crashes.contains(id)
            && crashes.len() >= CRASH_LOOP
            && pod.is_after_change(exit.started_at.as_ref(), KUBELET_DELAY_SECONDS)
        {
            return Err(Error::refused(format!("{component} exits at every start: {error}")));
        }
        Ok(Some(format!("{component} last exited with: {error}")))
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_failed_start(exit: &ContainerStateTerminated) -> bool {
    let times = exit.started_at.as_ref().zip(exit.finished_at.as_ref());
    (1..SIGNALLED).contains(&exit.exit_code)
        && times
            .is_some_and(|(start, end)| end.0.as_second() - start.0.as_second() <= START_SECONDS)
}
