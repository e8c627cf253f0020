//! `download-url` and `query-url-metadata`, which here fetch from loopback addresses alone.

use std::io::{self, BufReader, Write};

use reqwest::redirect::Policy;
use serde_json::{Value, json};
use url::{Host, Url};

use super::files::{target_volume, verify_checksum};
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::File;
use crate::schema::regex;
use crate::spool::Spool;

const MAX_REDIRECTS: usize = 20;

fn check_may_dial(call: &Call) -> Result<()> {
    let may_dial = (call.has("/", "Sys.Audit") && call.has("/", "Sys.Modify"))
        || call.has(&format!("/nodes/{}", call.node), "Sys.AccessNetwork");
    if may_dial { Ok(()) } else { Err(ApiError::denied_without_detail()) }
}

/// What a HEAD request tells. A size of 0 is left out, like one that is not known.
pub(super) async fn metadata(call: &Call) -> Result<Value> {
    check_may_dial(call)?;
    let (client, url) = client_for(call)?;
    let authority = url.authority().to_owned();
    let Ok(response) = client.head(url).send().await else {
        fail!("invalid server response: '500 Can't connect to {authority}'");
    };
    if response.status() != 200 {
        fail!("invalid server response: '{}'", response.status());
    }
    let header = |name: &str| response.headers().get(name)?.to_str().ok();
    let disposition = header("content-disposition").unwrap_or_default();
    let name = (regex!(r#"filename="([^"]*)""#).captures(disposition))
        .or_else(|| regex!("filename=([^;]*)").captures(disposition))
        .or_else(|| regex!(r"^[^?]+/([^?/]*)(?:\?.*)?$").captures(call.text("url")));
    let mut reply = json!({});
    if let Some(name) = name.filter(|name| !name[1].is_empty()) {
        reply["filename"] = name[1].into();
    }
    if let Some(size @ 1..) = header("content-length").and_then(|size| size.parse::<u64>().ok()) {
        reply["size"] = size.into();
    }
    if let Some(kind) = header("content-type").and_then(|kind| kind.split(';').next()) {
        reply["mimetype"] = kind.into();
    }
    Ok(reply)
}

pub(super) fn download(call: &Call) -> Result<Value> {
    call.require(&format!("/storage/{}", call.text("storage")), &["Datastore.AllocateTemplate"])?;
    check_may_dial(call)?;
    let volid = target_volume(call)?;
    let file_name = call.parse_volume(&volid)?.1.file_name;
    Ok(call.spawn("download", &file_name, |call| run(call, volid)).upid.as_str().into())
}

async fn run(call: Call, volid: String) -> Result<()> {
    let compression = call.get("compression").filter(|name| !name.is_empty()).map(String::from);
    match compression.as_deref() {
        Some(_) if call.text("content") != "iso" => {
            fail!("decompression not supported for {}", call.text("content"))
        }
        None | Some("gz" | "zst") => {}
        Some(name @ ("lzo" | "bz2")) => return Err(ApiError::not_simulated(name)),
        Some(_) => fail!("no decompression method found"),
    }
    let (storage, name) = call.parse_volume(&volid)?;
    let (url, path) = (call.text("url"), storage.path(&name));
    call.log(format!("downloading {url} to {path}"));
    match call.find_volume(&volid).map(|existing| existing.file) {
        Some(Some(file)) if call.get("checksum").is_some() => {
            let verdict = verify_checksum(&call, &file).await;
            return verdict.map_err(|error| ApiError::failed(format_args!("{error}, aborting")));
        }
        Some(_) => fail!("refusing to override existing file '{path}'"),
        None => {}
    }
    call.work().await?;
    let mut file =
        call.interruptible(fetch(&call)).await?.map_err(|e| e.prefixed("download failed: "))?;
    verify_checksum(&call, &file).await?;
    if let Some(compression) = compression {
        let unpacking = tokio::task::spawn_blocking(move || decompress(&compression, &file));
        file = unpacking.await.map_err(ApiError::failed)??;
    }
    call.store_file(&volid, file).map_err(|error| error.prefixed("failed to verify file: "))?;
    call.log(format!("download of '{url}' to '{path}' finished"));
    Ok(())
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

fn client_for(call: &Call) -> Result<(reqwest::Client, Url)> {
    let Some(url) = Url::parse(call.text("url")).ok().filter(is_loopback) else {
        fail!("the Proxmox simulator fetches from loopback addresses only");
    };
    let redirects = Policy::custom(|attempt| {
        if is_loopback(attempt.url()) && attempt.previous().len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.error("redirected away from loopback, or too often")
        }
    });
    let client = reqwest::Client::builder().no_proxy().redirect(redirects).tls_certs_only([]);
    let client =
        client.tls_danger_accept_invalid_certs(call.get("verify-certificates") == Some("0"));
    Ok((client.build().map_err(ApiError::failed)?, url))
}

/// Failures carry wget's exit codes, as on the server.
async fn fetch(call: &Call) -> Result<File> {
    let (client, url) = client_for(call)?;
    let failed = |error: reqwest::Error| {
        call.log(error.to_string());
        ApiError::failed(if error.is_status() { "exit code 8" } else { "exit code 4" })
    };
    let response = client.get(url).send().await;
    let mut response = response.and_then(|response| response.error_for_status()).map_err(failed)?;
    let mut spool = Spool::new()?;
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        spool.write_all(&chunk)?;
    }
    Ok(spool.finish()?)
}

fn decompress(compression: &str, file: &File) -> io::Result<File> {
    let packed = BufReader::new(std::fs::File::open(&**file)?);
    let mut spool = Spool::new()?;
    if compression == "gz" {
        io::copy(&mut flate2::bufread::MultiGzDecoder::new(packed), &mut spool)?;
    } else {
        let mut decoder =
            ruzstd::decoding::StreamingDecoder::new(packed).map_err(io::Error::other)?;
        io::copy(&mut decoder, &mut spool)?;
    }
    spool.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_urls_are_fetched() {
        let allowed = |url| is_loopback(&Url::parse(url).unwrap());
        assert!(allowed("http://127.77.0.1:8080/a.iso"));
        assert!(allowed("https://[::1]/a.iso"));
        assert!(!allowed("http://192.0.2.1/a.iso"));
        assert!(!allowed("http://127.0.0.1.invalid/a.iso"));
        assert!(!allowed("http://127.0.0.1@images.invalid/a.iso"));
    }
}
