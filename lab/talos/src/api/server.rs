//! Serves a connection: TLS, gRPC, injected faults and the request log.

use std::convert::Infallible;
use std::io::Write;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use bytes::{Buf, BufMut, Bytes};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::json;
use slipway_lab_faults::{self as faults, CallFault};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::metadata::MetadataMap;
use tonic::{Code, Status, Streaming};

use super::call::{ADMIN, Call, Caller, READER, Reply};
use super::resources::watch::{self, Watch};
use super::{dispatch, events, routing};
use crate::{Mode, Node, tls};

const WRITES: [&str; 9] = [
    "ApplyConfiguration",
    "Bootstrap",
    "EtcdForfeitLeadership",
    "EtcdLeaveCluster",
    "EtcdRemoveMemberByID",
    "Reboot",
    "Reset",
    "ServiceRestart",
    "Upgrade",
];

const MAX_MESSAGE: usize = 32 << 20;

impl Node {
    /// Makes a call as an admin, past the network, TLS and apid. The messages are encoded protobuf.
    pub async fn call_machined(
        &self,
        path: &str,
        requests: Vec<Vec<u8>>,
    ) -> Result<Vec<Vec<u8>>, Status> {
        if self.read(|state| state.boot.api.is_none()) {
            return Err(Status::unavailable("the API is down"));
        }
        let in_maintenance = self.mode() == Mode::Maintenance;
        let role = if in_maintenance { READER } else { ADMIN };
        let caller = Arc::new(Caller { roles: vec![role.into()], in_maintenance });
        let requests = requests.into_iter().map(Bytes::from).collect();
        let call = Call { path: path.into(), requests, caller, failure: OnceLock::new() };
        dispatch::dispatch(self, &call).await
    }
}

pub(crate) async fn serve_connection(node: Node, stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let api = node.read(|state| state.boot.api.clone()).context("the API is down")?;
    let stream = match TlsAcceptor::from(api.server.clone()).accept(stream).into_fallible().await {
        Ok(stream) => stream,
        Err((error, mut stream)) => {
            // Closing with unread data would reset the connection and lose the alert.
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
            return Err(error.into());
        }
    };
    let caller = Arc::new(match stream.get_ref().1.peer_certificates() {
        Some([certificate, ..]) => Caller { roles: tls::roles(certificate), in_maintenance: false },
        _ => Caller { roles: vec![READER.into()], in_maintenance: true },
    });
    let hang_up = CancellationToken::new();
    let service = hyper::service::service_fn(|request| {
        respond(node.clone(), caller.clone(), hang_up.clone(), request)
    });
    let http2 = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    let serving = http2.serve_connection(TokioIo::new(stream), service);
    Ok(hang_up.run_until_cancelled(serving).await.unwrap_or(Ok(()))?)
}

async fn respond(
    node: Node,
    caller: Arc<Caller>,
    hang_up: CancellationToken,
    request: hyper::Request<Incoming>,
) -> Result<hyper::Response<tonic::body::Body>, Infallible> {
    let path = request.uri().path().to_owned();
    let handler = tower::service_fn(move |request: tonic::Request<Streaming<Bytes>>| {
        let (metadata, _, messages) = request.into_parts();
        let (node, path, caller) = (node.clone(), path.clone(), caller.clone());
        let hang_up = hang_up.clone();
        async move {
            let requests = messages.try_collect().await?;
            let call = Call { path, requests, caller, failure: OnceLock::new() };
            let mut entry = LogEntry { node: &node, path: &call.path, code: Code::Cancelled };
            tokio::time::sleep(node.site.latency).await;
            let answer = routing::route(&node, &metadata, &call);
            let reply = with_fault(&node, &call, &hang_up, answer).await.and_then(|first| {
                let later = later_messages(&node, &metadata, &call)?;
                Ok(stream::iter(first.into_iter().map(Ok)).chain(later).boxed())
            });
            let of_nodes = call.failure.get().copied().unwrap_or(Code::Ok);
            entry.code = reply.as_ref().map_or_else(Status::code, |_| of_nodes);
            reply.map(tonic::Response::new)
        }
    });
    // On the wire, a unary request or reply is a stream of one message.
    let mut grpc = tonic::server::Grpc::new(PlainBytes).max_decoding_message_size(MAX_MESSAGE);
    Ok(grpc.streaming(handler, request).await)
}

/// What a live stream sends after its first reply.
fn later_messages(
    node: &Node,
    metadata: &MetadataMap,
    call: &Call,
) -> Result<BoxStream<'static, Result<Vec<u8>, Status>>, Status> {
    Ok(match call.path.as_str() {
        events::PATH => {
            let (target, stamp) = routing::sole_target(node, metadata)?;
            let (request, filter) = (dispatch::request(call)?, dispatch::request(call)?);
            let events = events::follow(target, &request, &filter);
            events.map_ok(move |event| [event, stamp.clone()].concat()).boxed()
        }
        watch::PATH => {
            let (target, _) = routing::sole_target(node, metadata)?;
            Watch::new(target, &call.caller, &dispatch::request(call)?)?.follow()?.boxed()
        }
        _ => stream::empty().boxed(),
    })
}

async fn with_fault(
    node: &Node,
    call: &Call,
    hang_up: &CancellationToken,
    answer: impl Future<Output = Reply>,
) -> Reply {
    let call = faults::Call {
        api: faults::Api::Talos,
        node: node.address(),
        path: call.path.clone(),
        requests: call.requests.clone(),
        is_write: call.path.rsplit('/').next().is_some_and(|method| WRITES.contains(&method)),
    };
    let fault = node.site.inventory().countdown.as_mut().and_then(|it| it.count(call));
    match fault {
        None => answer.await,
        Some(CallFault::Error) => Err(Status::internal("an injected fault")),
        Some(CallFault::LostReply) => {
            answer.await.ok();
            hang_up.cancel();
            std::future::pending().await
        }
        Some(CallFault::SlowReply(delay)) => {
            let reply = answer.await;
            tokio::time::sleep(delay).await;
            reply
        }
    }
}

/// Written when dropped, so that a call which the client gave up on is logged too.
struct LogEntry<'a> {
    node: &'a Node,
    path: &'a str,
    code: Code,
}

impl Drop for LogEntry<'_> {
    fn drop(&mut self) {
        let Some(mut log) = self.node.site.request_log.as_ref() else { return };
        let line = json!({
            "service": "talos",
            "method": self.path.rsplit('/').next(),
            "path": self.path,
            "status": i32::from(self.code),
            "node": self.node.address(),
        });
        if let Err(error) = log.write_all(format!("{line}\n").as_bytes()) {
            tracing::warn!("cannot write the request log: {error}");
        }
    }
}

struct PlainBytes;

impl Codec for PlainBytes {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for PlainBytes {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for PlainBytes {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
