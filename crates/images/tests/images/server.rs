//! Servers that send given bytes, so that a test can break HTTP in ways that a framework cannot.

use std::net::SocketAddr;
use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub fn reply(status_and_headers: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head = format!(
        "HTTP/1.1 {status_and_headers}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
    );
    [head.as_bytes(), body].concat()
}

pub async fn answer(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    respond: impl Fn(&str) -> Vec<u8>,
) {
    let mut reader = BufReader::new(&mut *stream);
    let mut head = String::new();
    while reader.read_line(&mut head).await.unwrap() > "\r\n".len() {}
    stream.write_all(&respond(&head)).await.unwrap();
    stream.flush().await.unwrap();
}

/// Answers each request's head with what `respond` returns, then hangs up.
pub async fn serve(respond: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            answer(&mut stream, &respond).await;
        }
    });
    address
}

/// Serves `image` under a self-signed certificate, with one version of TLS.
pub async fn serve_tls(version: &'static rustls::SupportedProtocolVersion) -> SocketAddr {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[version])
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key);
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            if let Ok(mut stream) = acceptor.accept(stream).await {
                answer(&mut stream, |_| reply("200 OK", b"image")).await;
            }
        }
    });
    address
}
