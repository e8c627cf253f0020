//! From the config that a VM has to the one that is wanted, and what it takes to get there. Pure.

mod cloud_init;
mod disk;
mod draft;
mod restart;
mod root_only;
mod steps;

pub(crate) use cloud_init::has_generated_drive;
pub use cloud_init::{CloudInitData, CloudInitDrive};
pub use disk::{Capacity, DiskSpec};
pub use draft::ConfigDraft;
pub use restart::Disturbance;
pub(crate) use restart::unplugged_boot_disk;
pub use root_only::{RootOnly, first_needing_root};
pub use steps::{ConfigEdit, DiskMove, DiskResize, EditSteps, SeedData, SeedStep, SshImport};
