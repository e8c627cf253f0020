//! Stands between a node's SSH sessions and the servers' API and etcd, so that a fault can strike
//! one of the provider's calls. The cluster's own traffic does not pass here.

use std::net::SocketAddrV4;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::{Method, Request, Response, client, server};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use slipway_lab::faults::{Api, Call, CallFault, Countdown};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::cluster::Cluster;
use crate::support::hosts::Shell;

const ENDPOINT: u8 = 10;
const FIRST_SERVER: u8 = 11;

#[derive(Clone, Default)]
pub struct Interceptor(Arc<Mutex<Option<Countdown>>>);

/// One port of one server.
#[derive(Clone)]
struct Route {
    api: Api,
    to: SocketAddrV4,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
    interceptor: Interceptor,
}

impl Interceptor {
    /// Takes over what the provider dials from `host`, with the certificates of host 11.
    pub fn start(cluster: &Cluster, host: u8) -> Self {
        let (interceptor, lab) = (Self::default(), cluster.world.lab());
        for (api, port) in [(Api::Kubernetes, 6443), (Api::Etcd, 2379)] {
            let (acceptor, connector) = tls(cluster, api).unwrap();
            for server in [ENDPOINT, FIRST_SERVER, host].map(|it| lab.address(it)) {
                let listener = TcpListener::bind((lab.address(ENDPOINT), 0));
                let listener = cluster.world.wait(listener).unwrap();
                // sshd dials as the account that logged in, and k3s as root.
                let divert = format!(
                    "iptables -t nat -A OUTPUT -m owner --uid-owner k3s -p tcp -d {server} \
                     --dport {port} -j DNAT --to {}",
                    listener.local_addr().unwrap()
                );
                cluster.host(host).sh(&divert).ok();
                let route = Route {
                    api,
                    to: SocketAddrV4::new(server, port),
                    acceptor: acceptor.clone(),
                    connector: connector.clone(),
                    interceptor: interceptor.clone(),
                };
                cluster.world.spawn(async move {
                    while let Ok((near, _)) = listener.accept().await {
                        tokio::spawn(route.clone().serve(near));
                    }
                });
            }
        }
        interceptor
    }

    pub fn inject(&self, nth: usize, fault: CallFault) {
        *self.0.lock().unwrap() = Some(Countdown::new(&[Api::Kubernetes, Api::Etcd], nth, fault));
    }

    pub fn has_struck(&self) -> bool {
        self.0.lock().unwrap().as_ref().is_some_and(Countdown::has_struck)
    }

    pub fn clear(&self) {
        *self.0.lock().unwrap() = None;
    }
}

fn tls(cluster: &Cluster, api: Api) -> Result<(TlsAcceptor, TlsConnector)> {
    let (ca, serving, client, protocol) = match api {
        Api::Etcd => ("etcd/server-ca", "etcd/server-client", "etcd/client", "h2"),
        _ => ("server-ca", "serving-kube-apiserver", "client-admin", "http/1.1"),
    };
    let read = |name: &str, kind: &str| {
        let cat = format!("cat /var/lib/rancher/k3s/server/tls/{name}.{kind}");
        cluster.host(FIRST_SERVER).sh(&cat).ok().stdout.into_bytes()
    };
    let chain = |name| CertificateDer::pem_slice_iter(&read(name, "crt")).flatten().collect();
    let key = |name| PrivateKeyDer::from_pem_slice(&read(name, "key"));
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(&read(ca, "crt"))?)?;

    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut near = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain(serving), key(serving)?)?;
    let mut far = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_client_auth_cert(chain(client), key(client)?)?;
    near.alpn_protocols = vec![protocol.into()];
    far.alpn_protocols = vec![protocol.into()];
    Ok((Arc::new(near).into(), Arc::new(far).into()))
}

impl Route {
    async fn serve(self, near: TcpStream) -> Result<()> {
        // A server that is down must not seem to answer.
        TcpStream::connect(self.to).await?;
        near.set_nodelay(true)?;
        let near = TokioIo::new(self.acceptor.accept(near).await?);
        let is_grpc = self.api == Api::Etcd;
        let service = hyper::service::service_fn(|request| self.clone().respond(request));
        if is_grpc {
            let builder = server::conn::http2::Builder::new(TokioExecutor::new());
            return Ok(builder.serve_connection(near, service).await?);
        }
        Ok(server::conn::http1::Builder::new().serve_connection(near, service).await?)
    }

    /// An error closes the connection, or resets the stream.
    async fn respond(
        self,
        request: Request<Incoming>,
    ) -> Result<Response<Either<Incoming, Full<Bytes>>>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes();
        let path = format!("{} {}", head.method, head.uri);
        let is_write = match self.api {
            Api::Etcd => path.ends_with("/MemberRemove") || path.ends_with("/MoveLeader"),
            _ => head.method != Method::GET,
        };
        let (api, node, requests) = (self.api, *self.to.ip(), vec![body.clone()]);
        let call = Call { api, node, path: path.clone(), requests, is_write };
        let fault = self.interceptor.0.lock().unwrap().as_mut().and_then(|it| it.count(call));
        if fault.is_some() {
            println!("it strikes {path} on {node}");
        }
        if let Some(CallFault::Error) = fault {
            return Ok(self.refusal()?.map(Either::Right));
        }
        let reply = self.forward(Request::from_parts(head, body.into())).await?;
        match fault {
            Some(CallFault::LostReply) => bail!("an injected fault"),
            Some(CallFault::SlowReply(delay)) => tokio::time::sleep(delay).await,
            Some(CallFault::Error) | None => {}
        }
        Ok(reply.map(Either::Left))
    }

    fn refusal(&self) -> hyper::http::Result<Response<Full<Bytes>>> {
        match self.api {
            Api::Etcd => Response::builder()
                .header("content-type", "application/grpc")
                .header("grpc-status", "13")
                .header("grpc-message", "an injected fault")
                .body(Full::default()),
            _ => Response::builder().status(500).body("an injected fault".into()),
        }
    }

    async fn forward(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>> {
        let far = TcpStream::connect(self.to).await?;
        far.set_nodelay(true)?;
        let far = TokioIo::new(self.connector.connect("127.0.0.1".try_into()?, far).await?);
        if self.api == Api::Etcd {
            let (mut sender, connection) =
                client::conn::http2::handshake(TokioExecutor::new(), far).await?;
            tokio::spawn(connection);
            return Ok(sender.send_request(request).await?);
        }
        let (mut sender, connection) = client::conn::http1::handshake(far).await?;
        tokio::spawn(connection);
        Ok(sender.send_request(request).await?)
    }
}
