//! The engine for OpenStack's servers. It knows nothing of Terraform.
//!
//! [`OpenStackSettings`] give a [`Connection`]. An [`Operation`] makes calls on it, in one region
//! and under one deadline. [`server`] creates, reads, changes and deletes a server. The other
//! modules hold what servers share with volumes, images and Neutron's objects.

mod advice;
mod connection;
pub mod entries;
pub mod lookup;
pub mod mark;
mod operation;
pub mod server;
mod settings;
pub mod volume;

pub use advice::{advice, sentence};
pub use connection::Connection;
pub use operation::Operation;
pub use settings::OpenStackSettings;
