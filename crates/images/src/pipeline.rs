//! The blocking half of a fetch: one pass that verifies, decompresses, hashes and writes.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use aws_lc_rs::digest;
use slipway_api::{Error, Kind, Result};
use slipway_wait::CancellationToken;

use crate::checksum::Verifier;
use crate::failure::in_full;
use crate::{Checksum, Fetch, sparse};

/// A multiple of the file system's block, so that holes line up.
const CHUNK: usize = 256 * 1024;

/// What the blocking thread and the task that waits for it share.
#[derive(Clone, Default)]
pub(crate) struct Progress {
    /// Set when nobody waits for the result any more.
    pub abandoned: CancellationToken,
    received: Arc<AtomicU64>,
}

impl Progress {
    pub(crate) fn received(&self) -> u64 {
        self.received.load(Ordering::Relaxed)
    }

    fn check(&self) -> io::Result<()> {
        if self.abandoned.is_cancelled() { Err(io::Error::other("abandoned")) } else { Ok(()) }
    }
}

pub(crate) struct Content {
    pub size: u64,
    pub sha256: String,
}

/// The bytes as they are published, counted and hashed on their way to the decoder.
struct Published<'a, R> {
    input: R,
    verifier: Option<Verifier>,
    progress: &'a Progress,
    /// Kept here because a decoder passes it on as if the stream were corrupt.
    failure: Option<String>,
}

impl<R: Read> Read for Published<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.progress.check()?;
        let count =
            self.input.read(buffer).inspect_err(|error| self.failure = Some(in_full(error)))?;
        self.progress.received.fetch_add(count as u64, Ordering::Relaxed);
        if let Some(verifier) = &mut self.verifier {
            verifier.update(&buffer[..count]);
        }
        Ok(count)
    }
}

enum Failed {
    Reading(io::Error),
    Writing(io::Error),
}

pub(crate) fn run(
    request: &Fetch,
    input: impl Read,
    output: Option<&File>,
    progress: &Progress,
) -> Result<Content> {
    let verifier = request.checksum.clone().map(Checksum::verifier);
    let mut published = Published { input, verifier, progress, failure: None };
    let copied = match request.compression {
        Some(compression) => compression
            .decoder(BufReader::with_capacity(CHUNK, &mut published))
            .map_err(Failed::Reading)
            .and_then(|decoder| copy(decoder, output, progress)),
        None => copy(&mut published, output, progress),
    };
    let image = &request.source;
    let content =
        copied.map_err(|failed| match (failed, published.failure, request.compression) {
            (Failed::Writing(cause), ..) => request.temp_file_error(cause),
            (Failed::Reading(cause), None, Some(compression)) => {
                let message = format!(
                    "cannot decompress {image} as {compression}, so the file is incomplete, \
                     damaged or in another format: {cause}"
                );
                Error::new(Kind::Failed, message).with_cause(cause)
            }
            (Failed::Reading(cause), failure, _) => {
                let (why, received) =
                    (failure.unwrap_or_else(|| cause.to_string()), progress.received());
                let message = format!("{image} was cut off after {received} bytes: {why}");
                Error::new(Kind::Uncertain, message).with_cause(cause)
            }
        })?;
    if let Some(verifier) = published.verifier {
        verifier.finish(&request.source)?;
    }
    Ok(content)
}

fn copy(
    mut input: impl Read,
    output: Option<&File>,
    progress: &Progress,
) -> Result<Content, Failed> {
    let mut sha256 = digest::Context::new(&digest::SHA256);
    let mut size = 0;
    let mut chunk = Vec::with_capacity(CHUNK);
    loop {
        // A few bytes of input can expand to gigabytes, so checking on reads is not enough.
        progress.check().map_err(Failed::Reading)?;
        chunk.clear();
        input.by_ref().take(CHUNK as u64).read_to_end(&mut chunk).map_err(Failed::Reading)?;
        sha256.update(&chunk);
        size += chunk.len() as u64;
        if let Some(file) = output {
            sparse::append(file, &chunk).map_err(Failed::Writing)?;
        }
        if chunk.len() < CHUNK {
            break;
        }
    }
    if let Some(file) = output {
        file.set_len(size).map_err(Failed::Writing)?;
    }
    Ok(Content { size, sha256: hex::encode(sha256.finish()) })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_named_with_its_folder() {
        let request =
            Fetch { temp_dir: Some("/scratch".into()), ..Fetch::new("disk.raw".parse().unwrap()) };
        let full = File::options().write(true).open("/dev/full").unwrap();
        let error = run(&request, &b"data"[..], Some(&full), &Progress::default()).err().unwrap();
        assert_eq!(
            error.to_string(),
            "cannot write a temporary copy of disk.raw in /scratch: \
             No space left on device (os error 28)"
        );
    }

    #[test]
    fn endless_output_stops_when_it_is_abandoned() {
        let progress = Progress::default();
        progress.abandoned.cancel();
        assert!(matches!(
            copy(io::repeat(0).take(1 << 24), None, &progress),
            Err(Failed::Reading(_))
        ));
    }
}
