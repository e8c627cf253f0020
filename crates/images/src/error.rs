use std::io;
use std::path::PathBuf;

use slipway_wait::GaveUp;

use crate::{Compression, Source};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message is complete with its cause. `image` is a [`Source`] as it is displayed, without
/// credentials or query.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An argument that does not parse.
    #[error("{0}")]
    Invalid(String),
    #[error("cannot get {image}: the server answered {status}")]
    Status { image: String, status: reqwest::StatusCode },
    /// A file that does not open, or a server that is not reached or not trusted.
    #[error("cannot get {image}: {cause}")]
    Unavailable { image: String, cause: String },
    #[error("{image} was cut off after {received} bytes: {cause}")]
    CutOff { image: String, received: u64, cause: String },
    #[error("cannot decompress {image} as {compression}: {cause}")]
    Corrupt { image: String, compression: Compression, cause: io::Error },
    #[error(
        "the {algorithm} checksum of {image} is {actual}, not {expected}; \
         a checksum is of the file as it is published, before decompression"
    )]
    ChecksumMismatch { image: String, algorithm: &'static str, expected: String, actual: String },
    #[error("cannot write a temporary copy of {image} in {}: {cause}", folder.display())]
    TempFile { image: String, folder: PathBuf, cause: io::Error },
    #[error(transparent)]
    GaveUp(#[from] GaveUp),
}

impl Error {
    pub(crate) fn unavailable(source: &Source, error: &dyn std::error::Error) -> Self {
        Self::Unavailable { image: source.to_string(), cause: causes(error) }
    }
}

/// HTTP errors keep the useful part, such as a refused certificate, at the end of their chain.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
