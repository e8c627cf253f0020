//! What Talos' documents hold: field names, types and merge rules.

mod decode;
mod notation;
mod scalar;
mod settle;
mod types;
mod units;

use std::sync::LazyLock;

pub(crate) use decode::{Decoder, decode};
pub(crate) use scalar::Scalar;
pub(crate) use settle::settle;
pub(crate) use types::{Field, Kind, Pairing, Schema, Type};

pub(crate) static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    notation::parse(&[
        include_str!("main.schema"),
        include_str!("network.schema"),
        include_str!("storage.schema"),
        include_str!("system.schema"),
        include_str!("kubernetes.schema"),
        include_str!("files.schema"),
    ])
});

/// A type that the `.schema` files define.
pub(crate) fn named(name: &str) -> &'static Type {
    &SCHEMA.types[name]
}
