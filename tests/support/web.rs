//! A web server for files, on loopback.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

/// It serves until the tests end.
pub struct Web {
    pub origin: String,
    site: Arc<Mutex<Site>>,
}

#[derive(Default)]
struct Site {
    /// A status with any headers of its own, and a body.
    replies: BTreeMap<String, (String, Vec<u8>)>,
    heard: String,
}

impl Web {
    pub fn start() -> Self {
        Self::serve(None)
    }

    pub fn with_tls(config: ServerConfig) -> Self {
        Self::serve(Some(Arc::new(config)))
    }

    fn serve(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let origin = format!("{scheme}://{}", listener.local_addr().unwrap());
        let web = Self { origin, site: Arc::default() };
        let site = Arc::clone(&web.site);
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (site, tls) = (site.clone(), tls.clone());
                std::thread::spawn(move || match tls.map(ServerConnection::new) {
                    Some(tls) => answer(StreamOwned::new(tls.unwrap(), socket), &site),
                    None => answer(socket, &site),
                });
            }
        });
        web
    }

    pub fn withdraw(&self, name: &str) {
        self.site.lock().unwrap().replies.remove(&format!("/{name}"));
    }

    /// Returns the file's URL.
    pub fn publish(&self, name: &str, bytes: &[u8]) -> String {
        let reply = ("200 OK\r\ncontent-type: application/json".into(), bytes.into());
        self.site.lock().unwrap().replies.insert(format!("/{name}"), reply);
        format!("{}/{name}", self.origin)
    }

    pub fn redirect(&self, name: &str, to: &str) {
        let reply = (format!("307 Elsewhere\r\nlocation: {to}"), Vec::new());
        self.site.lock().unwrap().replies.insert(format!("/{name}"), reply);
    }

    /// Every request so far, as text.
    pub fn heard(&self) -> String {
        self.site.lock().unwrap().heard.clone()
    }
}

fn answer(stream: impl Read + Write, site: &Mutex<Site>) {
    let mut stream = BufReader::new(stream);
    let lines = stream.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let length = |line: &String| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok();
    let mut sent = String::new();
    let _ =
        stream.by_ref().take(head.iter().find_map(length).unwrap_or(0)).read_to_string(&mut sent);

    let mut words = head.iter().flat_map(|line| line.split(' '));
    let (method, path) = (words.next(), words.next().unwrap_or_default());
    let mut site = site.lock().unwrap();
    site.heard += &format!("{}\n{sent}\n", head.join("\n"));
    let (status, body) =
        site.replies.get(path).cloned().unwrap_or(("404 Not Found".into(), vec![]));
    drop(site);
    let head =
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", body.len());
    let body = if method == Some("HEAD") { &[][..] } else { &body };
    // A client may hang up once it has the head.
    let _ = stream.get_mut().write_all(&[head.as_bytes(), body].concat());
}

/// A new CA.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn generate() -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "test CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for 127.0.0.1, which also serves a client.
    pub fn issue(&self) -> (rcgen::Certificate, KeyPair) {
        let (params, key) =
            (CertificateParams::new(["127.0.0.1".into()]), KeyPair::generate().unwrap());
        (params.unwrap().signed_by(&key, &self.0).unwrap(), key)
    }

    pub fn server(&self, wants_client_certificate: bool) -> ServerConfig {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let verifier = match wants_client_certificate {
            true => WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .unwrap(),
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let (certificate, key) = self.issue();
        let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
        let builder = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier);
        builder.with_single_cert(vec![certificate.into()], key).unwrap()
    }
}
