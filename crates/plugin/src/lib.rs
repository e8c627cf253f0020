//! Terraform's plugin protocol 6: values, schemas, planning and the gRPC server.
//!
//! A provider declares its types as structs with `#[derive(Model)]`, implements [`Resource`],
//! [`DataSource`] or [`Function`] on them, and hands itself to [`serve`]. This crate knows no
//! provider. `tests/plugin/notes` in the repository is a small, whole one.

extern crate self as slipway_plugin;

mod context;
mod diagnostic;
mod docs;
mod lifecycle;
mod path;
mod plan;
mod private;
pub mod protocol;
mod provider;
mod registry;
mod schema;
mod secrets;
mod server;
mod stored;
mod timeouts;
mod types;
mod value;

pub use async_trait::async_trait;
pub use context::Context;
pub use diagnostic::{Diagnostic, Result};
pub use docs::{Page, pages};
pub use path::Path;
pub use plan::{Intent, Plan, Sdk, Unset};
pub use provider::Provider;
pub use registry::Registry;
pub use schema::{
    Attribute, Field, Key, Model, Parsed, Partial, Schema, Set, Shape, check_as, describe,
};
pub use secrets::hide_secrets;
pub use server::{Mode, Service, serve};
pub use slipway_plugin_derive::Model;
pub use stored::Stored;
pub use timeouts::Timeouts;
pub use types::{DataSource, Function, Resource};
pub use value::{Number, Type, Value, json, msgpack};
