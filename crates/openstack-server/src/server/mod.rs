//! A server's life.
//!
//! A new server takes three calls, so that the caller can save what it learns between them:
//! [`create`] returns the ID, [`finish_boot`] waits and sets what a create cannot, and
//! [`clear_mark`] says that the ID is safe. Until then, another run refuses to make a second
//! server of that name.

mod action;
mod change;
mod create;
mod delete;
mod disks;
mod groups;
mod observed;
mod ports;
mod power;
mod read;
mod resize;
mod spec;
mod status;
pub mod user_data;

pub use change::{ServerProperties, change, rebuild};
pub use create::{BootedServer, clear_mark, create, finish_boot};
pub use delete::{ServerDeletion, ServerWarning, delete};
pub use disks::{BootVolume, boot_volume};
pub use observed::{AttachedVolume, Server, ServerAddress};
pub use ports::{ServerPort, attach_port, detach_port, match_ports, ports};
pub use read::{find, flavor_name, get};
pub use resize::ResizeConfirmation;
pub use spec::{
    DiskDestination, DiskSource, InjectedFile, SchedulerHints, ServerDisk, ServerInterface,
    ServerNetworks, ServerSpec,
};
pub use status::{ServerPower, ServerStatus};
