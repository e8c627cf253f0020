//! Stands before an API server: at the machine's other addresses, so that a fault can hit a
//! provider's call to Kubernetes, and so that a provider is told the release that it asked for.

use std::convert::Infallible;
use std::net::SocketAddrV4;
use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::server::Acceptor;
use serde_json::json;
use slipway_lab_faults::{Api, Call, CallFault};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_stream::wrappers::TcpListenerStream;

use crate::clients::kubernetes::Kubernetes;
use crate::pki::Identity;
use crate::state::State;
use crate::{Node, endpoint, tls};

/// The providers ask for this name. kubectl and the nodes go by address, and pass untouched.
const SERVER_NAME: &str = "kubernetes";

struct Interception {
    tls: Arc<ServerConfig>,
    admin: Kubernetes,
    /// The version in the server's image, if another runs in its place.
    claimed: Option<String>,
}

/// Listens wherever clients expect the server and it does not. With its `identity`, intercepts too.
pub(super) async fn run(
    node: &Node,
    server: SocketAddrV4,
    port: u16,
    identity: Option<(&Identity, Option<&str>)>,
) -> Result<Infallible> {
    let interception = identity.map(|(identity, claimed)| {
        let tls = tls::mutual_http1(identity, &node.config().trusted_kubernetes_cas()?)?;
        let (admin, claimed) = (Kubernetes::admin(node)?, claimed.map(String::from));
        anyhow::Ok(Arc::new(Interception { tls, admin, claimed }))
    });
    let interception = interception.transpose()?;
    let mut listeners = Vec::new();
    for address in node.read(State::public_addresses) {
        if SocketAddrV4::new(address, port) != server {
            listeners.push(TcpListenerStream::new(TcpListener::bind((address, port)).await?));
        }
    }
    let (mut incoming, mut connections) = (stream::select_all(listeners), JoinSet::new());
    while let Some(stream) = incoming.next().await {
        while connections.try_join_next().is_some() {}
        connections.spawn(serve(node.clone(), server, interception.clone(), stream?));
    }
    std::future::pending().await
}

async fn serve(
    node: Node,
    server: SocketAddrV4,
    interception: Option<Arc<Interception>>,
    stream: TcpStream,
) -> Result<()> {
    let interception = match interception {
        Some(interception) if is_from_a_provider(&stream).await? => interception,
        _ => return Ok(endpoint::forward(stream, server).await?),
    };
    let stream = TokioIo::new(TlsAcceptor::from(interception.tls.clone()).accept(stream).await?);
    let service = hyper::service::service_fn(|request| respond(&node, &interception, request));
    Ok(hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await?)
}

/// On loopback, a ClientHello arrives in one piece.
async fn is_from_a_provider(stream: &TcpStream) -> Result<bool> {
    let (mut hello, mut acceptor) = ([0; 4096], Acceptor::default());
    let length = stream.peek(&mut hello).await?;
    acceptor.read_tls(&mut &hello[..length])?;
    let accepted = acceptor.accept().ok().flatten();
    Ok(accepted.is_some_and(|it| it.client_hello().server_name() == Some(SERVER_NAME)))
}

/// An error closes the connection.
async fn respond(
    node: &Node,
    Interception { admin, claimed, .. }: &Interception,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let call = Call {
        api: Api::Kubernetes,
        node: node.address(),
        path: format!("{} {}", head.method, head.uri),
        requests: vec![body.clone()],
        is_write: head.method != Method::GET,
    };
    let fault = node.site.inventory().countdown.as_mut().and_then(|it| it.count(call));
    let claimed = claimed.as_ref().filter(|_| head.uri.path() == "/version");
    let (status, mut reply) = match fault {
        Some(CallFault::Error) => (
            StatusCode::INTERNAL_SERVER_ERROR,
            json!({"kind": "Status", "status": "Failure", "reason": "InternalError", "code": 500,
                   "message": "an injected fault"}),
        ),
        _ => admin.relay(head, body).await?,
    };
    if let Some(version) = claimed.filter(|_| status.is_success()) {
        (reply["gitVersion"], reply["minor"]) = (json!(version), json!(version.split('.').nth(1)));
    }
    match fault {
        Some(CallFault::LostReply) => bail!("an injected fault"),
        Some(CallFault::SlowReply(delay)) => tokio::time::sleep(delay).await,
        Some(CallFault::Error) | None => {}
    }
    Ok(Response::builder().status(status).body(reply.to_string().into())?)
}
