//! A node's file system, which has only the folders of its storages.

use std::io::Write;

use crate::BootSource;
use crate::call::Call;
use crate::error::{ApiError, Result, fail};
use crate::model::{File, Volume};
use crate::spool::Spool;

fn missing(path: &str) -> ApiError {
    ApiError::failed(format_args!("{path}: No such file or directory"))
}

impl Call {
    /// The start of the IDs of the files in a folder, such as `local:snippets/`.
    pub(super) fn folder(&self, path: &str) -> Option<String> {
        let storages = self.server.layout.storages.iter();
        let mut mounted = storages.filter(|it| it.has_files() && self.activate(it).is_ok());
        mounted.find_map(|storage| {
            let content = storage.content.iter().find(|content| storage.folder(content) == path)?;
            Some(format!("{}:{content}/", storage.id))
        })
    }

    /// A file whose name the storage does not know is kept under such a key too, and never listed.
    fn key_of(&self, path: &str) -> Result<(String, String)> {
        let (folder, name) = path.rsplit_once('/').ok_or_else(|| missing(path))?;
        let volid = self.folder(folder).ok_or_else(|| missing(path))? + name;
        let storage = self.server.storage(volid.split(':').next().unwrap_or_default())?;
        Ok(storage.key(&self.node, &volid))
    }

    pub fn file_at(&self, path: &str) -> Result<Volume> {
        let key = self.key_of(path)?;
        self.cluster().volumes.get(&key).cloned().ok_or_else(|| missing(path))
    }

    pub(super) fn bytes_at(&self, path: &str) -> Result<File> {
        match self.file_at(path)?.file {
            Some(file) => Ok(file),
            None => fail!("{path}: the Proxmox simulator has no data for it"),
        }
    }

    /// A file that exists keeps its mode.
    pub(super) fn write_file(&self, path: &str, bytes: &[u8], new_mode: u32) -> Result<()> {
        let mode = self.file_at(path).map_or(new_mode, |old| old.mode);
        let mut spool = Spool::new()?;
        spool.write_all(bytes)?;
        self.place_file(path, spool.finish()?, mode)
    }

    pub(super) fn place_file(&self, path: &str, file: File, mode: u32) -> Result<()> {
        let key = self.key_of(path)?;
        // Unlike an upload, nothing checks that a file is what its name says.
        if self.store_file(&key.1, file.clone()).is_err() {
            let volume = Volume::new(file.metadata()?.len(), BootSource::Blank);
            self.cluster().volumes.insert(key, Volume { file: Some(file), ..volume });
        }
        self.set_mode(path, mode)
    }

    pub(super) fn set_mode(&self, path: &str, mode: u32) -> Result<()> {
        let key = self.key_of(path)?;
        self.cluster().volumes.get_mut(&key).ok_or_else(|| missing(path))?.mode = mode & 0o7777;
        Ok(())
    }

    pub(super) fn move_file(&self, from: &str, to: &str) -> Result<()> {
        self.place_file(to, self.bytes_at(from)?, self.file_at(from)?.mode)?;
        if from == to { Ok(()) } else { self.remove_file(from) }
    }

    pub(super) fn remove_file(&self, path: &str) -> Result<()> {
        let key = self.key_of(path)?;
        self.cluster().volumes.remove(&key).map(drop).ok_or_else(|| missing(path))
    }
}
