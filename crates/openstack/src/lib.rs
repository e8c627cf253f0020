//! A client for Keystone, Nova, Neutron, Cinder and Glance. It knows nothing of Terraform.
//!
//! [`CloudConfig::resolve`] merges settings, clouds.yaml and the environment. One [`OpenStackClient`] holds the
//! token. A [`Scope`] makes the calls of one operation, in one region and under one deadline.

mod client;
mod collection;
mod config;
mod failure;
mod login;
mod object;
mod request;
mod scope;
mod service;
mod transport;

pub use client::{OpenStackClient, Tuning};
pub use collection::Collection;
pub use config::{CloudConfig, Layer};
pub use object::Object;
pub use request::Request;
pub use scope::{Poll, Scope};
pub(crate) use service::Service;
