//! The `node` and `nodes` metadata. A forwarded call never leaves the lab's process, but it
//! succeeds only where the TLS handshake between the two nodes would.

use std::sync::Arc;

use futures_util::future::join_all;
use prost::Message;
use tonic::Status;
use tonic::metadata::MetadataMap;

use super::call::{Call, Reply, not_simulated};
use super::dispatch::{Entries, dispatch, is_streamed};
use crate::proto::common;
use crate::state::State;
use crate::tls::ApiTls;
use crate::{Node, host_name};

pub(super) async fn route(endpoint: &Node, metadata: &MetadataMap, call: &Call) -> Reply {
    let values = |key| -> Vec<&str> {
        metadata.get_all(key).iter().filter_map(|value| value.to_str().ok()).collect()
    };
    let (mut one, mut many) = (values("node"), values("nodes"));
    if call.caller.in_maintenance && !endpoint.read(|state| state.boot.release.has_unified_api()) {
        return dispatch(endpoint, call).await;
    }
    if one.len() > 1 {
        return Err(Status::invalid_argument("node metadata must be single-valued"));
    }

    let forwards = endpoint.read(State::is_running_control_plane);
    if !forwards {
        let own_names = endpoint.read(State::own_names);
        for targets in [&mut one, &mut many] {
            if matches!(targets[..], [only] if own_names.iter().any(|name| name == only)) {
                targets.clear();
            }
        }
    }
    match (one.first(), many.is_empty()) {
        (None, true) => dispatch(endpoint, call).await,
        (_, false) if call.path.starts_with("/cosi.") => {
            Err(Status::invalid_argument("one-2-many proxying is not supported for COSI methods"))
        }
        _ if !forwards => Err(Status::permission_denied("no request forwarding")),
        (Some(target), true) => forward(endpoint, target, call).await,
        (_, false) => Ok(fan_out(endpoint, &many, call).await),
    }
}

/// The node that a call which has succeeded was for, and what goes after each of its messages.
pub(super) fn sole_target(
    endpoint: &Node,
    metadata: &MetadataMap,
) -> Result<(Node, Vec<u8>), Status> {
    if metadata.get_all("nodes").iter().count() > 1 {
        return Err(not_simulated("a live stream from several nodes"));
    }
    let [one, listed] = ["node", "nodes"].map(|key| metadata.get(key)?.to_str().ok());
    let Some(target) = listed.or(one) else { return Ok((endpoint.clone(), Vec::new())) };
    let node = listening_as(endpoint, target).map_or_else(|| endpoint.clone(), |(node, _)| node);
    let metadata =
        listed.map(|name| common::Metadata { hostname: name.into(), ..Default::default() });
    Ok((node, common::Empty { metadata }.encode_to_vec()))
}

fn listening_as(endpoint: &Node, target: &str) -> Option<(Node, Arc<ApiTls>)> {
    Node::all(&endpoint.site).into_iter().find_map(|node| {
        let is_target = node.read(|state| {
            let addresses = state.addresses.iter().copied().chain(state.hardware.floating);
            let names = addresses.flat_map(|address| [address.to_string(), host_name(address)]);
            let known = state.known_addresses().into_iter().map(|it| it.to_string());
            names.chain(known).chain([state.hostname(), state.fqdn()]).any(|name| name == target)
        });
        let api = node.read(|state| state.boot.api.clone()).filter(|_| is_target)?;
        Some((node, api))
    })
}

async fn forward(endpoint: &Node, target: &str, call: &Call) -> Reply {
    let unreachable = |cause: &str| {
        Status::unavailable(format!("connection error: desc = \"transport: {cause}\""))
    };
    let Some((node, theirs)) = listening_as(endpoint, target) else {
        let refused =
            format!("Error while dialing: dial tcp {target}:50000: connect: connection refused");
        return Err(unreachable(&refused));
    };
    let ours = endpoint.read(|state| state.boot.api.clone());
    if !ours.is_some_and(|ours| ours.trusts(&theirs) && theirs.trusts(&ours)) {
        return Err(unreachable(
            "authentication handshake failed: tls: failed to verify certificate: \
             x509: certificate signed by unknown authority",
        ));
    }
    if !theirs.hosts.iter().any(|host| host == target) {
        return Err(unreachable(&format!(
            "authentication handshake failed: tls: failed to verify certificate: \
             x509: certificate is valid for {}, not {target}",
            theirs.hosts.join(", ")
        )));
    }
    let boot = node.read(|state| state.boot.id.clone());
    tokio::select! {
        reply = dispatch(&node, call) => reply,
        () = node.until(|state| state.boot.id != boot) => {
            Err(Status::unavailable("error reading from server: EOF"))
        }
    }
}

/// Always succeeds: a node's failure is reported in its own entry.
async fn fan_out(endpoint: &Node, targets: &[&str], call: &Call) -> Vec<Vec<u8>> {
    let streamed = is_streamed(&call.path);
    let replies = join_all(targets.iter().map(|target| forward(endpoint, target, call))).await;
    let mut messages = Vec::new();
    for (target, reply) in targets.iter().zip(replies) {
        let mut metadata = common::Metadata { hostname: (*target).into(), ..Default::default() };
        let entries = match reply {
            Ok(parts) if streamed => parts,
            Ok(parts) => Entries::decode(&parts.concat()[..]).unwrap_or_default().messages,
            Err(status) => {
                let (code, message) = (status.code(), status.message().to_owned());
                call.failure.get_or_init(|| code);
                metadata.error = format!("rpc error: code = {code:?} desc = {message}");
                metadata.status = Some(common::Status { code: code.into(), message });
                vec![Vec::new()]
            }
        };
        // Protobuf merges messages that are joined end to end, and all of these start alike.
        let stamp = common::Empty { metadata: Some(metadata) }.encode_to_vec();
        messages.extend(entries.into_iter().map(|entry| [entry, stamp.clone()].concat()));
    }
    if streamed { messages } else { vec![Entries { messages }.encode_to_vec()] }
}
