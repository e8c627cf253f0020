//! The blocks of a VM. Each declares its arguments and states how they map to the config.

pub mod agent;
pub mod cdrom;
pub mod cloud_init;
pub mod compute;
pub mod disk;
pub mod firmware;
pub mod network;
pub mod passthrough;
pub mod peripherals;
pub mod system;
