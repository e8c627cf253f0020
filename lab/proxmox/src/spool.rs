//! Where the bytes of an upload or a download go.

use std::io::{self, Seek, Write};
use std::sync::Arc;

use tempfile::NamedTempFile;

use crate::model::File;

/// A temporary file that takes no room for zeros, which disk images mostly are.
pub(crate) struct Spool(NamedTempFile);

impl Spool {
    pub fn new() -> io::Result<Self> {
        NamedTempFile::with_prefix("slipway-lab-proxmox-").map(Self)
    }

    pub fn finish(mut self) -> io::Result<File> {
        let length = self.0.stream_position()?;
        self.0.as_file().set_len(length)?;
        Ok(Arc::new(self.0.into_temp_path()))
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        static ZEROS: [u8; 1 << 16] = [0; 1 << 16];
        let block = &bytes[..bytes.len().min(ZEROS.len())];
        if *block != ZEROS[..block.len()] {
            return self.0.write(block);
        }
        self.0.seek_relative(block.len() as i64)?;
        Ok(block.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
