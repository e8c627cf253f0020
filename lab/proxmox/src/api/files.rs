//! Uploads, and what they share with downloads.

use std::io::{self, BufRead, BufReader, Read};

use aws_lc_rs::digest;
use serde_json::Value;

use super::volumes::NewDisk;
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{File, Volume};
use crate::schema::regex;
use crate::{BootSource, Storage};

/// The ID that the new file will have.
pub(super) fn target_volume(call: &Call) -> Result<String> {
    let storage = call.server.storage(call.text("storage"))?;
    call.activate(storage)?;
    if !storage.has_files() {
        fail!("can't upload to storage type '{}'", storage.type_name());
    }
    let name = call.text("filename").rsplit(['/', '\\']).next().unwrap_or_default();
    let name = regex!("[^a-zA-Z0-9_.-]").replace_all(name, "_");
    let content = call.text("content");
    let volid = format!("{}:{content}/{name}", storage.id);
    if storage.parse(&volid).is_err() {
        let problem = if content == "import" {
            "invalid filename or wrong extension"
        } else {
            "wrong file extension"
        };
        return Err(ApiError::parameter("filename", problem));
    }
    if !storage.holds(content) {
        fail!("storage '{}' does not support '{content}' content", storage.id);
    }
    Ok(volid)
}

pub(super) fn upload(call: &Call) -> Result<Value> {
    let volid = target_volume(call)?;
    let Some(file) = call.upload.clone() else { fail!("missing temporary file name") };
    // An upload is never forwarded: the answering node runs the task, and copies the file over.
    let here = Call { node: call.server.own_node().into(), ..call.clone() };
    let node = call.node.clone();
    let task = here.spawn("imgcopy", "", |call| async move {
        let call = Call { node, ..call };
        call.work().await?;
        verify_checksum(&call, &file).await?;
        let (storage, name) = call.parse_volume(&volid)?;
        call.log(format!("target node: {}", call.node));
        call.log(format!("target file: {}", storage.path(&name)));
        call.log(format!("file size is: {}", file.metadata()?.len()));
        call.store_file(&volid, file)?;
        call.log("finished file import successfully");
        Ok(())
    });
    Ok(task.upid.as_str().into())
}

/// Passes if the call names no checksum.
pub(super) async fn verify_checksum(call: &Call, file: &File) -> Result<()> {
    let Some(expected) = call.get("checksum") else { return Ok(()) };
    let (algorithm, file) = (call.text("checksum-algorithm").to_owned(), file.clone());
    let hashing = tokio::task::spawn_blocking(move || checksum(&algorithm, &file));
    let got = hashing.await.map_err(ApiError::failed)??;
    if !got.eq_ignore_ascii_case(expected) {
        fail!("checksum mismatch: got '{got}' != expect '{expected}'");
    }
    call.log("calculating checksum...OK, checksum verified");
    Ok(())
}

fn checksum(algorithm: &str, file: &File) -> io::Result<String> {
    let mut reader = BufReader::with_capacity(1 << 16, std::fs::File::open(&**file)?);
    let mut context = digest::Context::new(match algorithm {
        "sha1" => &digest::SHA1_FOR_LEGACY_USE_ONLY,
        "sha224" => &digest::SHA224,
        "sha256" => &digest::SHA256,
        "sha384" => &digest::SHA384,
        "sha512" => &digest::SHA512,
        _ => {
            let mut md5 = md5::Context::new();
            io::copy(&mut reader, &mut md5)?;
            return Ok(hex::encode(*md5.finalize()));
        }
    });
    while let block @ [_, ..] = reader.fill_buf()? {
        context.update(block);
        let length = block.len();
        reader.consume(length);
    }
    Ok(hex::encode(context.finish()))
}

/// An image made for the lab says in its second sector what it stands for.
fn label(header: &[u8]) -> Option<String> {
    let line = header.get(512..)?.strip_prefix(b"slipway-lab image: ")?;
    Some(String::from_utf8_lossy(line).split_once('\n')?.0.into())
}

fn header_of(file: &File) -> io::Result<Vec<u8>> {
    let mut header = Vec::new();
    std::fs::File::open(&**file)?.take(1024).read_to_end(&mut header)?;
    Ok(header)
}

/// `None` unless the image has that format.
fn virtual_size(header: &[u8], format: &str) -> Option<u64> {
    let number = |at: usize| header.get(at..at + 8)?.try_into().ok();
    match (format, header.get(..4)?) {
        ("qcow2", b"QFI\xfb") => number(24).map(u64::from_be_bytes),
        ("vmdk", b"KDMV") => number(12).map(|count| u64::from_le_bytes(count).saturating_mul(512)),
        _ => None,
    }
}

impl Call {
    /// Copies an image on the node to a new disk of the call's VM, whose ID it returns. The image's
    /// format is told by its content, so an `.img` may be a qcow2.
    pub async fn import_path(
        &self,
        path: &str,
        storage: &Storage,
        format: Option<&str>,
    ) -> Result<String> {
        let Volume { size, origin, file, .. } = self.file_at(path)?;
        let header = file.as_ref().map(header_of).transpose()?.unwrap_or_default();
        let size = virtual_size(&header, "qcow2").or(virtual_size(&header, "vmdk")).unwrap_or(size);
        let format = format.filter(|_| storage.has_files()).unwrap_or("raw");
        self.allocate(NewDisk { storage, owner: self.vmid, name: None, format, size, origin }).await
    }

    /// Replaces any file of that name. A disk image must be what its name says.
    pub fn store_file(&self, volid: &str, file: File) -> Result<()> {
        let (storage, name) = self.parse_volume(volid)?;
        let header = header_of(&file)?;
        let size = match name.format.as_str() {
            format @ ("qcow2" | "vmdk") => virtual_size(&header, format),
            _ => Some(file.metadata()?.len().next_multiple_of(512)),
        };
        let Some(size) = size else {
            fail!(
                "qemu-img: Could not open '{}': Image is not in {} format",
                name.file_name,
                name.format
            );
        };
        let origin = BootSource::Image(label(&header).unwrap_or(name.file_name));
        let volume = Volume { file: Some(file), ..Volume::new(size, origin) };
        self.cluster().volumes.insert(storage.key(&self.node, volid), volume);
        Ok(())
    }
}
