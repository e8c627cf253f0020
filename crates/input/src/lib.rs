//! Where users' text and environment variables enter.

mod environment;
mod text;

pub use environment::{Environment, InvalidFlag};
pub use text::{NotUtf8, decode, read, text};
