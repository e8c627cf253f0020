//! The control plane's pods: what Talos wants, and what the kubelet has made of it.

use k8s_openapi::api::core::v1::{
    Container, ContainerStateTerminated, ContainerStatus, Pod, PodStatus,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::de::DeserializeOwned;
use slipway_api::{Error, Result};
use slipway_version::Version;

use crate::TalosConnection;
use crate::proto::static_pods::{StaticPodSpec, StaticPodStatusSpec};
use crate::resources::json_object;

pub(crate) const API_SERVER: &str = "kube-apiserver";
pub(crate) const NAMESPACE: &str = "kube-system";
const CONFIG_VERSION: &str = "talos.dev/config-version";
/// Each pod, and the kind of resource that it is rendered from.
const COMPONENTS: [(&str, &str); 3] = [
    (API_SERVER, "APIServerConfigs.kubernetes"),
    ("kube-controller-manager", "ControllerManagerConfigs.kubernetes"),
    ("kube-scheduler", "SchedulerConfigs.kubernetes"),
];

pub(crate) struct StaticPod {
    /// Such as `kube-scheduler`.
    pub component: &'static str,
    /// With the Node's name, as the kubelet and Kubernetes have it.
    pub name: String,
    wanted: Pod,
    /// When Talos last changed the pod, in seconds on the node's clock. `None` if it has not since
    /// it made it: Talos makes the same pod anew when etcd restarts, and the kubelet may not notice.
    pub changed_at: Option<i64>,
    created_at: i64,
    /// Talos has none while the kubelet starts, or lacks a serving certificate.
    pub status: Option<PodStatus>,
}

impl TalosConnection {
    /// The enabled ones of the three. There are none until etcd is healthy.
    pub(crate) async fn static_pods(&self, node_name: &str) -> Result<Vec<StaticPod>> {
        let (wanted, statuses) = tokio::try_join!(
            self.list::<StaticPodSpec>("k8s", "StaticPods.kubernetes"),
            self.list::<StaticPodStatusSpec>("k8s", "StaticPodStatuses.kubernetes"),
        )?;
        let mut pods = Vec::new();
        for (metadata, spec) in wanted {
            let Some((component, _)) = COMPONENTS.iter().find(|(id, _)| *id == metadata.id) else {
                continue;
            };
            let name = format!("{component}-{node_name}");
            let status = statuses.iter().find(|(it, _)| it.id == format!("{NAMESPACE}/{name}"));
            pods.push(StaticPod {
                component,
                name,
                wanted: parse(spec.pod)?,
                changed_at: metadata
                    .updated
                    .filter(|_| metadata.version != "1")
                    .map(|it| it.seconds),
                created_at: metadata.created.unwrap_or_default().seconds,
                status: status.map(|(_, it)| parse(it.pod_status.clone())).transpose()?,
            });
        }
        Ok(pods)
    }

    /// Changes whenever a pod that Talos wants does.
    pub(crate) async fn static_pod_versions(&self) -> Result<Vec<String>> {
        let pods = self.list::<()>("k8s", "StaticPods.kubernetes").await?.into_iter();
        let own = pods.filter(|(it, ())| COMPONENTS.iter().any(|(id, _)| *id == it.id));
        Ok(own.map(|(it, ())| format!("{}@{}", it.id, it.version)).collect())
    }

    /// Whether Talos has rendered the pod from the settings in force. It keeps the old pod when it
    /// rejects them.
    pub(crate) async fn has_rendered(&self, pod: &StaticPod) -> Result<bool> {
        let kinds = COMPONENTS.iter().filter(|(id, _)| *id == pod.component);
        let rendered = pod.wanted.metadata.annotations.iter().find_map(|it| it.get(CONFIG_VERSION));
        for (_, kind) in kinds {
            let settings = self.list::<()>("controlplane", kind).await?;
            // From Talos 1.14 on there are two, and the pod is made from the final one.
            let source = settings.iter().max_by_key(|(it, ())| it.id.starts_with("final-"));
            if source.is_some_and(|(it, ())| Some(&it.version) == rendered) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl StaticPod {
    /// Takes the status from the pod's mirror in Kubernetes, if that is of this very pod.
    pub(crate) fn adopt_mirror(&mut self, mirror: Pod) {
        let mirrored = mirror.metadata.annotations.unwrap_or_default();
        let mut wanted = self.wanted.metadata.annotations.iter().flatten();
        if wanted.all(|(key, value)| mirrored.get(key) == Some(value)) {
            // The versions start again at each boot, so the last boot's mirror can match.
            self.changed_at = self.changed_at.or(Some(self.created_at));
            self.status = mirror.status;
        }
    }

    /// Why it does not run as Talos wants it, if it does not.
    pub(crate) fn problem(&self) -> Option<String> {
        let state = self.container().and_then(|it| it.state.as_ref());
        let running = state.and_then(|it| it.running.as_ref());
        let problem = match (running, state.and_then(|it| it.waiting.as_ref())) {
            (Some(running), _) if !self.is_after_change(running.started_at.as_ref(), 0) => {
                "still runs its old settings".into()
            }
            (Some(_), _) if self.container().is_some_and(|it| it.ready) => return None,
            (Some(_), _) => "is not ready".into(),
            (None, Some(waiting)) => {
                let said = [&waiting.reason, &waiting.message].into_iter().flatten();
                format!("is waiting: {}", Vec::from_iter(said.map(String::as_str)).join(": "))
            }
            (None, None) => "is not running".to_owned(),
        };
        Some(format!("{} {problem}", self.component))
    }

    /// Whether it runs its new settings and has passed its startup probe, but is not ready.
    pub(crate) fn has_started_unready(&self) -> bool {
        self.container().is_some_and(|container| {
            let running = container.state.as_ref().and_then(|it| it.running.as_ref());
            running.is_some_and(|it| self.is_after_change(it.started_at.as_ref(), 0))
                && container.started == Some(true)
                && !container.ready
        })
    }

    /// Whether the wanted image does not exist, which no further pull will change.
    pub(crate) fn lacks_image(&self) -> bool {
        let wanted = self.wanted_container().and_then(|it| it.image.as_ref());
        let container = self.container().filter(|it| Some(&it.image) == wanted);
        container.and_then(|it| it.state.as_ref()?.waiting.as_ref()).is_some_and(|waiting| {
            match waiting.reason.as_deref() {
                Some("InvalidImageName") => true,
                Some("ErrImagePull" | "ImagePullBackOff") => {
                    waiting.message.as_ref().is_some_and(|it| it.contains(": not found"))
                }
                _ => false,
            }
        })
    }

    /// The last exit of a container that started after the change.
    pub(crate) fn last_exit(&self) -> Option<&ContainerStateTerminated> {
        let container = self.container()?;
        let mut states = [&container.state, &container.last_state].into_iter().flatten();
        let exit = states.find_map(|state| state.terminated.as_ref())?;
        self.is_after_change(exit.started_at.as_ref(), 0).then_some(exit)
    }

    pub(crate) fn is_after_change(&self, time: Option<&Time>, by_seconds: i64) -> bool {
        self.changed_at
            .is_none_or(|changed| time.is_some_and(|it| it.0.as_second() >= changed + by_seconds))
    }

    pub(crate) fn container_id(&self) -> Option<&str> {
        self.container()?.container_id.as_deref()
    }

    /// The version in the wanted image's tag.
    pub(crate) fn version(&self) -> Option<Version> {
        let image = self.wanted_container()?.image.as_ref()?;
        Version::of(image.split('@').next()?.rsplit_once(':')?.1)
    }

    pub(crate) fn flag(&self, name: &str) -> Option<&str> {
        let mut command = self.wanted_container()?.command.iter().flatten();
        command.find_map(|it| it.strip_prefix("--")?.strip_prefix(name)?.strip_prefix('='))
    }

    fn wanted_container(&self) -> Option<&Container> {
        self.wanted.spec.as_ref()?.containers.first()
    }

    fn container(&self) -> Option<&ContainerStatus> {
        self.status.as_ref()?.container_statuses.as_ref()?.first()
    }
}

fn parse<T: DeserializeOwned>(object: Option<prost_types::Struct>) -> Result<T> {
    serde_json::from_value(json_object(object.unwrap_or_default())).map_err(|cause| {
        Error::refused(format!("the node reported a malformed static pod: {cause}"))
    })
}
