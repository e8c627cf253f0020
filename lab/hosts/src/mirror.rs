//! A mirror of k3s's releases and channels, which serves the stand-in.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::LOCATION;
use hyper::server::conn::http1;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::GATEWAY;

/// Oldest first. The channel `stable` is the first, and `latest` the last.
pub const VERSIONS: [&str; 2] = ["v1.33.4+k3s1", "v1.34.3+k3s1"];
/// The name of each architecture in the lists, and of its binary.
const BINARIES: [(&str, &str); 3] =
    [("amd64", "k3s"), ("arm64", "k3s-arm64"), ("arm", "k3s-armhf")];
const PORT: u16 = 8090;

pub(crate) struct Mirror {
    pub url: String,
    pub folder: PathBuf,
    _server: AbortOnDropHandle<()>,
}

impl Mirror {
    pub async fn start(folder: PathBuf, request_log: &Path) -> Result<Self> {
        for version in VERSIONS {
            publish(&folder.join(version), version).context("cannot write the k3s releases")?;
        }
        let log = File::options().create(true).append(true).open(request_log)?;
        let listener = TcpListener::bind((GATEWAY, PORT)).await?;
        let server = AbortOnDropHandle::new(tokio::spawn(serve(listener, folder.clone(), log)));
        Ok(Self { url: format!("http://{GATEWAY}:{PORT}"), folder, _server: server })
    }
}

fn publish(folder: &Path, version: &str) -> Result<()> {
    fs::create_dir_all(folder)?;
    let images_list = format!("lab.invalid/stand-in:{}\n", version.replace('+', "-"));
    for (arch, binary) in BINARIES {
        let files = [
            (binary.to_owned(), launcher(version, arch).into_bytes()),
            (format!("k3s-airgap-images-{arch}.tar.zst"), images(images_list.trim(), arch)?),
        ];
        let mut sums = String::new();
        // Last, so that a client which matches only the start of a name takes the wrong line.
        for (name, bytes) in files.iter().rev() {
            sums += &format!("{}  {name}\n", hex::encode(digest(&SHA256, bytes)));
            fs::write(folder.join(name), bytes)?;
        }
        fs::write(folder.join(format!("sha256sum-{arch}.txt")), sums)?;
    }
    Ok(fs::write(folder.join("k3s-images.txt"), images_list)?)
}

fn launcher(version: &str, arch: &str) -> String {
    format!(
        "#!/usr/bin/python3 -I\n\
         # A stand-in for k3s, which runs only in the hosts of Slipway's lab.\n\
         import sys\n\
         sys.path.insert(0, '/opt/slipway-lab')\n\
         from k3s_standin.cli import main\n\
         main('{version}', '{arch}')\n"
    )
}

/// An archive of one image that has no layers.
fn images(tag: &str, arch: &str) -> Result<Vec<u8>> {
    let files = [
        ("config.json", json!({"architecture": arch, "os": "linux"})),
        ("manifest.json", json!([{"Config": "config.json", "RepoTags": [tag], "Layers": []}])),
    ];
    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in files.map(|(name, value)| (name, value.to_string())) {
        let mut header = tar::Header::new_ustar();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, text.as_bytes())?;
    }
    Ok(compress_to_vec(archive.into_inner()?.as_slice(), CompressionLevel::Uncompressed))
}

async fn serve(listener: TcpListener, folder: PathBuf, log: File) {
    let shared = Arc::new((folder, log));
    while let Ok((socket, client)) = listener.accept().await {
        let shared = shared.clone();
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let (folder, log) = &*shared;
            let response = answer(folder, request.uri().path());
            let line = json!({
                "service": "k3s-release",
                "method": request.method().as_str(),
                "path": request.uri().path(),
                "status": response.status().as_u16(),
                "client": client.ip(),
            });
            if let Err(error) = (&*log).write_all(format!("{line}\n").as_bytes()) {
                tracing::warn!("cannot write the request log: {error}");
            }
            std::future::ready(Ok::<_, Infallible>(response))
        });
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

fn answer(folder: &Path, path: &str) -> Response<Full<Bytes>> {
    let path = percent_decode_str(path).decode_utf8_lossy();
    let reply = Response::builder();
    let found = match path.split('/').skip(1).collect::<Vec<_>>()[..] {
        ["channels", name] | ["v1-release", "channels", name] => channel(name).map(|version| {
            let page = format!("http://{GATEWAY}:{PORT}/tag/{version}");
            reply.status(StatusCode::FOUND).header(LOCATION, page).body(Full::default())
        }),
        ["tag", version] if VERSIONS.contains(&version) => Some(reply.body(Full::default())),
        [version, file] if version.starts_with('v') => {
            fs::read(folder.join(version).join(file)).ok().map(|bytes| reply.body(bytes.into()))
        }
        _ => None,
    };
    let missing = || Response::builder().status(StatusCode::NOT_FOUND).body("Not Found".into());
    found.unwrap_or_else(missing).expect("the headers are valid")
}

fn channel(name: &str) -> Option<&'static str> {
    match name {
        "stable" => VERSIONS.first().copied(),
        "latest" => VERSIONS.last().copied(),
        _ => VERSIONS.into_iter().find(|it| it.rsplit_once('.').is_some_and(|it| it.0 == name)),
    }
}
