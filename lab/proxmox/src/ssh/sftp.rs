//! As much of SFTP as an upload takes. A file's handle is its path.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Seek, SeekFrom, Write};

use bytes::Bytes;
use russh_sftp::extensions::HardlinkExtension;
use russh_sftp::protocol::{
    Attrs, FileAttributes, FileMode, Handle, OpenFlags, Packet, Status, StatusCode, Version,
};
use russh_sftp::server::{Handler, StatusReply};

use crate::call::Call;
use crate::error::ApiError;

const RENAME: &str = "posix-rename@openssh.com";

type Reply<T> = Result<T, StatusReply>;

pub(super) struct Sftp(pub Call);

fn missing(error: ApiError) -> StatusReply {
    StatusCode::NoSuchFile.with_message(error.to_string())
}

fn failure(error: impl ToString) -> StatusReply {
    StatusCode::Failure.with_message(error.to_string())
}

fn done(id: u32) -> Reply<Status> {
    let (error_message, language_tag) = ("Success".into(), String::new());
    Ok(Status { id, status_code: StatusCode::Ok, error_message, language_tag })
}

impl Handler for Sftp {
    type Error = StatusReply;

    fn unimplemented(&self) -> StatusReply {
        StatusCode::OpUnsupported.into()
    }

    async fn init(&mut self, _: u32, _: HashMap<String, String>) -> Reply<Version> {
        Ok(Version { extensions: [(RENAME.into(), "1".into())].into(), ..Version::new() })
    }

    async fn open(
        &mut self,
        id: u32,
        path: String,
        flags: OpenFlags,
        attributes: FileAttributes,
    ) -> Reply<Handle> {
        let is_emptied = match self.0.file_at(&path) {
            Ok(_) if flags.contains(OpenFlags::EXCLUDE) => return Err(failure("File exists")),
            Ok(_) => flags.contains(OpenFlags::TRUNCATE),
            Err(_) if flags.contains(OpenFlags::CREATE) => true,
            Err(error) => return Err(missing(error)),
        };
        if is_emptied {
            let mode = attributes.permissions.unwrap_or(0o666) & !0o022;
            self.0.write_file(&path, b"", mode).map_err(missing)?;
        }
        Ok(Handle { id, handle: path })
    }

    async fn write(&mut self, id: u32, path: String, offset: u64, data: Vec<u8>) -> Reply<Status> {
        let bytes = self.0.bytes_at(&path).map_err(missing)?;
        let mut file = File::options().write(true).open(&*bytes).map_err(failure)?;
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(&data)).map_err(failure)?;
        // Its size and what it is have changed.
        let mode = self.0.file_at(&path).map_err(missing)?.mode;
        self.0.place_file(&path, bytes, mode).map_err(failure)?;
        done(id)
    }

    async fn close(&mut self, id: u32, _: String) -> Reply<Status> {
        done(id)
    }

    async fn stat(&mut self, id: u32, path: String) -> Reply<Attrs> {
        let (size, permissions) = if self.0.folder(&path).is_some() {
            (4096, FileMode::DIR.bits() | 0o755)
        } else {
            let volume = self.0.file_at(&path).map_err(missing)?;
            (volume.bytes_on_disk().unwrap_or(volume.size), FileMode::REG.bits() | volume.mode)
        };
        let (size, permissions) = (Some(size), Some(permissions));
        Ok(Attrs { id, attrs: FileAttributes { size, permissions, ..FileAttributes::empty() } })
    }

    async fn lstat(&mut self, id: u32, path: String) -> Reply<Attrs> {
        self.stat(id, path).await
    }

    async fn fstat(&mut self, id: u32, path: String) -> Reply<Attrs> {
        self.stat(id, path).await
    }

    async fn setstat(&mut self, id: u32, path: String, new: FileAttributes) -> Reply<Status> {
        let mode = new.permissions.ok_or_else(|| self.unimplemented())?;
        self.0.set_mode(&path, mode).map_err(missing)?;
        done(id)
    }

    async fn fsetstat(&mut self, id: u32, path: String, new: FileAttributes) -> Reply<Status> {
        self.setstat(id, path, new).await
    }

    async fn remove(&mut self, id: u32, path: String) -> Reply<Status> {
        self.0.remove_file(&path).map_err(missing)?;
        done(id)
    }

    async fn extended(&mut self, id: u32, request: String, data: Vec<u8>) -> Reply<Packet> {
        if request != RENAME {
            return Err(self.unimplemented());
        }
        // The two extensions take the same arguments.
        let HardlinkExtension { oldpath, newpath } =
            russh_sftp::de::from_bytes(&mut Bytes::from(data)).map_err(failure)?;
        self.0.move_file(&oldpath, &newpath).map_err(missing)?;
        done(id).map(Packet::Status)
    }
}
