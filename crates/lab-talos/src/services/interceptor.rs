//! Stands before an API server, so that a fault can strike a provider's call to Kubernetes.

use std::convert::Infallible;
use std::net::SocketAddrV4;
use std::sync::Arc;

use anyhow::{Result, bail};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustls::ServerConfig;
use rustls::server::Acceptor;
use serde_json::json;
use slipway_lab_faults::{Api, Call, Fault};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::clients::kubernetes::Kubernetes;
use crate::pki::Identity;
use crate::{Node, endpoint, tls};

/// Where the API server itself listens meanwhile.
pub(super) const HIDDEN_PORT: u16 = 16443;
/// The providers ask for this name. kubectl and the nodes go by address, and pass untouched.
const SERVER_NAME: &str = "kubernetes";

pub(super) async fn run(node: &Node, identity: &Identity) -> Result<Infallible> {
    let tls = tls::mutual_http1(identity, &node.config().trusted_kubernetes_cas()?)?;
    let admin = Arc::new(Kubernetes::admin(node)?);
    let listener = TcpListener::bind(node.api_server_address()).await?;
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await?;
        while connections.try_join_next().is_some() {}
        connections.spawn(serve(node.clone(), tls.clone(), admin.clone(), stream));
    }
}

async fn serve(
    node: Node,
    tls: Arc<ServerConfig>,
    admin: Arc<Kubernetes>,
    stream: TcpStream,
) -> Result<()> {
    if !is_from_a_provider(&stream).await? {
        let hidden = SocketAddrV4::new(node.address(), HIDDEN_PORT);
        return Ok(endpoint::forward(stream, hidden).await?);
    }
    let stream = TokioIo::new(TlsAcceptor::from(tls).accept(stream).await?);
    let service = hyper::service::service_fn(|request| respond(&node, &admin, request));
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
    admin: &Kubernetes,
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
    let (status, reply) = match fault {
        Some(Fault::Error) => (
            StatusCode::INTERNAL_SERVER_ERROR,
            json!({"kind": "Status", "status": "Failure", "reason": "InternalError", "code": 500,
                   "message": "an injected fault"}),
        ),
        _ => admin.relay(head, body).await?,
    };
    match fault {
        Some(Fault::LostReply) => bail!("an injected fault"),
        Some(Fault::SlowReply(delay)) => tokio::time::sleep(delay).await,
        Some(Fault::Error) | None => {}
    }
    Ok(Response::builder().status(status).body(reply.to_string().into())?)
}
