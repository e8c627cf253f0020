//! A real OpenStack control plane with fake drivers. See `docs/contributing/lab-openstack.md`.
//!
//! A [`Cloud`] runs in namespaces that hold only loopback, and is reached through Unix sockets.
//! A [`Front`] offers those on TCP ports, logs each request and injects faults.

mod api;
mod cloud;
mod faults;
mod front;
mod guests;
mod seed;
mod service;
mod supervisor;
mod tenant;

pub use api::CloudApi;
pub use cloud::Cloud;
pub use faults::{CloudEffect, CloudFault};
pub use front::{Front, FrontOptions};
pub use guests::{Guest, ServerList};
pub use reqwest::Method;
pub use service::Service;
pub use supervisor::missing_requirement;
pub use tenant::{Network, Tenant};
