//! Brings a VM into being, blank or as a clone.

mod claim;
mod landing;
mod preview;
mod sequence;
mod source;

pub(crate) use landing::volumes_of;
pub(crate) use preview::{ClonePreview, Original, too_large_disk};
