//! Disk images on their way to a hypervisor: fetched, verified and decompressed as a stream, or
//! built in memory for cloud-init.

mod checksum;
mod compression;
mod failure;
mod fetch;
mod nocloud;
mod pipeline;
mod probe;
mod request;
mod source;
mod sparse;
mod transport;

pub use checksum::{Checksum, ChecksumMismatch};
pub use compression::Compression;
pub use fetch::{Fetched, fetch};
pub use nocloud::nocloud_iso;
pub use probe::{SourceProbe, probe};
pub use request::Fetch;
pub use source::Source;
pub use transport::Transport;
