use std::io;
use std::path::PathBuf;

use slipway_api::{Error, Kind};

use crate::{Checksum, Compression, Source, Transport};

/// What to fetch, and what to do with it on the way.
#[derive(Debug, Clone)]
pub struct Fetch {
    pub source: Source,
    pub compression: Option<Compression>,
    pub checksum: Option<Checksum>,
    pub transport: Transport,
    /// Where the result is kept; the system's temporary folder by default.
    pub temp_dir: Option<PathBuf>,
}

impl Fetch {
    /// Takes the source as it is, unchecked.
    pub fn new(source: Source) -> Self {
        let transport = Transport::default();
        Self { source, compression: None, checksum: None, transport, temp_dir: None }
    }

    pub(crate) fn temp_dir(&self) -> PathBuf {
        self.temp_dir.clone().unwrap_or_else(std::env::temp_dir)
    }

    pub(crate) fn temp_file_error(&self, cause: io::Error) -> Error {
        let (image, folder) = (&self.source, self.temp_dir());
        let what = format!("cannot write a temporary copy of {image} in {}", folder.display());
        Error::from_cause(Kind::Failed, cause).context(what)
    }
}
