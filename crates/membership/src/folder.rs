//! A cluster's folder on this machine.
//!
//! Locks and records are files, because each provider alias, and each phase, is a process.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::path::PathBuf;

use slipway_api::{Error, Result};

#[derive(Clone)]
pub(crate) struct ClusterFolder(PathBuf);

impl ClusterFolder {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn read(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.0.join(name)).ok()
    }

    /// A reader sees the old text or the new one, never a part.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        self.inside(|| {
            let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
            file.write_all(text.as_bytes())?;
            file.persist(self.0.join(name)).map(drop).map_err(Into::into)
        })
    }

    /// Never waits. The lock belongs to the open file, so it also keeps out the rest of this process.
    pub fn try_lock(&self, name: &str) -> Result<Option<File>> {
        self.inside(|| {
            let file = File::create(self.0.join(name))?;
            match file.try_lock() {
                Ok(()) => Ok(Some(file)),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(cause)) => Err(cause),
            }
        })
    }

    fn inside<T>(&self, work: impl FnOnce() -> io::Result<T>) -> Result<T> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.0).and_then(|()| work()).map_err(|cause| {
            Error::refused(format!(
                "Cannot keep the cluster's lock in {}: {cause}. Set TMPDIR to a folder of your own.",
                self.0.display()
            )).with_cause(cause)
        })
    }
}
