use std::fmt;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use slipway_api::{Error, Result};
use url::{Position, Url};

/// Where an image is. Neither `Display` nor `Debug` shows a URL's credentials or query.
#[derive(Clone, PartialEq, Eq)]
pub enum Source {
    Url(Url),
    Path(PathBuf),
}

impl Source {
    /// The last part of the path, if there is one.
    pub fn file_name(&self) -> Option<String> {
        let name = match self {
            Self::Url(url) => {
                percent_decode_str(url.path_segments()?.next_back()?).decode_utf8_lossy()
            }
            Self::Path(path) => path.file_name()?.to_string_lossy(),
        };
        (!name.is_empty()).then(|| name.into_owned())
    }
}

impl FromStr for Source {
    type Err = Error;

    // The errors do not quote the text, since it may hold a password.
    fn from_str(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Err(Error::invalid("expected a URL or a path, but got nothing"));
        }
        if !text.contains("://") {
            return Ok(Self::Path(text.into()));
        }
        let url =
            Url::parse(text).map_err(|cause| Error::invalid(format!("invalid URL: {cause}")))?;
        match url.scheme() {
            "http" | "https" => Ok(Self::Url(url)),
            _ => Err(Error::invalid(
                "a URL must start with http:// or https://; give a local file as a plain path",
            )),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => {
                write!(f, "{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
            }
            Self::Path(path) => path.display().fmt(f),
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Source({self})")
    }
}

/// Refuses folders, and also pipes and devices, whose reads may never return.
pub(crate) async fn regular_file(path: &Path) -> io::Result<Metadata> {
    let metadata = tokio::fs::metadata(path).await?;
    if metadata.is_file() { Ok(metadata) } else { Err(io::Error::other("not a regular file")) }
}
