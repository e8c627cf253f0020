//! The HTTP and TLS set-up, against servers on loopback.

use std::net::SocketAddr;
use std::sync::Arc;

use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, SupportedProtocolVersion};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufStream};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use crate::http::{HttpProxy, HttpSettings, Redirects, read_body};
use crate::tls::{ClientIdentity, ServerTrust, TlsSettings, certificate_error};
use crate::{Error, Kind, Result};

type Pair = rcgen::CertifiedKey<rcgen::KeyPair>;

fn pair() -> Pair {
    rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap()
}

fn trusting(pair: &Pair) -> TlsSettings {
    TlsSettings { trust: ServerTrust::from_pem(&pair.cert.pem()).unwrap(), ..Default::default() }
}

fn acceptor(
    own: &Pair,
    client: Option<&Pair>,
    version: &'static SupportedProtocolVersion,
) -> TlsAcceptor {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = client.map_or_else(WebPkiClientVerifier::no_client_auth, |client| {
        let mut roots = RootCertStore::empty();
        roots.add(client.cert.der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    });
    let key = own.signing_key.serialize_der().try_into().unwrap();
    let builder = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[version]);
    let builder = builder.unwrap().with_client_cert_verifier(verifier);
    Arc::new(builder.with_single_cert(vec![own.cert.der().clone()], key).unwrap()).into()
}

/// Echoes a request's head. `/to/URL` redirects, and `/drop` gets no reply.
async fn answer(stream: impl AsyncRead + AsyncWrite + Unpin) {
    let (mut stream, mut head) = (BufStream::new(stream), String::new());
    while stream.read_line(&mut head).await.unwrap_or(0) > 2 {}
    let path = head.split(' ').nth(1).unwrap_or("/drop");
    let status = match path.strip_prefix("/to/") {
        Some(url) => format!("302 Found\r\nlocation: {url}"),
        None if path.starts_with("/drop") => return,
        None => "200 OK".into(),
    };
    let reply = format!(
        "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{head}",
        head.len()
    );
    stream.write_all(reply.as_bytes()).await.unwrap();
    stream.shutdown().await.ok();
}

async fn serve(tls: Option<TlsAcceptor>) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        // Closing a refused connection could reset it before the client has read the alert.
        let mut refused = Vec::new();
        loop {
            let (stream, _) = listener.accept().await.unwrap();
            match &tls {
                Some(tls) => match tls.accept(stream).into_fallible().await {
                    Ok(stream) => answer(stream).await,
                    Err((_, stream)) => refused.push(stream),
                },
                None => answer(stream).await,
            }
        }
    });
    address
}

fn direct() -> HttpSettings {
    HttpSettings { proxy: HttpProxy::Direct, ..Default::default() }
}

async fn get(settings: HttpSettings, url: &str) -> Result<reqwest::Response> {
    Ok(settings.client()?.get(url).send().await?)
}

async fn get_over(tls: TlsSettings, address: SocketAddr) -> Result<reqwest::Response> {
    get(HttpSettings { tls, ..direct() }, &format!("https://{address}/")).await
}

#[tokio::test]
async fn a_server_is_trusted_only_by_its_own_authority_or_when_any_will_do() {
    for version in rustls::ALL_VERSIONS {
        let own = pair();
        let address = serve(Some(acceptor(&own, None, version))).await;
        get_over(trusting(&own), address).await.unwrap();
        get_over(TlsSettings { trust: ServerTrust::Any, ..Default::default() }, address)
            .await
            .unwrap();
        for tls in [trusting(&pair()), TlsSettings::default()] {
            let error = get_over(tls, address).await.unwrap_err();
            assert_eq!(error.kind, Kind::Untrusted, "{error}");
            assert!(certificate_error(&error).is_some());
        }
    }
}

#[tokio::test]
async fn tls_1_2_can_be_ruled_out() {
    let own = pair();
    let address = serve(Some(acceptor(&own, None, &rustls::version::TLS12))).await;
    let error =
        get_over(TlsSettings { tls13_only: true, ..trusting(&own) }, address).await.unwrap_err();
    assert_eq!(error.kind, Kind::Unreachable, "{error}");
}

#[tokio::test]
async fn a_server_that_wants_a_certificate_gets_ours_or_distrusts_us() {
    let (own, client) = (pair(), pair());
    let address = serve(Some(acceptor(&own, Some(&client), &rustls::version::TLS12))).await;
    let key = client.signing_key.serialize_pem().replace("PRIVATE KEY", "ED25519 PRIVATE KEY");
    let identity = Some(ClientIdentity::from_pem(&client.cert.pem(), &key).unwrap());
    get_over(TlsSettings { identity, ..trusting(&own) }, address).await.unwrap();
    let error = get_over(trusting(&own), address).await.unwrap_err();
    assert_eq!(error.kind, Kind::Untrusted, "{error}");
    assert!(certificate_error(&error).is_none());
}

#[test]
fn text_that_is_not_pem_is_invalid() {
    let kind = |error: Option<Error>| error.map(|error| error.kind);
    let pair = pair();
    assert_eq!(kind(ServerTrust::from_pem("ca.pem").err()), Some(Kind::Invalid));
    assert_eq!(kind(ClientIdentity::from_pem(&pair.cert.pem(), "").err()), Some(Kind::Invalid));
    let key = pair.signing_key.serialize_pem();
    assert_eq!(kind(ClientIdentity::from_pem("", &key).err()), Some(Kind::Invalid));
}

#[tokio::test]
async fn a_failure_says_whether_the_request_was_sent_and_keeps_no_url() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    for (address, kind) in
        [(closed.local_addr().unwrap(), Kind::Unreachable), (serve(None).await, Kind::Uncertain)]
    {
        let error = get(direct(), &format!("http://{address}/drop?key=hunter2")).await.unwrap_err();
        assert_eq!(error.kind, kind, "{error}");
        assert!(error.find_cause::<reqwest::Error>().is_some());
        assert!(!format!("{error:?}").contains("hunter2"));
    }
}

#[tokio::test]
async fn redirects_go_only_as_far_as_they_are_allowed() {
    let (here, there) = (serve(None).await, serve(None).await);
    for (redirects, target, status) in [
        (Redirects::Never, here, 302),
        (Redirects::SameHost(0), here, 302),
        (Redirects::SameHost(1), here, 200),
        (Redirects::SameHost(1), there, 302),
        (Redirects::Anywhere, there, 200),
    ] {
        let url = format!("http://{here}/to/http://{target}/");
        let reply = get(HttpSettings { redirects, ..direct() }, &url).await.unwrap();
        assert_eq!(reply.status(), status);
        let head = reply.text().await.unwrap();
        assert!(head.contains("user-agent: slipway/") && !head.contains("referer"), "{head}");
    }
}

#[tokio::test]
async fn a_given_proxy_carries_the_request() {
    let (proxy, server) = (serve(None).await, serve(None).await);
    let settings = HttpSettings { proxy: HttpProxy::Url(format!("http://{proxy}")), ..direct() };
    let head = get(settings, &format!("http://{server}/")).await.unwrap().text().await.unwrap();
    assert!(head.starts_with(&format!("GET http://{server}/ ")), "{head}");
}

#[tokio::test]
async fn a_body_is_read_only_up_to_its_limit() {
    let url = format!("http://{}/", serve(None).await);
    let length = get(direct(), &url).await.unwrap().bytes().await.unwrap().len();
    for (limit, expected) in [(length, Some(length)), (length - 1, None)] {
        let body = read_body(&mut get(direct(), &url).await.unwrap(), limit).await.unwrap();
        assert_eq!(body.map(|body| body.len()), expected);
    }
}
