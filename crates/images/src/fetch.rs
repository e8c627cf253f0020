use std::io::{self, Read};
use std::path::{Path, PathBuf};

use futures_util::FutureExt;
use futures_util::{StreamExt, TryStreamExt};
use reqwest::Method;
use slipway_api::Result;
use slipway_wait::{Deadline, GaveUp};
use tempfile::{NamedTempFile, TempPath};
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::failure::unreadable;
use crate::pipeline::{self, Content, Progress};
use crate::source::regular_file;
use crate::{Fetch, Source};

/// A verified, decompressed image on the local disk. A temporary copy is removed on drop.
#[derive(Debug)]
pub struct Fetched {
    location: Location,
    size: u64,
    sha256: String,
    source_size: u64,
}

#[derive(Debug)]
enum Location {
    InPlace(PathBuf),
    Temporary(TempPath),
}

impl Fetched {
    pub fn path(&self) -> &Path {
        match &self.location {
            Location::InPlace(path) => path,
            Location::Temporary(path) => path,
        }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// The digest of the file at [`path`](Self::path), in lower-case hex.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }

    /// The size before decompression.
    pub fn source_size(&self) -> u64 {
        self.source_size
    }
}

/// Downloads, verifies and decompresses in one pass. Memory does not grow with the image: it is a
/// few buffers and the window that the compressor chose.
pub async fn fetch(request: Fetch, deadline: &Deadline) -> Result<Fetched> {
    let what = request.source.to_string();
    let progress = Progress::default();
    let _stop_the_thread = progress.abandoned.clone().drop_guard();
    match deadline.race(&what, transfer(request, progress.clone()).boxed()).await {
        Err(GaveUp::Expired { what, limit, .. }) if progress.received() > 0 => {
            let last_seen = format!("{} bytes read", progress.received());
            Err(GaveUp::Expired { what, last_seen, limit }.into())
        }
        outcome => outcome?,
    }
}

async fn transfer(request: Fetch, progress: Progress) -> Result<Fetched> {
    // The path stays with this future, so that the file is gone as soon as the future is dropped.
    let (output, location) = match (&request.source, request.compression) {
        (Source::Path(path), None) => (None, Location::InPlace(path.clone())),
        _ => {
            let file = NamedTempFile::with_prefix_in("slipway-image-", request.temp_dir());
            let (file, path) = file.map_err(|cause| request.temp_file_error(cause))?.into_parts();
            (Some(file), Location::Temporary(path))
        }
    };
    let input = open(&request, &progress).await?;
    let shared = progress.clone();
    let thread = tokio::task::spawn_blocking(move || {
        pipeline::run(&request, input, output.as_ref(), &shared)
    });
    let Content { size, sha256 } =
        thread.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
    Ok(Fetched { location, size, sha256, source_size: progress.received() })
}

async fn open(request: &Fetch, progress: &Progress) -> Result<Box<dyn Read + Send>> {
    match &request.source {
        Source::Path(path) => {
            let unavailable = |cause| unreadable(&request.source, cause);
            regular_file(path).await.map_err(unavailable)?;
            Ok(Box::new(tokio::fs::File::open(path).await.map_err(unavailable)?.into_std().await))
        }
        Source::Url(url) => {
            let response = request.transport.request(Method::GET, url).await?;
            let body = response
                .bytes_stream()
                .map_err(|error| io::Error::other(error.without_url()))
                // Frees a thread that is blocked on a silent server.
                .take_until(progress.abandoned.clone().cancelled_owned());
            Ok(Box::new(SyncIoBridge::new(StreamReader::new(body.boxed()))))
        }
    }
}
