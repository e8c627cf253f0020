//! A client for Keystone, Nova, Neutron, Cinder and Glance. It knows nothing of Terraform.
//!
//! [`Config::resolve`] merges settings, clouds.yaml and the environment. One [`Client`] holds the
//! token. A [`Scope`] makes the calls of one operation, in one region and under one deadline.

mod client;
mod collection;
mod config;
mod error;
mod login;
mod object;
mod request;
mod scope;
mod service;
mod tls;

pub use client::{Client, Tuning};
pub use collection::Collection;
pub use config::{Config, Layer};
pub use error::{Error, Kind, Result};
pub use object::Object;
pub use request::Request;
pub use scope::{Poll, Scope};
pub use service::Service;
