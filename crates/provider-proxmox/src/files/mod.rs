//! Files on a storage: downloaded by the node, or uploaded by us.

mod claims;
mod download;
mod locks;
mod naming;
mod source;
mod stamp;
mod stored;
mod upload;

pub(crate) use claims::FileClaims;
pub(crate) use download::DownloadFile;
pub(crate) use locks::FileLocks;
pub(crate) use upload::File;
