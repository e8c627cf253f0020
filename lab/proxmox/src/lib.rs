//! A simulated Proxmox VE cluster, served over HTTPS.
//!
//! It follows the server's own source and shares no code with Slipway's client.
//! `docs/contributing/lab-proxmox.md` says what is simulated and how that is checked.

mod access;
mod api;
mod call;
mod error;
mod faults;
mod guests;
mod http;
mod inspect;
mod locks;
mod model;
mod options;
mod request_log;
mod schema;
mod server;
mod simulator;
mod spool;
mod ssh;
mod tasks;

pub use access::Grant;
pub use error::ApiError;
pub use faults::{Effect, Fault, Gate, Injected};
pub use guests::{
    BootSource, Cdrom, CloudInit, GuestDisk, GuestOs, GuestSpec, Guests, IdleGuests, Interface,
    Nic, NoGuests,
};
pub use inspect::{VmInfo, VolumeInfo};
pub use locks::HeldLock;
pub use options::{
    Layout, OnRequest, SimulatorOptions, Storage, StorageKind, TALOS_ISO, TEMPLATE_ID, Version,
};
pub use request_log::Request;
pub use simulator::Simulator;
