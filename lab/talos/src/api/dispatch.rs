//! Which calls a node takes, from whom, and what handles each.

use prost::Message;
use tonic::Status;

use super::call::{
    ADMIN, Call, ETCD_BACKUP, OPERATOR, READER, Reply, not_authorized, not_simulated,
};
use super::resources::watch;
use super::{apply, containers, etcd, files, kubeconfig, machine, resources, upgrade};
use crate::Node;

/// The shape of every unary reply outside COSI.
#[derive(Message)]
pub(super) struct Entries {
    #[prost(bytes = "vec", repeated, tag = 1)]
    pub messages: Vec<Vec<u8>>,
}

pub(super) async fn dispatch(node: &Node, call: &Call) -> Reply {
    let method = short_name(&call.path);
    if node.read(|state| state.boot.is_machined_gone) {
        return Err(Status::unavailable(
            "connection error: desc = \"transport: Error while dialing: dial unix \
             /system/run/machined/machine.sock: connect: no such file or directory\"",
        ));
    }
    let unified = node.read(|state| state.boot.release.has_unified_api());
    if call.caller.in_maintenance && !unified {
        check_served_in_maintenance(method)?;
    } else if !(allowed_roles(method).iter().any(|role| call.caller.has_role(role))
        || call.caller.in_maintenance && method == "ApplyConfiguration")
    {
        return Err(not_authorized());
    }

    match method {
        "ApplyConfiguration" => unary(apply::apply(node, &call.caller, request(call)?).await?),
        "Version" => unary(machine::version(node)),
        "Memory" => unary(machine::memory()),
        "ServiceList" => unary(machine::service_list(node)),
        "ServiceRestart" => unary(containers::restart_service(node, request(call)?).await?),
        "Containers" => unary(containers::list(node, &request(call)?)?),
        "Logs" => stream(containers::logs(node, &request(call)?, request(call)?)?),
        "ImagePull" => unary(containers::pull_image(node, &request(call)?).await?),
        "Reboot" => unary(machine::reboot(node)?),
        "Reset" => unary(machine::reset(node, &request(call)?)?),
        "Upgrade" => unary(upgrade::upgrade(node, &request(call)?).await?),
        // An empty event says that the stream has begun.
        "Events" => stream([()]),
        "Kubeconfig" => stream([kubeconfig::archive(node)?]),
        "List" => stream(files::list(node, &request(call)?)?),
        "Read" => stream(files::read(node, &request(call)?)?),
        "Bootstrap" => unary(etcd::bootstrap(node, &request(call)?).await?),
        "EtcdMemberList" => unary(etcd::member_list(node, &request(call)?).await?),
        "EtcdSnapshot" => stream(etcd::snapshot(node).await?),
        "EtcdRecover" => unary(etcd::upload_snapshot(node, requests(call)?).await?),
        "EtcdStatus" => unary(etcd::status(node).await?),
        "EtcdLeaveCluster" => unary(etcd::leave(node).await?),
        "EtcdForfeitLeadership" => unary(etcd::forfeit_leadership(node).await?),
        "EtcdRemoveMemberByID" => unary(etcd::remove_member(node, &request(call)?).await?),
        "/storage.StorageService/Disks" => unary(machine::disks(node)),
        "/cosi.resource.State/Get" => {
            stream([resources::get(node, &call.caller, &request(call)?)?])
        }
        "/cosi.resource.State/List" => {
            stream(resources::list(node, &call.caller, &request(call)?)?)
        }
        watch::PATH => stream([watch::begin(node, &call.caller, &request(call)?)?]),
        "/machine.ImageService/Pull" if unified => {
            stream([upgrade::pull(node, &request(call)?).await?])
        }
        "/machine.LifecycleService/Upgrade" if unified => {
            stream(upgrade::install(node, request(call)?)?)
        }
        "/machine.ImageService/Pull" | "/machine.LifecycleService/Upgrade" => {
            let service = method.split('/').nth(1).unwrap_or_default();
            Err(Status::unimplemented(format!("unknown service {service}")))
        }
        _ => Err(not_simulated(&call.path)),
    }
}

pub(super) fn is_streamed(path: &str) -> bool {
    matches!(
        short_name(path),
        "Kubeconfig" | "List" | "Read" | "EtcdSnapshot" | "Events" | "Logs" | "Dmesg"
    )
}

fn short_name(path: &str) -> &str {
    path.strip_prefix("/machine.MachineService/").unwrap_or(path)
}

fn allowed_roles(method: &str) -> &'static [&'static str] {
    match method {
        "EtcdMemberList" | "EtcdStatus" => &[ADMIN, OPERATOR, READER, ETCD_BACKUP],
        "Version"
        | "Memory"
        | "ServiceList"
        | "List"
        | "Containers"
        | "Logs"
        | "Events"
        | "/storage.StorageService/Disks"
        | watch::PATH
        | "/cosi.resource.State/Get"
        | "/cosi.resource.State/List" => &[ADMIN, OPERATOR, READER],
        "EtcdSnapshot" => &[ADMIN, OPERATOR, ETCD_BACKUP],
        "Reboot" | "ServiceRestart" | "ImagePull" | "/machine.ImageService/Pull" => {
            &[ADMIN, OPERATOR]
        }
        _ => &[ADMIN],
    }
}

/// Up to 1.12, maintenance mode is a small server of its own.
fn check_served_in_maintenance(method: &str) -> Result<(), Status> {
    match method {
        "Version" | "Reset" | "Upgrade" => {
            Err(Status::unimplemented("API is not implemented in maintenance mode"))
        }
        _ if method == "ApplyConfiguration" || method.starts_with('/') => Ok(()),
        _ => Err(Status::unimplemented(format!("method {method} not implemented"))),
    }
}

pub(super) fn request<M: Message + Default>(call: &Call) -> Result<M, Status> {
    requests(call)?.pop().ok_or_else(|| Status::internal("grpc: the call has no request message"))
}

fn requests<M: Message + Default>(call: &Call) -> Result<Vec<M>, Status> {
    let decoded = call.requests.iter().cloned().map(M::decode);
    decoded
        .collect::<Result<_, _>>()
        .map_err(|error| Status::internal(format!("grpc: error unmarshalling request: {error}")))
}

fn unary(entry: impl Message) -> Reply {
    stream([Entries { messages: vec![entry.encode_to_vec()] }])
}

fn stream(messages: impl IntoIterator<Item: Message>) -> Reply {
    Ok(messages.into_iter().map(|message| message.encode_to_vec()).collect())
}
