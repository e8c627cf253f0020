//! The few calls to embedded etcd that membership needs.

mod dialer;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use hyper_util::rt::TokioIo;
use prost::Message;
use slipway_api::{Error, Kind, Result};
use tonic::client::Grpc;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::transport::{Channel, Endpoint};

use self::dialer::Dialer;
use crate::{Host, K3sAddress, K3sCluster};

const CALL_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq, Message)]
struct Id {
    #[prost(uint64, tag = "1")]
    id: u64,
}

#[derive(Clone, PartialEq, Message)]
struct Range {
    #[prost(string, tag = "1")]
    key: String,
}

#[derive(Clone, PartialEq, Message)]
struct Header {
    #[prost(uint64, tag = "2")]
    member_id: u64,
}

#[derive(Clone, PartialEq, Message)]
struct Status {
    #[prost(message, optional, tag = "1")]
    header: Option<Header>,
    #[prost(uint64, tag = "4")]
    leader: u64,
}

#[derive(Clone, PartialEq, Message)]
struct SnapshotPart {
    #[prost(bytes = "vec", tag = "3")]
    blob: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct MemberList {
    #[prost(message, repeated, tag = "2")]
    members: Vec<Listed>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Listed {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(string, repeated, tag = "3")]
    peer_urls: Vec<String>,
    #[prost(bool, tag = "5")]
    pub is_learner: bool,
}

/// What one host's member says of itself.
#[derive(Clone, Copy)]
pub(crate) struct Answer {
    pub id: u64,
    pub is_leader: bool,
    pub reaches_quorum: bool,
}

pub(crate) struct View {
    pub members: Vec<Listed>,
    /// By host.
    pub answers: BTreeMap<String, Answer>,
}

pub(crate) struct Etcd {
    dialer: Dialer,
    /// By host, why its last connection was not made.
    failures: Mutex<BTreeMap<String, String>>,
}

impl Listed {
    /// k3s adds a random suffix to the Node's name.
    pub fn node_name(&self) -> &str {
        self.name.rsplit_once('-').map_or(&self.name, |(name, _)| name)
    }

    pub fn host(&self) -> Option<String> {
        Some(self.peer_urls.first()?.parse::<crate::K3sEndpoint>().ok()?.host.to_string())
    }
}

impl Etcd {
    pub fn new(node: Arc<Host>, own_address: K3sAddress, cluster: &K3sCluster) -> Result<Self> {
        Ok(Self { dialer: Dialer::new(node, own_address, cluster)?, failures: Mutex::default() })
    }

    fn failures(&self) -> MutexGuard<'_, BTreeMap<String, String>> {
        self.failures.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Why members did not answer at the last look.
    pub fn failure(&self) -> Option<String> {
        let failures = Vec::from_iter(self.failures().values().cloned());
        (!failures.is_empty()).then(|| failures.join("; "))
    }

    async fn connect(&self, host: &str) -> Result<Channel> {
        let shared = (self.dialer.clone(), host.to_owned());
        let connector = tower::service_fn(move |_| {
            let (dialer, host) = shared.clone();
            async move { dialer.dial(&host).await.map(TokioIo::new) }.boxed()
        });
        let endpoint = Endpoint::from_static("http://etcd").connect_timeout(CALL_LIMIT);
        let channel = endpoint.timeout(CALL_LIMIT).connect_with_connector(connector).await;
        channel.map_err(|it| {
            Error::from_cause(Kind::Unreachable, it).context(format!("etcd on {host}"))
        })
    }

    /// Asks the members on these hosts, and then any other that they list.
    pub async fn view(&self, hosts: &[String]) -> Option<View> {
        let mut asked: Vec<_> = join_all(hosts.iter().map(|host| self.ask(host))).await;
        // A member that is cut off may have an old list.
        let lists = asked.iter().flatten().filter(|(_, _, members)| !members.is_empty());
        let members = lists.max_by_key(|(_, answer, _)| answer.reaches_quorum)?.2.clone();
        let has_answered = |id| asked.iter().flatten().any(|(_, answer, _)| answer.id == id);
        let others = members.iter().filter(|it| !has_answered(it.id)).filter_map(Listed::host);
        let others: Vec<_> = others.filter(|host| !hosts.contains(host)).collect();
        asked.extend(join_all(others.iter().map(|host| self.ask(host))).await);
        let answers = asked.into_iter().flatten().map(|(host, answer, _)| (host, answer)).collect();
        Some(View { members, answers })
    }

    async fn ask(&self, host: &str) -> Option<(String, Answer, Vec<Listed>)> {
        let channel = self.connect(host).await;
        match &channel {
            Ok(_) => self.failures().remove(host),
            Err(why) => self.failures().insert(host.into(), why.to_string()),
        };
        let channel = channel.ok()?;
        let status: Status = call(&channel, "/etcdserverpb.Maintenance/Status", ()).await.ok()?;
        // Only a member that reaches a quorum can answer a read.
        let read =
            call::<_, ()>(&channel, "/etcdserverpb.KV/Range", Range { key: "health".into() });
        let reaches_quorum = status.leader != 0 && read.await.is_ok();
        let list: MemberList =
            call(&channel, "/etcdserverpb.Cluster/MemberList", ()).await.unwrap_or_default();
        let id = status.header?.member_id;
        let answer = Answer { id, is_leader: status.leader == id, reaches_quorum };
        Some((host.to_owned(), answer, list.members))
    }

    /// Passes the database to `write`, followed by its SHA-256.
    pub async fn snapshot(
        &self,
        host: &str,
        mut write: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let path = PathAndQuery::from_static("/etcdserverpb.Maintenance/Snapshot");
        let codec = tonic_prost::ProstCodec::<(), SnapshotPart>::default();
        let mut grpc = ready(&self.connect(host).await?).await?;
        let reply = grpc.server_streaming(tonic::Request::new(()), path, codec).await;
        let mut parts = reply.map_err(refusal)?.into_inner();
        while let Some(part) = parts.message().await.map_err(refusal)? {
            write(&part.blob)?;
        }
        Ok(())
    }

    pub async fn remove(&self, through: &str, id: u64) -> Result<()> {
        call(&self.connect(through).await?, "/etcdserverpb.Cluster/MemberRemove", Id { id }).await
    }

    pub async fn move_leader(&self, leader: &str, id: u64) -> Result<()> {
        call(&self.connect(leader).await?, "/etcdserverpb.Maintenance/MoveLeader", Id { id }).await
    }
}

async fn call<Q, A>(channel: &Channel, path: &'static str, request: Q) -> Result<A>
where
    Q: Message + 'static,
    A: Message + Default + 'static,
{
    let (path, codec) = (PathAndQuery::from_static(path), tonic_prost::ProstCodec::default());
    let reply = ready(channel).await?.unary(tonic::Request::new(request), path, codec).await;
    reply.map(tonic::Response::into_inner).map_err(refusal)
}

async fn ready(channel: &Channel) -> Result<Grpc<Channel>> {
    let mut grpc = Grpc::new(channel.clone());
    grpc.ready().await.map_err(|cause| failed(&cause.to_string()).with_cause(cause))?;
    Ok(grpc)
}

fn refusal(status: tonic::Status) -> Error {
    failed(status.message()).with_cause(status)
}

fn failed(why: &str) -> Error {
    Error::new(Kind::Unavailable, format!("etcd says: {why}"))
}
