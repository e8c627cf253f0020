use std::time::SystemTime;

use reqwest::{Method, header};
use slipway_api::{Kind, Result};
use slipway_wait::Deadline;
use url::Url;

use crate::failure::unreadable;
use crate::source::regular_file;
use crate::{Source, Transport};

/// What tells, without reading an image, whether it has changed.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SourceProbe {
    pub size: Option<u64>,
    pub modified: Option<SystemTime>,
    /// The ETag as the server sent it, quotes included.
    pub tag: Option<String>,
}

pub async fn probe(
    source: &Source,
    transport: &Transport,
    deadline: &Deadline,
) -> Result<SourceProbe> {
    let look = async {
        match source {
            Source::Url(url) => probe_url(url, transport).await,
            Source::Path(path) => {
                let file = regular_file(path).await.map_err(|error| unreadable(source, error))?;
                Ok(SourceProbe {
                    size: Some(file.len()),
                    modified: file.modified().ok(),
                    tag: None,
                })
            }
        }
    };
    deadline.race(&source.to_string(), look).await?
}

async fn probe_url(url: &Url, transport: &Transport) -> Result<SourceProbe> {
    let response = match transport.request(Method::HEAD, url).await {
        // A signed URL is good for GET alone. The body is left unread.
        Err(error) if error.kind == Kind::Refused => transport.request(Method::GET, url).await?,
        answer => answer?,
    };
    let header = |name| response.headers().get(name)?.to_str().ok();
    Ok(SourceProbe {
        size: header(header::CONTENT_LENGTH).and_then(|text| text.parse().ok()),
        modified: header(header::LAST_MODIFIED).and_then(|it| httpdate::parse_http_date(it).ok()),
        tag: header(header::ETAG).map(String::from),
    })
}
