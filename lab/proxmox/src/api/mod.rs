//! The handlers of the API.

mod access;
mod cluster;
mod download;
mod files;
mod ha;
mod mappings;
mod pools;
pub(crate) mod qemu;
mod storage;
mod tasks;
mod volumes;
mod workers;

use serde_json::Value;

use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::schema::RawParams;
use qemu::{
    agent, clone, cloudinit, create, destroy, migrate, power, process, read, resize, snapshots,
    update,
};
pub(crate) use workers::Workers;

/// For a request over HTTPS, which may have to wait for a worker.
pub(crate) async fn serve(
    mut call: Call,
    method: &str,
    path: &str,
    params: RawParams,
) -> Result<Value> {
    let name = admit(&mut call, method, path, params).await?;
    let _worker = workers::engage(&call, name).await?;
    route(name, &call).await
}

/// For a command on a node, which runs in a process of its own.
pub(crate) async fn dispatch(
    mut call: Call,
    method: &str,
    path: &str,
    params: RawParams,
) -> Result<Value> {
    route(admit(&mut call, method, path, params).await?, &call).await
}

/// Checks the request, completes `call` from it, and returns the name of its route.
async fn admit(
    call: &mut Call,
    method: &str,
    path: &str,
    params: RawParams,
) -> Result<&'static str> {
    let checked = call.schema().check(method, path, params)?;
    call.params = checked.params;
    call.vmid = call.number("vmid").unwrap_or(0);
    if let Some((path, privileges)) = &checked.allow {
        call.require(path, privileges)?;
    }
    if let Some(node) =
        call.get("node").filter(|&n| n != "localhost" && path.starts_with("/nodes/"))
    {
        call.node = node.into();
        check_reachable(call)?;
    }
    process::notice_power_off(call).await;
    Ok(checked.route)
}

fn check_reachable(call: &Call) -> Result<()> {
    let node = &call.node;
    if call.server.check_node(node).is_err() {
        fail!(
            "hostname lookup '{node}' failed - failed to get address info for: {node}: Name or service not known"
        );
    }
    if call.cluster().dead_nodes.contains(node) {
        return Err(ApiError::new(595, "No route to host"));
    }
    Ok(())
}

async fn route(name: &str, call: &Call) -> Result<Value> {
    match name {
        "GET /version" | "GET /nodes/{node}/version" => Ok(cluster::version(call)),
        "POST /access/ticket" => access::login(call).await,
        "GET /access/permissions" => access::permissions(call),
        "GET /access/users" => Ok(access::users(call)),
        "GET /cluster/nextid" => cluster::next_id(call),
        "GET /cluster/resources" => Ok(cluster::resources(call)),
        "GET /cluster/status" => Ok(cluster::status(call)),
        "GET /cluster/tasks" => Ok(tasks::recent(call)),
        "GET /cluster/mapping/pci" => mappings::list_pci(call),
        "GET /cluster/ha/groups" => ha::groups(call),
        "GET /cluster/ha/resources" => ha::list(call),
        "POST /cluster/ha/resources" => ha::create(call),
        "GET /cluster/ha/resources/{sid}" => ha::read(call),
        "PUT /cluster/ha/resources/{sid}" => ha::update(call),
        "DELETE /cluster/ha/resources/{sid}" => ha::delete(call),
        "POST /cluster/ha/resources/{sid}/migrate" => ha::migrate(call),
        "GET /nodes" => Ok(cluster::nodes(call)),
        "GET /nodes/{node}/status" => Ok(cluster::node_status(call)),
        "GET /nodes/{node}/capabilities/qemu/cpu" => Ok(cluster::cpu_models()),
        "GET /nodes/{node}/network" => Ok(cluster::network(call)),
        "GET /nodes/{node}/query-url-metadata" => download::metadata(call).await,
        "GET /nodes/{node}/tasks" => Ok(tasks::list(call)),
        "GET /nodes/{node}/tasks/{upid}/status" => tasks::status(call),
        "GET /nodes/{node}/tasks/{upid}/log" => tasks::log(call),
        "DELETE /nodes/{node}/tasks/{upid}" => tasks::stop(call),
        "GET /storage/{storage}" => storage::config(call),
        "GET /nodes/{node}/storage" => Ok(storage::list(call)),
        "GET $STORAGE/status" => storage::status(call),
        "GET $STORAGE/content" => storage::content(call),
        "POST $STORAGE/content" => storage::allocate(call).await,
        "GET $STORAGE/content/{volume}" => storage::volume(call),
        "DELETE $STORAGE/content/{volume}" => storage::delete(call).await,
        "POST $STORAGE/upload" => files::upload(call),
        "POST $STORAGE/download-url" => download::download(call),
        "GET /nodes/{node}/qemu" => Ok(read::list(call)),
        "POST /nodes/{node}/qemu" => create::create(call).await,
        "DELETE $VM" => destroy::destroy(call),
        "GET $VM/config" => read::config(call),
        "PUT $VM/config" | "PUT $VM/unlink" => update::now(call).await,
        "POST $VM/config" => update::as_task(call).await,
        "GET $VM/pending" => read::pending(call),
        "PUT $VM/resize" => resize::resize(call),
        "POST $VM/move_disk" => resize::move_disk(call),
        "GET $VM/cloudinit" => cloudinit::changes(call),
        "PUT $VM/cloudinit" => cloudinit::regenerate(call).await,
        "GET $VM/cloudinit/dump" => cloudinit::dump(call),
        "POST $VM/clone" => clone::clone(call),
        "POST $VM/template" => clone::template(call),
        "GET $VM/snapshot" => snapshots::list(call),
        "POST $VM/snapshot" => snapshots::create(call),
        "DELETE $VM/snapshot/{snapname}" => snapshots::delete(call),
        "POST $VM/snapshot/{snapname}/rollback" => snapshots::rollback(call),
        "POST $VM/migrate" => migrate::migrate(call),
        "GET $VM/status/current" => read::status(call),
        "POST $VM/status/start" => power::start(call),
        "POST $VM/status/stop" => power::stop(call),
        "POST $VM/status/shutdown" => power::shutdown(call),
        "POST $VM/status/reboot" => power::reboot(call),
        "POST $VM/status/reset" => power::reset(call),
        "POST $VM/agent/ping" => agent::ping(call).await,
        "GET $VM/agent/get-host-name" => agent::host_name(call).await,
        "GET $VM/agent/network-get-interfaces" => agent::interfaces(call).await,
        "GET /pools" => pools::list(call),
        "POST /pools" => pools::create(call),
        "GET /pools/{poolid}" => pools::read(call),
        "PUT /pools" | "PUT /pools/{poolid}" => pools::update(call),
        "DELETE /pools" | "DELETE /pools/{poolid}" => pools::delete(call),
        _ => Err(ApiError::not_simulated(name)),
    }
}
