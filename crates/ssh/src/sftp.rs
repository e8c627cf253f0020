use futures_util::TryStreamExt;
use russh_sftp::client::{Config, RawSftpSession};
use russh_sftp::extensions::HardlinkExtension;
use russh_sftp::protocol::{FileAttributes, OpenFlags, Packet, StatusCode};
use slipway_api::{Error, Kind, Result};
use slipway_wait::Deadline;
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

use crate::Session;
use crate::failure::{self, Cause};
use crate::session::{GRACE, granted};

/// The largest write that every server must take.
const CHUNK: usize = 32 << 10;
/// Enough to fill OpenSSH's window of 2 MiB.
const WRITES_IN_FLIGHT: usize = 64;

impl Session {
    /// Writes a file beside `path` and renames it into place, so a failure leaves what was there.
    /// The file has its `mode` before it has any content. Without one it takes the mode of the
    /// file that it replaces, or else the server's default.
    pub async fn sftp_write(
        &self,
        path: &str,
        reader: impl AsyncRead,
        mode: Option<u32>,
        deadline: &Deadline,
    ) -> Result<()> {
        let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
        if name.is_empty() || path.contains('\0') {
            return Err(Error::invalid(format!("{path:?} is not the path of a file")));
        }
        let draft = format!("{folder}.slipway-{}", uuid::Uuid::new_v4().simple());
        let wait = deadline.waiting_for(format!("{path} to be written on {}", self.target));
        let failed = |cause| {
            failure::failed(Kind::Failed, format!("cannot write {path} on {}", self.target), cause)
        };
        let sftp = wait.race(self.start_sftp()).await?.map_err(failed)?;
        let write = async {
            let mode = match mode {
                Some(mode) => Some(mode),
                None => sftp.stat(path).await.ok().and_then(|old| old.attrs.permissions),
            };
            create(&sftp, &draft, reader, mode).await?;
            replace(&sftp, &draft, path).await
        };
        let outcome = wait.race(write).await;
        if !matches!(outcome, Ok(Ok(()))) {
            tokio::time::timeout(GRACE, sftp.remove(&draft)).await.ok();
        }
        outcome?.map_err(failed)
    }

    async fn start_sftp(&self) -> Result<RawSftpSession, Cause> {
        let mut channel = self.channel().await?;
        channel.request_subsystem(true, "sftp").await?;
        granted(&mut channel, "SFTP; enable `Subsystem sftp` in its sshd_config").await?;
        // The deadline alone decides how long a slow disk may take.
        let config = Config { request_timeout_secs: u32::MAX.into(), ..Config::default() };
        let sftp = RawSftpSession::new_with_config(channel.into_stream(), config);
        sftp.init().await.map_err(|cause| {
            format!("SFTP did not start ({cause}); check that the login shell prints nothing")
        })?;
        Ok(sftp)
    }
}

async fn create(
    sftp: &RawSftpSession,
    path: &str,
    reader: impl AsyncRead,
    mode: Option<u32>,
) -> Result<(), Cause> {
    let attributes = FileAttributes { permissions: mode, ..FileAttributes::empty() };
    let flags = OpenFlags::WRITE | OpenFlags::CREATE | OpenFlags::EXCLUDE;
    let file = &sftp.open(path, flags, attributes.clone()).await?.handle;
    if mode.is_some() {
        // Undoes the server's umask.
        sftp.fsetstat(file, attributes).await?;
    }
    let mut length = 0;
    ReaderStream::with_capacity(reader, CHUNK)
        .map_err(|cause| Cause::from(format!("cannot read its content: {cause}")))
        .try_for_each_concurrent(WRITES_IN_FLIGHT, |chunk| {
            let offset = length;
            length += chunk.len() as u64;
            async move {
                match sftp.write(file, offset, chunk.into()).await {
                    Ok(_) => Ok(()),
                    // SFTP has no status for a full disk.
                    Err(cause) => {
                        Err(format!("{cause} at byte {offset}; check the free space there").into())
                    }
                }
            }
        })
        .await?;
    sftp.close(file).await?;
    Ok(())
}

/// SFTP's own rename refuses to replace a file.
async fn replace(sftp: &RawSftpSession, from: &str, to: &str) -> Result<(), Cause> {
    // The two extensions take the same arguments.
    let paths = HardlinkExtension { oldpath: from.into(), newpath: to.into() };
    match sftp.extended("posix-rename@openssh.com", paths.try_into()?).await? {
        Packet::Status(status) if status.status_code == StatusCode::Ok => Ok(()),
        Packet::Status(status) => {
            Err(format!("cannot move it into place: {}", status.error_message).into())
        }
        _ => Err("the server did not answer a rename with a status".into()),
    }
}
