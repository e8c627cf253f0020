//! Bootstrap and the etcd calls.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tonic::Status;

use super::call::{require_control_plane, unknown};
use crate::clients::etcd::{Etcd, Target, is_member_not_found};
use crate::proto::common::Data;
use crate::proto::machine::{
    Bootstrap, BootstrapRequest, EtcdForfeitLeadership, EtcdLeaveCluster, EtcdMemberListRequest,
    EtcdMembers, EtcdRecover, EtcdRemoveMemberById, EtcdRemoveMemberByIdRequest, EtcdStatus,
};
use crate::services::etcd;
use crate::state::Plan;
use crate::{Node, times};

const RUNTIME_WAIT: Duration = Duration::from_secs(1);
/// Talos waits 5 s.
const TIME_SYNC_WAIT: Duration = Duration::from_secs(1);

pub(super) async fn bootstrap(
    node: &Node,
    request: &BootstrapRequest,
) -> Result<Bootstrap, Status> {
    node.update(|state| state.counts.bootstraps += 1);
    node.log("machined", "bootstrap request received");
    tokio::time::timeout(RUNTIME_WAIT, node.until(|state| state.boot.is_up("cri")))
        .await
        .map_err(|_| Status::failed_precondition("bootstrap is not available yet"))?;
    if node.read(|state| state.boot.release.has_unified_api()) {
        require_control_plane(node, "bootstrap")?;
    } else if !node.config().is_control_plane() {
        let message = "bootstrap can only be performed on a control plane node";
        return Err(Status::failed_precondition(message));
    }
    tokio::time::timeout(TIME_SYNC_WAIT, node.until(|state| state.boot.is_time_synced))
        .await
        .map_err(|_| Status::failed_precondition("time is not in sync yet"))?;
    if etcd::has_data(node) {
        return Err(Status::already_exists("etcd data directory is not empty"));
    }
    let plan = match request.recover_etcd {
        true => Plan::Recover { skip_hash_check: request.recover_skip_hash_check },
        false => Plan::Bootstrap,
    };
    etcd::bootstrap(node, plan).await.map_err(unknown)?;
    Ok(Bootstrap::default())
}

pub(super) async fn snapshot(node: &Node) -> Result<Vec<Data>, Status> {
    let chunks = client(node, "etcd snapshot", Target::Local)?.snapshot().await;
    let chunks = chunks.context("failed reading etcd snapshot").map_err(unknown)?;
    Ok(chunks.into_iter().map(|bytes| Data { metadata: None, bytes }).collect())
}

/// Removes the file of an upload that did not finish.
struct Partial(Option<PathBuf>);

impl Drop for Partial {
    fn drop(&mut self) {
        self.0.take().map(fs::remove_file);
    }
}

/// As in Talos, the file is truncated first and then written in place.
pub(super) async fn upload_snapshot(node: &Node, chunks: Vec<Data>) -> Result<EtcdRecover, Status> {
    node.update(|state| state.counts.snapshot_uploads += 1);
    if !node.read(|state| state.boot.var_mounted) {
        return Err(Status::failed_precondition("etcd service is not ready for recovery yet"));
    }
    require_control_plane(node, "etcd recover")?;
    let path = node.write(etcd::RECOVERY_SNAPSHOT, "").map_err(unknown)?;
    let mut file = File::options().write(true).open(&path).map_err(unknown)?;
    let has_crashed = node.update(|state| {
        let is_read = state.boot.etcd.is_restoring && !state.boot.has_machined_crashed;
        state.counts.machined_crashes += u32::from(is_read);
        state.boot.has_machined_crashed |= is_read;
        is_read
    });
    if has_crashed {
        return Err(Status::unavailable("error reading from server: EOF"));
    }
    let mut partial = Partial(Some(path.into()));
    node.pause(times::SNAPSHOT_UPLOAD).await;
    chunks.iter().try_for_each(|chunk| file.write_all(&chunk.bytes)).map_err(unknown)?;
    partial.0 = None;
    Ok(EtcdRecover::default())
}

pub(super) async fn member_list(
    node: &Node,
    request: &EtcdMemberListRequest,
) -> Result<EtcdMembers, Status> {
    let target = if request.query_local { Target::Local } else { Target::AnyKnown };
    let members = client(node, "member list", target)?.members().await.map_err(unknown)?;
    let legacy_members = members.iter().map(|member| member.hostname.clone()).collect();
    Ok(EtcdMembers { metadata: None, legacy_members, members })
}

pub(super) async fn status(node: &Node) -> Result<EtcdStatus, Status> {
    let status = client(node, "etcd status", Target::Local)?.status().await;
    let status = status.context("failed to query etcd status").map_err(unknown)?;
    Ok(EtcdStatus { metadata: None, member_status: Some(status) })
}

pub(super) async fn leave(node: &Node) -> Result<EtcdLeaveCluster, Status> {
    require_control_plane(node, "etcd leave")?;
    etcd::leave(node).await.map_err(unknown)?;
    Ok(EtcdLeaveCluster::default())
}

pub(super) async fn remove_member(
    node: &Node,
    request: &EtcdRemoveMemberByIdRequest,
) -> Result<EtcdRemoveMemberById, Status> {
    let id = request.member_id;
    let removed = client(node, "etcd remove member", Target::AnyKnown)?.remove(id).await;
    match removed.with_context(|| format!("failed to remove member {id}")) {
        Ok(()) => Ok(EtcdRemoveMemberById::default()),
        Err(error) if is_member_not_found(&error) => Err(Status::not_found(format!("{error:#}"))),
        Err(error) => Err(unknown(error.context("failed to remove member"))),
    }
}

pub(super) async fn forfeit_leadership(node: &Node) -> Result<EtcdForfeitLeadership, Status> {
    let cluster = client(node, "etcd forfeit leadership", Target::AnyKnown)?;
    let id = etcd::member_id(node).await.map_err(unknown)?;
    let member = hand_over(node, &cluster, id).await.context("failed to forfeit leadership");
    Ok(EtcdForfeitLeadership { metadata: None, member: member.map_err(unknown)? })
}

async fn hand_over(node: &Node, cluster: &Etcd<'_>, id: u64) -> Result<String> {
    let members = cluster.members().await.context("failed to list etcd members")?;
    // Talos takes the first other member, without asking whether it is alive.
    let successor = members.iter().find(|member| member.id != id).filter(|_| members.len() > 1);
    let successor = successor.context("cannot forfeit leadership, only one member")?;
    ensure!(
        members.iter().any(|member| member.id == id),
        "failed to find \"{id:016x}\" in list of etcd members"
    );
    let local = Etcd::local(node)?;
    if local.status().await?.leader != id {
        return Ok(String::new());
    }
    match local.move_leader(successor.id).await {
        Err(error) if error.to_string() == "etcdserver: not leader" => Ok(String::new()),
        moved => moved.map(|()| successor.hostname.clone()),
    }
}

fn client<'a>(node: &'a Node, call: &str, target: Target) -> Result<Etcd<'a>, Status> {
    require_control_plane(node, call)?;
    Etcd::new(node, target).context("failed to create etcd client").map_err(unknown)
}
