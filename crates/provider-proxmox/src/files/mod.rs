//! Files on a storage: downloaded by the node, or uploaded by us.

mod download;
mod naming;
mod source;
mod stored;
mod upload;

pub(crate) use download::DownloadFile;
pub(crate) use upload::File;
