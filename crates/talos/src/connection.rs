//! gRPC calls over one TLS connection.

use std::fmt::Display;
use std::time::Duration;

use futures_util::{FutureExt, Stream};
use hyper::client::conn::http2::{self, SendRequest};
use hyper::http::uri::PathAndQuery;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use prost::Message;
use slipway_api::{Error, Kind, Result};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tonic::Streaming;
use tonic::body::Body;
use tonic::client::Grpc;
use tonic_prost::ProstCodec;

use crate::TalosAddress;
use crate::status::from_status;

const MAX_MESSAGE: usize = 32 << 20;
/// Calls that reach etcd hang for as long as it has no leader.
pub(crate) const READ_LIMIT: Duration = Duration::from_secs(5);
pub(crate) const WRITE_LIMIT: Duration = Duration::from_secs(60);
/// Ends a long call, such as an upgrade, to a machine that has vanished.
const KEEP_ALIVE: Duration = Duration::from_secs(300);

/// The shape of every unary reply outside COSI.
#[derive(Message)]
struct Entries {
    #[prost(bytes = "vec", repeated, tag = 1)]
    messages: Vec<Vec<u8>>,
}

/// A connection to one node. It is not made again when it breaks.
#[derive(Clone)]
pub struct TalosConnection {
    sender: SendRequest<Body>,
    origin: hyper::Uri,
    /// The node that the other end forwards to.
    forward_to: Option<String>,
}

impl TalosConnection {
    pub(crate) async fn over(stream: TlsStream<TcpStream>, address: &TalosAddress) -> Result<Self> {
        let unreachable = |cause: &dyn Display| Error::new(Kind::Unreachable, cause);
        let (sender, driver) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(KEEP_ALIVE)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|cause| unreachable(&cause).with_cause(cause))?;
        tokio::spawn(driver);
        let origin = address.https_url(address.port);
        let origin = origin.parse().map_err(|cause| unreachable(&cause))?;
        Ok(Self { sender, origin, forward_to: None })
    }

    /// The same connection, with each call forwarded. Only a control plane forwards.
    pub(crate) fn forwarding_to(&self, node: &TalosAddress) -> Self {
        Self { forward_to: Some(node.host.clone()), ..self.clone() }
    }

    pub(crate) fn is_forwarded(&self) -> bool {
        self.forward_to.is_some()
    }

    pub(crate) async fn stream<Q, A>(&self, path: &str, request: Q) -> Result<Streaming<A>>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        self.exchange(path, futures_util::stream::iter([request])).await
    }

    pub(crate) async fn exchange<Q, A>(
        &self,
        path: &str,
        requests: impl Stream<Item = Q> + Send + 'static,
    ) -> Result<Streaming<A>>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        let mut request = tonic::Request::new(requests);
        if let Some(node) = &self.forward_to {
            request.metadata_mut().insert("node", node.parse().map_err(Error::refused)?);
        }
        let mut sender = self.sender.clone();
        let transport = tower::service_fn(move |request| sender.send_request(request));
        let mut grpc = Grpc::with_origin(transport, self.origin.clone())
            .max_decoding_message_size(MAX_MESSAGE);
        let path = PathAndQuery::try_from(path).map_err(Error::refused)?;
        let reply = grpc.streaming(request, path, ProstCodec::default()).await;
        Ok(reply.map_err(from_status)?.into_inner())
    }

    /// Every message of a reply. On the wire, a unary reply is a stream of one.
    pub(crate) async fn collect<Q, A>(
        &self,
        path: &str,
        request: Q,
        limit: Duration,
    ) -> Result<Vec<A>>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        within(limit, async {
            let (mut stream, mut messages) =
                (self.stream(path, request).boxed().await?, Vec::new());
            while let Some(message) = stream.message().await.map_err(from_status)? {
                messages.push(message);
            }
            Ok(messages)
        })
        .await
    }

    /// A unary call of the machine service, and the node's entry in its reply.
    pub(crate) async fn call<Q, A>(&self, method: &str, request: Q, limit: Duration) -> Result<A>
    where
        Q: Message + 'static,
        A: Message + Default,
    {
        let replies: Vec<Entries> = self.collect(&machine_service(method), request, limit).await?;
        let entry = replies.first().and_then(|reply| reply.messages.first());
        decode(entry.map_or(&[], Vec::as_slice))
    }
}

pub(crate) fn machine_service(method: &str) -> String {
    format!("/machine.MachineService/{method}")
}

pub(crate) fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    M::decode(bytes)
        .map_err(|cause| Error::refused(format!("the Talos API sent a malformed reply: {cause}")))
}

pub(crate) async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(limit, work).await.unwrap_or_else(|_| {
        Err(Error::new(Kind::Uncertain, format!("no answer in {} s", limit.as_secs())))
    })
}
