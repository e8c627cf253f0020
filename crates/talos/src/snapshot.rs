//! Saving etcd to a file on this machine, and starting a cluster from one.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use aws_lc_rs::digest::{Context, SHA256, SHA256_OUTPUT_LEN};
use slipway_api::{Error, Kind, Result};
use tokio::process::Command;

use crate::TalosConnection;
use crate::connection::machine_service;
use crate::proto::common::Data;
use crate::status::from_status;

const CHUNK: u64 = 256 << 10;

impl TalosConnection {
    /// Writes a file that only its owner can read, and that has its name only once it is whole.
    pub(crate) async fn save_snapshot(&self, folder: &Path, cluster: &str) -> Result<PathBuf> {
        let unwritable = |cause: io::Error| {
            Error::refused(format!("cannot save an etcd snapshot in {}: {cause}", folder.display()))
        };
        if !folder.exists() {
            let made = std::fs::create_dir_all(folder);
            made.and_then(|()| std::fs::write(folder.join(".gitignore"), "*\n"))
                .map_err(unwritable)?;
        }
        let mut file = tempfile::NamedTempFile::new_in(folder).map_err(unwritable)?;
        // On Unix it is private as it is made.
        if cfg!(windows) {
            restrict_to_owner(file.path()).await.map_err(unwritable)?;
        }
        let mut stream = self.stream::<_, Data>(&machine_service("EtcdSnapshot"), ()).await?;
        let mut hash = TrailingHash::new();
        while let Some(chunk) = stream.message().await.map_err(from_status)? {
            file.write_all(&chunk.bytes).and(hash.write_all(&chunk.bytes)).map_err(unwritable)?;
        }
        if !hash.holds() {
            return Err(Error::new(Kind::Unavailable, "the etcd snapshot arrived damaged"));
        }
        let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let name =
            format!("{cluster}-{time}").replace(|c: char| !c.is_alphanumeric() && c != '-', "");
        let path = folder.join(format!("{name}.snapshot"));
        file.as_file().sync_all().map_err(unwritable)?;
        file.persist(&path).map_err(|cause| unwritable(cause.error))?;
        Ok(path)
    }

    /// Leaves a snapshot on the node, for a Bootstrap to restore.
    pub(crate) async fn upload_snapshot(&self, snapshot: &Path) -> Result<()> {
        // A node finds the damage only after its Bootstrap has succeeded.
        let file =
            check_snapshot(snapshot).and_then(|()| File::open(snapshot)).map_err(|cause| {
                Error::refused(format!("cannot restore {}: {cause}", snapshot.display()))
            })?;
        let chunks = std::iter::from_fn(move || {
            let mut bytes = Vec::new();
            (&file).take(CHUNK).read_to_end(&mut bytes).ok().filter(|count| *count > 0)?;
            Some(Data { metadata: None, bytes })
        });
        let upload = futures_util::stream::iter(chunks);
        let mut reply = self.exchange::<_, ()>(&machine_service("EtcdRecover"), upload).await?;
        reply.message().await.map_err(from_status)?;
        Ok(())
    }
}

/// On Windows: replaces the rights that a file has inherited from its folder. A rename keeps the new ones.
async fn restrict_to_owner(path: &Path) -> io::Result<()> {
    // The SID of "Owner Rights", whose name depends on the system's language.
    let arguments = ["/inheritance:r", "/grant:r", "*S-1-3-4:F"];
    let output = Command::new("icacls").arg(path).args(arguments).output().await?;
    if output.status.success() {
        return Ok(());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    Err(io::Error::other(format!("icacls cannot make it private: {}", said.trim())))
}

/// Checks a file against the hash at its end.
pub(crate) fn check_snapshot(path: &Path) -> io::Result<()> {
    let mut hash = TrailingHash::new();
    io::copy(&mut File::open(path)?, &mut hash)?;
    hash.holds().then_some(()).ok_or(io::Error::other("it is not a whole etcd snapshot"))
}

/// A snapshot ends with the SHA-256 of all that comes before it.
struct TrailingHash {
    hash: Context,
    tail: Vec<u8>,
}

impl TrailingHash {
    fn new() -> Self {
        Self { hash: Context::new(&SHA256), tail: Vec::new() }
    }

    fn holds(self) -> bool {
        self.hash.finish().as_ref() == self.tail
    }
}

impl Write for TrailingHash {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.tail.extend(bytes);
        let body = self.tail.len().saturating_sub(SHA256_OUTPUT_LEN);
        self.hash.update(self.tail.drain(..body).as_slice());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
