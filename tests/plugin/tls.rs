//! Only the CLI that started the provider may talk to it.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{BasicConstraints, Certificate, CertificateParams, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio_rustls::TlsConnector;

use crate::fixture::{COOKIE, NOTES, Started};

/// Like the CLIs' own: P-521, self-signed, and marked as a CA.
fn identity() -> (Certificate, KeyPair) {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P521_SHA512).unwrap();
    let mut params = CertificateParams::new(["localhost".into()]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (params.self_signed(&key).unwrap(), key)
}

async fn get_schema(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> Result<String> {
    let (mut client, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = hyper::Request::post("https://localhost/tfplugin6.Provider/GetProviderSchema")
        .header("content-type", "application/grpc")
        // The frame of an empty message.
        .body(Full::new(Bytes::from_static(&[0; 5])))?;
    let reply = client.send_request(request).await?.collect().await?.to_bytes();
    Ok(String::from_utf8_lossy(&reply).into())
}

async fn call(
    socket: &str,
    server: &str,
    shown: Option<(&Certificate, &KeyPair)>,
) -> Result<String> {
    let crypto = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut roots = rustls::RootCertStore::empty();
    roots.add(BASE64_STANDARD_NO_PAD.decode(server)?.into())?;
    let builder = rustls::ClientConfig::builder_with_provider(crypto.clone())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    let mut config = match shown {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => {
            let key = PrivatePkcs8KeyDer::from(key.serialize_der());
            let key = crypto.key_provider.load_private_key(key.into())?;
            let pair = CertifiedKey::new(vec![certificate.der().clone()], key);
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair)))
        }
    };
    config.alpn_protocols = vec![b"h2".to_vec()];
    let stream = UnixStream::connect(socket).await.unwrap();
    let connector = TlsConnector::from(Arc::new(config));
    get_schema(connector.connect("localhost".try_into()?, stream).await?).await
}

#[tokio::test]
async fn only_the_holder_of_the_clis_certificate_is_served() {
    let ((certificate, key), (other, other_key)) = (identity(), identity());
    let mut command = Command::new(&*NOTES);
    let provider = Started::new(command.envs([COOKIE, ("PLUGIN_CLIENT_CERT", &certificate.pem())]));
    let ["1", "6", "unix", socket, "grpc", server] =
        provider.first_line.split('|').collect::<Vec<_>>()[..]
    else {
        panic!("not a handshake: {}", provider.first_line)
    };
    let folder = Path::new(socket).parent().unwrap();
    assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);

    for (what, shown) in [
        ("no certificate", None),
        ("another certificate", Some((&other, &other_key))),
        ("the certificate without its key", Some((&certificate, &other_key))),
    ] {
        assert!(call(socket, server, shown).await.is_err(), "served a client with {what}");
    }
    assert!(get_schema(UnixStream::connect(socket).await.unwrap()).await.is_err());

    // Neither those nor a client that says nothing keeps the CLI out.
    let _silent = UnixStream::connect(socket).await.unwrap();
    let schema = call(socket, server, Some((&certificate, &key))).await.unwrap();
    assert!(schema.contains("notes_note"));
    std::fs::remove_dir_all(folder).unwrap();
}
