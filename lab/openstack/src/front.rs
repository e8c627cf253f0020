//! The proxy in front of the cloud.

use std::fs::File;
use std::io::{self, Write};
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use reqwest::{Body, Client};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use crate::faults::Faults;
use crate::{Cloud, CloudApi, CloudEffect, CloudFault, Service};

pub struct FrontOptions {
    pub address: Ipv4Addr,
    /// Added to every request.
    pub latency: Duration,
    /// Gains a JSON line for each request.
    pub request_log: PathBuf,
    pub tls: Option<Arc<rustls::ServerConfig>>,
}

/// Offers each service on a free port, until it is dropped. A cloud may have many.
pub struct Front {
    proxy: Arc<Proxy>,
    _listeners: JoinSet<()>,
}

struct Proxy {
    /// A client and our own origin for each of [`Service::ALL`].
    routes: Vec<(Client, String)>,
    faults: Faults,
    log: File,
    options: FrontOptions,
}

impl Front {
    pub async fn start(cloud: &Cloud, options: FrontOptions) -> Result<Self> {
        let scheme = if options.tls.is_some() { "https" } else { "http" };
        let (mut routes, mut sockets) = (Vec::new(), Vec::new());
        for service in Service::ALL {
            let socket = TcpListener::bind((options.address, 0)).await?;
            let origin = format!("{scheme}://{}", socket.local_addr()?);
            routes.push((service.client(cloud.dir())?, origin));
            sockets.push((service, socket));
        }
        let log = File::options().create(true).append(true).open(&options.request_log)?;
        let proxy = Arc::new(Proxy { routes, faults: Faults::default(), log, options });
        let listen = |(service, socket)| proxy.clone().listen(service, socket);
        Ok(Self { _listeners: sockets.into_iter().map(listen).collect(), proxy })
    }

    /// Such as `http://127.77.0.1:40123`.
    pub fn origin(&self, service: Service) -> &str {
        &self.proxy.routes[service as usize].1
    }

    /// Logs in through the proxy, so that the calls are logged and meet its faults.
    pub async fn login(&self, user: &str) -> Result<CloudApi> {
        let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
        let routes = Service::ALL.map(|it| (client.clone(), self.origin(it).into()));
        CloudApi::over(routes.into(), user).await
    }

    pub fn inject(&self, fault: CloudFault) {
        self.proxy.faults.list().push(fault);
    }

    /// Whether any fault has hits left.
    pub fn has_faults(&self) -> bool {
        self.proxy.faults.list().iter().any(|fault| fault.times > 0)
    }

    /// Removes the faults that have hits left, and returns them.
    pub fn clear_faults(&self) -> Vec<CloudFault> {
        self.proxy.faults.list().drain(..).filter(|fault| fault.times > 0).collect()
    }
}

impl Proxy {
    async fn listen(self: Arc<Self>, service: Service, socket: TcpListener) {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = socket.accept().await {
            while connections.try_join_next().is_some() {}
            connections.spawn(self.clone().serve(service, stream));
        }
    }

    async fn serve(self: Arc<Self>, service: Service, stream: TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let stream = match self.options.tls.clone() {
            Some(config) => Either::Left(TlsAcceptor::from(config).accept(stream).await?),
            None => Either::Right(stream),
        };
        let handler = service_fn(|request| self.clone().handle(service, request));
        Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), handler).await?)
    }

    /// An error closes the connection.
    async fn handle(
        self: Arc<Self>,
        service: Service,
        request: Request<Incoming>,
    ) -> Result<Response<Body>> {
        let (method, path) = (request.method().clone(), request.uri().path().to_owned());
        let effect = self.faults.take(service, &method, &path);
        if !self.options.latency.is_zero() {
            tokio::time::sleep(self.options.latency).await;
        }
        let reply = self.answer(service, request, effect).await;
        let status = reply.as_ref().map_or(0, |reply| reply.status().as_u16());
        let line = json!({"service": service.name(), "method": method.as_str(), "path": path, "status": status});
        // One write for each line, since others append to the same file.
        if let Err(error) = (&self.log).write_all(format!("{line}\n").as_bytes()) {
            tracing::warn!("cannot write the request log: {error}");
        }
        reply
    }

    async fn answer(
        &self,
        service: Service,
        request: Request<Incoming>,
        effect: Option<CloudEffect>,
    ) -> Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let is_login = head.uri.path().ends_with("/auth/tokens");
        let is_version_document = head.uri.path().trim_end_matches('/') == service.version_path();
        let mut url = format!("{}{}", service.origin(), head.uri);
        let mut body = Body::wrap(body);
        match effect {
            Some(CloudEffect::Status(status)) => return page(status, body).await,
            Some(CloudEffect::OlderRelease(newest))
                if microversion(&head.headers) > Some(newest) =>
            {
                return page(406, body).await;
            }
            Some(CloudEffect::PageSize(size)) if !url.contains("limit=") => {
                url += &format!("{}limit={size}", if url.contains('?') { '&' } else { '?' });
            }
            Some(CloudEffect::EditRequest(edit)) => {
                body = edited(body, edit).await?.into();
                head.headers.remove(CONTENT_LENGTH);
            }
            Some(CloudEffect::Late(_)) => body = body.collect().await?.to_bytes().into(),
            _ => {}
        }
        let client = &self.routes[service as usize].0;
        let request = client.request(head.method, url).headers(head.headers).body(body);
        if let Some(CloudEffect::Late(delay)) = effect {
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                request.send().await
            });
            return page(504, Body::default()).await;
        }

        let (mut head, mut body) = Response::from(request.send().await?).into_parts();
        for header in [CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING] {
            head.headers.remove(header);
        }
        if is_login {
            body = self.with_own_catalog(body).await?.into();
        }
        match effect {
            Some(CloudEffect::SlowReply(delay)) => tokio::time::sleep(delay).await,
            Some(CloudEffect::LostReply) => bail!("the reply is lost on purpose"),
            Some(CloudEffect::StatusAfter(status)) => return page(status, body).await,
            Some(CloudEffect::CutOff) => body = cut_off(body.collect().await?.to_bytes()),
            Some(CloudEffect::Endless(size)) => body = endless(vec![b' '; size].into()),
            Some(CloudEffect::OlderRelease(newest)) if is_version_document => {
                body = edited(body, |document| end_at(document, newest)).await?.into();
            }
            _ => {}
        }
        Ok(Response::from_parts(head, body))
    }

    async fn with_own_catalog(&self, body: Body) -> Result<String> {
        let text = String::from_utf8(body.collect().await?.to_bytes().into())?;
        let replace = |text: String, service: Service| {
            // Up to the port's end: one port's digits may start another's.
            ["/", "\""].iter().fold(text, |text, end| {
                let ours = &self.routes[service as usize].1;
                text.replace(&format!("{}{end}", service.origin()), &format!("{ours}{end}"))
            })
        };
        Ok(Service::ALL.into_iter().fold(text, replace))
    }
}

async fn page(status: u16, unread: Body) -> Result<Response<Body>> {
    unread.collect().await?;
    let html = format!("<html><body><h1>{status}</h1>\nThe proxy gave up.</body></html>");
    Ok(Response::builder().status(status).header("content-type", "text/html").body(html.into())?)
}

fn cut_off(whole: Bytes) -> Body {
    dripped([Ok(whole.slice(..whole.len() / 2)), Err(io::ErrorKind::BrokenPipe.into())].into_iter())
}

fn endless(chunk: Bytes) -> Body {
    dripped(std::iter::repeat(chunk).map(Ok))
}

/// The pauses let each chunk go out before the next.
fn dripped(chunks: impl Iterator<Item = io::Result<Bytes>> + Send + 'static) -> Body {
    Body::wrap_stream(stream::iter(chunks).then(async |chunk| {
        tokio::time::sleep(Duration::from_millis(10)).await;
        chunk
    }))
}

async fn edited(body: Body, edit: impl FnOnce(&mut Value)) -> Result<String> {
    let mut json = serde_json::from_slice(&body.collect().await?.to_bytes())?;
    edit(&mut json);
    Ok(json.to_string())
}

fn microversion(headers: &hyper::HeaderMap) -> Option<u32> {
    headers.get("openstack-api-version")?.to_str().ok()?.rsplit_once('.')?.1.parse().ok()
}

/// Nova's document holds one version, and Cinder's a list.
fn end_at(document: &mut Value, newest: u32) {
    for (pointer, major) in [("/version/version", 2), ("/versions/0/version", 3)] {
        if let Some(version) = document.pointer_mut(pointer) {
            *version = format!("{major}.{newest}").into();
        }
    }
}
