//! Disk images on their way to a hypervisor: fetched, verified and decompressed as a stream, or
//! built in memory for cloud-init.

mod checksum;
mod compression;
mod error;
mod fetch;
mod nocloud;
mod pipeline;
mod probe;
mod source;
mod sparse;
mod transport;

pub use checksum::Checksum;
pub use compression::Compression;
pub use error::{Error, Result};
pub use fetch::{Fetch, Fetched, fetch};
pub use nocloud::nocloud_iso;
pub use probe::{Probe, probe};
pub use source::Source;
pub use transport::Transport;
