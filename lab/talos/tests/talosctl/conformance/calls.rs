//! Makes a recorded call, and writes the answer as the recording does.

use prost::Message;
use serde_json::{Value, json};
use slipway_lab_talos::Node;

use crate::proto::common::Data;
use crate::proto::cosi::resource;
use crate::proto::machine::apply_configuration_request::Mode;
use crate::proto::machine::*;
use crate::proto::storage::DisksResponse;

/// The recording cuts a service's event to this many characters.
const EVENT_LENGTH: usize = 200;

/// The method's name, or the type of resource that it lists.
pub fn subject(exchange: &Value) -> &str {
    let method = exchange["rpc"].as_str().unwrap().rsplit('/').next().unwrap();
    exchange["request"]["type"].as_str().map_or(method, |it| it.split('.').next().unwrap())
}

/// `data` is the config or the snapshot, of which the recording has only the size.
pub async fn perform(node: &Node, exchange: &Value, data: &[u8]) -> Value {
    let request = encode(exchange, data);
    match node.call_machined(exchange["rpc"].as_str().unwrap(), vec![request]).await {
        Ok(messages) => json!({"code": "OK", "reply": decode(exchange, &messages)}),
        Err(status) => json!({"code": format!("{:?}", status.code()), "message": status.message()}),
    }
}

fn encode(exchange: &Value, data: &[u8]) -> Vec<u8> {
    let request = &exchange["request"];
    let text = |key: &str| request[key].as_str().unwrap().to_owned();
    let flag = |key: &str| request[key] == true;
    match subject(exchange) {
        _ if request["type"].is_string() => resource::ListRequest {
            namespace: text("namespace"),
            r#type: text("type"),
            options: None,
        }
        .encode_to_vec(),
        "ApplyConfiguration" => ApplyConfigurationRequest {
            data: data.into(),
            mode: Mode::from_str_name(&text("mode")).unwrap().into(),
            dry_run: flag("dryRun"),
            ..Default::default()
        }
        .encode_to_vec(),
        "Bootstrap" => BootstrapRequest { recover_etcd: flag("recoverEtcd"), ..Default::default() }
            .encode_to_vec(),
        "EtcdMemberList" => {
            EtcdMemberListRequest { query_local: flag("queryLocal") }.encode_to_vec()
        }
        "EtcdRecover" => Data { metadata: None, bytes: data.into() }.encode_to_vec(),
        "List" => ListRequest { root: text("root"), ..Default::default() }.encode_to_vec(),
        "Read" => ReadRequest { path: text("path") }.encode_to_vec(),
        "Upgrade" => UpgradeRequest {
            image: text("image"),
            preserve: flag("preserve"),
            ..Default::default()
        }
        .encode_to_vec(),
        "Reset" => {
            let partitions = request["systemPartitionsToWipe"].as_array().unwrap().iter();
            let partitions = partitions.map(|it| ResetPartitionSpec {
                label: it["label"].as_str().unwrap().into(),
                wipe: it["wipe"] == true,
            });
            let system_partitions_to_wipe = partitions.collect();
            ResetRequest { reboot: flag("reboot"), system_partitions_to_wipe, ..Default::default() }
                .encode_to_vec()
        }
        _ => Vec::new(),
    }
}

fn decode(exchange: &Value, messages: &[Vec<u8>]) -> Value {
    fn all<M: Message + Default>(messages: &[Vec<u8>]) -> impl Iterator<Item = M> {
        messages.iter().map(|message| M::decode(&message[..]).unwrap())
    }
    fn one<M: Message + Default>(messages: &[Vec<u8>]) -> M {
        all(messages).next().unwrap()
    }
    match subject(exchange) {
        _ if exchange["request"]["type"].is_string() => all(messages)
            .map(|listed: resource::ListResponse| {
                let resource = listed.resource.unwrap();
                json!({"id": resource.metadata.unwrap().id, "spec": resource.spec.unwrap().yaml_spec})
            })
            .collect(),
        "ApplyConfiguration" => {
            let reply = &one::<ApplyConfigurationResponse>(messages).messages[0];
            let warnings = Some(&reply.warnings).filter(|warnings| !warnings.is_empty());
            json!([{"mode": reply.mode().as_str_name(), "modeDetails": reply.mode_details, "warnings": warnings}])
        }
        "ServiceList" => one::<ServiceListResponse>(messages).messages[0].services.iter().map(service).collect(),
        "List" => all(messages).map(|file: FileInfo| file.name).collect(),
        "Read" => all(messages).map(|data: Data| String::from_utf8(data.bytes).unwrap()).collect(),
        "Version" => {
            let reply = one::<VersionResponse>(messages).messages.remove(0);
            let (version, platform) = (reply.version.unwrap(), reply.platform.unwrap());
            json!([[{
                "version": {"tag": version.tag, "os": version.os, "arch": version.arch},
                "platform": {"name": platform.name, "mode": platform.mode},
                "features": {"rbac": reply.features.unwrap().rbac},
            }]])
        }
        "Disks" if exchange["request"] == json!({}) => {
            let disks = one::<DisksResponse>(messages).messages.remove(0).disks;
            json!([[{"disks": (!disks.is_empty()).then_some(disks.len())}]])
        }
        "EtcdMemberList" => {
            let members = one::<EtcdMemberListResponse>(messages).messages.remove(0).members;
            json!([[{"members": Vec::from_iter(members.iter().map(member))}]])
        }
        "EtcdStatus" => {
            let status = one::<EtcdStatusResponse>(messages).messages.remove(0).member_status.unwrap();
            json!([[{"memberStatus": {
                "isLearner": status.is_learner.then_some(true),
                "memberId": status.member_id,
                "leader": status.leader,
            }}]])
        }
        "EtcdForfeitLeadership" => {
            json!([[{"member": one::<EtcdForfeitLeadershipResponse>(messages).messages[0].member}]])
        }
        _ => Value::Null,
    }
}

/// Like protobuf's JSON, these two leave out what is empty or false.
fn service(service: &ServiceInfo) -> Value {
    let health = service.health.as_ref().unwrap();
    let event = &service.events.as_ref().unwrap().events.last().unwrap().msg;
    json!({
        "id": service.id,
        "state": service.state,
        "health": {
            "unknown": health.unknown.then_some(true),
            "healthy": health.healthy.then_some(true),
            "lastMessage": Some(&health.last_message).filter(|it| !it.is_empty()),
        },
        "last_event": event.chars().take(EVENT_LENGTH).collect::<String>(),
    })
}

fn member(member: &EtcdMember) -> Value {
    json!({
        "hostname": Some(&member.hostname).filter(|it| !it.is_empty()),
        "peerUrls": member.peer_urls,
        "clientUrls": Some(&member.client_urls).filter(|it| !it.is_empty()),
        "isLearner": member.is_learner.then_some(true),
    })
}
