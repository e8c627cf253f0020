//! The HTTPS front: connections, authentication and injected faults.

mod mangled;
mod reply;
mod request;
pub(crate) mod tls;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::Method;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, HeaderValue};
use hyper::http::request::Parts;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::call::Call;
use crate::error::ApiError;
use crate::schema::API_ROOT;
use crate::server::Server;
use crate::{Effect, Request, api};
use mangled::{cut_off, endless, html, redirect};
use reply::{Response, failure, injected, json_response, plain};
use request::Input;

/// Not scaled: it races with the client's clock, not with the server's.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
const REQUESTS_PER_CONNECTION: usize = 100;

pub(crate) async fn listen(server: Arc<Server>, listener: TcpListener, tls: TlsAcceptor) {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => drop(server.spawn(converse(server.clone(), socket, tls.clone()))),
            // Out of file descriptors, most likely: let other connections end.
            Err(_) => server.sleep(1.0).await,
        }
    }
}

async fn converse(server: Arc<Server>, socket: TcpStream, tls: TlsAcceptor) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let stream = TokioIo::new(tls.accept(socket).await?);
    let served = AtomicUsize::new(0);
    let service = hyper::service::service_fn(|request| {
        let last = served.fetch_add(1, Ordering::Relaxed) + 1 >= REQUESTS_PER_CONNECTION;
        // A request is carried out to its end, even if the client hangs up.
        let reply = server.spawn(exchange(server.clone(), request));
        async move {
            let mut response = reply.await?.flatten().ok_or(io::ErrorKind::ConnectionAborted)?;
            if last || response.status().as_u16() >= 400 {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            io::Result::Ok(response)
        }
    });
    hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .serve_connection(stream, service)
        .await
        .map_err(io::Error::other)
}

/// None closes the connection without a reply.
async fn exchange(server: Arc<Server>, request: hyper::Request<Incoming>) -> Option<Response> {
    if server.cluster().dead_nodes.contains(server.own_node()) {
        return None;
    }
    let (head, mut body) = request.into_parts();
    let input = request::read(&head, &mut body).await;
    // Closing with bytes unread would reset the connection before the client has seen the error.
    while let Some(Ok(_)) = body.frame().await {}

    let (method, full_path) = (head.method.as_str(), head.uri.path());
    let path = full_path.strip_prefix(API_ROOT).unwrap_or(full_path);
    let params = input.as_ref().map(|input| input.params.clone()).unwrap_or_default();
    let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let headers = head.headers.iter().map(|(name, it)| (name.to_string(), text(it))).collect();
    let index = {
        let mut requests = server.requests.lock().unwrap();
        requests.push(Request {
            method: method.into(),
            path: path.into(),
            params,
            headers,
            status: 0,
        });
        requests.len() - 1
    };
    let effects: Vec<_> =
        server.faults.lock().unwrap().iter().filter_map(|fault| fault.hit(method, path)).collect();

    let response = match input {
        Ok(input) => with_faults(&server, &head, input, effects).await,
        Err(error) => Some(plain(&error, error.message.clone())),
    };
    let status = response.as_ref().map_or(0, |response| response.status().as_u16());
    server.requests.lock().unwrap()[index].status = status;
    (server.on_request)(method, full_path, status);
    response
}

async fn with_faults(
    server: &Arc<Server>,
    head: &Parts,
    input: Input,
    effects: Vec<Effect>,
) -> Option<Response> {
    if !server.latency.is_zero() {
        tokio::time::sleep(server.latency).await;
    }
    for effect in &effects {
        match effect {
            Effect::Latency(time) => tokio::time::sleep(*time).await,
            Effect::Status(status, reason) => return Some(injected(*status, reason)),
            Effect::Html(status) => return Some(html(*status)),
            Effect::Redirect(url) => return Some(redirect(url)),
            _ => {}
        }
    }
    let response = answer(server, head, input, effects.clone()).await?;
    for effect in &effects {
        match effect {
            Effect::LostReply => return None,
            Effect::CutOff => return cut_off(response).await,
            Effect::Endless(pace) => return Some(endless(*pace)),
            Effect::HoldReply(gate) => gate.pass().await,
            Effect::StatusAfter(status, reason) => return Some(injected(*status, reason)),
            _ => {}
        }
    }
    Some(response)
}

async fn answer(
    server: &Arc<Server>,
    head: &Parts,
    input: Input,
    effects: Vec<Effect>,
) -> Option<Response> {
    let Some(path) = head.uri.path().strip_prefix(API_ROOT) else {
        let error = ApiError::new(500, format!("no such file '{}'", head.uri.path()));
        return Some(plain(&error, error.message.clone()));
    };
    let caller = if head.method == Method::POST && path == "/access/ticket" {
        Ok(Call::as_root(server))
    } else {
        let needs_csrf = head.method != Method::GET && input.upload.is_none();
        let accounts = server.accounts.lock().unwrap();
        let user = accounts.authenticate(&request::credentials(head), needs_csrf);
        user.map(|user| Call::new(server, user))
    };
    let call = match caller {
        Ok(call) => Call { upload: input.upload, effects, ..call },
        Err(error) => {
            server.sleep(3.0).await;
            return Some(plain(&error, String::new()));
        }
    };
    let total = call.total.clone();
    Some(match api::serve(call, head.method.as_str(), path, input.params).await {
        Ok(data) => match total.get() {
            Some(total) => json_response(json!({ "data": data, "total": total })),
            None => json_response(json!({ "data": data })),
        },
        Err(error) if error == ApiError::hang_up() => return None,
        Err(error) => failure(&error),
    })
}
