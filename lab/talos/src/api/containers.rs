//! Containers and Logs, and the calls that pull an image or restart a service.

use std::fs;

use tonic::Status;

use super::call::{not_simulated, unknown};
use crate::logs::{self, Log};
use crate::proto::common::{Data, Empty};
use crate::proto::diagnostics::LogsRequest;
use crate::proto::diagnostics::logs_request::Driver;
use crate::proto::machine::image_pull_request::Namespace;
use crate::proto::machine::{ImagePullRequest, ServiceRestartRequest};
use crate::proto::node::{ContainerInfo, Containers, ContainersRequest, Follow, ServiceRestart};
use crate::state::{Container, KUBELET, Sandbox, Store};
use crate::{Node, images, installer};

const SYSTEM: &str = "system";
const PODS: &str = "k8s.io";
const CHUNK: usize = 1024;

pub(super) fn list(node: &Node, request: &ContainersRequest) -> Result<Containers, Status> {
    let mut containers = if (request.driver(), &*request.namespace) == (Driver::Containerd, SYSTEM)
    {
        // etcd and the kubelet are in the other containerd, and so are not listed.
        let running = ["apid", "trustd"].into_iter().filter(|id| node.read(|it| it.boot.is_up(id)));
        let describe = |id: &str| ContainerInfo {
            id: id.into(),
            internal_id: id.into(),
            pod_id: id.into(),
            name: id.into(),
            status: "RUNNING".into(),
            ..ContainerInfo::default()
        };
        running.map(describe).collect()
    } else {
        require_cri(request.driver(), &request.namespace)?;
        node.read(|state| Vec::from_iter(state.boot.kubelet.sandboxes.values().flat_map(describe)))
    };
    for container in &mut containers {
        container.namespace.clone_from(&request.namespace);
    }
    Ok(Containers { metadata: None, containers })
}

fn require_cri(driver: Driver, namespace: &str) -> Result<(), Status> {
    match (driver, namespace) {
        (Driver::Cri, PODS) => Ok(()),
        (Driver::Cri, _) => {
            Err(Status::unknown("CRI inspector is supported only for K8s namespace"))
        }
        (Driver::Containerd, _) => Err(not_simulated("pods through the containerd driver")),
    }
}

fn describe(sandbox: &Sandbox) -> Vec<ContainerInfo> {
    let (pod, name) = (&sandbox.pod, sandbox.pod.manifest.kind.name());
    let own = ContainerInfo {
        id: pod.id(),
        internal_id: sandbox.id.clone(),
        uid: pod.uid.clone(),
        pod_id: pod.id(),
        name: pod.id(),
        image: "pause:3.10".into(),
        pid: sandbox.pid,
        status: "SANDBOX_READY".into(),
        ..ContainerInfo::default()
    };
    let containers = sandbox.containers.iter().map(|container| {
        let (pid, state) =
            if container.exit.is_some() { (0, "EXITED") } else { (container.pid, "RUNNING") };
        ContainerInfo {
            id: format!("{}:{name}:{}", pod.id(), &container.id[..12]),
            internal_id: container.id.clone(),
            pod_id: pod.id(),
            name: name.into(),
            image: pod.manifest.image(),
            pid,
            status: format!("CONTAINER_{state}"),
            ..ContainerInfo::default()
        }
    });
    [own].into_iter().chain(containers).collect()
}

pub(super) fn logs(
    node: &Node,
    request: &LogsRequest,
    Follow { follow }: Follow,
) -> Result<Vec<Data>, Status> {
    if follow {
        return Err(not_simulated("following a log"));
    }
    let id = request.id.as_str();
    let text = if request.namespace == SYSTEM || id == KUBELET {
        let text = logs::SERVICES.contains(&id).then(|| fs::read(node.service_log(id).path));
        match text {
            Some(Ok(text)) => text,
            _ if id == "controller-runtime" || node.read(|it| it.boot.is_running(id)) => Vec::new(),
            _ => return Err(Status::unknown(format!("log {id:?} was not registered"))),
        }
    } else {
        require_cri(request.driver(), &request.namespace)?;
        fs::read(container_log(node, id)?.path).map_err(unknown)?
    };
    let lines: Vec<&[u8]> = text.split_inclusive(|byte| *byte == b'\n').collect();
    let wanted = usize::try_from(request.tail_lines).unwrap_or(usize::MAX);
    let tail = lines[lines.len().saturating_sub(wanted)..].concat();
    Ok(tail.chunks(CHUNK).map(|chunk| Data { metadata: None, bytes: chunk.to_vec() }).collect())
}

/// `id` is `NAMESPACE/POD:CONTAINER`, with or without `:` and a part of the container's own ID.
/// Without one, Talos takes whichever the runtime lists first, which may have exited.
fn container_log(node: &Node, id: &str) -> Result<Log, Status> {
    let not_found = || Status::unknown(format!("container {id:?} not found"));
    let mut parts = id.splitn(3, ':');
    let [pod, name, part] = [(); 3].map(|()| parts.next().unwrap_or_default());
    node.read(|state| {
        let mut sandboxes = state.boot.kubelet.sandboxes.values();
        let sandbox = sandboxes.find(|it| it.pod.id() == pod).ok_or_else(not_found)?;
        if name.is_empty() {
            return Err(Status::unknown("no log available"));
        }
        let is_named =
            |it: &&Container| name == sandbox.pod.manifest.kind.name() && it.id.contains(part);
        let container = sandbox.containers.iter().find(is_named).ok_or_else(not_found)?;
        Ok(node.container_log(&sandbox.pod, container.attempt))
    })
}

pub(super) async fn pull_image(node: &Node, request: &ImagePullRequest) -> Result<Empty, Status> {
    let store = match request.namespace() {
        Namespace::NsSystem => Store::System,
        Namespace::NsCri => Store::Pods,
        Namespace::NsUnknown => {
            return Err(Status::invalid_argument("invalid namespace NS_UNKNOWN"));
        }
    };
    if !node.read(|state| state.boot.is_up("cri")) {
        return Err(Status::unavailable("error connecting to containerd: failed to dial"));
    }
    let image = &request.reference;
    let pulled = async {
        // This store is not the one that an upgrade runs its installer from.
        if image.contains("installer") {
            installer::pull_installer(node, image)?;
        }
        images::pull(node, store, image).await
    };
    let pulled = pulled.await;
    pulled.map_err(|error| Status::not_found(format!("error pulling image: {error:#}")))?;
    Ok(Empty::default())
}

pub(super) async fn restart_service(
    node: &Node,
    ServiceRestartRequest { id }: ServiceRestartRequest,
) -> Result<ServiceRestart, Status> {
    match id.as_str() {
        KUBELET => node.update(|state| state.boot.kubelet.restarts_requested += 1),
        "etcd" => {
            let message = format!("service {id:?} doesn't support restart operation via API");
            return Err(Status::unknown(message));
        }
        _ => return Err(not_simulated(&format!("a restart of {id:?}"))),
    }
    // The call returns once the old task has stopped.
    node.until(|state| !state.boot.is_running(KUBELET)).await;
    Ok(ServiceRestart { metadata: None, resp: format!("Service {id:?} restarted") })
}
