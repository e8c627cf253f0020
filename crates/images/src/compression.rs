use std::fmt;
use std::io::{self, BufRead, Read};
use std::str::FromStr;

use liblzma::stream::{CONCATENATED, Stream};
use slipway_api::{Error, Result};

/// A stream chooses how much history its reader must keep. Above 128 MiB it is refused; no preset
/// of xz or zstd asks for more.
const LARGEST_WINDOW_LOG: u32 = 27;
/// liblzma's limit counts its own state as well as the window.
const XZ_MEMORY_LIMIT: u64 = (1 << LARGEST_WINDOW_LOG) + (1 << 20);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gz,
    Zst,
    Xz,
    Bz2,
}

impl Compression {
    /// The compression that a file name ends in, and the name without that suffix.
    pub fn from_name(name: &str) -> Option<(Self, &str)> {
        let (stem, suffix) = name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty())?;
        Some((suffix.parse().ok()?, stem))
    }

    fn suffix(self) -> &'static str {
        match self {
            Self::Gz => "gz",
            Self::Zst => "zst",
            Self::Xz => "xz",
            Self::Bz2 => "bz2",
        }
    }

    /// Reads on past the first member or frame, since parallel compressors write many.
    pub(crate) fn decoder<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gz => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
            Self::Bz2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
            Self::Zst => {
                let mut decoder = zstd::Decoder::with_buffer(input)?;
                decoder.window_log_max(LARGEST_WINDOW_LOG)?;
                Box::new(decoder)
            }
            Self::Xz => {
                let stream = Stream::new_stream_decoder(XZ_MEMORY_LIMIT, CONCATENATED)?;
                Box::new(liblzma::bufread::XzDecoder::new_stream(input, stream))
            }
        })
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let all = [Self::Gz, Self::Zst, Self::Xz, Self::Bz2];
        all.into_iter().find(|it| it.suffix().eq_ignore_ascii_case(text)).ok_or_else(|| {
            let names = all.map(Self::suffix).join(", ");
            Error::invalid(format!("unknown compression {text:?}; use one of {names}"))
        })
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.suffix())
    }
}
