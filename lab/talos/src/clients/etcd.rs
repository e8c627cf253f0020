//! etcd's API, through its JSON gateway.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use rand::seq::SliceRandom;
use reqwest::Method;
use serde_json::{Value, json};

use super::Https;
use crate::Node;
use crate::pki::{self, Authority, Subject};
use crate::proto::machine::{EtcdMember, EtcdMemberStatus};

pub(crate) const CLIENT_PORT: u16 = 2379;
const REDIAL: Duration = Duration::from_millis(100);
/// As etcd's own client does, ride out an election: gRPC's Unavailable is tried again this often.
const UNAVAILABLE_RETRIES: u32 = 25;
const UNAVAILABLE: u64 = 14;
const NOT_FOR_LEARNERS: &str = "etcdserver: rpc not supported for learner";

/// Which members may answer.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    /// The node's own, at whichever address it has.
    Local,
    Member(Ipv4Addr),
    /// Any control plane that the node knows of, even one that bootstrapped a cluster of its own.
    AnyKnown,
}

pub(crate) struct Etcd<'a> {
    node: &'a Node,
    https: Https,
    target: Target,
}

impl<'a> Etcd<'a> {
    pub fn new(node: &'a Node, target: Target) -> Result<Self> {
        let ca = &node.config().cluster.etcd.ca;
        let identity = Authority::load(ca, "cluster.etcd.ca")?
            .issue(Subject { name: "talos", ..Subject::default() })?;
        let https = Https::new(&[pki::certificate(&ca.crt)?], Some(&identity))?;
        Ok(Self { node, https, target })
    }

    pub fn local(node: &'a Node) -> Result<Self> {
        Self::new(node, Target::Local)
    }

    /// Succeeds only on a voting member that has quorum.
    pub async fn check_quorum(&self) -> Result<()> {
        self.call("kv/range", json!({"key": BASE64_STANDARD.encode("health")})).await.map(drop)
    }

    pub async fn members(&self) -> Result<Vec<EtcdMember>> {
        // The etcd in Talos lists members through consensus; the pinned one needs to be made to.
        self.check_quorum().await?;
        Ok(members(&self.call("cluster/member/list", json!({})).await?))
    }

    /// Returns the learner's ID, and every member.
    pub async fn add_learner(&self, peer_url: &str) -> Result<(u64, Vec<EtcdMember>)> {
        let request = json!({"peerURLs": [peer_url], "isLearner": true});
        let reply = self.call("cluster/member/add", request).await?;
        Ok((number(&reply["member"]["ID"]), members(&reply)))
    }

    pub async fn promote(&self, id: u64) -> Result<()> {
        self.call("cluster/member/promote", json!({"ID": id.to_string()})).await.map(drop)
    }

    pub async fn set_peer_url(&self, id: u64, url: &str) -> Result<()> {
        if self.members().await?.iter().any(|it| it.id == id && it.peer_urls != [url]) {
            let request = json!({"ID": id.to_string(), "peerURLs": [url]});
            self.call("cluster/member/update", request).await?;
        }
        Ok(())
    }

    pub async fn remove(&self, id: u64) -> Result<()> {
        self.call("cluster/member/remove", json!({"ID": id.to_string()})).await.map(drop)
    }

    pub async fn move_leader(&self, to: u64) -> Result<()> {
        let request = json!({"targetID": to.to_string()});
        self.call("maintenance/transfer-leadership", request).await.map(drop)
    }

    /// The database in chunks, and then its SHA-256. The member needs no quorum for this.
    pub async fn snapshot(&self) -> Result<Vec<Vec<u8>>> {
        let reply = self.call("maintenance/snapshot", json!({})).await?;
        let decode = |chunk: &Value| {
            let blob = chunk["result"]["blob"].as_str();
            Ok(BASE64_STANDARD.decode(blob.with_context(|| chunk["error"].to_string())?)?)
        };
        reply.as_array().context("the snapshot was cut short")?.iter().map(decode).collect()
    }

    pub async fn status(&self) -> Result<EtcdMemberStatus> {
        let reply = self.call("maintenance/status", json!({})).await?;
        let version = reply["version"].as_str().context("etcd gave no version")?;
        Ok(EtcdMemberStatus {
            protocol_version: version.to_owned(),
            storage_version: format!("{}.0", version.rsplit_once('.').unwrap_or_default().0),
            db_size: number(&reply["dbSize"]).try_into()?,
            db_size_in_use: number(&reply["dbSizeInUse"]).try_into()?,
            leader: number(&reply["leader"]),
            raft_index: number(&reply["raftIndex"]),
            raft_term: number(&reply["raftTerm"]),
            raft_applied_index: number(&reply["raftAppliedIndex"]),
            errors: strings(&reply["errors"]),
            is_learner: reply["isLearner"] == true,
            member_id: number(&reply["header"]["member_id"]),
        })
    }

    /// Like the client in Talos, this waits without limit for a member that it can connect to.
    async fn call(&self, method: &str, request: Value) -> Result<Value> {
        let path = format!("/v3/{method}");
        let mut retries = 0;
        loop {
            let mut unavailable = None;
            let addresses = self.addresses();
            for &address in &addresses {
                let server = SocketAddrV4::new(address, CLIENT_PORT);
                let sent = self.https.send(server, Method::POST, &path, |builder| {
                    let needs_leader =
                        !matches!(method, "maintenance/status" | "maintenance/snapshot");
                    builder
                        .header("Grpc-Metadata-Hasleader", needs_leader.to_string())
                        .json(&request)
                });
                let Ok((status, reply)) = sent.await else { continue };
                if status.is_success() {
                    return Ok(reply);
                }
                let error = anyhow!("{}", reply["message"].as_str().unwrap_or(status.as_str()));
                // A learner's refusal is worth another try only where another member may answer.
                let is_final = reply["message"] == NOT_FOR_LEARNERS && addresses.len() == 1;
                if reply["code"] != UNAVAILABLE || is_final {
                    return Err(error);
                }
                unavailable = Some(error);
            }
            if let Some(error) = unavailable {
                retries += 1;
                if retries > UNAVAILABLE_RETRIES {
                    return Err(error);
                }
            }
            tokio::time::sleep(REDIAL).await;
        }
    }

    fn addresses(&self) -> Vec<Ipv4Addr> {
        let mut addresses = match self.target {
            Target::Local => vec![self.node.address()],
            Target::Member(address) => vec![address],
            Target::AnyKnown => {
                self.node.known_control_planes().iter().map(Node::address).collect()
            }
        };
        addresses.shuffle(&mut rand::rng());
        addresses
    }
}

pub(crate) fn is_member_not_found(error: &anyhow::Error) -> bool {
    error.root_cause().to_string() == "etcdserver: member not found"
}

fn members(reply: &Value) -> Vec<EtcdMember> {
    let members = reply["members"].as_array().into_iter().flatten();
    let member = |member: &Value| EtcdMember {
        id: number(&member["ID"]),
        hostname: member["name"].as_str().unwrap_or_default().to_owned(),
        peer_urls: strings(&member["peerURLs"]),
        client_urls: strings(&member["clientURLs"]),
        is_learner: member["isLearner"] == true,
    };
    members.map(member).collect()
}

/// The gateway writes 64-bit numbers as strings, and leaves out zero.
fn number(value: &Value) -> u64 {
    value.as_str().and_then(|digits| digits.parse().ok()).unwrap_or_default()
}

fn strings(value: &Value) -> Vec<String> {
    serde_json::from_value(value.clone()).unwrap_or_default()
}
